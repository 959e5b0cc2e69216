"""Joining arrays, and cutting them apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._ops._arguments import as_ints
from pyautograd.numpy._routines.conversion import (
    Operand,
    along,
    as_index,
    as_tensor,
    promoted,
    require_cast,
    wrap_axis,
)
from pyautograd.numpy._routines.functions import implements


def in_one_dtype(
    arrays: list[Tensor], dtype: pa.dtype | None, casting: str | None
) -> Sequence[Tensor]:
    alike = promoted(*arrays) if dtype is None else [array.to(dtype) for array in arrays]
    if casting is not None:
        for array in arrays:
            require_cast(array.dtype, alike[0].dtype, casting)
    return alike


@implements("concatenate")
def concatenate(
    arrays: list[Operand],
    axis: int | None = 0,
    out: None = None,
    *,
    dtype: pa.dtype | None = None,
    casting: str | None = None,
) -> Tensor:
    tensors: Any = arrays
    if not all(isinstance(array, Tensor) for array in arrays):  # Python's numbers are weak here
        tensors = promoted(*arrays)
    if axis is None:
        tensors, axis = [tensor.reshape(-1) for tensor in tensors], 0
    return pa.cat(in_one_dtype(tensors, dtype, casting), axis)


@implements("stack")
def stack(
    arrays: list[Tensor],
    axis: int = 0,
    out: None = None,
    *,
    dtype: pa.dtype | None = None,
    casting: str | None = None,
) -> Tensor:
    return pa.stack(in_one_dtype(arrays, dtype, casting), axis)


def _stacking(operator: Callable[[Sequence[Tensor]], Tensor]) -> Callable[..., Tensor]:
    def routine(
        tup: list[Tensor], *, dtype: pa.dtype | None = None, casting: str | None = None
    ) -> Tensor:
        return operator(in_one_dtype(tup, dtype, casting))

    return routine


for _name in ("hstack", "vstack", "dstack", "column_stack"):
    implements(_name)(_stacking(getattr(pa, _name)))


@implements("block")
def block(arrays: Any) -> Tensor:
    def depth(item: Any) -> int:
        if not isinstance(item, list):
            return 0
        depths = set(map(depth, item))
        if len(depths) != 1:
            raise ValueError("The lists of np.block must be equally deep, and not empty.")
        return 1 + depths.pop()

    def join(item: Any, axis: int) -> Tensor:
        if not isinstance(item, list):
            return as_tensor(item)
        parts = [join(part, axis + 1) for part in item]
        ndim = max(-axis, *(part.ndim for part in parts))
        return concatenate([part[(None,) * (ndim - part.ndim)] for part in parts], axis)

    return join(arrays, -depth(arrays))


@implements("append")
def append(arr: Tensor, values: Tensor, axis: int | None = None) -> Tensor:
    return concatenate([arr, values], axis)


@implements("insert")
def insert(arr: Tensor, obj: Any, values: Tensor, axis: int | None = None) -> Tensor:
    # NumPy decides where everything goes, on the elements' positions.
    positions = np.arange(arr.numel() + values.numel())
    old, new = positions[: arr.numel()], positions[arr.numel() :]
    obj = obj.numpy() if isinstance(obj, Tensor) else obj
    sources = np.insert(old.reshape(arr.shape), obj, new.reshape(values.shape), axis)
    return concatenate([arr, values.to(arr.dtype)], None)[as_index(sources)]


@implements("delete")
def delete(arr: Tensor, obj: Any, axis: int | None = None) -> Tensor:
    arr, axis = along(arr, axis)
    obj = obj.numpy() if isinstance(obj, Tensor) else obj
    return arr.index_select(axis, as_index(np.delete(np.arange(arr.shape[axis]), obj)))


@implements("array_split")
def array_split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    cuts = as_ints(indices_or_sections)
    return list(pa.tensor_split(ary, cuts if np.ndim(indices_or_sections) else cuts[0], axis))


@implements("split")
def split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    size = ary.shape[wrap_axis(axis, ary.ndim)]
    if np.ndim(indices_or_sections) == 0 and size % indices_or_sections:
        raise ValueError(f"Cannot split {size} elements into {indices_or_sections} equal parts.")
    return array_split(ary, indices_or_sections, axis)


@implements("vsplit")
def vsplit(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    if ary.ndim < 2:
        raise ValueError(f"np.vsplit needs at least 2 dimensions, but got {ary.ndim}.")
    return split(ary, indices_or_sections, 0)


@implements("hsplit")
def hsplit(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    return split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


@implements("dsplit")
def dsplit(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    return split(ary, indices_or_sections, 2)


@implements("unstack")
def unstack(x: Tensor, *, axis: int = 0) -> tuple[Tensor, ...]:
    return x.unbind(axis)
