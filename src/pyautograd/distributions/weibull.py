"""The Weibull distribution."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import continuous
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._scalar import Invertible, finite_where
from pyautograd.distributions.distribution import Distribution, expanding
from pyautograd.distributions.exponential import Exponential
from pyautograd.distributions.transformed_distribution import TransformedDistribution
from pyautograd.distributions.transforms import AffineTransform, PowerTransform
from pyautograd.distributions.utils import broadcast_all, euler_constant, lazy_property

__all__ = ["Weibull"]


class Weibull(Invertible, TransformedDistribution):
    """`scale` times an exponential variate to the power `1 / concentration`."""

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive
    expand = expanding("scale", "concentration")
    concentration_reciprocal = derived(lambda d: d.concentration.reciprocal())
    mean = derived(lambda d: d.scale * (1 + 1 / d.concentration).lgamma().exp())
    variance = derived(
        lambda d: d.scale.square() * (1 + 2 / d.concentration).lgamma().exp() - d.mean.square()
    )

    def __init__(self, scale: Any, concentration: Any, validate_args: bool | None = None) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        Distribution.__init__(self, self.scale.shape, validate_args=validate_args)

    @lazy_property
    def base_dist(self) -> Any:
        return Exponential(pa.ones_like(self.scale), validate_args=False)

    @lazy_property
    def transforms(self) -> Any:
        return [PowerTransform(1 / self.concentration), AffineTransform(0, self.scale)]

    @property
    def mode(self) -> Tensor:
        c = self.concentration
        return self.scale * finite_where(c > 1, lambda c: (1 - 1 / c) ** (1 / c), 0.0, c)

    def log_prob(self, value: Tensor) -> Tensor:
        return continuous.located(
            continuous.weibull, self._validated(value), 0, self.scale, self.concentration
        )

    def cdf(self, value: Tensor) -> Tensor:
        return -(-((value / self.scale) ** self.concentration)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self.scale * (-(-value).log1p()) ** (1 / self.concentration)

    def entropy(self) -> Tensor:
        c = self.concentration
        return euler_constant * (1 - 1 / c) + (self.scale / c).log() + 1
