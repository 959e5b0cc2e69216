"""The Bernoulli distribution."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities.elementary import softplus
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._odds import Odds, expanding_odds
from pyautograd.distributions.exp_family import ExponentialFamily
from pyautograd.nn.functional._fused import CROSS_ENTROPY_OF_LOGIT

__all__ = ["Bernoulli"]


class Bernoulli(Odds, ExponentialFamily):
    """1 with probability `probs`, otherwise 0."""

    support = constraints.boolean
    has_enumerate_support = True
    expand = expanding_odds()
    mean = derived(lambda d: d.probs)
    mode = derived(
        lambda d: (d.probs > 0.5).to(d.probs.dtype).masked_fill(d.probs == 0.5, math.nan)
    )
    variance = derived(lambda d: d.probs * (1 - d.probs))
    _natural_params = derived(lambda d: (d.logits,))
    _mean_carrier_measure = 0

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self._keep_odds(probs, logits)
        super().__init__(self._param.shape, validate_args=validate_args)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return pa.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return -CROSS_ENTROPY_OF_LOGIT(self.logits, self._validated(value))

    def entropy(self) -> Tensor:
        return CROSS_ENTROPY_OF_LOGIT(self.logits, self.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(
            pa.arange(2, dtype=self._param.dtype, device=self._param.device), expand
        )

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return softplus(x)
