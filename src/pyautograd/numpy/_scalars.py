"""NumPy's scalar types, and the tests for scalars, with arrays that stand for scalars in mind."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from pyautograd._C.api.ndarray import Ufunc, is_scalar, ndarray
from pyautograd.numpy._bridge import serves
from pyautograd.numpy._creation import asarray
from pyautograd.numpy._dispatch import counterpart
from pyautograd.numpy._plain import on_values
from pyautograd.numpy._routines.functions import find

_CONCRETE = (np.float16, np.float32, np.float64, np.complex64, np.complex128)
_ABSTRACT = (np.generic, np.number, np.integer, np.inexact, np.floating, np.complexfloating)


class _ScalarType(type):
    """A subclass that equals NumPy's type, and so is a dtype anywhere. A call keeps derivatives."""

    def __call__(cls, *args: Any) -> Any:
        real = cls.__mro__[1]
        if len(args) != 1 or real in _ABSTRACT or np.isscalar(args[0]):
            return real(*args)
        result = asarray(args[0], real)
        return result if result.ndim else result[()]

    def __instancecheck__(cls, value: Any) -> bool:
        return issubclass(value.dtype.type if is_scalar(value) else type(value), cls.__mro__[1])

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, cls.__mro__[1])

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.__mro__[1] or NotImplemented

    def __hash__(cls) -> int:
        return hash(cls.__mro__[1])


for _real in (*_CONCRETE, *_ABSTRACT):
    _members = {"__module__": "pyautograd.numpy", "__doc__": _real.__doc__, "__slots__": ()}
    serves(_real)(_ScalarType(_real.__name__, (_real,), _members))
serves(np.ndarray)(ndarray)
serves(np.iterable)(np.iterable)


@serves(np.isscalar)
def isscalar(element: Any) -> bool:
    """Whether `element` is a number, or an array that stands for one of NumPy's scalars."""
    return is_scalar(element) or np.isscalar(element)


def _on_types(real: Any) -> Callable[..., Any]:
    """A function that looks only at the dtypes and the shapes of its arguments."""

    def stand_in(value: Any) -> Any:
        if type(value) is ndarray:
            zero = np.zeros((), value.dtype)
            return zero[()] if is_scalar(value) else np.broadcast_to(zero, value.shape)
        if type(value) is tuple:
            return tuple(map(stand_in, value))
        return value.__mro__[1] if type(value) is _ScalarType else value

    @wraps(real, updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        result = real(*map(stand_in, args), **{key: stand_in(x) for key, x in kwargs.items()})
        return counterpart(result) if isinstance(result, type) else result

    return function


for _real in filter(None, map(find, "can_cast common_type isdtype issubdtype result_type".split())):
    serves(_real)(_on_types(_real))
for _real in map(find, ("diag_indices_from", "tril_indices_from", "triu_indices_from")):
    serves(_real)(_on_types(on_values(_real, f"numpy.{_real.__name__}", reads=True)))


def _limits(real: Any) -> type:
    """`finfo` or `iinfo`, which the Array API also asks of arrays."""

    class Limits(type):
        def __call__(cls, dtype: Any) -> Any:
            return real(dtype.dtype if type(dtype) is ndarray else dtype)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real)

    return Limits(real.__name__, (), {"__module__": "pyautograd.numpy", "__doc__": real.__doc__})


serves(np.finfo)(_limits(np.finfo))
serves(np.iinfo)(_limits(np.iinfo))


class _AnyUfunc(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, (np.ufunc, Ufunc))


serves(np.ufunc)(_AnyUfunc("ufunc", (), {"__module__": "pyautograd.numpy"}))
