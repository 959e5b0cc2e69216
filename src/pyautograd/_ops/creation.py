"""Tensors made from a rule, and copies under the names that NumPy gives them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.api.dunders import NotCovered
from pyautograd._C.api.tensor import construct
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.memory.dtypes import BY_NAME
from pyautograd._C.ops.indexing import triangle_positions
from pyautograd._ops._arguments import Number, is_inexact, read_dtype


@export()
def scalar_tensor(s: Number, *, dtype: pa.dtype | None = None, **options: Any) -> Tensor:
    """A tensor of no dimensions, by default in the default dtype. The options are `full`'s."""
    return pa.full((), s, dtype=dtype or pa.get_default_dtype(), **options)


def _is_raw_buffer(obj: Any) -> bool:
    if isinstance(obj, (Tensor, np.ndarray, np.generic, list, tuple, int, float)):
        return False
    try:
        memoryview(obj).release()
    except TypeError:
        return False
    return True


@export()
def frombuffer(
    buffer: Any, *, dtype: pa.dtype, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A vector over the bytes of `buffer`, from `offset` on."""
    values = np.frombuffer(buffer, read_dtype(dtype).numpy, count, offset)
    return pa.from_numpy(values).requires_grad_(requires_grad)


@export()
def asarray(
    obj: Any,
    *,
    dtype: pa.dtype | None = None,
    device: Any = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """`as_tensor`, which must copy if `copy` is true and must not if it is false.

    A buffer is read as bytes of `dtype`. `requires_grad=False` gives a detached tensor.
    """
    if _is_raw_buffer(obj):
        obj = frombuffer(obj, dtype=dtype or pa.get_default_dtype())
    elif not isinstance(obj, (Tensor, np.ndarray)) and hasattr(obj, "__dlpack__"):
        obj = pa.from_dlpack(obj)
    result = pa.as_tensor(obj, dtype, device)
    if copy is not None:
        is_shared = result is obj or (
            isinstance(obj, np.ndarray) and obj.dtype == result.dtype.numpy
        )
        if not (copy or is_shared):
            raise ValueError(
                f"asarray cannot make a tensor of {result.dtype} from this {type(obj).__name__} "
                "without a copy. Leave out copy=False."
            )
        result = result.clone() if copy and is_shared else result
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.requires_grad_() if requires_grad else result.detach()


@export(function=False, method=True)
def new(input: Tensor, *args: Any, device: Any = None) -> Tensor:
    """A tensor of this dtype: uninitialised if given sizes, and otherwise of the given data."""
    return construct(Tensor, input.dtype, args, device)


def _lower_count(row: int, col: int, offset: int) -> int:
    """How many elements lie on or below a diagonal."""

    def up_to(length: int) -> int:  # in rows of 1 to `length` elements, each cut to `col`
        short = min(max(length, 0), col)
        return short * (short + 1) // 2 + max(length - col, 0) * col

    return up_to(row + offset) - up_to(offset)


def _indices(row: int, col: int, offset: int, upper: bool, options: dict[str, Any]) -> Tensor:
    indices = None if options else triangle_positions(row, col, offset, upper)
    if indices is not None:
        return indices
    mask = pa.ones(row, col, dtype=pa.bool, **options)
    if mask.is_meta:
        below = _lower_count(row, col, offset - upper)
        return mask.new_empty(2, row * col - below if upper else below, dtype=pa.int64)
    return pa.stack((mask.triu if upper else mask.tril)(offset).nonzero(as_tuple=True))


@export()
def tril_indices(
    row: int, col: int, offset: int = 0, *, dtype: pa.dtype | None = None, **options: Any
) -> Tensor:
    """The rows and the columns of a matrix's lower triangle, stacked."""
    indices = _indices(row, col, offset, False, options)
    return indices.to(dtype) if dtype else indices


@export()
def triu_indices(
    row: int, col: int, offset: int = 0, *, dtype: pa.dtype | None = None, **options: Any
) -> Tensor:
    """The rows and the columns of a matrix's upper triangle, stacked."""
    indices = _indices(row, col, offset, True, options)
    return indices.to(dtype) if dtype else indices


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
