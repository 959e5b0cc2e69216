"""Tensors made from a rule, and copies under the names that NumPy gives them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.api.dunders import NotCovered
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.memory.dtypes import BY_NAME
from pyautograd._ops._arguments import Number, is_inexact


@export()
def scalar_tensor(s: Number, *, dtype: pa.dtype | None = None, **options: Any) -> Tensor:
    """A tensor of no dimensions, by default in the default dtype. The options are `full`'s."""
    return pa.full((), s, dtype=dtype or pa.get_default_dtype(), **options)


def _indices(mask: Tensor, dtype: pa.dtype | None) -> Tensor:
    return pa.stack(mask.nonzero(as_tuple=True)).to(dtype or pa.int64)


@export()
def tril_indices(
    row: int, col: int, offset: int = 0, *, dtype: pa.dtype | None = None, **options: Any
) -> Tensor:
    """The rows and the columns of a matrix's lower triangle, stacked."""
    return _indices(pa.ones(row, col, dtype=pa.bool, **options).tril(offset), dtype)


@export()
def triu_indices(
    row: int, col: int, offset: int = 0, *, dtype: pa.dtype | None = None, **options: Any
) -> Tensor:
    """The rows and the columns of a matrix's upper triangle, stacked."""
    return _indices(pa.ones(row, col, dtype=pa.bool, **options).triu(offset), dtype)


@export()
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """The matrix whose columns are the first `N` powers of the vector `x`."""
    if x.ndim != 1:
        raise RuntimeError(f"vander needs a vector, but got shape {tuple(x.shape)}.")
    count = len(x) if N is None else operator.index(N)
    if count < 0:
        raise RuntimeError(f"vander needs an N that is not negative, but got {N}.")
    column = (x if is_inexact(x) else x.long())[:, None]
    factors = pa.cat([pa.ones_like(column), column.expand(-1, count)], 1)
    powers = factors[:, :count].cumprod(1)
    return powers if increasing else powers.flip(1)


_DTYPES = {dtype.numpy: dtype for dtype in BY_NAME.values()}
_DTYPES.update({np.dtype(name): pa.int64 for name in ("uint16", "uint32", "uint64")})


def as_dtype(dtype: Any) -> pa.dtype:
    """Our dtype for anything that names one. Wide unsigned integers become int64."""
    if isinstance(dtype, pa.dtype):
        return dtype
    dtype = np.dtype(dtype)
    found = _DTYPES.get(dtype if dtype.isnative else dtype.newbyteorder("="))
    if found is None:
        raise NotCovered(f"dtype {dtype}")
    return found


@export(function=False, method=True)
def astype(input: Tensor, dtype: Any, *, copy: bool = True) -> Tensor:
    """Like `to`, but it takes NumPy's names for dtypes too, and copies by default."""
    try:
        return input.to(as_dtype(dtype), copy=copy)
    except NotCovered as error:
        raise TypeError(f"astype: a tensor cannot have {error}.") from None


@export(function=False, method=True)
def copy(input: Tensor) -> Tensor:
    """NumPy's name for `clone`."""
    return input.clone()
