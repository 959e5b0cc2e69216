"""The multivariate normal distribution whose covariance is diagonal plus low rank."""

from __future__ import annotations

import itertools
from typing import Any

import pyautograd as pa
from pyautograd import Tensor, linalg
from pyautograd._densities import multivariate
from pyautograd._densities.elementary import LOG_ROOT_2PI
from pyautograd.distributions import constraints
from pyautograd.distributions._factored import Factored
from pyautograd.distributions._members import derived
from pyautograd.distributions.distribution import broadcastable, expanding
from pyautograd.distributions.multivariate_normal import _batch_mv
from pyautograd.distributions.utils import lazy_property

__all__ = ["LowRankMultivariateNormal"]


class LowRankMultivariateNormal(Factored):
    """With covariance `cov_factor @ cov_factor.mT + diag(cov_diag)`.

    Woodbury's identity keeps the cost of `log_prob` and `entropy` linear in the dimension.
    """

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    support = constraints.real_vector
    has_rsample = True
    expand = expanding(
        *arg_constraints,
        shared=("_unbroadcasted_cov_factor", "_unbroadcasted_cov_diag", "_capacitance_tril"),
    )
    mean = mode = derived(lambda d: d.loc)

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None:
        event = loc.shape[-1:]
        batches = loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1]
        fits = all(broadcastable(*pair) for pair in itertools.combinations(batches, 2))
        if not (fits and event and cov_factor.shape[-2:-1] == event == cov_diag.shape[-1:]):
            raise ValueError(
                "loc, cov_factor and cov_diag need shapes (..., n), (..., n, rank) and (..., n), "
                f"not {tuple(loc.shape)}, {tuple(cov_factor.shape)} and {tuple(cov_diag.shape)}."
            )
        batch = pa.broadcast_shapes(*batches)
        self.loc, self.cov_diag = loc.expand(batch + event), cov_diag.expand(batch + event)
        self.cov_factor = cov_factor.expand(batch + cov_factor.shape[-2:])
        self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag = cov_factor, cov_diag
        super().__init__(batch, event, validate_args=validate_args)
        identity = pa.eye(cov_factor.shape[-1], dtype=cov_factor.dtype, device=cov_factor.device)
        self._capacitance_tril = linalg.cholesky(identity + self._weighted() @ cov_factor)

    def _weighted(self) -> Tensor:
        return self._unbroadcasted_cov_factor.mT / self._unbroadcasted_cov_diag.unsqueeze(-2)

    def _correction(self) -> Tensor:
        """`c` such that the precision is `diag(1 / cov_diag) - c.mT @ c`."""
        return multivariate.whiten(self._capacitance_tril, self._weighted())

    def _covariance(self) -> Tensor:
        factor = self._unbroadcasted_cov_factor
        return factor @ factor.mT + self._unbroadcasted_cov_diag.diag_embed()

    def _half_log_det(self) -> Tensor:
        return (
            multivariate.half_log_det(self._capacitance_tril)
            + self._unbroadcasted_cov_diag.log().sum(-1) / 2
        )

    @lazy_property
    def variance(self) -> Tensor:
        return self._unbroadcasted_cov_factor.square().sum(-1) + self.cov_diag

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._over_batch(linalg.cholesky(self._covariance()))

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._over_batch(self._covariance())

    @lazy_property
    def precision_matrix(self) -> Tensor:
        correction, diagonal = self._correction(), self._unbroadcasted_cov_diag
        return self._over_batch(diagonal.reciprocal().diag_embed() - correction.mT @ correction)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        shape, factor = self._extended_shape(sample_shape), self._unbroadcasted_cov_factor
        common = _batch_mv(
            factor,
            pa.randn(shape[:-1] + factor.shape[-1:], dtype=self.loc.dtype, device=self.loc.device),
        )
        own = self._unbroadcasted_cov_diag.sqrt() * pa.randn(
            shape, dtype=self.loc.dtype, device=self.loc.device
        )
        return self.loc + common + own

    def log_prob(self, value: Tensor) -> Tensor:
        residual = self._validated(value) - self.loc
        squares = (residual.square() / self._unbroadcasted_cov_diag).sum(-1)
        squares = squares - _batch_mv(self._correction(), residual).square().sum(-1)
        return squares * -0.5 - (self._half_log_det() + self._event_shape[0] * LOG_ROOT_2PI)

    def entropy(self) -> Tensor:
        total = self._half_log_det() + self._event_shape[0] * (LOG_ROOT_2PI + 0.5)
        return total.expand(self._batch_shape)
