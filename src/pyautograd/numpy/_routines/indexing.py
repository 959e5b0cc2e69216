"""Reading and writing elements by position or by mask."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.numpy._routines.conversion import (
    Operand,
    along,
    as_index,
    as_tensor,
    cast,
    promoted,
    store,
    values_for_ndarray,
    values_of,
)
from pyautograd.numpy._routines.functions import implements


def _in_range(indices: Any, size: int, mode: str) -> Tensor:
    index = as_index(indices)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}.")
    return (
        index
        if mode == "raise"
        else index % max(size, 1)
        if mode == "wrap"
        else index.clamp(0, size - 1)
    )


@implements("take")
def take(
    a: Tensor, indices: Any, axis: int | None = None, out: None = None, mode: str = "raise"
) -> Tensor:
    a, axis = along(a, axis)
    index = _in_range(indices, a.shape[axis], mode)
    # A lone index would give a view.
    taken = a[(*[slice(None)] * axis, index.reshape(-1))]
    return taken.reshape((*a.shape[:axis], *index.shape, *a.shape[axis + 1 :]))


def _along_axis(arr: Tensor, indices: Any, axis: int) -> tuple[Tensor, ...]:
    """The index that picks `indices` along `axis`, and everything along the other axes."""
    index = as_index(indices)
    if index.ndim != arr.ndim:
        raise ValueError(f"The indices have {index.ndim} dimensions, but the array {arr.ndim}.")
    return tuple(
        index if dim == axis else pa.arange(size).reshape(size, *[1] * (arr.ndim - dim - 1))
        for dim, size in enumerate(arr.shape)
    )


@implements("take_along_axis")
def take_along_axis(arr: Tensor, indices: Any, axis: int | None = -1) -> Tensor:
    arr, axis = along(arr, axis)
    return arr[_along_axis(arr, indices, axis)]


@implements("choose")
def choose(a: Any, choices: list[Operand], out: None = None, mode: str = "raise") -> Tensor:
    options = promoted(*choices)
    index, *_ = pa.broadcast_tensors(_in_range(a, len(options), mode), *options)
    # Positions among the options laid end to end, since stacking them would copy each broadcast.
    starts = np.cumsum([0, *(option.numel() for option in options[:-1])])
    positions = as_index(starts).index_select(0, index.reshape(-1)).reshape(index.shape)
    for dim in range(-index.ndim, 0):
        strides = [
            math.prod(each.shape[dim:][1:]) if each.ndim >= -dim and each.shape[dim] > 1 else 0
            for each in options
        ]
        places = pa.arange(index.shape[dim]).reshape(index.shape[dim], *[1] * (-dim - 1))
        positions = positions + take(as_index(strides), index) * places
    return take(pa.cat([option.reshape(-1) for option in options]), positions)


@implements("compress")
def compress(condition: Tensor, a: Tensor, axis: int | None = None, out: None = None) -> Tensor:
    if condition.ndim != 1:
        raise ValueError(f"The condition must have one dimension, not {condition.ndim}.")
    return take(a, pa.nonzero(condition)[:, 0], axis)


@implements("extract")
def extract(condition: Tensor, arr: Tensor) -> Tensor:
    return compress(condition.reshape(-1), arr)


@implements("copyto")
def copyto(dst: Any, src: Operand, casting: str = "same_kind", where: Any = True) -> None:
    source = promoted(src, as_tensor(dst))[0] if np.isscalar(src) else as_tensor(src)
    if where is not True:
        source = pa.where(cast(where, pa.bool), *promoted(source, dst))
    store(dst, source, casting)


def _write_flat(a: Any, positions: Tensor, values: Tensor) -> None:
    """Write at flat positions, going round `values` again if they are too few."""
    positions, values = positions.reshape(-1), values.reshape(-1)
    if not len(values):
        return
    values = values[pa.arange(len(positions)) % len(values)]
    if not isinstance(a, Tensor):
        a.flat[values_of(positions)] = values_for_ndarray(values)
        return
    written = a.reshape(-1).index_put((positions,), values.to(a.dtype))
    a.copy_(written.reshape(a.shape))


def _flat_positions(a: Any) -> Tensor:
    return pa.arange(np.size(a)).reshape(a.shape)


@implements("put")
def put(a: Any, ind: Any, v: Tensor, mode: str = "raise") -> None:
    _write_flat(a, _in_range(ind, np.size(a), mode), v)


@implements("place")
def place(arr: Any, mask: Tensor, vals: Tensor) -> None:
    if not vals.numel() and mask.any():
        raise ValueError("np.place has no values to place.")
    _write_flat(arr, _flat_positions(arr)[mask.bool().reshape(arr.shape)], vals)


@implements("putmask")
def putmask(a: Any, mask: Tensor, values: Tensor) -> None:
    positions = _flat_positions(a)[mask.bool().reshape(a.shape)]
    if values.numel():
        _write_flat(a, positions, values.reshape(-1)[positions % values.numel()])


@implements("put_along_axis")
def put_along_axis(arr: Any, indices: Any, values: Tensor, axis: int | None) -> None:
    positions = take_along_axis(_flat_positions(arr), indices, axis)
    _write_flat(arr, positions, values.expand(positions.shape))


@implements("fill_diagonal")
def fill_diagonal(a: Any, val: Tensor, wrap: bool = False) -> None:
    diagonal = np.zeros(a.shape, bool)
    np.fill_diagonal(diagonal, True, wrap)
    _write_flat(a, as_index(np.flatnonzero(diagonal)), val)
