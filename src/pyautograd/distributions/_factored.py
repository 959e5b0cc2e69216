"""What distributions that take a matrix in one of three forms share. See Note [Subclasses]."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor, linalg
from pyautograd._densities import multivariate
from pyautograd._ops.sampling import _standard_gamma
from pyautograd.distributions import constraints
from pyautograd.distributions.distribution import Distribution
from pyautograd.distributions.utils import lazy_property


def factor_of_inverse(precision: Tensor) -> Tensor:
    """The lower Cholesky factor of the inverse, which is not formed."""
    # Reversing the rows and columns turns a lower factor into an upper one.
    upper = linalg.cholesky(precision.flip(-2, -1)).flip(-2, -1)
    return multivariate.whiten(
        upper.mT, pa.eye(upper.shape[-1], dtype=upper.dtype, device=upper.device)
    )


def bartlett_factor(df: Tensor, size: int) -> Tensor:
    """The Cholesky factor of a Wishart sample with the identity as its scale, for each `df`."""
    squares = 2 * _standard_gamma(
        (df.unsqueeze(-1) - pa.arange(size, dtype=df.dtype, device=df.device)) / 2
    )
    return (
        pa.randn((*df.shape, size, size), dtype=df.dtype, device=df.device).tril(-1)
        + squares.sqrt().diag_embed()
    )


MATRIX_CONSTRAINTS = {
    "covariance_matrix": constraints.positive_definite,
    "precision_matrix": constraints.positive_definite,
    "scale_tril": constraints.lower_cholesky,
}


def given_matrix(*forms: Any) -> tuple[str, Tensor]:
    """The name and value of the one that is not None, of those in `MATRIX_CONSTRAINTS`."""
    given = [pair for pair in zip(MATRIX_CONSTRAINTS, forms, strict=True) if pair[1] is not None]
    if len(given) != 1:
        raise ValueError("Give exactly one of covariance_matrix, precision_matrix and scale_tril.")
    name, matrix = given[0]
    if matrix.ndim < 2 or matrix.shape[-2] != matrix.shape[-1]:
        raise ValueError(f"{name} must hold square matrices, but has shape {tuple(matrix.shape)}.")
    return name, matrix


def factor_of(name: str, matrix: Tensor) -> Tensor:
    if name == "scale_tril":
        return matrix
    return linalg.cholesky(matrix) if name == "covariance_matrix" else factor_of_inverse(matrix)


class Factored(Distribution):
    """Computes with a Cholesky factor. The other forms are made when they are needed."""

    _unbroadcasted_scale_tril: Any

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(self._batch_shape + matrix.shape[-2:])

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._over_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._over_batch(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        factor = self._unbroadcasted_scale_tril
        inverse = multivariate.whiten(
            factor, pa.eye(factor.shape[-1], dtype=factor.dtype, device=factor.device)
        )
        return self._over_batch(inverse.mT @ inverse)
