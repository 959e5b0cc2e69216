"""Triangles, diagonals and blocks of matrices."""

from __future__ import annotations

import operator

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._operators._arguments import Number, as_operands, require_ndim, wrap_dims


def _is_above(name: str, input: Tensor, diagonal: int) -> Tensor:
    """The mask of the elements above a diagonal."""
    require_ndim(name, input, 2)
    rows, columns = input.shape[-2:]
    diagonal = max(-rows, min(diagonal, columns))
    return pa.arange(diagonal, rows + diagonal).unsqueeze(1) < pa.arange(columns)


@export(method=True, inplace=True)
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros above the given diagonal."""
    return input.masked_fill(_is_above("tril", input, operator.index(diagonal)), 0)


@export(method=True, inplace=True)
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros below the given diagonal."""
    return input.masked_fill(~_is_above("triu", input, operator.index(diagonal) - 1), 0)


@export(method=True)
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices in `dim1` and `dim2` whose given diagonal is the last dimension of `input`."""
    size = input.size(-1) + abs(operator.index(offset))
    plane = wrap_dims((dim1, dim2), input.ndim + 1, "diag_embed")
    shape = list(input.shape[:-1])
    for dim in sorted(plane):
        shape.insert(dim, size)
    result = input.new_zeros(shape)
    result.diagonal(offset, *plane).copy_(input)
    return result


@export(method=True)
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """The matrix with a vector on the given diagonal, or a copy of a matrix's diagonal."""
    require_ndim("diag", input, 1, 2)
    return diag_embed(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal).clone()


@export(method=True)
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """The matrix with all the elements of `input` on the given diagonal."""
    return diag_embed(input.flatten(), offset)


@export(method=True)
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    require_ndim("trace", input, 2, 2)
    return input.diagonal().sum()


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
    strips, before, width = [], 0, sum(block.shape[1] for block in blocks)
    for block in blocks:
        rows, columns = block.shape
        left, right = (block.new_zeros(rows, size) for size in (before, width - before - columns))
        strips.append(pa.cat([left, block, right], 1))
        before += columns
    return pa.cat(strips)
