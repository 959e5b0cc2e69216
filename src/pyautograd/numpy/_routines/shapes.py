"""Shapes, axes and rearrangements of one array."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._ops._arguments import as_ints
from pyautograd.numpy._routines.conversion import (
    Axes,
    Operand,
    Shape,
    along,
    as_index,
    as_tensor,
    require_default,
    wrap_axes,
    wrap_axis,
)
from pyautograd.numpy._routines.functions import implements


@implements("shape")
def shape(a: Tensor) -> tuple[int, ...]:
    return tuple(a.shape)


@implements("ndim")
def ndim(a: Tensor) -> int:
    return a.ndim


@implements("size")
def size(a: Tensor, axis: Axes = None) -> int:
    return math.prod(a.shape[dim] for dim in wrap_axes(axis, a.ndim))


@implements("reshape")
def reshape(
    a: Tensor,
    shape: Any = None,
    order: str | None = "C",
    *,
    newshape: Any = None,
    copy: bool | None = None,
) -> Tensor:
    sizes = as_ints(newshape if shape is None else shape)
    if order == "F":
        return transpose(reshape(transpose(a), sizes[::-1], copy=copy))
    require_default(order=(order or "C", "C"))
    if copy is None:
        return a.reshape(sizes)
    return (a.clone() if copy else a).view(sizes)


@implements("ravel")
def ravel(a: Tensor, order: str = "C") -> Tensor:
    return reshape(a, -1, order)


@implements("resize")
def resize(a: Tensor, new_shape: Shape) -> Tensor:
    sizes = as_ints(new_shape)
    if a.numel() == 0:
        return a.new_zeros(sizes)
    return a.reshape(-1)[pa.arange(math.prod(sizes)) % a.numel()].reshape(sizes)


@implements("transpose")
def transpose(a: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    return a.permute(tuple(range(a.ndim))[::-1] if axes is None else as_ints(axes))


@implements("matrix_transpose", "linalg.matrix_transpose")
def matrix_transpose(x: Tensor) -> Tensor:
    return swapaxes(x, -2, -1)


@implements("swapaxes")
def swapaxes(a: Tensor, axis1: int, axis2: int) -> Tensor:
    return a.transpose(wrap_axis(axis1, a.ndim), wrap_axis(axis2, a.ndim))


@implements("moveaxis")
def moveaxis(a: Tensor, source: Shape, destination: Shape) -> Tensor:
    return a.movedim(wrap_axes(source, a.ndim), wrap_axes(destination, a.ndim))


@implements("rollaxis")
def rollaxis(a: Tensor, axis: int, start: int = 0) -> Tensor:
    axis = wrap_axis(axis, a.ndim)
    start += a.ndim if start < 0 else 0
    return moveaxis(a, axis, start - (axis < start))


@implements("squeeze")
def squeeze(a: Tensor, axis: Axes = None) -> Tensor:
    if axis is None or (a.ndim == 0 and axis in (0, -1)):
        return a.squeeze()
    axes = wrap_axes(axis, a.ndim)
    if any(a.shape[dim] != 1 for dim in axes):
        raise ValueError(
            f"Cannot squeeze axis {axis} of shape {tuple(a.shape)}: its size is not 1."
        )
    return a.squeeze(axes)


@implements("expand_dims")
def expand_dims(a: Tensor, axis: Shape) -> Tensor:
    for dim in sorted(wrap_axes(axis, a.ndim + len(as_ints(axis)))):
        a = a.unsqueeze(dim)
    return a


def _at_least(operator: Callable[[Tensor], Any]) -> Callable[..., Any]:
    def routine(*arrays: Operand) -> Any:
        results = tuple(operator(as_tensor(array)) for array in arrays)
        return results[0] if len(results) == 1 else results

    return routine


implements("atleast_1d")(_at_least(pa.atleast_1d))
implements("atleast_2d")(_at_least(pa.atleast_2d))
implements("atleast_3d")(_at_least(pa.atleast_3d))


@implements("broadcast_to")
def broadcast_to(array: Tensor, shape: Shape, subok: bool = False) -> Tensor:
    sizes = as_ints(shape)
    if min(sizes, default=0) < 0:
        raise ValueError(f"Cannot broadcast to the shape {sizes}, which has a negative size.")
    return array.expand(sizes)


@implements("broadcast_arrays")
def broadcast_arrays(*args: Operand, subok: bool = False) -> Any:
    return tuple(pa.broadcast_tensors(*map(as_tensor, args)))


@implements("meshgrid")
def meshgrid(*xi: Operand, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}.")
    dims = list(range(len(xi)))
    if indexing == "xy":
        dims[:2] = dims[1::-1]
    grids: Any = [
        as_tensor(x).reshape([-1 if each == dim else 1 for each in range(len(xi))])
        for x, dim in zip(xi, dims, strict=True)
    ]
    grids = grids if sparse else pa.broadcast_tensors(*grids)
    return tuple(grid.clone() if copy else grid for grid in grids)


@implements("lib.stride_tricks.sliding_window_view")
def sliding_window_view(
    x: Tensor,
    window_shape: Shape,
    axis: Axes = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> Tensor:
    require_default(writeable=(writeable, False))
    axes = range(x.ndim) if axis is None else [wrap_axis(dim, x.ndim) for dim in as_ints(axis)]
    for dim, width in zip(axes, as_ints(window_shape), strict=True):
        x = x.unfold(dim, width, 1)
    return x


@implements("flip")
def flip(m: Tensor, axis: Axes = None) -> Tensor:
    return m.flip(wrap_axes(axis, m.ndim))


@implements("flipud")
def flipud(m: Tensor) -> Tensor:
    return flip(m, 0)


@implements("fliplr")
def fliplr(m: Tensor) -> Tensor:
    return flip(m, 1)


@implements("rot90")
def rot90(m: Tensor, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    return pa.rot90(m, k, as_ints(axes))


@implements("roll")
def roll(a: Tensor, shift: Shape, axis: Axes = None) -> Tensor:
    if axis is None:
        return a.roll(sum(as_ints(shift)))
    shifts, axes = np.broadcast_arrays(as_ints(shift), as_ints(axis))
    return a.roll(shifts.tolist(), axes.tolist())


@implements("tile")
def tile(A: Tensor, reps: Shape) -> Tensor:
    return pa.tile(A, as_ints(reps))


@implements("repeat")
def repeat(a: Tensor, repeats: Any, axis: int | None = None) -> Tensor:
    a, axis = along(a, axis)
    return a.repeat_interleave(repeats if isinstance(repeats, int) else as_index(repeats), axis)


@implements("diagonal")
def diagonal(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return a.diagonal(offset, axis1, axis2)


@implements("diag")
def diag(v: Tensor, k: int = 0) -> Tensor:
    return pa.diag(v, k)


@implements("diagflat")
def diagflat(v: Tensor, k: int = 0) -> Tensor:
    return pa.diagflat(v, k)


def _as_matrix(m: Tensor) -> Tensor:
    return m.expand(len(m), -1) if m.ndim == 1 else m


@implements("tril")
def tril(m: Tensor, k: int = 0) -> Tensor:
    return _as_matrix(m).tril(k)


@implements("triu")
def triu(m: Tensor, k: int = 0) -> Tensor:
    return _as_matrix(m).triu(k)


@implements("apply_along_axis")
def apply_along_axis(func1d: Any, axis: int, arr: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    axis = wrap_axis(axis, arr.ndim)
    rows = arr.movedim(axis, -1)
    lines = rows.reshape(math.prod(rows.shape[:-1]), rows.shape[-1])
    results = as_tensor([func1d(row, *args, **kwargs) for row in lines])
    added = results.ndim - 1
    results = results.reshape((*rows.shape[:-1], *results.shape[1:]))
    return results.movedim(tuple(range(-added, 0)), tuple(range(axis, axis + added)))
