"""The array's methods that are NumPy's functions by another spelling."""

from __future__ import annotations

import pickle
from types import GenericAlias
from typing import Any

import numpy as np

from pyautograd._C.api.ndarray import (
    array_of,
    assign,
    is_scalar,
    ndarray,
    tensor_of,
)
from pyautograd.numpy import _array_api  # noqa: F401  (its `sort` and `argsort`)
from pyautograd.numpy._bridge import members, serves
from pyautograd.numpy._creation import TENSOR_DTYPES, array, asarray, cast, read_dtype
from pyautograd.numpy._dispatch import counterpart
from pyautograd.numpy._flat import flatiter
from pyautograd.numpy._layout import ravel, reshape
from pyautograd.numpy._plain import on_values

_SAME_AS_FUNCTIONS = """
    all any argmax argmin argpartition argsort choose cumprod cumsum diagonal nonzero prod ravel
    repeat round searchsorted squeeze std swapaxes take trace var
""".split()
for _name in _SAME_AS_FUNCTIONS:
    setattr(ndarray, _name, counterpart(getattr(np, _name)))

_transpose = counterpart(np.transpose)
_copied_diag = counterpart(np.diag)


@serves(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    """A view of a matrix's diagonal, or the diagonal matrix of a vector."""
    return v.diagonal(k) if type(v) is ndarray and v.ndim == 2 else _copied_diag(v, k)


@members
class _Methods:
    __class_getitem__: Any = classmethod(GenericAlias)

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
        dtype = read_dtype(dtype)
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
