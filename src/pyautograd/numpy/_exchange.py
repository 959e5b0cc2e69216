"""An array's values on their way out: to Python, to real NumPy, to text and to pickles."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pyautograd._C.api.ndarray import (
    has_derivative,
    is_followed,
    is_scalar,
    ndarray,
    tensor_of,
    values_of,
)
from pyautograd.numpy._bridge import members
from pyautograd.numpy._creation import from_real
from pyautograd.numpy._plain import refuse_conversion

_PICKLE_VERSION = 1
_ABOVE_DATA_FRAME = 5000  # a DataFrame's __pandas_priority__ is 4000


def _real(array: ndarray, how: str) -> Any:
    """The real ndarray or NumPy scalar with these values. `how` is for observers."""
    values = values_of(array, how)
    return values[()] if is_scalar(array) else values


def _plain(array: ndarray, how: str, what: str) -> Any:
    if is_followed(array):
        refuse_conversion(what)
    return _real(array, how)


def _is_varying_number(array: ndarray) -> bool:
    """Whether to round it by an operator, which shows an integral where its integrand jumps."""
    return array.ndim == 0 and array.dtype.kind == "f" and has_derivative(array)


def _whole(array: ndarray, ufunc: np.ufunc, function: Callable[[Any], int]) -> int:
    return int(ufunc(array)) if _is_varying_number(array) else function(_real(array, "item").item())


def _rebuild_array(version: int, values: np.ndarray, scalar: bool) -> ndarray:
    """Make the array that a pickle describes. Pickles name this function."""
    if version > _PICKLE_VERSION:
        raise ValueError(
            f"This array was pickled in format {version}, and this pyautograd reads up to "
            f"{_PICKLE_VERSION}. Upgrade pyautograd."
        )
    return from_real(values, scalar)


_rebuild_array.__module__ = "pyautograd.numpy"


@members
class _Exchange:
    @property
    def __pandas_priority__(self: Any) -> int:
        """A pandas operator gives way if its result could not hold the derivative."""
        return _ABOVE_DATA_FRAME if has_derivative(self) else 0

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        # Through the buffer, so that the result is foreign memory if it ever comes back.
        values = np.asarray(memoryview(self))
        if dtype is None or np.dtype(dtype) == values.dtype:
            return values.copy() if copy else values
        if copy is False:
            raise ValueError(f"A {values.dtype} array cannot become {dtype} without a copy.")
        return values.astype(dtype)

    def item(self: Any, *args: Any) -> Any:
        """An element, as a Python number."""
        return _plain(self, "item", "item()").item(*args)

    def tolist(self: Any) -> Any:
        """The elements, as nested lists of Python numbers."""
        return _plain(self, "tolist", "tolist()").tolist()

    def __float__(self: Any) -> float:
        return float(_plain(self, "float", "float(), which the functions of math also call,"))

    def __complex__(self: Any) -> complex:
        return complex(_plain(self, "complex", "complex()"))

    def __int__(self: Any) -> int:
        return int(_real(self, "int"))

    def __round__(self: Any, ndigits: int | None = None) -> Any:
        if ndigits is None and is_scalar(self) and _is_varying_number(self):
            return int(np.rint(self))
        rounded = round(_real(self, "item"), ndigits)
        return rounded if ndigits is None else from_real(np.asarray(rounded), True)

    def __floor__(self: Any) -> int:
        return _whole(self, np.floor, math.floor)

    def __ceil__(self: Any) -> int:
        return _whole(self, np.ceil, math.ceil)

    def __trunc__(self: Any) -> int:
        return _whole(self, np.trunc, math.trunc)

    def is_integer(self: Any) -> bool:
        """Whether a scalar is a whole number."""
        return bool(_real(self, "item").is_integer())

    def as_integer_ratio(self: Any) -> tuple[int, int]:
        """A floating scalar as an exact fraction."""
        return _plain(self, "item", "as_integer_ratio()").as_integer_ratio()

    def __bool__(self: Any) -> bool:
        return bool(_real(self, "bool"))

    def __index__(self: Any) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return int(_real(self, "index"))

    def __hash__(self: Any) -> int:
        if not is_scalar(self):
            raise TypeError("unhashable type: 'pyautograd.numpy.ndarray'")
        if is_followed(self):  # a cache would answer with the derivative of an equal value
            refuse_conversion("Use as a key")
        return hash(_real(self, "item"))

    def __repr__(self: Any) -> str:
        return _text(self, repr)

    def __str__(self: Any) -> str:
        return _text(self, str)

    def __format__(self: Any, spec: str) -> str:
        return format(_real(self, "format"), spec) if spec else str(self)

    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        values = np.array(_plain(self, "numpy", "Pickling"))
        return _rebuild_array, (_PICKLE_VERSION, values, is_scalar(self))


def _text(array: ndarray, show: Any) -> str:
    try:
        return show(_real(array, "format"))
    except RuntimeError:  # a batch under vmap has no one value
        return repr(tensor_of(array))
