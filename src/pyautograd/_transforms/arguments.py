"""Checks on what a transform is given."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from pyautograd import Tensor

_Transformed = TypeVar("_Transformed", bound=Callable[..., Any])


def standing_for(func: Callable[..., Any], transformed: _Transformed) -> _Transformed:
    """Give a transformed function the name and documentation of the original."""
    if not callable(func):
        raise TypeError(f"A transform takes a function, but got {type(func).__name__}.")
    # Not the attributes: a module's would include all its parameters.
    wraps(func, updated=())(transformed)
    return transformed


def is_differentiable(tensor: Tensor) -> bool:
    return tensor.dtype.is_floating_point or tensor.dtype.is_complex
