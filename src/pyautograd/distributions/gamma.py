"""The gamma distribution."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import entropies
from pyautograd._ops.sampling import _standard_gamma
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.exp_family import ExponentialFamily
from pyautograd.distributions.utils import broadcast_all

__all__ = ["Gamma"]


class Gamma(ExponentialFamily):
    """With shape `concentration` and scale `1 / rate`. Its `cdf` needs SciPy."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    expand = expanding("concentration", "rate")
    mean = derived(lambda d: d.concentration / d.rate)
    mode = derived(lambda d: ((d.concentration - 1) / d.rate).clamp(min=0))
    variance = derived(lambda d: d.concentration / d.rate.square())
    _natural_params = derived(lambda d: (d.concentration - 1, -d.rate))
    _mean_carrier_measure = 0

    def __init__(self, concentration: Any, rate: Any, validate_args: bool | None = None) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        x = (
            _standard_gamma(self.concentration.expand(self._extended_shape(sample_shape)))
            / self.rate
        )
        return x.clamp(min=pa.finfo(x.dtype).tiny)

    def log_prob(self, value: Any) -> Tensor:
        # Not the standard density of `rate * x`, whose derivative in the rate is 0 / 0 at zero.
        a, dtype = self.concentration, pa.result_type(self.rate, 1.0)
        x = self._validated(pa.as_tensor(value, dtype=dtype, device=self.rate.device))
        return pa.xlogy(a - 1, x) - self.rate * x + (a * self.rate.log() - a.lgamma())

    def cdf(self, value: Tensor) -> Tensor:
        return pa.special.gammainc(self.concentration, self.rate * self._validated(value))

    def entropy(self) -> Tensor:
        return entropies.gamma(self.concentration) - self.rate.log()

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return (x + 1).lgamma() - (x + 1) * (-y).log()
