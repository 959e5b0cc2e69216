"""Eigenvalues and eigenvectors.

The rules are those of Giles, "Collected matrix derivative results for forward and reverse mode
algorithmic differentiation", with complex conjugates. See Note [Gauge].
"""

from __future__ import annotations

from typing import Any, cast

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import INPUTS, RESULT, Primitive
from pyautograd._C.kernels import lapack
from pyautograd._C.ops.linalg import check_square, inverse_or_inf
from pyautograd.linalg._common import (
    add_present,
    decompose,
    diagonal,
    hermitian_part,
    require_phase_invariance,
    skew_part,
)
from pyautograd.linalg._ties import (
    find_general_ties,
    find_ties,
    inverse_gaps,
    undefine,
    weighted_outer,
)
from pyautograd.return_types import EigenResult

_TIED = (
    "The derivative is NaN: some eigenvalues are tied (equal to within rounding), so their "
    "eigenvectors have no derivative, nor the eigenvalues a second one. Use only the other "
    "eigenvectors, or a formula without them, such as matrix_exp or solve."
)
_DEFECTIVE = (
    "The derivative is NaN: the matrix is defective (some eigenvalues are tied to within rounding "
    "and share an eigenvector). Use a formula without eig, such as trace, det or matrix_exp."
)


class _Eigh(Primitive):
    name = "linalg.eigh"
    node_name = "LinalgEighBackward0"
    saves = RESULT

    def shape_rule(self, params: str, A: Tensor) -> Any:
        return [(A.shape[:-1], A.dtype.to_real()), A]

    def kernel(self, params: str, A: np.ndarray) -> tuple[np.ndarray, ...]:
        return decompose(self.name, lapack.eigh, A, params)

    def vjp(self, call: Any, grad_values: Tensor | None, grad_V: Tensor | None) -> tuple[Tensor]:
        V = call.result(1)
        if grad_values is not None and grad_V is None:
            return (weighted_outer(V, grad_values, V),)
        from_values = None if grad_values is None else V * grad_values.unsqueeze(-2)
        values = call.result(0)
        ties = find_ties(values, grad_values)
        projection = V.mH @ undefine(cast(Tensor, grad_V), ties, _TIED, True)
        require_phase_invariance(projection, self.name)
        from_vectors = V @ (skew_part(projection) * inverse_gaps(values, ties))
        return (add_present(from_values, from_vectors) @ V.mH,)

    def jvp(self, call: Any, tangent: Tensor) -> tuple[Tensor, Tensor]:
        values, V = call.result(0), call.result(1)
        ties = find_ties(values)
        change = hermitian_part(V.mH @ tangent @ V)
        moved = V @ (change * inverse_gaps(values, ties))
        return diagonal(change).real, undefine(moved, ties, _TIED, False)


class _Eigvalsh(Primitive):
    """Skips the eigenvectors, which cost more than the values, until a rule needs them."""

    name = "linalg.eigvalsh"
    node_name = "LinalgEighBackward0"
    saves = INPUTS

    def shape_rule(self, params: str, A: Tensor) -> Any:
        return A.shape[:-1], A.dtype.to_real()

    def kernel(self, params: str, A: np.ndarray) -> np.ndarray:
        return decompose(self.name, lapack.eigvalsh, A, params)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor]:
        _, V = _EIGH(call.input(0), params=call.params)
        return (weighted_outer(V, grad, V),)

    def jvp(self, call: Any, tangent: Tensor) -> Tensor:
        _, V = _EIGH(call.input(0), params=call.params)
        return (V.conj() * (tangent @ V)).sum(-2).real


class _Eig(Primitive):
    """Also gives a copy of the matrix, from which its rules judge the ties."""

    name = "linalg.eig"
    node_name = "LinalgEigBackward0"
    saves = RESULT

    def shape_rule(self, params: bool, A: Tensor) -> Any:
        return [(A.shape[:-1], A.dtype.to_complex()), (A.shape, A.dtype.to_complex()), A]

    # `params` says whether the input is complex.
    def kernel(self, params: bool, A: np.ndarray) -> tuple[np.ndarray, ...]:
        dtype = np.promote_types(A.dtype, np.complex64)
        values, V = decompose(self.name, lapack.eig, A)
        return values.astype(dtype, copy=False), V.astype(dtype, copy=False), A.copy()

    def vjp(
        self, call: Any, grad_values: Tensor | None, grad_V: Tensor | None, _: None
    ) -> tuple[Tensor]:
        values, V = call.result(0), call.result(1)
        left = inverse_or_inf(V)
        ties, defects = find_general_ties(call.result(2), values, V, left, grad_values)
        from_values = from_vectors = None
        if grad_values is not None:
            from_values = undefine(pyautograd.diag_embed(grad_values), defects, _DEFECTIVE, True)
        if grad_V is not None:
            projection = V.mH @ undefine(grad_V, ties, _TIED, True)
            require_phase_invariance(projection, self.name)
            across = projection - (V.mH @ V) * diagonal(projection).real.unsqueeze(-2)
            from_vectors = across * inverse_gaps(values, ties).conj()
        grad = left.mH @ (add_present(from_values, from_vectors) @ V.mH)
        return (grad if call.params else grad.real,)

    def jvp(self, call: Any, tangent: Tensor) -> tuple[Tensor, Tensor, None]:
        values, V = call.result(0), call.result(1)
        left = inverse_or_inf(V)
        ties, defects = find_general_ties(call.result(2), values, V, left)
        change = left @ (tangent.to(V.dtype) @ V)
        moved = V @ (change * inverse_gaps(values, ties))
        stretch = (V.conj() * moved).sum(-2, keepdim=True).real
        shifts = undefine(diagonal(change).unsqueeze(-2), defects, _DEFECTIVE, False)
        return shifts.squeeze(-2), undefine(moved - V * stretch, ties, _TIED, False), None


_EIGH, _EIGVALSH, _EIG = _Eigh(), _Eigvalsh(), _Eig()


def _triangle(name: str, A: Tensor, UPLO: str) -> str:
    check_square(name, A)
    if UPLO not in ("L", "U", "l", "u"):
        raise RuntimeError(f"{name}: UPLO must be 'L' or 'U', not {UPLO!r}")
    return UPLO.upper()


@export(function=False)
def eigh(input: Tensor, UPLO: str = "L") -> EigenResult:
    """Return the ascending eigenvalues and the eigenvectors of a Hermitian matrix.

    Only the triangle `UPLO` is read, and derivatives are taken among Hermitian matrices. The
    eigenvectors have no derivative where eigenvalues are tied to within rounding: if one of them
    is used, it is NaN, with a warning.
    """
    return EigenResult(*_EIGH(input, params=_triangle("linalg.eigh", input, UPLO)))


@export(function=False)
def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """Return the ascending eigenvalues of a Hermitian matrix. See `eigh`."""
    triangle = _triangle("linalg.eigvalsh", input, UPLO)
    if input.requires_grad and pyautograd.is_grad_enabled():
        return _EIGH(input, params=triangle)[0]
    return _EIGVALSH(input, params=triangle)


@export(function=False)
def eig(input: Tensor) -> EigenResult:
    """Return the complex eigenvalues and eigenvectors of a square matrix, in no set order."""
    check_square("linalg.eig", input)
    return EigenResult(*_EIG(input, params=input.is_complex())[:2])


@export(function=False)
def eigvals(input: Tensor) -> Tensor:
    """Return the complex eigenvalues of a square matrix, in no set order."""
    return eig(input).eigenvalues
