"""The uniform distribution."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions.distribution import Distribution, expanding
from pyautograd.distributions.utils import broadcast_all

__all__ = ["Uniform"]


class Uniform(Distribution):
    """On `[low, high)`."""

    has_rsample = True
    expand = expanding("low", "high")
    mean = derived(lambda d: (d.low + d.high) / 2)
    mode = derived(lambda d: d.high * math.nan)
    variance = derived(lambda d: (d.high - d.low).square() / 12)

    def __init__(self, low: Any, high: Any, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, validate_args=validate_args)

    @property
    def arg_constraints(self) -> Any:
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        return constraints.interval(self.low, self.high)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.icdf(
            pa.rand(
                self._extended_shape(sample_shape), dtype=self.low.dtype, device=self.low.device
            )
        )

    def log_prob(self, value: Tensor) -> Tensor:
        inside = (self.low <= self._validated(value)) & (self.high > value)
        return pa.where(inside, -(self.high - self.low).log(), -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return ((self._validated(value) - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
