"""Tensors made from a rule: identities, evenly spaced values, indices of triangles."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._operators._arguments import Number, as_created, as_number, is_inexact


def _count(value: int, what: str) -> int:
    value = operator.index(value)
    if value < 0:
        raise RuntimeError(f"{what} cannot be negative, but got {value}.")
    return value


@export()
def eye(
    n: int,
    m: int | None = None,
    *,
    dtype: pa.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """An `n` by `m` matrix with ones on the diagonal and zeros elsewhere."""
    rows = _count(n, "eye: the number of rows")
    columns = rows if m is None else _count(m, "eye: the number of columns")
    dtype = pa.get_default_dtype() if dtype is None else dtype
    return pa.tensor(
        np.eye(rows, columns, dtype=bool), dtype=dtype, device=device, requires_grad=requires_grad
    )


def _evenly_spaced(name: str, start: Any, end: Any, steps: int) -> Tensor:
    """The points in double precision. Ends that are tensors are differentiated."""
    steps = _count(steps, f"{name}: steps")
    if not (isinstance(start, Tensor) or isinstance(end, Tensor)):
        with np.errstate(all="ignore"):
            return pa.tensor(np.linspace(as_number(start, name), as_number(end, name), steps))
    start, end = (
        point if isinstance(point, Tensor) else pa.tensor(np.array(as_number(point, name)))
        for point in (start, end)
    )
    if start.ndim or end.ndim:
        raise RuntimeError(f"{name} needs ends that are numbers or tensors of no dimensions.")
    dtype = pa.promote_types(pa.result_type(start, end), pa.float64)
    return start.to(dtype).lerp(end.to(dtype), pa.tensor(np.linspace(0, 1, steps), dtype=dtype))


def _narrowed(name: str, points: Tensor, dtype: pa.dtype | None) -> Tensor:
    if dtype is None:
        dtype = pa.get_default_dtype()
        return points.to(pa.promote_types(dtype, pa.complex64) if points.is_complex() else dtype)
    if points.is_complex() and not dtype.is_complex:
        raise RuntimeError(f"{name} cannot give {dtype} values between complex ends.")
    return points.to(dtype)


@export()
def linspace(
    start: Tensor | Number,
    end: Tensor | Number,
    steps: int,
    *,
    dtype: pa.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`, both included."""
    points = _evenly_spaced("linspace", start, end, steps)
    return as_created(_narrowed("linspace", points, dtype), device, requires_grad)


@export()
def logspace(
    start: Tensor | Number,
    end: Tensor | Number,
    steps: int,
    base: float = 10.0,
    *,
    dtype: pa.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """`steps` values from `base ** start` to `base ** end`, with evenly spaced exponents."""
    points = base ** _evenly_spaced("logspace", start, end, steps)
    return as_created(_narrowed("logspace", points, dtype), device, requires_grad)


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
