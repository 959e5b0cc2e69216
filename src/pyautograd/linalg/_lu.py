"""The LU decomposition with row pivoting.

Pad `L` and `U` to squares with blocks of the identity. Then `inv(L) @ P.mT @ dA @ inv(U)` holds
`inv(L) @ dL` below its diagonal and `dU @ inv(U)` in the rest, for a matrix of any shape.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import RESULT, Primitive
from pyautograd._C.kernels.linalg import matrix_error, row_orders, small_lu_factors
from pyautograd._C.ops.linalg import check_matrices, check_system, solve_triangular
from pyautograd._extras import require
from pyautograd.linalg._common import first_columns, identity, take_rows
from pyautograd.return_types import LUFactorResult, LUResult


class _RowOrder(Primitive):
    """Turns LAPACK's swaps into the order of the rows: `A[order] == L @ U`."""

    name = "lu_row_order"
    differentiable = False

    def shape_rule(self, params: tuple[int, bool], pivots: Tensor) -> Any:
        return (*pivots.shape[:-1], params[0]), pyautograd.int64

    # `params` has the number of rows, and whether to give the order that undoes that one.
    def kernel(self, params: tuple[int, bool], pivots: np.ndarray) -> np.ndarray:
        return row_orders(pivots, *params)


_ROW_ORDER = _RowOrder()


def _row_order(name: str, LU: Tensor, pivots: Tensor, inverse: bool = False) -> Tensor:
    expected = (*LU.shape[:-2], min(LU.shape[-2:]))
    if pivots.dtype != pyautograd.int32 or pivots.shape != expected:
        raise RuntimeError(
            f"{name} needs int32 pivots of shape {list(expected)}, as from linalg.lu_factor, "
            f"but got {pivots.dtype} of shape {list(pivots.shape)}"
        )
    return _ROW_ORDER(pivots, params=(LU.shape[-2], inverse))


def unpack(LU: Tensor, pivots: Tensor, factors: bool = True, permutation: bool = True) -> LUResult:
    """The body of `lu_unpack`."""
    L, U = _triangular_factors(LU) if factors else (LU.new_empty(0), LU.new_empty(0))
    if not permutation:
        return LUResult(LU.new_empty(0), L, U)
    order = _row_order("lu_unpack", LU, pivots, inverse=True)
    return LUResult(take_rows(identity(LU, LU.shape[-2]), order), L, U)


def _triangular_factors(LU: Tensor) -> tuple[Tensor, Tensor]:
    """The matrices `L` and `U` that `LU` packs."""
    rank = min(LU.shape[-2:])
    L = first_columns(LU, rank).tril(-1) + identity(LU, LU.shape[-2], rank)
    return L, (LU if rank == LU.shape[-2] else LU.narrow(-2, 0, rank)).triu()


def _square_factors(LU: Tensor) -> tuple[Tensor, Tensor]:
    L, U = _triangular_factors(LU)
    rows, columns = LU.shape[-2:]
    return (_padded(L) if rows > columns else L), (_padded(U.mT).mT if rows < columns else U)


def _padded(tall: Tensor) -> Tensor:
    *batch, rows, columns = tall.shape
    rest = identity(tall, rows)[:, columns:].expand(*batch, rows, rows - columns)
    return pyautograd.cat([tall, rest], -1)


class _LuFactor(Primitive):
    name = "linalg.lu_factor"
    node_name = "LinalgLuFactorExBackward0"
    saves = RESULT

    def shape_rule(self, params: bool, A: Tensor) -> Any:
        return [A, ((*A.shape[:-2], min(A.shape[-2:])), pyautograd.int32)]

    # `params` says whether a zero pivot is an error.
    def kernel(self, params: bool, A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if found := small_lu_factors(self.name if params else None, A):
            return found
        getrf = require("scipy.linalg", self.name).get_lapack_funcs("getrf", dtype=A.dtype)
        batch = A.shape[:-2]
        LU, pivots = np.empty(A.shape, A.dtype), np.empty((*batch, min(A.shape[-2:])), np.int32)
        for position, index in enumerate(np.ndindex(batch) if A.size else ()):
            LU[index], pivots[index], zero_pivot = getrf(A[index])
            if zero_pivot and params:
                raise matrix_error(self.name, batch, position, "is singular")
        return LU, pivots + 1

    def vjp(self, call: Any, grad: Tensor, _: None) -> tuple[Tensor]:
        LU = call.result(0)
        L, U = _square_factors(LU)
        middle = (L.mH @ grad).tril(-1) + (grad @ U.mH).triu()
        middle = solve_triangular(U.mH, middle, upper=False, left=False)
        order = _row_order(self.name, LU, call.result(1), inverse=True)
        return (take_rows(solve_triangular(L.mH, middle, upper=True), order),)

    def jvp(self, call: Any, tangent: Tensor) -> tuple[Tensor, None]:
        LU = call.result(0)
        L, U = _square_factors(LU)
        permuted = take_rows(tangent, _row_order(self.name, LU, call.result(1)))
        middle = solve_triangular(L, permuted, upper=False)
        middle = solve_triangular(U, middle, upper=True, left=False)
        return L @ middle.tril(-1) + middle.triu() @ U, None


_LU_FACTOR = _LuFactor()


def factorise(name: str, A: Tensor, pivot: bool, must_be_regular: bool) -> tuple[Tensor, Tensor]:
    """The packed factors and the pivots."""
    check_matrices(name, A)
    if not pivot:
        raise RuntimeError(f"{name}: pivot=False is not available on the CPU")
    return _LU_FACTOR(A, params=must_be_regular)


@export(function=False)
def lu_factor(A: Tensor, *, pivot: bool = True) -> LUFactorResult:
    """Return the packed LU decomposition, for `lu_solve` and `lu_unpack`.

    Above 48 rows and columns it needs SciPy.
    """
    return LUFactorResult(*factorise("linalg.lu_factor", A, pivot, True))


@export(function=False)
def lu(A: Tensor, *, pivot: bool = True) -> LUResult:
    """Return `P`, `L` and `U` with `A = P @ L @ U`. See `lu_factor`."""
    return unpack(*factorise("linalg.lu", A, pivot, False))


@export(function=False)
def lu_solve(
    LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    """Solve `A @ X = B`, or `X @ A = B` if not `left`, given `lu_factor(A)`.

    With `adjoint`, `A.mH` takes the place of `A`.
    """
    check_system("linalg.lu_solve", LU, B, left)
    if not left:
        return lu_solve(LU, pivots, B.mH, adjoint=not adjoint).mH
    order = _row_order("linalg.lu_solve", LU, pivots, inverse=bool(adjoint))
    if adjoint:
        halfway = solve_triangular(LU.mH, B, upper=False)
        permuted = solve_triangular(LU.mH, halfway, upper=True, unitriangular=True)
        return take_rows(permuted, order)
    halfway = solve_triangular(LU, take_rows(B, order), upper=False, unitriangular=True)
    return solve_triangular(LU, halfway, upper=True)
