"""The geometric distribution."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import discrete
from pyautograd._densities.masking import violated
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._odds import Odds, expanding_odds
from pyautograd.distributions._scalar import open_uniform
from pyautograd.nn.functional._fused import CROSS_ENTROPY_OF_LOGIT

__all__ = ["Geometric"]


class Geometric(Odds):
    """The number of failures before the first success."""

    support = constraints.nonnegative_integer
    expand = expanding_odds()
    mean = derived(lambda d: 1 / d.probs - 1)
    mode = derived(lambda d: pa.zeros_like(d.probs))
    variance = derived(lambda d: d.mean / d.probs)

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self._keep_odds(probs, logits)
        super().__init__(self._param.shape, validate_args=validate_args)
        if self._validate_args and probs is not None and violated(self.probs > 0):
            raise ValueError(f"Expected parameter probs of Geometric to be positive:\n{probs}")

    def sample(self, sample_shape: Any = ()) -> Tensor:
        noise = open_uniform(self._extended_shape(sample_shape), self.probs)
        return (noise.log() / (-self.probs.detach()).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        return discrete.geometric(self._validated(value), self.probs)

    def entropy(self) -> Tensor:
        return CROSS_ENTROPY_OF_LOGIT(self.logits, self.probs) / self.probs
