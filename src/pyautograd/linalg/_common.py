"""What the kernels and rules of the decompositions share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd._C.kernels.linalg import matrix_error


def decompose(name: str, routine: Callable[..., Any], matrices: np.ndarray, *options: Any) -> Any:
    """Call an iteration of LAPACK's, and name the matrix that it fails on."""
    try:
        return routine(matrices, *options)
    except np.linalg.LinAlgError:
        for position, index in enumerate(np.ndindex(matrices.shape[:-2])):
            try:
                routine(matrices[index], *options)
            except np.linalg.LinAlgError:
                raise matrix_error(
                    name,
                    matrices.shape[:-2],
                    position,
                    "has non-finite values, or the iteration did not converge",
                ) from None
        raise


def identity(like: Tensor, rows: int, columns: int | None = None) -> Tensor:
    """An identity matrix of the dtype of `like`."""
    return pyautograd.eye(
        rows, rows if columns is None else columns, dtype=like.dtype, device=like.device
    )


def diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(0, -2, -1)


def first_columns(matrices: Tensor, count: int) -> Tensor:
    return matrices if matrices.shape[-1] == count else matrices.narrow(-1, 0, count)


def take_rows(matrices: Tensor, order: Tensor) -> Tensor:
    if order.ndim == 1:
        return matrices.index_select(-2, order)
    matrices, index = pyautograd.broadcast_tensors(matrices, order.unsqueeze(-1))
    return matrices.gather(-2, index)


def hermitian_part(matrices: Tensor) -> Tensor:
    return (matrices + matrices.mH) * 0.5


def skew_part(matrices: Tensor) -> Tensor:
    return (matrices - matrices.mH) * 0.5


def add_present(*terms: Tensor | None) -> Any:
    """The sum of the terms that are not None, or None."""
    total = None
    for term in terms:
        if term is not None:
            total = term if total is None else total + term
    return total


# Note [Gauge]
# Complex eigenvectors are defined up to a phase, and the extra columns of a full SVD up to a
# rotation. The rules differentiate a choice that does not turn, while LAPACK's choice may turn.
# Both give one derivative only to a function that ignores the choice. The gradient of such a
# function has no part along the turn, so reverse mode can refuse any other function.
class _RequireGaugeInvariance(Primitive):
    name = "require_gauge_invariance"
    differentiable = False

    def shape_rule(self, params: Any, turn: Tensor, *_: Tensor) -> Tensor:
        return turn

    def kernel(self, params: str, turn: np.ndarray, projection: np.ndarray) -> np.ndarray:
        scale = np.abs(projection).max(initial=1.0)
        if (np.abs(turn) > scale * np.finfo(turn.dtype).eps ** (1 / 3)).any():
            raise RuntimeError(
                f"The gradient is not defined: the result depends on {params}, which is "
                "arbitrary. Use only quantities that do not change with it."
            )
        return turn.copy()


_REQUIRE_GAUGE_INVARIANCE = _RequireGaugeInvariance()


def require_basis_invariance(projection: Tensor, choice: str) -> None:
    """Refuse a gradient that rotates a basis. `projection` is `basis.mH @ grad`."""
    _REQUIRE_GAUGE_INVARIANCE(skew_part(projection), projection, params=choice)


def require_phase_invariance(projection: Tensor, name: str) -> None:
    """Refuse a gradient that turns the phases of vectors. `projection` is `vectors.mH @ grad`."""
    if projection.is_complex():
        choice = f"the phase of the complex vectors from {name}"
        _REQUIRE_GAUGE_INVARIANCE(diagonal(projection).imag, projection, params=choice)
