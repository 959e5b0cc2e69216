"""The multivariate normal distribution."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import multivariate
from pyautograd.distributions import constraints
from pyautograd.distributions._factored import (
    MATRIX_CONSTRAINTS,
    Factored,
    factor_of,
    factor_of_inverse,
    given_matrix,
)
from pyautograd.distributions._members import derived
from pyautograd.distributions.distribution import expanding

__all__ = ["MultivariateNormal"]

# Libraries import these three by name.
_precision_to_scale_tril = factor_of_inverse


def _batch_mv(matrices: Tensor, vectors: Tensor) -> Tensor:
    if matrices.dtype is not vectors.dtype:
        dtype = pa.promote_types(matrices.dtype, vectors.dtype)
        matrices, vectors = matrices.to(dtype), vectors.to(dtype)
    if matrices.ndim == 2:  # one product for all the vectors
        return vectors @ matrices.mT
    return (matrices @ vectors.unsqueeze(-1)).squeeze(-1)


def _batch_mahalanobis(factors: Tensor, residuals: Tensor) -> Tensor:
    return multivariate.squared_mahalanobis(residuals, factors)


class MultivariateNormal(Factored):
    """Gaussian vectors, given one of the covariance, its inverse and its lower Cholesky factor."""

    arg_constraints = {"loc": constraints.real_vector, **MATRIX_CONSTRAINTS}
    support = constraints.real_vector
    has_rsample = True
    expand = expanding("loc", *MATRIX_CONSTRAINTS, shared=("_unbroadcasted_scale_tril",))
    mean = mode = derived(lambda d: d.loc)
    variance = derived(
        lambda d: (
            d._unbroadcasted_scale_tril.square().sum(-1).expand(d._batch_shape + d._event_shape)
        )
    )

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Any = None,
        precision_matrix: Any = None,
        scale_tril: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = given_matrix(covariance_matrix, precision_matrix, scale_tril)
        if not loc.ndim or loc.shape[-1] not in (1, matrix.shape[-1]):
            raise ValueError(
                f"loc has shape {tuple(loc.shape)}, but {name} has shape {tuple(matrix.shape)}."
            )
        batch, event = pa.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2]), matrix.shape[-1:]
        self.loc = loc.expand(batch + event)
        setattr(self, name, matrix.expand(batch + event + event))
        super().__init__(batch, event, validate_args=validate_args)
        self._unbroadcasted_scale_tril = factor_of(name, matrix)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        noise = pa.randn(
            self._extended_shape(sample_shape), dtype=self.loc.dtype, device=self.loc.device
        )
        return self.loc + _batch_mv(self._unbroadcasted_scale_tril, noise)

    def log_prob(self, value: Tensor) -> Tensor:
        return multivariate.normal(
            self._validated(value) - self.loc, self._unbroadcasted_scale_tril
        )

    def entropy(self) -> Tensor:
        return multivariate.normal_entropy(self._unbroadcasted_scale_tril).expand(self._batch_shape)
