"""Dense linear systems, inverses and norms."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.linalg._least_squares import _pinv_and_rank
from pyautograd.numpy._routines import linalg as numpy_linalg
from pyautograd.scipy._frame import NotCovered, as_tensor
from pyautograd.scipy._linalg.banded import solve_tridiagonal
from pyautograd.scipy._linalg.common import (
    covered,
    hermitian,
    leave_constants_to_scipy,
    matrix,
    nonsingular,
    on_columns,
    operands,
    square,
    triangle,
)


def _cholesky_solve(factor: Tensor, b: Tensor) -> Tensor:
    halfway = pa.linalg.solve_triangular(factor, b, upper=False)
    return pa.linalg.solve_triangular(factor.mH, halfway, upper=True)


def _solve(a: Tensor, b: Tensor, structure: str | None, lower: bool, transposed: bool) -> Tensor:
    """Solve with the part of `a` that SciPy reads for this structure."""
    if transposed and a.is_complex():
        raise NotCovered("transposed=True for a complex matrix")
    if structure in ("pos", "positive definite"):
        return on_columns(_cholesky_solve, pa.linalg.cholesky(hermitian(a, lower)), b)
    if structure in ("her", "hermitian"):
        a = hermitian(a, lower)
    elif structure in ("sym", "symmetric"):
        a = pa.where(triangle(a, lower), a, a.mT)
    elif structure in ("upper triangular", "lower triangular"):
        return solve_triangular(
            a, b, int(transposed), structure == "lower triangular", check_finite=False
        )
    elif structure == "diagonal":
        return solve_triangular(a.triu(), b, lower=True, check_finite=False)
    elif structure == "tridiagonal":
        return on_columns(solve_tridiagonal, a.mT if transposed else a, b)
    elif structure not in (None, "gen", "general", "banded"):
        raise ValueError(f"{structure} is not a recognized matrix structure")
    return on_columns(pa.linalg.solve, a.mT if transposed else a, b)


@covered
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Tensor:
    """Solve `a @ x = b`. Only the part of `a` that `assume_a` reads has a gradient."""
    a, b = operands(check_finite, a, b)
    return _solve(square(a), b, assume_a, lower, transposed)


@covered
def inv(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Tensor:
    """The inverse of a matrix."""
    a = square(*operands(check_finite, a))
    if assume_a is None:
        return pa.linalg.inv(a)
    return _solve(a, pa.eye(a.shape[-1], dtype=a.dtype), assume_a, lower, False)


@covered
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    """The determinant, in double precision."""
    a = square(*operands(check_finite, a))
    return pa.linalg.det(a.to(pa.complex128 if a.is_complex() else pa.float64))


@covered
def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """Solve with one triangle of `a`, or with its transpose or adjoint."""
    a, b = operands(check_finite, a, b)
    a, upper = square(a), not lower
    if trans not in (0, "N", 1, "T", 2, "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}.")
    if trans not in (0, "N"):
        a, upper = a.mT if trans in (1, "T") else a.mH, not upper

    def solver(a: Tensor, b: Tensor) -> Tensor:
        return pa.linalg.solve_triangular(a, b, upper=upper, unitriangular=bool(unit_diagonal))

    return on_columns(solver, a if unit_diagonal else nonsingular(a), b)


@covered
def cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Tensor:
    """Solve `a @ x = b`, given `cho_factor(a)`."""
    c, lower = c_and_lower
    c, b = operands(check_finite, c, b)
    return on_columns(_cholesky_solve, square(c) if lower else square(c).mH, b)


@covered
def lu_solve(
    lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Tensor:
    """Solve `a @ x = b`, or with the transpose or adjoint of `a`, given `lu_factor(a)`."""
    lu, pivots = lu_and_piv
    lu, b = operands(check_finite, lu, b)
    if trans not in (0, 1, 2):
        raise ValueError(f"trans must be 0, 1 or 2, not {trans!r}.")
    pivots = (as_tensor(pivots) + 1).int()

    def solver(lu: Tensor, b: Tensor) -> Tensor:
        return pa.linalg.lu_solve(lu, pivots.expand(lu.shape[:-1]), b, adjoint=trans != 0)

    return on_columns(solver, square(lu.conj() if trans == 1 else lu), b)


def _pseudoinverse(a: Tensor, atol: Any, rtol: Any, return_rank: bool) -> Any:
    rtol = max(a.shape[-2:]) * pa.finfo(a.dtype).eps if rtol is None else rtol
    atol = 0.0 if atol is None else atol
    if atol < 0 or rtol < 0:
        raise ValueError("atol and rtol values must be positive.")
    found = _pinv_and_rank("scipy.linalg.pinv", a, float(atol), float(rtol), hermitian=False)
    return tuple(found) if return_rank else found[0]


@covered
def pinv(
    a: Any,
    *,
    atol: Any = None,
    rtol: Any = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    """The pseudoinverse, differentiable among matrices of the same rank."""
    return _pseudoinverse(matrix(*operands(check_finite, a)), atol, rtol, return_rank)


@covered
def pinvh(
    a: Any,
    atol: Any = None,
    rtol: Any = None,
    lower: bool = True,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    """The pseudoinverse of the Hermitian matrix in one triangle of `a`."""
    a = hermitian(square(*operands(check_finite, a)), lower)
    return _pseudoinverse(a, atol, rtol, return_rank)


@covered
def lstsq(
    a: Any,
    b: Any,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple[Any, ...]:
    """The least-squares solution, the squared residuals, the rank and the singular values."""
    a, b = operands(check_finite, a, b)
    if lapack_driver not in (None, "gelsd", "gelss"):
        raise NotCovered(f"lapack_driver={lapack_driver!r}")
    if a.ndim != 2 or b.ndim > 2:
        raise NotCovered("a batch of matrices")
    leave_constants_to_scipy(a, b)
    x, residues, rank, s = numpy_linalg.lstsq(a, b, -1 if cond is None else cond)
    return x, residues[0] if b.ndim == 1 and len(residues) else residues, rank.long(), s


@covered
def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Tensor:
    """A norm of a vector or a matrix."""
    return numpy_linalg.norm(operands(check_finite, a)[0], ord, axis, keepdims)
