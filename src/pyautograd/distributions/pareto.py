"""The Pareto distribution."""

from __future__ import annotations

import math
from typing import Any

from pyautograd import Tensor
from pyautograd._densities import continuous
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._scalar import Invertible, finite_where
from pyautograd.distributions.distribution import Distribution, expanding
from pyautograd.distributions.exponential import Exponential
from pyautograd.distributions.transformed_distribution import TransformedDistribution
from pyautograd.distributions.transforms import AffineTransform, ExpTransform
from pyautograd.distributions.utils import broadcast_all, lazy_property

__all__ = ["Pareto"]


class Pareto(Invertible, TransformedDistribution):
    """Above `scale`, with a tail that falls as the power `alpha`."""

    arg_constraints = {"alpha": constraints.positive, "scale": constraints.positive}
    expand = expanding("scale", "alpha")
    mode = derived(lambda d: d.scale)

    def __init__(self, scale: Any, alpha: Any, validate_args: bool | None = None) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        Distribution.__init__(self, self.scale.shape, validate_args=validate_args)

    @lazy_property
    def base_dist(self) -> Any:
        return Exponential(self.alpha, validate_args=False)

    @lazy_property
    def transforms(self) -> Any:
        return [ExpTransform(), AffineTransform(0, self.scale)]

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Tensor:
        a = self.alpha
        return finite_where(a > 1, lambda a, scale: a * scale / (a - 1), math.inf, a, self.scale)

    @property
    def variance(self) -> Tensor:
        a = self.alpha
        return finite_where(
            a > 2, lambda a, mean: mean.square() / (a * (a - 2)), math.inf, a, self.mean
        )

    def log_prob(self, value: Tensor) -> Tensor:
        return continuous.located(
            continuous.pareto, self._validated(value), 0, self.scale, self.alpha
        )

    def cdf(self, value: Tensor) -> Tensor:
        return -(self.alpha * (self.scale / self._validated(value)).log()).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self.scale * ((-value).log1p() / -self.alpha).exp()

    def entropy(self) -> Tensor:
        return (self.scale / self.alpha).log() + 1 + self.alpha.reciprocal()
