"""Exponential families."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.distributions._members import lacks
from pyautograd.distributions.distribution import Distribution
from pyautograd.distributions.utils import _sum_rightmost

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """Densities `exp(<t(x), natural parameters> - log normalizer + carrier measure(x))`.

    A subclass that gives `_natural_params`, `_log_normalizer` and `_mean_carrier_measure` has an
    entropy and a KL divergence.
    """

    @property
    def _natural_params(self) -> Any:
        raise lacks(self, "_natural_params")

    @property
    def _mean_carrier_measure(self) -> Any:
        raise lacks(self, "_mean_carrier_measure")

    def _log_normalizer(self, *natural_params: Any, **named: Any) -> Tensor:
        raise lacks(self, "_log_normalizer")

    def _tangent_plane(self, point: Any) -> Tensor:
        """The log normalizer, extrapolated linearly from our natural parameters to `point`."""
        natural = tuple(self._natural_params)
        height, pull_back = pa.func.vjp(self._log_normalizer, *natural)[:2]
        slopes, rank = pull_back(pa.ones_like(height)), len(self.batch_shape)
        for slope, start, end in zip(slopes, natural, point, strict=True):
            height = height + _sum_rightmost(slope * (end - start), slope.ndim - rank)
        return height

    def entropy(self) -> Tensor:
        return self._tangent_plane([0] * len(self._natural_params)) - self._mean_carrier_measure
