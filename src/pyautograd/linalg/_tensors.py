"""Inverses and systems in which groups of dimensions act as rows and columns."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from pyautograd import Tensor
from pyautograd._C.dispatch.export import export
from pyautograd._C.ops.linalg import inv, solve
from pyautograd._ops._arguments import as_ints


def _as_square(name: str, A: Tensor, row_dims: int) -> Tensor:
    rows, columns = math.prod(A.shape[:row_dims]), math.prod(A.shape[row_dims:])
    if rows != columns:
        raise RuntimeError(
            f"{name} needs as many elements in the first {row_dims} dimensions as in the rest, "
            f"but got shape {list(A.shape)}"
        )
    return A.reshape(rows, columns)


@export(function=False)
def tensorinv(input: Tensor, ind: int = 2) -> Tensor:
    """Return the inverse of `input` under `tensordot` over `ind` dimensions."""
    if operator.index(ind) < 1:
        raise RuntimeError(f"linalg.tensorinv needs a positive ind, but got {ind}")
    inverse = inv(_as_square("linalg.tensorinv", input, ind))
    return inverse.reshape((*input.shape[ind:], *input.shape[:ind]))


@export(function=False)
def tensorsolve(input: Tensor, other: Tensor, dims: Sequence[int] | None = None) -> Tensor:
    """Return `X` with `tensordot(input, X, X.ndim) == other`, after moving `dims` to the end."""
    if dims is not None:
        moved = as_ints(dims)
        input = input.movedim(moved, tuple(range(-len(moved), 0)))
    solution = solve(_as_square("linalg.tensorsolve", input, other.ndim), other.flatten())
    return solution.reshape(input.shape[other.ndim :])
