"""Checks on what a transform is given."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from pyautograd import Tensor

_Transformed = TypeVar("_Transformed", bound=Callable[..., Any])


def standing_for(func: Callable[..., Any], transformed: _Transformed) -> _Transformed:
    """Give a transformed function the name and documentation of the original.

    It is compiled if the original is.
    """
    if not callable(func):
        raise TypeError(f"A transform takes a function, but got {type(func).__name__}.")
    # Not the attributes: a module's would include all its parameters.
    wraps(func, updated=())(transformed)
    compile_too = getattr(type(func), "_compile_transform", None)
    return transformed if compile_too is None else compile_too(func, transformed)


def is_differentiable(tensor: Tensor) -> bool:
    return tensor.dtype.is_floating_point or tensor.dtype.is_complex
