"""The half-Cauchy distribution."""

from __future__ import annotations

from typing import Any

from pyautograd.distributions._members import derived
from pyautograd.distributions._scalar import Folded
from pyautograd.distributions.cauchy import Cauchy
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.transforms import AbsTransform

__all__ = ["HalfCauchy"]


class HalfCauchy(Folded):
    """The magnitude of a `Cauchy(0, scale)`."""

    expand = expanding("base_dist", shared=("transforms",))
    mean = variance = derived(lambda d: d.base_dist.variance)

    def __init__(self, scale: Any, validate_args: bool | None = None) -> None:
        base = Cauchy(0, scale, validate_args=False)
        super().__init__(base, AbsTransform(), validate_args=validate_args)
