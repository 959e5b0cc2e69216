"""The binary concrete distribution."""

from __future__ import annotations

from typing import Any

from pyautograd import Tensor
from pyautograd._densities import continuous
from pyautograd.distributions import constraints
from pyautograd.distributions._odds import Odds, expanding_odds
from pyautograd.distributions._scalar import open_uniform
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.relaxed_categorical import _Relaxed
from pyautograd.distributions.transforms import SigmoidTransform

__all__ = ["LogitRelaxedBernoulli", "RelaxedBernoulli"]


class LogitRelaxedBernoulli(Odds):
    """The logit of a `RelaxedBernoulli`: logistic noise plus `logits`, over `temperature`."""

    support = constraints.real
    has_rsample = True
    expand = expanding_odds(shared=("temperature",))

    def __init__(
        self,
        temperature: Any,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._keep_odds(probs, logits)
        super().__init__(self._param.shape, validate_args=validate_args)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        noise = open_uniform(self._extended_shape(sample_shape), self._param).logit()
        return (self.logits + noise) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        noise = self._validated(value) * self.temperature - self.logits
        return continuous.rescale(continuous.logistic(noise), 1 / self.temperature)


class RelaxedBernoulli(_Relaxed):
    """On the unit interval. It tends to a `Bernoulli` as `temperature` falls to zero."""

    arg_constraints = Odds.arg_constraints
    support = constraints.unit_interval
    expand = expanding("base_dist", shared=("transforms",))

    def __init__(
        self,
        temperature: Any,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args=validate_args)
        super().__init__(base, SigmoidTransform(), validate_args=validate_args)
