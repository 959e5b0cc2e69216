"""The Wishart distribution."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor, linalg
from pyautograd._densities import multivariate
from pyautograd._densities.elementary import LOG_2
from pyautograd._densities.masking import violated
from pyautograd.distributions import constraints
from pyautograd.distributions._factored import (
    MATRIX_CONSTRAINTS,
    Factored,
    bartlett_factor,
    factor_of,
    given_matrix,
)
from pyautograd.distributions._members import derived
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.exp_family import ExponentialFamily

__all__ = ["Wishart"]


class Wishart(Factored, ExponentialFamily):
    """Of the sum of `df` outer products of normal vectors with this covariance."""

    support = constraints.positive_definite
    has_rsample = True
    expand = expanding("df", *MATRIX_CONSTRAINTS, shared=("_unbroadcasted_scale_tril",))
    mean = derived(lambda d: d.df[..., None, None] * d.covariance_matrix)
    _natural_params = derived(
        lambda d: (d.precision_matrix / -2, (d.df - d._event_shape[0] - 1) / 2)
    )
    _mean_carrier_measure = 0

    def __init__(
        self,
        df: Any,
        covariance_matrix: Any = None,
        precision_matrix: Any = None,
        scale_tril: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = given_matrix(covariance_matrix, precision_matrix, scale_tril)
        df, event = pa.as_tensor(df, dtype=matrix.dtype, device=matrix.device), matrix.shape[-2:]
        if violated(df > event[0] - 1):
            raise ValueError(
                f"df must exceed {event[0] - 1} for matrices of size {event[0]}:\n{df}"
            )
        batch = pa.broadcast_shapes(df.shape, matrix.shape[:-2])
        self.df = df.expand(batch)
        setattr(self, name, matrix.expand(batch + event))
        super().__init__(batch, event, validate_args=validate_args)
        self._unbroadcasted_scale_tril = factor_of(name, matrix)

    @property
    def arg_constraints(self) -> Any:
        return {**MATRIX_CONSTRAINTS, "df": constraints.greater_than(self._event_shape[0] - 1)}

    @property
    def mode(self) -> Tensor:
        excess = (self.df - self._event_shape[0] - 1)[..., None, None]
        return (excess * self.covariance_matrix).masked_fill(excess <= 0, math.nan)

    @property
    def variance(self) -> Tensor:
        diagonal = self.covariance_matrix.diagonal(0, -2, -1)
        products = diagonal.unsqueeze(-1) * diagonal.unsqueeze(-2)
        return self.df[..., None, None] * (self.covariance_matrix.square() + products)

    def rsample(self, sample_shape: Any = (), max_try_correction: int | None = None) -> Tensor:
        """One that rounding makes singular is drawn again, up to `max_try_correction` times."""
        df = self.df.expand((*sample_shape, *self._batch_shape))

        def attempt() -> Tensor:
            factor = self._unbroadcasted_scale_tril @ bartlett_factor(df, self._event_shape[0])
            return factor @ factor.mT

        drawn = attempt()
        for _ in range(10 if max_try_correction is None else max_try_correction):
            if not violated(regular := self.support.check(drawn)):
                break
            drawn = pa.where(regular[..., None, None], drawn, attempt())
        return drawn

    def log_prob(self, value: Tensor) -> Tensor:
        return multivariate.wishart(
            linalg.cholesky(self._validated(value)), self.df, self._unbroadcasted_scale_tril
        )

    def entropy(self) -> Tensor:
        size, half = self._event_shape[0], self.df / 2
        digammas = (
            (half.unsqueeze(-1) - pa.arange(size, dtype=half.dtype, device=half.device) / 2)
            .digamma()
            .sum(-1)
        )
        spread = multivariate.half_log_det(self._unbroadcasted_scale_tril) + size * LOG_2 / 2
        return (
            (size + 1) * spread
            + half.mvlgamma(size)
            - (half - (size + 1) / 2) * digammas
            + half * size
        )

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        size = self._event_shape[0]
        half = y + (size + 1) / 2
        return half.mvlgamma(size) - half * linalg.slogdet(-x)[1]
