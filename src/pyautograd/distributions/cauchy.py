"""The Cauchy distribution."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd._densities import continuous
from pyautograd._densities.elementary import LOG_2, LOG_PI
from pyautograd.distributions._members import derived
from pyautograd.distributions._scalar import Located
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.utils import broadcast_all

__all__ = ["Cauchy"]


class Cauchy(Located):
    """With median `loc`, and half its mass within `scale` of that."""

    expand = expanding("loc", "scale")
    mean = derived(lambda d: pa.full_like(d.loc, math.nan))
    variance = derived(lambda d: pa.full_like(d.loc, math.inf))
    _standard_log_prob = staticmethod(continuous.cauchy)
    _standard_cdf = staticmethod(lambda z: z.atan() / math.pi + 0.5)
    _standard_icdf = staticmethod(lambda p: (math.pi * (p - 0.5)).tan())
    _standard_entropy = LOG_PI + 2 * LOG_2

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)
