"""The `_ex` forms, which report a failure in LAPACK's `info` and do not raise.

`info` is int32, with one element for each matrix: 0, or the pivot that failed, counted from 1.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import pyautograd
from pyautograd import Tensor, return_types
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import INPUTS, RESULT, Primitive
from pyautograd._C.kernels.linalg import eliminated, partial_cholesky
from pyautograd._C.ops.linalg import (
    check_square,
    cholesky,
    inv,
    inverse_or_inf,
    lower_half,
    sandwich,
    solve,
    solve_or_inf,
)
from pyautograd.linalg._common import identity
from pyautograd.linalg._lu import factorise


def _first_failure(is_sound: np.ndarray) -> np.ndarray:
    if np.count_nonzero(is_sound) == is_sound.size:
        return np.zeros(is_sound.shape[:-1], np.int32)
    return np.where(is_sound.all(-1), 0, is_sound.argmin(-1) + 1).astype(np.int32)


class _ZeroPivot(Primitive):
    name = "linalg.lu_info"
    differentiable = False

    def shape_rule(self, params: None, LU: Tensor) -> Any:
        return LU.shape[:-2], pyautograd.int32

    def kernel(self, params: None, LU: np.ndarray) -> np.ndarray:
        return _first_failure(LU.diagonal(0, -2, -1) != 0)


class _Singularity(Primitive):
    """A zero pivot leaves inf or NaN in a solution, so only then is the matrix factorised again."""

    name = "linalg.solve_info"
    differentiable = False

    def shape_rule(self, params: None, A: Tensor, solution: Tensor) -> Any:
        return A.shape[:-2], pyautograd.int32

    def kernel(self, params: None, A: np.ndarray, solution: np.ndarray) -> np.ndarray:
        if solution.size and np.isfinite(solution).all():
            return np.zeros(A.shape[:-2], np.int32)
        return _ZERO_PIVOT.kernel(None, eliminated(A))


class _Spoil(Primitive):
    """NaN for a change of a factor that does not exist. Zero stays, so a loss may mask it out."""

    name = "spoil_failed"
    saves = INPUTS
    broadcasts = True

    def shape_rule(self, params: None, change: Tensor, failed: Tensor) -> Any:
        return np.broadcast_shapes(change.shape, failed.shape), change.dtype

    def kernel(self, params: None, change: np.ndarray, failed: np.ndarray) -> np.ndarray:
        return np.where(failed & (change != 0) if failed.any() else failed, np.nan, change)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor]:
        return (self(grad, call.input(1)),)

    def jvp(self, call: Any, tangent: Tensor, _: None) -> Tensor:
        return self(tangent, call.input(1))


_ZERO_PIVOT, _SINGULARITY, _SPOIL = _ZeroPivot(), _Singularity(), _Spoil()


def _sound_factors(call: Any) -> tuple[Tensor, Tensor]:
    """The factors, with the identity for each that failed, and which those are."""
    L, failed = call.result(0), (call.result(1) != 0)[..., None, None]
    return pyautograd.where(failed, identity(L, L.shape[-1]), L), failed


class _CholeskyEx(Primitive):
    name = "linalg.cholesky_ex"
    node_name = "LinalgCholeskyExBackward0"
    saves = RESULT

    def shape_rule(self, params: None, A: Tensor) -> Any:
        return [A, (A.shape[:-2], pyautograd.int32)]

    def kernel(self, params: None, A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        L = partial_cholesky(A)
        info = _first_failure(L.diagonal(0, -2, -1).real > 0)
        return (np.tril(L) if info.any() else L), info

    def vjp(self, call: Any, grad: Tensor, _: None) -> tuple[Tensor]:
        L, failed = _sound_factors(call)
        upper = L.mH
        return (sandwich(upper, True, lower_half(upper @ _SPOIL(grad.tril(), failed))),)

    def jvp(self, call: Any, tangent: Tensor) -> tuple[Tensor, None]:
        L, failed = _sound_factors(call)
        return L @ lower_half(sandwich(L, False, _SPOIL(tangent, failed))), None


_CHOLESKY_EX = _CholeskyEx()


def _no_failures(A: Tensor) -> Tensor:
    return A.new_zeros(A.shape[:-2], dtype=pyautograd.int32)


@export(function=False)
def cholesky_ex(
    input: Tensor, *, upper: bool = False, check_errors: bool = False
) -> return_types.linalg_cholesky_ex:
    """Return `cholesky` and `info`: the order of the first leading minor that is not positive.

    A factor that failed is finished only up to that row, and its derivatives are NaN.
    """
    check_square("linalg.cholesky_ex", input)
    if check_errors:
        return return_types.linalg_cholesky_ex(cholesky(input, upper=upper), _no_failures(input))
    L, info = _CHOLESKY_EX(input.mT if upper else input)
    return return_types.linalg_cholesky_ex(L.mT if upper else L, info)


@export(function=False)
def inv_ex(A: Tensor, *, check_errors: bool = False) -> return_types.linalg_inv_ex:
    """Return `inv`, with inf or NaN for a singular matrix, and `info`: its first zero pivot."""
    check_square("linalg.inv_ex", A)
    inverse = inv(A) if check_errors else inverse_or_inf(A)
    return return_types.linalg_inv_ex(inverse, _SINGULARITY(A, inverse))


@export(function=False)
def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False
) -> return_types.linalg_solve_ex:
    """Return `solve`, with inf or NaN for a singular matrix, and `info`: its first zero pivot."""
    solution = solve(A, B, left=left) if check_errors else solve_or_inf(A, B, left)
    return return_types.linalg_solve_ex(solution, _SINGULARITY(A if left else A.mT, solution))


@export(function=False)
def lu_factor_ex(
    A: Tensor, *, pivot: bool = True, check_errors: bool = False
) -> return_types.linalg_lu_factor_ex:
    """Return `lu_factor`, also of a singular matrix, and `info`: its first zero pivot."""
    LU, pivots = factorise("linalg.lu_factor_ex", A, pivot, bool(check_errors))
    return return_types.linalg_lu_factor_ex(LU, pivots, _ZERO_PIVOT(LU))
