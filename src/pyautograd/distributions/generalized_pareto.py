"""The generalized Pareto distribution."""

from __future__ import annotations

import math
from typing import Any

from pyautograd import Tensor
from pyautograd._densities import continuous
from pyautograd._densities.elementary import log1mexp, log1p_ratio
from pyautograd._densities.masking import piecewise
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._scalar import Invertible, finite_where
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.utils import broadcast_all

__all__ = ["GeneralizedPareto"]


def _expm1_ratio(c: Tensor, x: Tensor) -> Tensor:
    """`expm1(c * x) / c`, which is smooth through `c = 0`."""

    def series(c: Tensor, x: Tensor) -> Tensor:
        u, total = c * x, x.new_ones(())
        for k in range(9, 1, -1):
            total = 1 + total * u / k
        return x * total

    return piecewise((c * x).abs() < 0.02, series, lambda c, x: (c * x).expm1() / c, c, x)


class GeneralizedPareto(Invertible):
    """Of excesses over `loc`. A `concentration` of zero is the exponential distribution."""

    arg_constraints = {
        "loc": constraints.real,
        "scale": constraints.positive,
        "concentration": constraints.real,
    }
    expand = expanding("loc", "scale", "concentration")
    mode = derived(lambda d: d.loc)

    def __init__(
        self, loc: Any, scale: Any, concentration: Any, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale, self.concentration = broadcast_all(loc, scale, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        c = self.concentration
        reach = finite_where(c < 0, lambda c, scale: -scale / c, math.inf, c, self.scale)
        return constraints.interval(self.loc, self.loc + reach)

    @property
    def mean(self) -> Tensor:
        c = self.concentration
        return self.loc + finite_where(
            c < 1, lambda c, scale: scale / (1 - c), math.nan, c, self.scale
        )

    @property
    def variance(self) -> Tensor:
        c = self.concentration
        return finite_where(
            c < 0.5,
            lambda c, scale: (scale / (1 - c)).square() / (1 - 2 * c),
            math.nan,
            c,
            self.scale,
        )

    def log_prob(self, value: Tensor) -> Tensor:
        return continuous.located(
            continuous.generalized_pareto,
            self._validated(value),
            self.loc,
            self.scale,
            self.concentration,
        )

    def log_survival_function(self, value: Tensor) -> Tensor:
        """`log(1 - cdf(value))`."""
        return -log1p_ratio(self.concentration, (self._validated(value) - self.loc) / self.scale)

    def log_cdf(self, value: Tensor) -> Tensor:
        """`log(cdf(value))`."""
        return log1mexp(self.log_survival_function(value))

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * _expm1_ratio(self.concentration, -(-value).log1p())

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1
