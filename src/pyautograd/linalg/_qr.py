"""The QR decomposition.

With `R1` the leading square of `R` and `Y = dA1 @ inv(R1)`, `Q.mH @ Y` is the sum of the skew
matrix `Q.mH @ dQ` and an upper triangular one. So its lower triangle gives `dQ`, and then `dR`.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import RESULT, Primitive
from pyautograd._C.kernels.linalg import qr_factors
from pyautograd._C.ops.indexing import readable
from pyautograd._C.ops.linalg import check_matrices, lower_half, solve_triangular
from pyautograd.linalg._common import add_present, diagonal, first_columns
from pyautograd.linalg._ties import rounding
from pyautograd.return_types import QRResult


class _Dependent(Primitive):
    name = "dependent_pivots"
    differentiable = False

    def shape_rule(self, params: int, R: Tensor) -> Any:
        return R.shape, pyautograd.bool

    # `params` is the number of rows of `Q`.
    def kernel(self, params: int, R: np.ndarray) -> np.ndarray:
        sizes = np.abs(R)
        pivots = np.eye(R.shape[-1], dtype=bool)
        if R.shape[-1] == params and R.dtype.kind == "f":
            pivots[-1:] = False  # the other columns of a square Q fix the last
        return pivots & (sizes <= rounding(R) * sizes.max(-2, keepdims=True, initial=0))


_DEPENDENT = _Dependent()


def _factors(call: Any) -> tuple[Tensor, Tensor, int]:
    R = call.result(1)
    if R.shape[-2] > R.shape[-1]:
        raise RuntimeError(
            "linalg.qr with mode='complete' is not differentiable for a matrix with more rows "
            "than columns, as the extra columns of Q are arbitrary. Use mode='reduced'."
        )
    return call.result(0), R, R.shape[-2]


def _divisor(R: Tensor, rows: int) -> Tensor:
    """The leading square of `R`, with NaN for each pivot that is only rounding error."""
    square = first_columns(R, R.shape[-2])
    if readable(square) and square.numel():  # See Note [Eager shortcuts].
        sizes = square.detach().abs()
        if float(diagonal(sizes).min()) > 2 * rounding(square) * float(sizes.max()):
            return square
    return pyautograd.where(_DEPENDENT(square, params=rows), math.nan, square)


def _pull_leading(Q: Tensor, R: Tensor, grad_Y: Tensor) -> Tensor:
    """The gradient of `dA`, from that of `Y`."""
    rank, columns = R.shape[-2:]
    grad = solve_triangular(_divisor(R, Q.shape[-2]).mH, grad_Y, upper=False, left=False)
    if rank == columns:
        return grad
    return pyautograd.cat([grad, grad.new_zeros(*grad.shape[:-1], columns - rank)], -1)


class _Qr(Primitive):
    name = "linalg.qr"
    node_name = "LinalgQrBackward0"
    saves = RESULT

    def shape_rule(self, params: bool, A: Tensor) -> Any:
        *batch, rows, columns = A.shape
        inner = rows if params else min(rows, columns)
        return [((*batch, rows, inner), A.dtype), ((*batch, inner, columns), A.dtype)]

    # `params` says whether `Q` is square.
    def kernel(self, params: bool, A: np.ndarray) -> tuple[np.ndarray, ...]:
        return qr_factors(A, params)

    def vjp(self, call: Any, grad_Q: Tensor | None, grad_R: Tensor | None) -> tuple[Tensor]:
        Q, R, rank = _factors(call)
        # `inside` is the part of the gradient within the span of Q, in that basis.
        spanned = None if grad_Q is None else Q.mH @ grad_Q
        turn = add_present(spanned, None if grad_R is None else -(grad_R @ R.mH))
        inside = lower_half(turn - turn.mH)
        if grad_Q is None or spanned is None or Q.shape[-2] == rank:
            return (Q @ add_present(_pull_leading(Q, R, inside), grad_R),)
        grad = _pull_leading(Q, R, grad_Q + Q @ (inside - spanned))
        return (grad if grad_R is None else grad + Q @ grad_R,)

    def jvp(self, call: Any, tangent: Tensor) -> tuple[Tensor, Tensor]:
        Q, R, rank = _factors(call)
        Y = solve_triangular(
            _divisor(R, Q.shape[-2]), first_columns(tangent, rank), upper=True, left=False
        )
        inside = Q.mH @ Y
        lower = lower_half(inside)
        turn = lower - lower.mH
        return Y + Q @ (turn - inside), (Q.mH @ tangent - turn @ R).triu()


_QR = _Qr()


@export(function=False)
def qr(A: Tensor, mode: str = "reduced") -> QRResult:
    """Return `Q` with orthonormal columns and upper triangular `R`, with `A = Q @ R`.

    `mode` is "reduced", "complete" (`Q` is square) or "r" (`Q` is empty). Derivatives need the
    first `min(m, n)` columns to be independent.
    """
    check_matrices("linalg.qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"linalg.qr: mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    Q, R = _QR(A, params=mode == "complete")
    return QRResult(A.new_empty(0) if mode == "r" else Q, R)
