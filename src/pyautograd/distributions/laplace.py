"""The Laplace distribution."""

from __future__ import annotations

from typing import Any

from pyautograd import Tensor
from pyautograd._densities import continuous
from pyautograd._densities.elementary import LOG_2
from pyautograd._densities.masking import piecewise
from pyautograd.distributions._members import derived
from pyautograd.distributions._scalar import Located
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.utils import broadcast_all

__all__ = ["Laplace"]


class Laplace(Located):
    """An exponential distribution of mean `scale` on each side of `loc`."""

    expand = expanding("loc", "scale")
    variance = derived(lambda d: 2 * d.scale.square())
    _standard_log_prob = staticmethod(continuous.laplace)
    _standard_entropy = 1 + LOG_2

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    def _standard_cdf(self, z: Tensor) -> Tensor:
        return piecewise(z < 0, lambda z: z.exp() / 2, lambda z: 1 - (-z).exp() / 2, z)

    def _standard_icdf(self, p: Tensor) -> Tensor:
        return piecewise(p < 0.5, lambda p: (2 * p).log(), lambda p: -(2 - 2 * p).log(), p)
