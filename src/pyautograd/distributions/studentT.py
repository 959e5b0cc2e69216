"""Student's t distribution."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import continuous, entropies
from pyautograd._ops.sampling import _standard_gamma
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._scalar import finite_where
from pyautograd.distributions.distribution import Distribution, expanding
from pyautograd.distributions.utils import broadcast_all

__all__ = ["StudentT"]


class StudentT(Distribution):
    """With `df` degrees of freedom."""

    arg_constraints = {
        "df": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    support = constraints.real
    has_rsample = True
    expand = expanding("df", "loc", "scale")
    mode = derived(lambda d: d.loc)
    mean = derived(lambda d: d.loc.masked_fill(d.df <= 1, math.nan))

    def __init__(
        self, df: Any, loc: Any = 0.0, scale: Any = 1.0, validate_args: bool | None = None
    ) -> None:
        self.df, self.loc, self.scale = broadcast_all(df, loc, scale)
        super().__init__(self.df.shape, validate_args=validate_args)

    @property
    def variance(self) -> Tensor:
        found = finite_where(
            self.df > 2,
            lambda df, scale: scale.square() / (1 - 2 / df),
            math.inf,
            self.df,
            self.scale,
        )
        return found.masked_fill(self.df <= 1, math.nan)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        half = (self.df / 2).expand(self._extended_shape(sample_shape))
        return self.loc + self.scale * pa.randn_like(half) * (_standard_gamma(half) / half).rsqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        return continuous.located(
            continuous.student_t, self._validated(value), self.loc, self.scale, self.df
        )

    def entropy(self) -> Tensor:
        return entropies.student_t(self.df) + self.scale.log()
