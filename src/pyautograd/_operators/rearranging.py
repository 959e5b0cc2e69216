"""Copies with the elements joined, repeated or turned."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd._C.graph.tensor import Tensor
from pyautograd._operators._arguments import (
    Dims,
    as_ints,
    as_operand,
    as_operands,
    require_ndim,
    unpacked,
    wrap_dim,
    wrap_dims,
)


def _some(tensors: Sequence[Tensor], name: str) -> list[Tensor]:
    operands = as_operands(tensors, name)
    if not operands:
        raise RuntimeError(f"{name} needs at least one tensor.")
    return operands


@export()
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join side by side: vectors end to end, and others along the second dimension."""
    parts = pa.atleast_1d(_some(tensors, "hstack"))
    return pa.cat(parts, int(parts[0].ndim > 1))


@export()
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the first dimension, with vectors as rows."""
    return pa.cat(pa.atleast_2d(_some(tensors, "vstack")))


@export()
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the third dimension."""
    return pa.cat(pa.atleast_3d(_some(tensors, "dstack")), 2)


@export()
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join side by side, with vectors as columns."""
    parts = _some(tensors, "column_stack")
    return pa.cat([part if part.ndim > 1 else part.reshape(part.numel(), 1) for part in parts], 1)


@export()
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from each vector."""
    vectors = _some(tensors, "cartesian_prod")
    for vector in vectors:
        require_ndim("cartesian_prod", vector, 1, 1)
    if len(vectors) == 1:
        return vectors[0]
    return pa.stack(pa.meshgrid(vectors), -1).flatten(0, -2)


def _copy_expanded(input: Tensor, spaced: list[int], wide: list[int], final: list[int]) -> Tensor:
    # Cloning after `contiguous` would copy twice, and `contiguous` alone might not copy at all.
    expanded = input.reshape(spaced).expand(wide)
    return (expanded.clone() if expanded.is_contiguous() else expanded.contiguous()).view(final)


def _counts(name: str, counts: tuple[Any, ...], keyword: Dims | None) -> tuple[int, ...]:
    if bool(counts) == (keyword is not None):
        raise TypeError(f"{name} needs the counts once: as integers or as a sequence.")
    return as_ints(unpacked(counts) if counts else keyword)


@export(function=False, method=True)
def repeat(input: Tensor, *counts: Dims, repeats: Dims | None = None) -> Tensor:
    """Copies of the whole tensor, so many along each dimension."""
    repeats = _counts("repeat", counts, repeats)
    if len(repeats) < input.ndim or min(repeats, default=0) < 0:
        raise RuntimeError(
            f"repeat needs a count, not negative, for each dimension of shape "
            f"{tuple(input.shape)}, but got {repeats}."
        )
    shape = (1,) * (len(repeats) - input.ndim) + tuple(input.shape)
    spaced, wide = [], []
    for count, size in zip(repeats, shape, strict=True):
        if count != 1:
            spaced.append(1)
            wide.append(count)
        spaced.append(size)
        wide.append(size)
    return _copy_expanded(input, spaced, wide, list(map(operator.mul, repeats, shape)))


@export(method=True)
def tile(input: Tensor, *counts: Dims, dims: Dims | None = None) -> Tensor:
    """`repeat`, where the leading dimensions may be left out."""
    repeats = _counts("tile", counts, dims)
    return repeat(input, (1,) * (input.ndim - len(repeats)) + repeats)


class _RepeatedIndices(Primitive):
    """Each position as often as its count says. Its params are the total, if that is known."""

    name = "repeat_interleave"
    differentiable = False

    def kernel(self, params: int | None, counts: np.ndarray) -> np.ndarray:
        if (counts < 0).any() or (counts.sum(-1, np.float64) >= 2**59).any():
            raise RuntimeError("repeat_interleave needs counts that are neither negative nor huge.")
        if params is None and counts.ndim > 1:
            raise RuntimeError("repeat_interleave needs output_size when vmap batches its counts.")
        if params is not None and (counts.sum(-1) != params).any():
            raise RuntimeError(f"repeat_interleave: the counts do not add up to {params}.")
        positions = np.broadcast_to(np.arange(counts.shape[-1], dtype=counts.dtype), counts.shape)
        indices = np.repeat(positions.ravel(), counts.ravel())
        return indices if params is None else indices.reshape(*counts.shape[:-1], params)


REPEATED_INDICES = _RepeatedIndices()


def _repeated_indices(counts: Tensor, total: int | None) -> Tensor:
    require_ndim("repeat_interleave", counts, 1, 1)
    if counts.dtype not in (pa.int32, pa.int64):
        raise RuntimeError(f"repeat_interleave needs int32 or int64 counts, not {counts.dtype}.")
    return REPEATED_INDICES(counts, params=total)


@export(method=True)
def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Each element or slice repeated in turn. Given only counts, the indices that do so."""
    if repeats is None:
        return _repeated_indices(input, output_size)
    if dim is None:
        input, dim = input.flatten(), 0
    dim = wrap_dim(dim, input.ndim, "repeat_interleave")
    size = input.size(dim)
    if isinstance(repeats, (Tensor, np.ndarray)):
        counts = as_operand(repeats, "repeat_interleave").expand(size)
        return input.index_select(dim, _repeated_indices(counts, output_size))
    count = operator.index(repeats)
    if count < 0 or output_size not in (None, size * count):
        raise RuntimeError(f"repeat_interleave cannot use {count} repeats with {output_size=}.")
    before, after = input.shape[:dim], input.shape[dim + 1 :]
    spaced, wide = [*before, size, 1, *after], [*before, size, count, *after]
    return _copy_expanded(input, spaced, wide, [*before, size * count, *after])


@export(method=True)
def fliplr(input: Tensor) -> Tensor:
    """Reverse the order of the columns."""
    require_ndim("fliplr", input, 2)
    return input.flip(1)


@export(method=True)
def flipud(input: Tensor) -> Tensor:
    """Reverse the order of the rows."""
    require_ndim("flipud", input, 1)
    return input.flip(0)


@export(method=True)
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Turn `k` quarter turns, from the first of `dims` towards the second."""
    require_ndim("rot90", input, 2)
    plane = wrap_dims(dims, input.ndim, "rot90")
    if len(plane) != 2:
        raise RuntimeError(f"rot90 needs two dimensions, but got {dims}.")
    turns = operator.index(k) % 4
    if turns % 2:
        return input.flip(plane[turns == 1]).transpose(*plane)
    return input.flip(plane) if turns else input.clone()
