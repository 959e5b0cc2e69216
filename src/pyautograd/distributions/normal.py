"""The normal distribution."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import continuous
from pyautograd._densities.elementary import LOG_ROOT_2PI
from pyautograd.distributions._members import derived
from pyautograd.distributions._scalar import Located
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.exp_family import ExponentialFamily
from pyautograd.distributions.utils import broadcast_all

__all__ = ["Normal"]


class Normal(Located, ExponentialFamily):
    """Gaussian, with mean `loc` and standard deviation `scale`."""

    expand = expanding("loc", "scale")
    stddev = derived(lambda d: d.scale)
    variance = derived(lambda d: d.scale.square())
    _standard_log_prob = staticmethod(continuous.normal)
    _standard_cdf = staticmethod(lambda z: (z * -math.sqrt(0.5)).erfc() / 2)
    _standard_icdf = staticmethod(lambda p: (2 * p - 1).erfinv() * math.sqrt(2))
    _standard_entropy = LOG_ROOT_2PI + 0.5
    _natural_params = derived(lambda d: (d.loc / d.variance, -0.5 / d.variance))
    _mean_carrier_measure = 0

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.loc + self.scale * pa.randn(
            self._extended_shape(sample_shape), dtype=self.loc.dtype, device=self.loc.device
        )

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return x.square() / (-4 * y) + (-math.pi / y).log() / 2
