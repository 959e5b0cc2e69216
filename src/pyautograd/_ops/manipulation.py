"""Copies with the elements combined, repeated or turned, and diagonals and blocks of matrices."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.ops.manipulation import join_diagonally, repeat_each
from pyautograd._ops._arguments import (
    Number,
    as_operand,
    as_operands,
    require_ndim,
    wrap_dim,
    wrap_dims,
)


@export()
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from each vector."""
    vectors = as_operands(tensors, "cartesian_prod")
    for vector in vectors:
        require_ndim("cartesian_prod", vector, 1, 1)
    if len(vectors) == 1:
        return vectors[0]
    return pa.stack(pa.meshgrid(vectors), -1).flatten(0, -2)


@export()
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to choose `r` of a vector's elements, in the order of `itertools`."""
    require_ndim("combinations", input, 1, 1)
    if operator.index(r) < 0:
        raise RuntimeError(f"combinations needs an r that is not negative, but got {r}.")
    if not r:
        return input.new_empty(0)
    size = len(input)
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    count = math.comb(size + r - 1 if with_replacement else size, r)
    chosen = itertools.chain.from_iterable(choose(range(size), r))
    return input.index_select(0, pa.tensor(np.fromiter(chosen, np.int64, count * r))).view(count, r)


class _RepeatedIndices(Primitive):
    """Each position as often as its count says. Its params are the total, if that is known."""

    name = "repeat_interleave"
    differentiable = False

    def shape_rule(self, params: int | None, counts: Tensor) -> Any:
        if params is None:
            raise NotImplementedError(
                "repeat_interleave needs output_size for counts on the meta device, since the "
                "shape of its result depends on their values."
            )
        return (*counts.shape[:-1], params), counts.dtype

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
    return REPEATED_INDICES(counts, params=None if total is None else operator.index(total))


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
    return repeat_each(input, dim, count)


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


@export(function=False, method=True)
def fill_diagonal_(input: Tensor, fill_value: Number, wrap: bool = False) -> Tensor:
    """Fill the main diagonal. With `wrap`, a tall matrix's starts again after a row's gap."""
    require_ndim("fill_diagonal_", input, 2)
    if input.ndim > 2 and len(set(input.shape)) > 1:
        raise RuntimeError(f"fill_diagonal_ needs equal sizes, but got {tuple(input.shape)}.")
    for start in range(0, input.shape[0] if wrap else 1, input.shape[1] + 1):
        diagonal = input[start:]
        while diagonal.ndim > 1:
            diagonal = diagonal.diagonal()
        diagonal.fill_(fill_value)
    return input


@export()
def block_diag(*tensors: Tensor) -> Tensor:
    """The matrix with these blocks along its diagonal. A vector is a block of one row."""
    blocks = pa.atleast_2d(as_operands(tensors, "block_diag"))
    if not blocks:
        return pa.zeros(1, 0)
    for block in blocks:
        require_ndim("block_diag", block, 0, 2)
    return join_diagonally(blocks)
