"""Triangles, diagonals and blocks of matrices."""

from __future__ import annotations

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._operators._arguments import Number, as_operands, require_ndim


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
