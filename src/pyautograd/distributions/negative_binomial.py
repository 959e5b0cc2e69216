"""The negative binomial distribution."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities.elementary import log_rising
from pyautograd._ops.sampling import _standard_gamma
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._odds import Odds, expanding_odds, log_trials

__all__ = ["NegativeBinomial"]


class NegativeBinomial(Odds):
    """The number of successes before `total_count` failures."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    expand = expanding_odds("total_count")
    mean = derived(lambda d: d.total_count * d.logits.exp())
    mode = derived(lambda d: ((d.total_count - 1) * d.logits.exp()).floor().clamp(min=0))
    variance = derived(lambda d: d.mean / (-d.logits).sigmoid())

    def __init__(
        self,
        total_count: Any,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        (self.total_count,) = self._keep_odds(probs, logits, total_count)
        super().__init__(self._param.shape, validate_args=validate_args)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        counts = self.total_count.detach().expand(self._extended_shape(sample_shape))
        return pa.poisson(_standard_gamma(counts) * self.logits.detach().exp())

    def log_prob(self, value: Tensor) -> Tensor:
        n, k = self.total_count, self._validated(value) + self.total_count.new_zeros(())
        ways = log_rising(pa.where(n + k == 0, 1.0, n), k) - (k + 1).lgamma()
        return ways + log_trials(k, n, self.logits)
