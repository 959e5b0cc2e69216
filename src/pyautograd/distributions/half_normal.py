"""The half-normal distribution."""

from __future__ import annotations

import math
from typing import Any

from pyautograd.distributions._members import derived
from pyautograd.distributions._scalar import Folded
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.normal import Normal
from pyautograd.distributions.transforms import AbsTransform

__all__ = ["HalfNormal"]


class HalfNormal(Folded):
    """The magnitude of a `Normal(0, scale)`."""

    expand = expanding("base_dist", shared=("transforms",))
    mean = derived(lambda d: d.scale * math.sqrt(2 / math.pi))
    variance = derived(lambda d: d.scale.square() * (1 - 2 / math.pi))

    def __init__(self, scale: Any, validate_args: bool | None = None) -> None:
        base = Normal(0, scale, validate_args=False)
        super().__init__(base, AbsTransform(), validate_args=validate_args)
