"""The array's methods that are NumPy's functions by another spelling, and those about memory."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from types import GenericAlias
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.api.ndarray import (
    array_of,
    assign,
    has_derivative,
    is_scalar,
    ndarray,
    tensor_of,
    values_of,
)
from pyautograd.numpy._bridge import members, serves
from pyautograd.numpy._creation import TENSOR_DTYPES, array, asarray, cast, check_device
from pyautograd.numpy._dispatch import counterpart
from pyautograd.numpy._layout import ravel, reshape
from pyautograd.numpy._plain import on_values, refuse_conversion

_SAME_AS_FUNCTIONS = """
    all any argmax argmin argpartition argsort choose cumprod cumsum diagonal dot max min
    nonzero prod ravel repeat round searchsorted squeeze std swapaxes take trace var
""".split()
for _name in _SAME_AS_FUNCTIONS:
    setattr(ndarray, _name, counterpart(getattr(np, _name)))
for _name in ("tobytes", "tofile", "getfield"):
    setattr(ndarray, _name, on_values(getattr(np.ndarray, _name), f"ndarray.{_name}"))
for _name in ("byteswap", "setfield"):
    setattr(ndarray, _name, on_values(getattr(np.ndarray, _name), f"ndarray.{_name}", writes=True))

_transpose = counterpart(np.transpose)
_copied_diag = counterpart(np.diag)


@serves(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    """A view of a matrix's diagonal, or the diagonal matrix of a vector."""
    return v.diagonal(k) if type(v) is ndarray and v.ndim == 2 else _copied_diag(v, k)


@serves(np.flatiter)
class flatiter:
    """The elements of an array in C order, to iterate over, index and assign to."""

    def __init__(self, base: ndarray) -> None:
        self.base, self.index = base, 0

    @property
    def coords(self) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(self.index, self.base.shape)))

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[ndarray]:
        return self

    def __next__(self) -> ndarray:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def _key(self, key: Any) -> tuple[Any, ...]:
        if isinstance(key, (int, slice)):
            found = range(len(self))[key]
            positions = found if type(key) is int else np.array(found, np.intp)
        else:
            positions = np.arange(len(self))[np.asarray(key) if type(key) is ndarray else key]
        return np.unravel_index(positions, self.base.shape or (1,))

    def _elements(self) -> ndarray:
        return self.base if self.base.ndim else self.base[None]

    def __getitem__(self, key: Any) -> ndarray:
        return self._elements()[self._key(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        places, values = self._key(key), asarray(value, self.base.dtype)
        if values.size:
            self._elements()[places] = counterpart(np.resize)(values, np.shape(places[0]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.copy(), dtype)

    def copy(self) -> ndarray:
        return self.base.flatten()

    _as_array = copy


@members
class _Methods:
    __class_getitem__: Any = classmethod(GenericAlias)

    @property
    def base(self: Any) -> ndarray | None:
        """An array over the memory that this one is a view of, or None."""
        base = tensor_of(self)._base
        return None if base is None else array_of(base)

    @property
    def flags(self: Any) -> Any:
        """NumPy's flags for this layout. Setting one has no effect on the array."""
        return _Flags(self)

    @property
    def data(self: Any) -> memoryview:
        """The memory, as a buffer."""
        return memoryview(self)

    @property
    def ctypes(self: Any) -> Any:
        """The memory, for `ctypes`."""
        return np.asarray(self).ctypes

    @property
    def flat(self: Any) -> flatiter:
        """The elements in C order."""
        return flatiter(self)

    @flat.setter
    def flat(self: Any, value: Any) -> None:
        flatiter(self)[:] = value

    @property
    def mT(self: Any) -> ndarray:
        """A view with the last two axes swapped."""
        if self.ndim < 2:
            raise ValueError("matrix transpose with ndim < 2 is undefined")
        return array_of(tensor_of(self).mT)

    def astype(
        self: Any,
        dtype: Any,
        order: Any = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Any:
        """The values in another dtype."""
        dtype = np.dtype(dtype)
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(
                f"Cannot cast array data from {self.dtype!r} to {dtype!r} according to the rule "
                f"{casting!r}"
            )
        if dtype not in TENSOR_DTYPES:
            return np.asarray(self).astype(dtype, order)
        if dtype == self.dtype:
            result = self.copy() if copy else self
        else:
            result = array_of(cast(tensor_of(self), dtype), is_scalar(self))
        return result if order == "K" or not self.ndim else asarray(result, order=order)

    def copy(self: Any, order: Any = "C") -> ndarray:
        """A copy, with the same derivative."""
        if order == "C" or not self.ndim:
            return array_of(tensor_of(self).clone(), is_scalar(self))
        return array(self, order=order)

    def reshape(self: Any, *shape: Any, order: Any = "C", **options: Any) -> ndarray:
        """The elements in another shape: a view if the strides allow one."""
        if not shape:
            raise TypeError("reshape() needs a shape")
        return reshape(self, shape[0] if len(shape) == 1 else shape, order, **options)

    def transpose(self: Any, *axes: Any) -> ndarray:
        """A view with the axes in another order."""
        return _transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self: Any, order: Any = "C") -> ndarray:
        """A copy in one dimension."""
        return ravel(self, order).copy()

    def view(self: Any, dtype: Any = None, type: Any = None) -> Any:
        """The same memory, perhaps read as another dtype."""
        if dtype is ndarray or type is ndarray:
            dtype, type = None if dtype is ndarray else dtype, None
        if (
            type is not None
            or isinstance(dtype, GenericAlias.__class__)
            and issubclass(dtype, np.ndarray)
        ):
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

    def conjugate(self: Any) -> ndarray:
        """The complex conjugate. That of a real array is the array itself."""
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def clip(self: Any, min: Any = None, max: Any = None, out: Any = None, **kwargs: Any) -> Any:
        """The values, limited to an interval."""
        return counterpart(np.clip)(self, min, max, out, **kwargs)

    def compress(self: Any, condition: Any, axis: Any = None, out: Any = None) -> Any:
        """The slices along `axis` at which `condition` holds."""
        return counterpart(np.compress)(condition, self, axis, out)

    def put(self: Any, indices: Any, values: Any, mode: str = "raise") -> None:
        """Write at flat positions."""
        counterpart(np.put)(self, indices, values, mode)

    def fill(self: Any, value: Any) -> None:
        """Write one value into every element."""
        if np.size(value) != 1:
            raise ValueError("setting an array element with a sequence.")
        self[...] = value

    def sort(self: Any, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        """Sort in place."""
        assign(self, counterpart(np.sort)(self, int(axis), *args, **kwargs))

    def partition(self: Any, kth: Any, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        """Partition in place."""
        assign(self, counterpart(np.partition)(self, kth, int(axis), *args, **kwargs))

    def dumps(self: Any) -> bytes:
        """The array's pickle."""
        return pickle.dumps(self)

    def dump(self: Any, file: Any) -> None:
        """Write the values' pickle to a file."""
        on_values(np.ndarray.dump, "ndarray.dump")(self, file)

    @property
    def device(self: Any) -> str:
        """Always "cpu"."""
        return "cpu"

    def to_device(self: Any, device: Any, /, *, stream: Any = None) -> ndarray:
        """The array itself, for the device "cpu"."""
        check_device(device)
        if stream is not None:
            raise ValueError("The stream argument in to_device() is not supported")
        return self

    def __dlpack__(self: Any, **options: Any) -> Any:
        return np.asarray(self).__dlpack__(**options)

    def __dlpack_device__(self: Any) -> tuple[int, int]:
        return tensor_of(self).__dlpack_device__()


class _Flags:
    def __init__(self, array: ndarray) -> None:
        self._array = array

    def __getattr__(self, name: str) -> Any:
        return getattr(values_of(self._array).flags, name)
