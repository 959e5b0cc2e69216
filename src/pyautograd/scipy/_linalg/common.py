"""Checks and shapes that the routines share. No routine uses its `overwrite_` permissions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd.scipy._closures import is_recorded
from pyautograd.scipy._frame import NotCovered, Routine, differentiable, inexact, restacked, varies
from pyautograd.scipy._mirror import original

FUNCTIONS: dict[str, Routine] = {}


def covered(routine: Routine) -> Routine:
    FUNCTIONS[routine.__name__] = differentiable("scipy.linalg")(routine)
    return routine


def scipys(name: str) -> Routine:
    return original(f"scipy.linalg.{name}")


class _Finite(Primitive):
    name = "check_finite"

    def kernel(self, params: None, x: np.ndarray) -> np.ndarray:
        return np.asarray_chkfinite(x)

    def vjp(self, call: Any, grad: Tensor) -> Tensor:
        return grad

    jvp = vjp


class _Nonsingular(_Finite):
    """Of a triangular matrix."""

    name = "check_diagonal"

    def kernel(self, params: None, x: np.ndarray) -> np.ndarray:
        if not x.diagonal(0, -2, -1).all():
            raise np.linalg.LinAlgError("singular matrix: its diagonal has a zero")
        return x


finite, nonsingular = _Finite(), _Nonsingular()


def operands(check_finite: bool, *values: Any) -> list[Tensor]:
    """Tensors of one dtype that LAPACK has."""
    tensors = [x.float() if x.dtype is pa.float16 else x for x in inexact(*values)]
    return [finite(x) for x in tensors] if check_finite else tensors


def matrix(a: Tensor) -> Tensor:
    if a.ndim < 2:
        raise ValueError(f"Expected a matrix, but got shape {tuple(a.shape)}.")
    return a


def square(a: Tensor) -> Tensor:
    if a.ndim < 2 and a.numel() == 1:
        return a.reshape(1, 1)
    if matrix(a).shape[-1] != a.shape[-2]:
        raise ValueError(f"Expected a square matrix, but got shape {tuple(a.shape)}.")
    return a


def triangle(a: Tensor, lower: bool) -> Tensor:
    """The mask of one triangle of `a`, with the diagonal."""
    mask = pa.ones(a.shape[-2:], dtype=pa.bool)
    return mask.tril() if lower else mask.triu()


def hermitian(a: Tensor, lower: bool) -> Tensor:
    """The matrix that SciPy reads from one triangle, which so gets the whole gradient."""
    full = pa.where(triangle(a, lower), a, a.mH)
    return (full + full.mH) / 2 if a.is_complex() else full  # The diagonal is read as real.


def stacked(*matrices: Tensor) -> list[Tensor]:
    """The matrices, with the same leading dimensions."""
    lead = np.broadcast_shapes(*[tuple(each.shape)[:-2] for each in matrices])
    return [each.expand(*lead, *each.shape[-2:]) if lead else each for each in matrices]


def on_columns(solver: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> Tensor:
    """`solver(a, b)` for matrices `b`, given those or one vector."""
    columns = b.reshape(-1, 1) if b.ndim < 2 else b
    if columns.shape[-2] != a.shape[-1]:
        raise ValueError(f"The shapes {tuple(a.shape)} and {tuple(b.shape)} are incompatible.")
    x = solver(*stacked(a, columns))
    return x.squeeze(-1) if b.ndim < 2 else x


def each_matrix(function: Routine, *matrices: np.ndarray) -> Any:
    """`function` of matrices, for each index of their leading dimensions."""
    lead = np.broadcast_shapes(*[each.shape[:-2] for each in matrices])
    if not lead:
        return function(*matrices)
    if 0 in lead:
        raise ValueError("The batch of matrices is empty.")
    spread = [np.broadcast_to(each, lead + each.shape[-2:]) for each in matrices]
    results = [function(*[each[i] for each in spread]) for i in np.ndindex(lead)]
    return restacked(results, lead)


class _Values(Primitive):
    name = "scipy_linalg_call"
    differentiable = False

    def kernel(self, params: Routine, *matrices: np.ndarray) -> Any:
        return each_matrix(params, *matrices)


_VALUES = _Values()


def values_from(function: Routine, *matrices: Tensor) -> Any:
    """The results of a function of ndarrays, with no derivative, fit for vmap and compile."""
    return _VALUES(*stacked(*matrices), params=function)


def leave_constants_to_scipy(*tensors: Tensor) -> None:
    """Skip the work that only a derivative needs, if nothing follows these values."""
    if not (is_recorded() or any(map(varies, tensors))):
        raise NotCovered
