"""The exponential distribution."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._scalar import Invertible
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.exp_family import ExponentialFamily
from pyautograd.distributions.utils import broadcast_all

__all__ = ["Exponential"]


class Exponential(Invertible, ExponentialFamily):
    """With mean `1 / rate`."""

    arg_constraints = {"rate": constraints.positive}
    support = constraints.nonnegative
    expand = expanding("rate")
    mean = stddev = derived(lambda d: d.rate.reciprocal())
    mode = derived(lambda d: pa.zeros_like(d.rate))
    variance = derived(lambda d: d.rate**-2)
    _natural_params = derived(lambda d: (-d.rate,))
    _mean_carrier_measure = 0

    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self.rate * self._validated(value)

    def cdf(self, value: Tensor) -> Tensor:
        return -(-self.rate * self._validated(value)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return (-value).log1p() / -self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return -(-x).log()
