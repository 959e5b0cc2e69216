"""The array's basic members, and the operators that are too rare to compile."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.api.ndarray import (
    Ufunc,
    array_of,
    is_scalar,
    ndarray,
    operate,
    operate_in_place,
    tensor_of,
)
from pyautograd.numpy import _ufuncs
from pyautograd.numpy._bridge import members
from pyautograd.numpy._dispatch import array_function


@members
class _Basics:
    __array_function__ = array_function

    @property
    def itemsize(self: Any) -> int:
        """The bytes in an element."""
        return self.dtype.itemsize

    @property
    def nbytes(self: Any) -> int:
        """The bytes in all elements."""
        return self.size * self.dtype.itemsize

    @property
    def real(self: Any) -> ndarray:
        """The real part, as a view."""
        return array_of(tensor_of(self).real, is_scalar(self)) if self.dtype.kind == "c" else self

    @real.setter
    def real(self: Any, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self: Any) -> ndarray:
        """The imaginary part: a view, or read-only zeros if the dtype is real."""
        if self.dtype.kind == "c":
            return array_of(tensor_of(self).imag, is_scalar(self))
        zero = np.broadcast_to(np.zeros((), self.dtype), self.shape)
        return array_of(pa.from_numpy(zero), is_scalar(self))

    @imag.setter
    def imag(self: Any, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        self.imag[...] = value

    def __iter__(self: Any) -> Iterator[ndarray]:
        if self.ndim == 0:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(len(self)))

    def __contains__(self: Any, value: Any) -> bool:
        return bool((self == value).sum())

    def __copy__(self: Any) -> ndarray:
        return self.copy()

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> ndarray:
        return self.copy()

    def __pos__(self: Any) -> ndarray:
        np.positive.resolve_dtypes((self.dtype, None))
        return array_of(tensor_of(self).clone(), True)

    def __abs__(self: Any) -> ndarray:
        return _ufuncs.absolute(self)

    def __invert__(self: Any) -> ndarray:
        return _ufuncs.invert(self)

    def __divmod__(self: Any, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __ipow__(self: Any, other: Any) -> ndarray:
        return operate_in_place(_ufuncs.power, self, other)

    def __imatmul__(self: Any, other: Any) -> ndarray:
        return operate_in_place(_ufuncs.matmul, self, other)


def _add_operator(name: str, ufunc: Ufunc) -> None:
    setattr(ndarray, f"__{name}__", lambda self, other: operate(ufunc, self, other))
    setattr(ndarray, f"__r{name}__", lambda self, other: operate(ufunc, other, self))
    setattr(ndarray, f"__i{name}__", lambda self, other: operate_in_place(ufunc, self, other))


_add_operator("floordiv", _ufuncs.floor_divide)
_add_operator("mod", _ufuncs.remainder)
_add_operator("and", _ufuncs.bitwise_and)
_add_operator("or", _ufuncs.bitwise_or)
_add_operator("xor", _ufuncs.bitwise_xor)
_add_operator("lshift", _ufuncs.left_shift)
_add_operator("rshift", _ufuncs.right_shift)
