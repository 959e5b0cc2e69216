"""The Kumaraswamy distribution."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import continuous
from pyautograd._densities.elementary import log_beta, xlog1py
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._scalar import Invertible, finite_where
from pyautograd.distributions.distribution import Distribution, expanding
from pyautograd.distributions.transformed_distribution import TransformedDistribution
from pyautograd.distributions.transforms import AffineTransform, PowerTransform
from pyautograd.distributions.uniform import Uniform
from pyautograd.distributions.utils import broadcast_all, euler_constant, lazy_property

__all__ = ["Kumaraswamy"]


class Kumaraswamy(Invertible, TransformedDistribution):
    """On the unit interval, with `1 - cdf(x) = (1 - x ** concentration1) ** concentration0`."""

    arg_constraints = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support = constraints.unit_interval
    expand = expanding("concentration1", "concentration0")
    mean = derived(lambda d: d._moment(1))
    variance = derived(lambda d: d._moment(2) - d.mean.square())

    def __init__(
        self, concentration1: Any, concentration0: Any, validate_args: bool | None = None
    ) -> None:
        self.concentration1, self.concentration0 = broadcast_all(concentration1, concentration0)
        Distribution.__init__(self, self.concentration0.shape, validate_args=validate_args)

    @lazy_property
    def base_dist(self) -> Any:
        return Uniform(pa.zeros_like(self.concentration0), 1, validate_args=False)

    @lazy_property
    def transforms(self) -> Any:
        first, second = 1 / self.concentration0, 1 / self.concentration1
        return [PowerTransform(first), AffineTransform(1.0, -1.0), PowerTransform(second)]

    def _moment(self, order: int) -> Tensor:
        b = self.concentration0
        return b * log_beta(1 + order / self.concentration1, b).exp()

    @property
    def mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return finite_where(
            (a >= 1) & (b >= 1), lambda a, b: ((a - 1) / (a * b - 1)) ** (1 / a), math.nan, a, b
        )

    def log_prob(self, value: Tensor) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return (
            continuous.power_law(self._validated(value), a) + b.log() + xlog1py(b - 1, -(value**a))
        )

    def cdf(self, value: Tensor) -> Tensor:
        return -(self.concentration0 * (-(value**self.concentration1)).log1p()).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return (-((-value).log1p() / self.concentration0).expm1()) ** (1 / self.concentration1)

    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        harmonic = (b + 1).digamma() + euler_constant
        return 1 - 1 / b + (1 - 1 / a) * harmonic - (a * b).log()
