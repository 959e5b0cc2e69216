"""The binomial distribution."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities.elementary import log_choose
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._odds import Odds, expanding_odds, finite_logits, log_trials

__all__ = ["Binomial"]


class Binomial(Odds):
    """The number of successes in `total_count` trials."""

    arg_constraints = {"total_count": constraints.nonnegative_integer, **Odds.arg_constraints}
    has_enumerate_support = True
    expand = expanding_odds("total_count")
    mean = derived(lambda d: d.total_count * d.probs)
    mode = derived(lambda d: (d.mean + d.probs).floor().minimum(d.total_count))
    variance = derived(lambda d: d.mean * (1 - d.probs))

    def __init__(
        self,
        total_count: Any = 1,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        (self.total_count,) = self._keep_odds(probs, logits, total_count)
        super().__init__(self._param.shape, validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Any:
        return constraints.integer_interval(0, self.total_count)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return pa.binomial(
            self.total_count.expand(self._extended_shape(sample_shape)), self.probs
        ).detach()

    def log_prob(self, value: Tensor) -> Tensor:
        n, k = self.total_count, self._validated(value)
        return log_choose(n, k + n.new_zeros(())) + log_trials(k, n - k, self.logits)

    def entropy(self) -> Tensor:
        logs = self.log_prob(self.enumerate_support(False))
        return -(logs.exp() * finite_logits(logs)).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        most = int(self.total_count.max().item())
        if self.total_count.min() != most:
            raise NotImplementedError("Enumeration needs one total_count for the whole batch.")
        return self._enumerated(
            pa.arange(most + 1, dtype=self._param.dtype, device=self._param.device), expand
        )
