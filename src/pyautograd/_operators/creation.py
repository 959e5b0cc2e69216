"""Tensors made from a rule: identities, evenly spaced values, indices of triangles."""

from __future__ import annotations

import operator
from typing import Any

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._operators._arguments import Number, is_inexact


def _count(value: int, what: str) -> int:
    value = operator.index(value)
    if value < 0:
        raise RuntimeError(f"{what} cannot be negative, but got {value}.")
    return value


@export()
def scalar_tensor(
    s: Number, *, dtype: pa.dtype | None = None, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """A tensor of no dimensions, in the default dtype unless another is given."""
    dtype = pa.get_default_dtype() if dtype is None else dtype
    return pa.full((), s, dtype=dtype, device=device, requires_grad=requires_grad)


@export()
def tril_indices(
    row: int, col: int, offset: int = 0, *, dtype: pa.dtype | None = None, device: Any = None
) -> Tensor:
    """The rows and the columns of a matrix's lower triangle, stacked."""
    return pa.ones(row, col, device=device).tril(offset).nonzero().T.to(dtype or pa.int64)


@export()
def triu_indices(
    row: int, col: int, offset: int = 0, *, dtype: pa.dtype | None = None, device: Any = None
) -> Tensor:
    """The rows and the columns of a matrix's upper triangle, stacked."""
    return pa.ones(row, col, device=device).triu(offset).nonzero().T.to(dtype or pa.int64)


@export()
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """The matrix whose columns are the first `N` powers of the vector `x`."""
    if x.ndim != 1:
        raise RuntimeError(f"vander needs a vector, but got shape {tuple(x.shape)}.")
    count = len(x) if N is None else _count(N, "vander: N")
    column = (x if is_inexact(x) else x.long())[:, None]
    factors = pa.cat([pa.ones_like(column), column.expand(-1, count)], 1)
    powers = factors[:, :count].cumprod(1)
    return powers if increasing else powers.flip(1)
