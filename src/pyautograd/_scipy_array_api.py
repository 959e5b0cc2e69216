"""Tensors under SciPy's flag SCIPY_ARRAY_API.

With the flag, SciPy converts whatever has no `__array_namespace__` before it calls a ufunc. A
tensor that names the namespace of real ndarrays is treated as it is without the flag.
"""

import os
from importlib import import_module
from typing import Any

from pyautograd._C.graph.tensor import Tensor


def _namespace(self: Tensor, *, api_version: str | None = None) -> Any:
    return import_module("scipy._lib._array_api").array_namespace()


def follow_flag() -> None:
    if os.environ.get("SCIPY_ARRAY_API"):
        Tensor.__array_namespace__ = _namespace  # type: ignore[attr-defined]
