"""`numpy.linalg`."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._ops._arguments import as_ints
from pyautograd.numpy._routines import products, reductions
from pyautograd.numpy._routines.conversion import (
    Axes,
    inexact,
    multiplied,
    promoted,
    require_default,
)
from pyautograd.numpy._routines.functions import implements


def _floating(*arrays: Tensor) -> Sequence[Tensor]:
    return promoted(*map(inexact, arrays))


def _from_triangle(a: Tensor, upper: bool) -> Tensor:
    """The Hermitian matrix that NumPy reads from one triangle, which so gets the whole gradient."""
    a = inexact(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise pa.linalg.LinAlgError(f"Expected square matrices, but got shape {tuple(a.shape)}.")
    lower = pa.from_numpy(np.tri(a.shape[-1], dtype=bool))
    full = pa.where(lower.mT if upper else lower, a, a.mH)
    return (full + full.mH) / 2 if a.is_complex() else full  # The diagonal is read as real.


def _is_upper(UPLO: str) -> bool:
    if UPLO.upper() not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {UPLO!r}.")
    return UPLO.upper() == "U"


@implements("linalg.solve")
def solve(a: Tensor, b: Tensor) -> Tensor:
    a, b = _floating(a, b)
    # A matrix `b` is never a batch of vectors, which the operator decides by its shape.
    return pa.linalg.solve(a, b.unsqueeze(0) if 1 < b.ndim == a.ndim - 1 else b)


@implements("linalg.inv")
def inv(a: Tensor) -> Tensor:
    return pa.linalg.inv(inexact(a))


@implements("linalg.det")
def det(a: Tensor) -> Tensor:
    return pa.linalg.det(inexact(a))


@implements("linalg.slogdet")
def slogdet(a: Tensor) -> Any:
    return pa.linalg.slogdet(inexact(a))


@implements("linalg.cholesky")
def cholesky(a: Tensor, *, upper: bool = False) -> Tensor:
    return pa.linalg.cholesky(_from_triangle(a, upper), upper=upper)


@implements("linalg.eigh")
def eigh(a: Tensor, UPLO: str = "L") -> Any:
    return pa.linalg.eigh(_from_triangle(a, _is_upper(UPLO)), UPLO)


@implements("linalg.eigvalsh")
def eigvalsh(a: Tensor, UPLO: str = "L") -> Tensor:
    return pa.linalg.eigvalsh(_from_triangle(a, _is_upper(UPLO)), UPLO)


# Before 2.5, NumPy gives real results where every eigenvalue is real.
_EIG_IS_ALWAYS_COMPLEX = np.lib.NumpyVersion(np.__version__) >= "2.5.0"


@implements("linalg.eig")
def eig(a: Tensor) -> Any:
    result = pa.linalg.eig(inexact(a))
    if _EIG_IS_ALWAYS_COMPLEX or a.is_complex() or result.eigenvalues.imag.any():
        return result
    return type(result)(result.eigenvalues.real, result.eigenvectors.real)


@implements("linalg.eigvals")
def eigvals(a: Tensor) -> Tensor:
    return eig(a).eigenvalues


@implements("linalg.svd")
def svd(
    a: Tensor, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    a = _from_triangle(a, upper=False) if hermitian else inexact(a)
    return pa.linalg.svd(a, full_matrices) if compute_uv else pa.linalg.svdvals(a)


@implements("linalg.svdvals")
def svdvals(x: Tensor) -> Tensor:
    return pa.linalg.svdvals(inexact(x))


@implements("linalg.qr")
def qr(a: Tensor, mode: str = "reduced") -> Any:
    if mode not in ("complete", "r"):
        require_default(mode=(mode, "reduced"))
    factors = pa.linalg.qr(inexact(a), mode)
    return factors.R if mode == "r" else factors


@implements("linalg.pinv")
def pinv(a: Tensor, rcond: Any = None, hermitian: bool = False, *, rtol: Any = 1e-15) -> Tensor:
    a = _from_triangle(a, upper=False) if hermitian else inexact(a)
    return pa.linalg.pinv(a, rtol=rtol if rcond is None else rcond)


@implements("linalg.matrix_rank")
def matrix_rank(A: Tensor, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Tensor:
    if A.ndim < 2:
        return (A != 0).any().long()
    return pa.linalg.matrix_rank(inexact(A), tol, hermitian, rtol=rtol)


@implements("linalg.lstsq")
def lstsq(a: Tensor, b: Tensor, rcond: float | None = None) -> tuple[Tensor, ...]:
    a, b = _floating(a, b)
    solution, residuals, rank, singular_values = pa.linalg.lstsq(a, b, rcond, driver="gelsd")
    return solution, residuals, rank.int(), singular_values


@implements("linalg.matrix_power")
def matrix_power(a: Tensor, n: int) -> Tensor:
    return multiplied(lambda a: pa.linalg.matrix_power(a, n), inexact(a) if n < 0 else a)


@implements("linalg.multi_dot")
def multi_dot(arrays: list[Tensor], *, out: None = None) -> Tensor:
    return multiplied(lambda *factors: pa.linalg.multi_dot(factors), *arrays)


@implements("linalg.norm")
def norm(
    x: Tensor, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Tensor:
    if isinstance(ord, numbers.Real) and (x.ndim if axis is None else len(as_ints(axis))) == 1:
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    return pa.linalg.norm(inexact(x), "fro" if ord == "f" else ord, axis, keepdims)


@implements("linalg.vector_norm")
def vector_norm(x: Tensor, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    x = inexact(x)
    if ord == 0:  # NaN counts, as it is not zero.
        x = x.masked_fill(x.isnan(), 1)
    elif not x.numel() and ord > -math.inf:
        total = reductions.sum(x.abs(), axis, keepdims=keepdims)
        return total if ord > 0 else total + math.inf
    result = pa.linalg.vector_norm(x, ord, axis, keepdims)
    if ord >= 0:
        return result
    return result.masked_fill(reductions.all(x.isinf(), axis, keepdims=keepdims), math.inf)


@implements("linalg.matrix_norm")
def matrix_norm(x: Tensor, *, keepdims: bool = False, ord: float | str | None = "fro") -> Tensor:
    return norm(x, ord, (-2, -1), keepdims)


@implements("linalg.cond")
def cond(x: Tensor, p: Any = None) -> Tensor:
    ratio = pa.linalg.cond(inexact(x), p)
    return ratio.masked_fill(ratio.isnan() & ~x.isnan().any(-1).any(-1), math.inf)


@implements("linalg.tensorinv")
def tensorinv(a: Tensor, ind: int = 2) -> Tensor:
    inverse = inv(a.reshape(math.prod(a.shape[:ind]), -1))
    return inverse.reshape((*a.shape[ind:], *a.shape[:ind]))


@implements("linalg.tensorsolve")
def tensorsolve(a: Tensor, b: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    if axes is not None:
        a = a.movedim(tuple(axes), tuple(range(-len(axes), 0)))
    return solve(a.reshape(b.numel(), -1), b.reshape(-1)).reshape(a.shape[b.ndim :])


@implements("linalg.diagonal")
def diagonal(x: Tensor, *, offset: int = 0) -> Tensor:
    return x.diagonal(offset, -2, -1)


@implements("linalg.trace")
def trace(x: Tensor, *, offset: int = 0, dtype: pa.dtype | None = None) -> Tensor:
    return products.trace(x, offset, -2, -1, dtype)
