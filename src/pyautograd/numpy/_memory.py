"""The array's members that are about its memory."""

from __future__ import annotations

import inspect
from functools import wraps
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.api.ndarray import (
    array_of,
    forbid_writes,
    has_derivative,
    is_scalar,
    is_writeable,
    ndarray,
    rebind,
    tensor_of,
)
from pyautograd.numpy._bridge import members, serves
from pyautograd.numpy._constructors import zeros
from pyautograd.numpy._creation import asarray
from pyautograd.numpy._plain import on_values, peek, refuse_conversion


def _also_of_scalars(method: Any) -> Any:
    return wraps(method)(lambda a, *args, **kwargs: method(np.asarray(a), *args, **kwargs))


for _name in ("tobytes", "tofile", "getfield"):
    _method = _also_of_scalars(getattr(np.ndarray, _name))
    setattr(ndarray, _name, on_values(_method, f"ndarray.{_name}"))
for _name in ("byteswap", "setfield"):
    setattr(ndarray, _name, on_values(getattr(np.ndarray, _name), f"ndarray.{_name}", writes=True))


def _by_address(real: Any) -> Any:
    """A function whose answer no guard on values can vouch for."""

    @wraps(real, updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        return real(*[peek(each, "numpy") for each in args], **kwargs)

    return function


for _real in (np.shares_memory, np.may_share_memory):
    serves(_real)(_by_address(_real))


class _Flags:
    """NumPy's flags, as attributes and as keys."""

    __slots__ = ("_array",)

    def __init__(self, array: ndarray) -> None:
        self._array = array

    @property
    def writeable(self) -> bool:
        return is_writeable(self._array)

    @writeable.setter
    def writeable(self, value: bool) -> None:
        self._array.setflags(write=bool(value))

    @property
    def owndata(self) -> bool:
        return self._array.base is None

    def __getattr__(self, name: str) -> Any:
        return getattr(peek(self._array).flags, name)

    def __getitem__(self, key: str) -> bool:
        return getattr(self, _FLAG_NAMES.get(key, key.lower()))

    def __setitem__(self, key: str, value: bool) -> None:
        setattr(self, _FLAG_NAMES.get(key, key.lower()), value)

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {self[name]}\n" for name in _FLAG_NAMES.values())


_FLAG_NAMES = {
    "C": "c_contiguous",
    "F": "f_contiguous",
    "O": "owndata",
    "W": "writeable",
    "A": "aligned",
}


@members
class _Memory:
    @property
    def base(self: Any) -> ndarray | None:
        """An array over the memory that this one is a view of, or None."""
        base = tensor_of(self)._base
        return None if base is None else array_of(base)

    @property
    def flags(self: Any) -> Any:
        """NumPy's flags for this layout."""
        return _Flags(self)

    @property
    def data(self: Any) -> memoryview:
        """The memory, as a buffer."""
        return memoryview(self)

    @property
    def ctypes(self: Any) -> Any:
        """The memory, for `ctypes`."""
        return np.asarray(self).ctypes

    def view(self: Any, dtype: Any = None, type: Any = None) -> Any:
        """The same memory, perhaps read as another dtype."""
        if dtype is ndarray or type is ndarray:
            dtype, type = None if dtype is ndarray else dtype, None
        if type is not None or inspect.isclass(dtype) and issubclass(dtype, np.ndarray):
            return np.asarray(self).view(*(each for each in (dtype, type) if each is not None))
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        if dtype == self.dtype:
            return self if is_scalar(self) else self[...]
        if not has_derivative(self):
            viewed = asarray(np.asarray(self).view(dtype))
            return viewed[()] if is_scalar(self) else viewed
        if self.ndim and dtype == self.real.dtype:
            return array_of(pa.view_as_real(tensor_of(self)).view(*self.shape[:-1], -1))
        if self.ndim and dtype == np.promote_types(self.dtype, np.complex64):
            return array_of(pa.view_as_complex(tensor_of(self).view(*self.shape[:-1], -1, 2)))
        refuse_conversion(f"A view of {self.dtype} as {dtype}")

    def setflags(self: Any, write: Any = None, align: Any = None, uic: Any = None) -> None:
        """Make the array read-only. That cannot be undone."""
        if align is not None or uic:
            raise ValueError("Only the flag `write` can be set.")
        if write and not is_writeable(self):
            raise ValueError("cannot set WRITEABLE flag to True of this array; write into a copy")
        if write is not None and not write and not is_scalar(self):
            rebind(self, self[...])  # so that other handles on this tensor stay as they are
            forbid_writes(self)

    def resize(self: Any, *new_shape: Any, refcheck: bool = True) -> None:
        """Change the shape in place, dropping elements or adding zeros at the end."""
        if not new_shape:
            return
        resized = zeros(new_shape[0] if len(new_shape) == 1 else new_shape, self.dtype)
        if not self.flags.c_contiguous or resized.size != self.size and self.base is not None:
            raise ValueError("resize only works on an array in C order that owns its data")
        if resized.size == self.size:
            self.shape = resized.shape
            return
        kept = min(self.size, resized.size)
        resized.reshape(-1)[:kept] = self.reshape(-1)[:kept]
        rebind(self, resized)
