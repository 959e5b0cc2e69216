"""Cholesky, LU and QR: SciPy's factors, with the rules of `pyautograd.linalg`."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.linalg._lu import _LuFactor
from pyautograd.linalg._qr import _Qr
from pyautograd.scipy._frame import NotCovered
from pyautograd.scipy._linalg.common import (
    covered,
    each_matrix,
    hermitian,
    matrix,
    operands,
    scipys,
    square,
    triangle,
    values_from,
)


class _SciPyLu(_LuFactor):
    name = "scipy.linalg.lu_factor"

    def kernel(self, params: bool, A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        LU, pivots = each_matrix(partial(scipys("lu_factor"), check_finite=False), A)
        return LU, pivots.astype(np.int32) + 1


class _SciPyQr(_Qr):
    name = "scipy.linalg.qr"

    def kernel(self, params: bool, A: np.ndarray) -> tuple[np.ndarray, ...]:
        return each_matrix(partial(scipys("qr"), mode="economic", check_finite=False), A)


_LU, _QR = _SciPyLu(), _SciPyQr()


@covered
def cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Tensor:
    """The Cholesky factor of the matrix in one triangle of `a`, by default the upper."""
    a = square(*operands(check_finite, a))
    return pa.linalg.cholesky(hermitian(a, lower), upper=not lower)


@covered
def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, bool]:
    """The argument for `cho_solve`. The factor's other triangle is that of `a`."""
    a = square(*operands(check_finite, a))
    return pa.where(triangle(a, lower), cholesky(a, lower, check_finite=False), a), lower


@covered
def lu_factor(
    a: Any, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, Tensor]:
    """The argument for `lu_solve`."""
    LU, pivots = _LU(matrix(*operands(check_finite, a)), params=False)
    return LU, pivots - 1


@covered
def lu(
    a: Any,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> tuple[Tensor, ...]:
    """`P`, `L` and `U`, with `a = P @ L @ U`."""
    P, L, U = pa.linalg.lu(matrix(*operands(check_finite, a)))
    if permute_l:
        return P @ L, U
    return P.real.argmax(-1).int() if p_indices else P.real, L, U


def _column_order(a: np.ndarray) -> np.ndarray:
    return scipys("qr")(a, mode="r", pivoting=True, check_finite=False)[1]


@covered
def qr(
    a: Any,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Tensor, ...]:
    """`Q` and `R`, and with `pivoting` the order of the columns."""
    a = matrix(*operands(check_finite, a))
    extra_rows = a.shape[-2] - a.shape[-1]
    if mode not in ("full", "economic", "r"):
        raise NotCovered(f"mode={mode!r}")
    if mode == "full" and extra_rows > 0:
        raise NotCovered("mode='full' for a tall matrix (use mode='economic')")
    order = [values_from(_column_order, a)] if pivoting else []
    if order:
        a = a.gather(-1, order[0].long().unsqueeze(-2).expand(a.shape))
    Q, R = _QR(a, params=False)
    if mode != "r":
        return Q, R, *order
    return pa.cat([R, R.new_zeros(*R.shape[:-2], max(extra_rows, 0), R.shape[-1])], -2), *order
