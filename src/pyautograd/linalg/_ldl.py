"""The Bunch-Kaufman decomposition of a symmetric or Hermitian matrix, which may be indefinite.

In the order of the pivots `A = L @ D @ L.mT`, where `D` has blocks of one or two rows. So
`inv(L) @ dA @ inv(L).mT` holds `dD` in those blocks, and `inv(L) @ dL @ D` below them.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

import pyautograd
from pyautograd import Tensor, return_types, where
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import RESULT, Primitive
from pyautograd._C.kernels.linalg import matrix_error
from pyautograd._C.ops.linalg import check_square, check_system, lower_half, solve_triangular
from pyautograd._extras import require
from pyautograd.linalg._common import diagonal, identity, take_rows


def _positions(batch: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    return itertools.product(*map(range, batch))


@functools.lru_cache(maxsize=64)
def _factoriser(hermitian: bool, dtype: np.dtype, rows: int) -> Any:
    name = "hetrf" if hermitian and dtype.kind == "c" else "sytrf"
    lapack = require("scipy.linalg", "linalg.ldl_factor")
    factor, room = lapack.get_lapack_funcs((name, f"{name}_lwork"), dtype=dtype)
    return functools.partial(factor, lower=True, lwork=int(room(rows or 1, lower=True)[0].real))


def _read_pivots(pivots: list[int]) -> tuple[list[int], list[int], np.ndarray]:
    n = len(pivots)
    order, partner = list(range(n)), list(range(n))
    rows = np.arange(n).repeat(n).reshape(n, n)
    first = 0
    while first < n:
        pivot = pivots[first]
        last, other = first + (pivot < 0), abs(pivot) - 1
        if not last <= other < n or pivots[last] != pivot:
            raise RuntimeError("These pivots are not ones that linalg.ldl_factor gives")
        partner[first], partner[last] = last, first
        order[last], order[other] = order[other], order[last]
        if first and last != other:
            swapped = rows[last : other + 1 : other - last, :first]
            swapped[:] = swapped[::-1]
        first = last + 1
    return order, partner, rows


class _Layout(Primitive):
    """The order of the rows, each one's partner in its block, and where `L` is in the packed form.

    LAPACK does not apply a swap to the columns before it, so each column has its own order.
    """

    name = "linalg.ldl_layout"
    differentiable = False

    def shape_rule(self, params: None, pivots: Tensor) -> Any:
        shapes = pivots.shape, pivots.shape, (*pivots.shape, pivots.shape[-1])
        return [(shape, pyautograd.int64) for shape in shapes]

    def kernel(self, params: None, pivots: np.ndarray) -> tuple[np.ndarray, ...]:
        order, partner = np.empty((2, *pivots.shape), np.int64)
        rows = np.empty((*pivots.shape, pivots.shape[-1]), np.int64)
        for index in _positions(pivots.shape[:-1]):
            order[index], partner[index], rows[index] = _read_pivots(pivots[index].tolist())
        return order, partner, rows


_LAYOUT = _Layout()


class _Factors:
    """`L` and `D` in the order of the pivots."""

    def __init__(self, LD: Tensor, pivots: Tensor, hermitian: bool) -> None:
        self.hermitian = hermitian
        self.order, self.partner, self.rows = _LAYOUT(pivots)
        positions = pyautograd.arange(LD.shape[-1], device=LD.device)
        self.is_paired = self.partner != positions
        self.is_below = positions[:, None] > self.partner.maximum(positions).unsqueeze(-2)
        packed = LD.gather(-2, self.rows)
        self.L = where(self.is_below, packed, identity(LD, LD.shape[-1]))
        blocks = lower_half(where(self.is_below, 0, packed))
        self.D = blocks + self.mirror(blocks)

    def mirror(self, matrices: Tensor) -> Tensor:
        return matrices.mH if self.hermitian else matrices.mT

    def divide(self, D: Tensor, B: Tensor) -> Tensor:
        """Solve `D @ X = B` block by block, for a `D` with these blocks."""
        partner, is_paired = self.partner.unsqueeze(-1), self.is_paired.unsqueeze(-1)
        own, across = diagonal(D).unsqueeze(-1), D.gather(-1, partner)
        # Eliminating by the element off the diagonal, which is the large one, keeps this in range.
        ratio = take_rows(own, self.partner) / where(is_paired, across, 1)
        paired = ratio * B - take_rows(B, self.partner)
        divisor = where(is_paired, ratio * own - take_rows(across, self.partner), own)
        return where(is_paired, paired, B) / divisor


def _permuted(matrices: Tensor, order: Tensor) -> Tensor:
    return take_rows(take_rows(matrices, order).mT, order).mT


class _LdlFactor(Primitive):
    name = "linalg.ldl_factor"
    node_name = "LinalgLdlFactorExBackward0"
    saves = RESULT

    def shape_rule(self, params: Any, A: Tensor) -> Any:
        return [A, (A.shape[:-1], pyautograd.int32), (A.shape[:-2], pyautograd.int32)]

    # `params` says whether the matrix is Hermitian, and whether a zero pivot is an error.
    def kernel(self, params: tuple[bool, bool], A: np.ndarray) -> tuple[np.ndarray, ...]:
        hermitian, must_be_regular = params
        factor, batch = _factoriser(hermitian, A.dtype, A.shape[-1]), A.shape[:-2]
        LD, pivots = np.empty(A.shape, A.dtype), np.empty(A.shape[:-1], np.int32)
        info = np.zeros(batch, np.int32)
        for position, index in enumerate(_positions(batch) if A.size else ()):
            LD[index], pivots[index], info[index] = factor(A[index])
            if must_be_regular and info[index]:
                raise matrix_error(self.name, batch, position, "is singular")
        steps = np.arange(A.shape[-1] if A.size else 1)
        np.copyto(LD, 0, where=steps[:, None] < steps)
        return LD, pivots, info

    def vjp(self, call: Any, grad: Tensor, *_: None) -> tuple[Tensor]:
        f = _Factors(call.result(0), call.result(1), call.params[0])
        grad = grad.tril().gather(-2, f.rows)
        turn = f.divide(f.D, (f.L.mH @ where(f.is_below, grad, 0)).mH).mH
        middle = solve_triangular(f.L.mH, where(f.is_below, turn, grad), upper=True)
        middle = solve_triangular(f.L.mH, f.mirror(middle), upper=True)
        return (_permuted((middle + f.mirror(middle)) * 0.5, f.order.argsort(-1)),)

    def jvp(self, call: Any, tangent: Tensor) -> tuple[Tensor, None, None]:
        f = _Factors(call.result(0), call.result(1), call.params[0])
        middle = _permuted((tangent + f.mirror(tangent)) * 0.5, f.order)
        middle = solve_triangular(f.L, middle, upper=False)
        middle = solve_triangular(f.L, f.mirror(middle), upper=False)
        turn = f.divide(f.D.mT, where(f.is_below, middle, 0).mT).mT
        change = where(f.is_below, f.L @ turn, middle.tril())
        return change.gather(-2, f.rows.argsort(-2)), None, None


_LDL_FACTOR = _LdlFactor()


@export(function=False)
def ldl_factor_ex(
    input: Tensor, *, hermitian: bool = False, check_errors: bool = False
) -> return_types.linalg_ldl_factor_ex:
    """Return `ldl_factor`, also of a singular matrix, and `info`: its first zero pivot."""
    check_square("linalg.ldl_factor", input)
    factors = _LDL_FACTOR(input, params=(bool(hermitian), bool(check_errors)))
    return return_types.linalg_ldl_factor_ex(*factors)


@export(function=False)
def ldl_factor(input: Tensor, *, hermitian: bool = False) -> return_types.linalg_ldl_factor:
    """Return the packed LDL decomposition of a symmetric or Hermitian matrix. Needs SciPy.

    Only the lower triangle is read, and derivatives are taken among such matrices.
    """
    LD, pivots, _ = ldl_factor_ex(input, hermitian=hermitian, check_errors=True)
    return return_types.linalg_ldl_factor(LD, pivots)


@export(function=False)
def ldl_solve(LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False) -> Tensor:
    """Solve `A @ X = B`, given `ldl_factor(A)`."""
    check_system("linalg.ldl_solve", LD, B)
    if pivots.dtype not in (pyautograd.int32, pyautograd.int64) or pivots.shape != LD.shape[:-1]:
        raise RuntimeError(
            f"linalg.ldl_solve needs int32 pivots of shape {list(LD.shape[:-1])}, as from "
            f"linalg.ldl_factor, but got {pivots.dtype} of shape {list(pivots.shape)}"
        )
    f = _Factors(LD, pivots, hermitian)
    halfway = f.divide(f.D, solve_triangular(f.L, take_rows(B, f.order), upper=False))
    return take_rows(solve_triangular(f.mirror(f.L), halfway, upper=True), f.order.argsort(-1))
