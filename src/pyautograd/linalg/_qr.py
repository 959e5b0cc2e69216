"""The QR decomposition.

With `R1` the leading square of `R` and `Y = dA1 @ inv(R1)`, `Q.mH @ Y` is the sum of the skew
matrix `Q.mH @ dQ` and an upper triangular one. So its lower triangle gives `dQ`, and then `dR`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import RESULT, Primitive
from pyautograd._C.ops.linalg import check_matrices, lower_half, solve_triangular


class QRResult(NamedTuple):
    """The factors of `A = Q @ R`."""

    Q: Tensor
    R: Tensor


def _factors(call: Any) -> tuple[Tensor, Tensor, int]:
    R = call.result(1)
    if R.shape[-2] > R.shape[-1]:
        raise RuntimeError(
            "linalg.qr with mode='complete' is not differentiable for a matrix with more rows "
            "than columns, as the extra columns of Q are arbitrary. Use mode='reduced'."
        )
    return call.result(0), R, R.shape[-2]


class _Qr(Primitive):
    name = "linalg.qr"
    node_name = "LinalgQrBackward0"
    saves = RESULT

    def kernel(self, params: Any, A: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(np.linalg.qr(A, params))

    def vjp(self, call: Any, grad_Q: Tensor | None, grad_R: Tensor | None) -> tuple[Tensor]:
        Q, R, rank = _factors(call)
        grad_Q = pyautograd.zeros_like(Q) if grad_Q is None else grad_Q
        grad_R = pyautograd.zeros_like(R) if grad_R is None else grad_R
        inside = Q.mH @ grad_Q
        turn = inside - grad_R @ R.mH
        grad_Y = grad_Q + Q @ (lower_half(turn - turn.mH) - inside)
        leading = solve_triangular(R[..., :rank].mH, grad_Y, upper=False, left=False)
        rest = leading.new_zeros(*leading.shape[:-1], R.shape[-1] - rank)
        return (Q @ grad_R + pyautograd.cat([leading, rest], -1),)

    def jvp(self, call: Any, tangent: Tensor) -> tuple[Tensor, Tensor]:
        Q, R, rank = _factors(call)
        Y = solve_triangular(R[..., :rank], tangent[..., :rank], upper=True, left=False)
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
    Q, R = _QR(A, params="complete" if mode == "complete" else "reduced")
    return QRResult(A.new_empty(0) if mode == "r" else Q, R)
