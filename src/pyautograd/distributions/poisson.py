"""The Poisson distribution."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import discrete
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.exp_family import ExponentialFamily
from pyautograd.distributions.utils import broadcast_all

__all__ = ["Poisson"]


class Poisson(ExponentialFamily):
    """The number of events that occur at `rate`."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    expand = expanding("rate")
    mean = variance = derived(lambda d: d.rate)
    mode = derived(lambda d: d.rate.floor())
    _natural_params = derived(lambda d: (d.rate.log(),))

    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return pa.poisson(self.rate.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return discrete.poisson(self._validated(value) + self.rate.new_zeros(()), self.rate)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return x.exp()
