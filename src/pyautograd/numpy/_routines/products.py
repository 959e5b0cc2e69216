"""Products and contractions."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._ops._arguments import as_ints
from pyautograd._ops.einsum import split_arguments
from pyautograd.numpy._routines import reductions
from pyautograd.numpy._routines.conversion import (
    Operand,
    as_tensor,
    cast,
    multiplied,
    promoted,
    require_c_layout,
)
from pyautograd.numpy._routines.functions import implements
from pyautograd.numpy._routines.joining import in_one_dtype
from pyautograd.numpy._routines.ufunc_table import OPERATORS

_ARRAYS = (Tensor, np.ndarray)


@implements("dot")
def dot(a: Operand, b: Operand, out: None = None) -> Tensor:
    if isinstance(a, _ARRAYS) and isinstance(b, _ARRAYS) and a.ndim and 0 < b.ndim <= 2:
        return as_tensor(np.matmul(a, b))  # The ufunc need not copy an ndarray.
    a, b = promoted(as_tensor(a), as_tensor(b))
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return matmul(a, b) if b.ndim <= 2 or a.ndim == 1 else tensordot(a, b, (-1, -2))


@implements("linalg.matmul")
def matmul(x1: Tensor, x2: Tensor) -> Tensor:
    return multiplied(pa.matmul, x1, x2)


@implements("vdot")
def vdot(a: Tensor, b: Tensor) -> Tensor:
    return multiplied(pa.vdot, a.reshape(-1), b.reshape(-1))


@implements("linalg.vecdot")
def vecdot(x1: Tensor, x2: Tensor, *, axis: int = -1) -> Tensor:
    return OPERATORS["vecdot"](*promoted(x1.movedim(axis, -1), x2.movedim(axis, -1)))


@implements("inner")
def inner(a: Tensor, b: Tensor) -> Tensor:
    return multiplied(pa.inner, a, b)


@implements("outer", "linalg.outer")
def outer(a: Tensor, b: Tensor, out: None = None) -> Tensor:
    return pa.outer(*promoted(a.reshape(-1), b.reshape(-1)))


@implements("kron")
def kron(a: Tensor, b: Tensor) -> Tensor:
    return pa.kron(*promoted(a, b))


@implements("tensordot", "linalg.tensordot")
def tensordot(a: Tensor, b: Tensor, axes: Any = 2) -> Tensor:
    dims = [as_ints(each) for each in axes] if isinstance(axes, (list, tuple)) else int(axes)
    return multiplied(lambda a, b: pa.tensordot(a, b, dims), a, b)


@implements("einsum")
def einsum(
    *operands: Any,
    out: None = None,
    optimize: Any = False,
    dtype: pa.dtype | None = None,
    order: str | None = "K",
    casting: str | None = None,
) -> Tensor:
    """The order of contraction is always optimised."""
    require_c_layout(order)
    equation, arrays = operands[0], operands[1:]
    if not isinstance(equation, str):
        equation, arrays = split_arguments(operands)  # type: ignore[assignment]
    tensors = in_one_dtype(list(map(as_tensor, arrays)), dtype, casting)
    return cast(multiplied(functools.partial(pa.einsum, equation), *tensors), tensors[0].dtype)


@implements("cross", "linalg.cross")
def cross(
    a: Tensor, b: Tensor, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = promoted(a.movedim(axisa, -1), b.movedim(axisb, -1))
    if a.shape[-1] == b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    a, b = (pa.cat([v, pa.zeros_like(v[..., :1])], -1) if v.shape[-1] == 2 else v for v in (a, b))
    a, b = pa.broadcast_tensors(a, b)
    return pa.cross(a, b, -1).movedim(-1, axisc)


@implements("trace")
def trace(
    a: Tensor,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: pa.dtype | None = None,
    out: None = None,
) -> Tensor:
    return reductions.sum(a.diagonal(offset, axis1, axis2), -1, dtype)
