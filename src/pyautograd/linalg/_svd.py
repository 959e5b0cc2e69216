"""The singular value decomposition. See Note [Gauge]."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import INPUTS, RESULT, Primitive
from pyautograd._C.kernels import lapack
from pyautograd._C.ops.linalg import check_matrices
from pyautograd.linalg._common import (
    add_present,
    decompose,
    diagonal,
    first_columns,
    hermitian_part,
    require_basis_invariance,
    require_phase_invariance,
    skew_part,
)
from pyautograd.linalg._ties import Ties, find_ties, inverse_gaps, undefine, weighted_outer
from pyautograd.return_types import SVDResult

_TIED = (
    "The derivative is NaN: some singular values are tied or zero (to within rounding), so their "
    "vectors have no derivative, nor the values a second one. Use only the other singular "
    "vectors, or a formula without them, such as pinv or the Frobenius norm."
)


def _inverse(sizes: Tensor) -> Tensor:
    """`1 / sizes`, with zero for zero: what it would multiply there is zero or marked undefined."""
    return pyautograd.where(sizes == 0, math.inf, sizes).reciprocal()


def _inverse_sums(S: Tensor) -> Tensor:
    return _inverse(S.unsqueeze(-2) + S.unsqueeze(-1))


class _Side:
    """The left or right singular vectors, as columns: those with a value, and the extra ones."""

    def __init__(self, vectors: Tensor, S: Tensor, grad_S: Tensor | None) -> None:
        self.count = S.shape[-1]
        self.main = first_columns(vectors, self.count)
        self.extra = None if self.main is vectors else vectors[..., self.count :]
        self.S = S
        self.is_tall = vectors.shape[-2] > self.count
        self.ties: Ties = find_ties(S, grad_S, or_zero=self.is_tall or vectors.is_complex())

    def leave_span(self, columns: Tensor) -> Tensor:
        return (columns - self.main @ (self.main.mH @ columns)) * _inverse(self.S).unsqueeze(-2)

    def tangent(self, rotation: Tensor, image: Tensor) -> Tensor:
        tangent = self.main @ rotation
        if self.is_tall:
            tangent = tangent + self.leave_span(image)
        tangent = undefine(tangent, self.ties, _TIED, False)
        if self.extra is not None:
            # The extra columns move just enough to stay orthogonal to the others.
            return pyautograd.cat([tangent, -(self.main @ (tangent.mH @ self.extra))], -1)
        return tangent

    def pull_back(self, grad: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
        """The transpose of `tangent`."""
        if grad is None:
            return None, None
        if self.extra is not None:
            grad, grad_extra = grad[..., : self.count], grad[..., self.count :]
            require_basis_invariance(
                self.extra.mH @ grad_extra,
                "the basis of the extra singular vectors from linalg.svd(full_matrices=True)",
            )
            grad = grad - self.extra @ (grad_extra.mH @ self.main)
        grad = undefine(grad, self.ties, _TIED, True)
        return self.main.mH @ grad, self.leave_span(grad) if self.is_tall else None


def _factors(call: Any, grad_S: Tensor | None = None) -> tuple[_Side, Tensor, _Side]:
    S = call.result(1)
    return _Side(call.result(0), S, grad_S), S, _Side(call.result(2).mH, S, grad_S)


def _pull_values(U: Tensor, grad: Tensor, Vh: Tensor) -> Tensor:
    count = grad.shape[-1]
    return weighted_outer(first_columns(U, count), grad, first_columns(Vh.mH, count))


class _Svd(Primitive):
    name = "linalg.svd"
    node_name = "LinalgSvdBackward0"
    saves = RESULT

    def shape_rule(self, params: bool, A: Tensor) -> Any:
        *batch, rows, columns = A.shape
        rank = min(rows, columns)
        U = (*batch, rows, rows if params else rank), A.dtype
        Vh = (*batch, columns if params else rank, columns), A.dtype
        return [U, ((*batch, rank), A.dtype.to_real()), Vh]

    def kernel(self, params: bool, A: np.ndarray) -> tuple[np.ndarray, ...]:
        return decompose(self.name, lapack.svd, A, params)

    def vjp(
        self, call: Any, grad_U: Tensor | None, grad_S: Tensor | None, grad_Vh: Tensor | None
    ) -> tuple[Tensor]:
        if grad_S is not None and grad_U is None and grad_Vh is None:
            return (_pull_values(call.result(0), grad_S, call.result(2)),)
        left, S, right = _factors(call, grad_S)
        U, Vh = left.main, right.main.mH
        from_values = None if grad_S is None else U * grad_S.unsqueeze(-2)
        turn_U, image_U = left.pull_back(grad_U)
        turn_V, image_V = right.pull_back(None if grad_Vh is None else grad_Vh.mH)
        both = add_present(turn_U, turn_V)
        require_phase_invariance(both, self.name)
        together = skew_part(both)
        if turn_U is None or turn_V is None:
            opposed = together if turn_V is None else -together
        else:
            opposed = skew_part(turn_U - turn_V)
        turn = together * inverse_gaps(S, left.ties) + opposed * _inverse_sums(S)
        grad = add_present(from_values, U @ turn, image_U) @ Vh
        return (grad if image_V is None else grad + U @ image_V.mH,)

    def jvp(self, call: Any, tangent: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        left, S, right = _factors(call)
        image = tangent @ right.main
        change = left.main.mH @ image
        together = hermitian_part(change) * inverse_gaps(S, left.ties)
        opposed = skew_part(change) * _inverse_sums(S)
        return (
            left.tangent(together + opposed, image),
            diagonal(change).real,
            right.tangent(together - opposed, tangent.mH @ left.main).mH,
        )


class _Svdvals(Primitive):
    """Skips the singular vectors, which cost more than the values, until a rule needs them."""

    name = "linalg.svdvals"
    node_name = "LinalgSvdBackward0"
    saves = INPUTS

    def shape_rule(self, params: None, A: Tensor) -> Any:
        return (*A.shape[:-2], min(A.shape[-2:])), A.dtype.to_real()

    def kernel(self, params: None, A: np.ndarray) -> np.ndarray:
        return decompose(self.name, lapack.svdvals, A)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor]:
        U, _, Vh = _SVD(call.input(0), params=False)
        return (_pull_values(U, grad, Vh),)

    def jvp(self, call: Any, tangent: Tensor) -> Tensor:
        U, _, Vh = _SVD(call.input(0), params=False)
        return (U.conj() * (tangent @ Vh.mH)).sum(-2).real


_SVD, _SVDVALS = _Svd(), _Svdvals()


def _check(name: str, A: Tensor, driver: str | None) -> None:
    check_matrices(name, A)
    if driver is not None:
        raise RuntimeError(f"{name}: driver={driver!r} chooses a CUDA routine. Leave it out.")


@export(function=False)
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> SVDResult:
    """Return `U`, the descending singular values `S`, and `Vh`, with `A = U @ diag(S) @ Vh`.

    Singular vectors have no derivative where their values are tied to within rounding, or are zero
    in a rectangular matrix: if one of them is used, it is NaN, with a warning.
    """
    _check("linalg.svd", A, driver)
    return SVDResult(*_SVD(A, params=bool(full_matrices)))


@export(function=False)
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """Return the singular values, in descending order."""
    _check("linalg.svdvals", A, driver)
    if A.requires_grad and pyautograd.is_grad_enabled():
        return _SVD(A, params=False)[1]
    return _SVDVALS(A)
