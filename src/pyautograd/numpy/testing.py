"""`numpy.testing`. Its assertions also read arrays that are being differentiated."""

from typing import Any as _Any

import numpy.testing as _real

from pyautograd.numpy._mirror import mirror as _mirror
from pyautograd.numpy._plain import on_values as _on_values

_TAKE_FUNCTIONS = ("assert_raises", "assert_warns", "assert_no_")


def _convert(member: _Any) -> _Any:
    name = getattr(member, "__name__", "")
    compares = name.startswith("assert_") and not name.startswith(_TAKE_FUNCTIONS)
    return _on_values(member, name, reads=True) if compares else member


__getattr__, __dir__, __all__ = _mirror(__name__, _real, _convert)
