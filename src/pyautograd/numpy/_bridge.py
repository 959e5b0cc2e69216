"""How the namespace is built from routines that are written for tensors."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from pyautograd._C.api.ndarray import call_with_tensors, ndarray
from pyautograd.numpy._dispatch import FUNCTIONS

_Member = TypeVar("_Member")


def on_arrays(routine: Callable[..., Any]) -> Callable[..., Any]:
    """A function or method of arrays, from one of tensors. See `call_with_tensors`."""

    @wraps(routine)
    def function(*args: Any, **kwargs: Any) -> Any:
        return call_with_tensors(routine, args, kwargs)

    return function


def members(cls: type) -> type:
    """Give `ndarray` the methods and properties of the decorated class."""
    for name, member in vars(cls).items():
        if callable(member) or isinstance(member, (property, classmethod)):
            setattr(ndarray, name, member)
    return cls


def serves(*functions: Any) -> Callable[[_Member], _Member]:
    """Make the decorated function the counterpart of these functions of real NumPy."""

    def register(ours: Any) -> Any:
        FUNCTIONS.update(dict.fromkeys(functions, ours))
        return ours

    return register
