"""The Gumbel distribution."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd._densities import continuous
from pyautograd.distributions._members import derived
from pyautograd.distributions._scalar import Located
from pyautograd.distributions.distribution import Distribution, expanding
from pyautograd.distributions.transformed_distribution import TransformedDistribution
from pyautograd.distributions.transforms import AffineTransform, ExpTransform
from pyautograd.distributions.uniform import Uniform
from pyautograd.distributions.utils import broadcast_all, euler_constant, lazy_property

__all__ = ["Gumbel"]


class Gumbel(Located, TransformedDistribution):
    """Of maxima, with mode `loc`."""

    expand = expanding("loc", "scale")
    mean = derived(lambda d: d.loc + d.scale * euler_constant)
    variance = derived(lambda d: (math.pi * d.scale).square() / 6)
    _standard_log_prob = staticmethod(continuous.gumbel)
    _standard_cdf = staticmethod(lambda z: (-(-z).exp()).exp())
    _standard_icdf = staticmethod(lambda p: -(-p.log()).log())
    _standard_entropy = 1 + euler_constant

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        Distribution.__init__(self, self.loc.shape, validate_args=validate_args)

    @lazy_property
    def base_dist(self) -> Any:
        limits = pa.finfo(self.loc.dtype)
        return Uniform(pa.full_like(self.loc, limits.tiny), 1 - limits.eps, validate_args=False)

    @lazy_property
    def transforms(self) -> Any:
        negate, place = AffineTransform(0, -1), AffineTransform(self.loc, -self.scale)
        return [ExpTransform().inv, negate, ExpTransform().inv, place]
