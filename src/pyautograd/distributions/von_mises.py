"""The von Mises distribution."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._ops.sampling import draw
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions.distribution import Distribution, expanding
from pyautograd.distributions.utils import broadcast_all

__all__ = ["VonMises"]


def _weighted_angles(kappa: Tensor) -> tuple[Tensor, Tensor]:
    """`1 - cos` at the angles that carry weight, and their unnormalized weights.

    The midpoint rule converges geometrically here, so no Bessel function is needed.
    """
    reach = (13 * kappa.detach().rsqrt()).clamp(max=math.pi).unsqueeze(-1)
    versines = (
        2
        * (reach * ((pa.arange(32, dtype=kappa.dtype, device=kappa.device) + 0.5) / 64))
        .sin()
        .square()
    )
    return versines, (-kappa.unsqueeze(-1) * versines).exp() * (reach / 16)


class VonMises(Distribution):
    """Of angles in radians, about `loc`. Its `variance` is the circular one."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    expand = expanding("loc", "concentration")
    mean = mode = derived(lambda d: d.loc)

    def __init__(self, loc: Any, concentration: Any, validate_args: bool | None = None) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def variance(self) -> Tensor:
        versines, weights = _weighted_angles(self.concentration)
        return (versines * weights).sum(-1) / weights.sum(-1)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        offsets = draw(
            "von_mises", self.concentration.detach().expand(self._extended_shape(sample_shape))
        )
        return (self.loc.detach() + offsets + math.pi) % (2 * math.pi) - math.pi

    def log_prob(self, value: Tensor) -> Tensor:
        versine = 2 * ((self._validated(value) - self.loc) / 2).sin().square()
        return -self.concentration * versine - _weighted_angles(self.concentration)[1].sum(-1).log()
