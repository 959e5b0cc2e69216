"""NumPy's settings for floating-point errors, which our operators do not consult."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from pyautograd.numpy._bridge import serves


def _warn_if_unheeded(modes: Iterable[Any]) -> None:
    if any(mode in ("raise", "call", "log", "print") for mode in modes):
        warnings.warn(
            "pyautograd.numpy's arrays give inf and NaN without reporting an error, so this "
            "setting holds only for real ndarrays. Test results with np.isfinite instead.",
            RuntimeWarning,
            stacklevel=3,
        )


@serves(np.errstate)
class errstate(np.errstate):
    """NumPy's `errstate`. Asking it to act on errors warns, since arrays report none."""

    __module__ = "pyautograd.numpy"

    def __init__(self, **modes: Any) -> None:
        super().__init__(**modes)
        _warn_if_unheeded(modes.values())


@serves(np.seterr)
def seterr(*args: Any, **modes: Any) -> Any:
    """NumPy's `seterr`. Asking it to act on errors warns, since arrays report none."""
    _warn_if_unheeded([*args, *modes.values()])
    return np.seterr(*args, **modes)
