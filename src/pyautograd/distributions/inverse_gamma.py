"""The inverse gamma distribution."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import continuous, entropies
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._scalar import finite_where
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.gamma import Gamma
from pyautograd.distributions.transformed_distribution import TransformedDistribution
from pyautograd.distributions.transforms import PowerTransform

__all__ = ["InverseGamma"]


class InverseGamma(TransformedDistribution):
    """The reciprocal of a `Gamma(concentration, rate)`. Its `cdf` needs SciPy."""

    arg_constraints = Gamma.arg_constraints
    support = constraints.positive
    has_rsample = True
    expand = expanding("base_dist", shared=("transforms",))
    concentration = derived(lambda d: d.base_dist.concentration)
    rate = derived(lambda d: d.base_dist.rate)
    mode = derived(lambda d: d.rate / (d.concentration + 1))

    def __init__(self, concentration: Any, rate: Any, validate_args: bool | None = None) -> None:
        base = Gamma(concentration, rate, validate_args=validate_args)
        super().__init__(base, PowerTransform(-base.rate.new_ones(())), validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        a = self.concentration
        return finite_where(a > 1, lambda a, rate: rate / (a - 1), math.inf, a, self.rate)

    @property
    def variance(self) -> Tensor:
        a = self.concentration
        return finite_where(a > 2, lambda a, mean: mean.square() / (a - 2), math.inf, a, self.mean)

    def log_prob(self, value: Tensor) -> Tensor:
        return continuous.located(
            continuous.inverse_gamma, self._validated(value), 0, self.rate, self.concentration
        )

    def cdf(self, value: Tensor) -> Tensor:
        return pa.special.gammaincc(self.concentration, self.rate / self._validated(value))

    def entropy(self) -> Tensor:
        return entropies.inverse_gamma(self.concentration) + self.rate.log()
