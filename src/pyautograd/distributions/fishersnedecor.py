"""The F distribution."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import continuous
from pyautograd._ops.sampling import _standard_gamma
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._scalar import finite_where
from pyautograd.distributions.distribution import Distribution, expanding
from pyautograd.distributions.utils import broadcast_all

__all__ = ["FisherSnedecor"]


class FisherSnedecor(Distribution):
    """The ratio of two chi-squared variates, each over its degrees of freedom."""

    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    support = constraints.positive
    has_rsample = True
    expand = expanding("df1", "df2")
    mean = derived(lambda d: finite_where(d.df2 > 2, lambda n: n / (n - 2), math.nan, d.df2))
    mode = derived(lambda d: ((1 - 2 / d.df1) / (1 + 2 / d.df2)).masked_fill(d.df1 <= 2, math.nan))

    def __init__(self, df1: Any, df2: Any, validate_args: bool | None = None) -> None:
        self.df1, self.df2 = broadcast_all(df1, df2)
        super().__init__(self.df1.shape, validate_args=validate_args)

    @property
    def variance(self) -> Tensor:
        def formula(m: Tensor, n: Tensor) -> Tensor:
            return 2 * (n / (n - 2)).square() * (m + n - 2) / (m * (n - 4))

        return finite_where(self.df2 > 4, formula, math.nan, self.df1, self.df2)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        shape, limits = self._extended_shape(sample_shape), pa.finfo(self.df1.dtype)
        above, below = (_standard_gamma((df / 2).expand(shape)) / df for df in (self.df1, self.df2))
        return (above / below).clamp(limits.tiny, limits.max)

    def log_prob(self, value: Tensor) -> Tensor:
        return continuous.fisher_snedecor(self._validated(value), self.df1, self.df2)
