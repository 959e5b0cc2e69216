"""The multinomial distribution."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import multivariate
from pyautograd._ops.sampling import draw
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._odds import finite_logits
from pyautograd.distributions.binomial import Binomial
from pyautograd.distributions.categorical import Categorical, _OfCategories
from pyautograd.distributions.distribution import expanding

__all__ = ["Multinomial"]


class Multinomial(_OfCategories):
    """How often each category occurs in `total_count` trials."""

    expand = expanding("_categorical", shared=("total_count",))
    mean = derived(lambda d: d.total_count * d.probs)
    variance = derived(lambda d: d.mean * (1 - d.probs))

    def __init__(
        self,
        total_count: int = 1,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("total_count must be one int for the whole batch.")
        self.total_count = total_count
        self._categorical = Categorical(probs, logits, validate_args=False)
        super().__init__(self.param_shape[:-1], self.param_shape[-1:], validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> Any:
        return constraints.multinomial(self.total_count)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        probs = self.probs.detach().expand(self._extended_shape(sample_shape))
        return draw("multinomial", probs.new_full((), self.total_count, dtype=pa.float64), probs)

    def log_prob(self, value: Tensor) -> Tensor:
        weighted = self._validated(value) * finite_logits(self.logits)
        return multivariate.log_arrangements(value.to(weighted.dtype)) + weighted.sum(-1)

    def entropy(self) -> Tensor:
        marginals = Binomial(self.total_count, self.probs, validate_args=False)
        counts = marginals.enumerate_support(False)
        mean_log_factorials = (marginals.log_prob(counts).exp() * (counts + 1).lgamma()).sum(
            (0, -1)
        )
        sequences = self.total_count * self._categorical.entropy()
        return sequences - math.lgamma(self.total_count + 1) + mean_log_factorials
