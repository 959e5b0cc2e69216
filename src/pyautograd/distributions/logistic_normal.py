"""The logistic-normal distribution."""

from __future__ import annotations

from typing import Any

from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.normal import Normal
from pyautograd.distributions.transformed_distribution import TransformedDistribution
from pyautograd.distributions.transforms import StickBreakingTransform

__all__ = ["LogisticNormal"]


class LogisticNormal(TransformedDistribution):
    """A `Normal(loc, scale)` vector, taken onto the simplex by `StickBreakingTransform`."""

    arg_constraints = Normal.arg_constraints
    support = constraints.simplex
    has_rsample = True
    expand = expanding("base_dist", shared=("transforms",))
    loc = derived(lambda d: d.base_dist.base_dist.loc)
    scale = derived(lambda d: d.base_dist.base_dist.scale)

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        base = Normal(loc, scale, validate_args=validate_args)
        vectors = base if base.batch_shape else base.expand((1,))
        super().__init__(vectors, StickBreakingTransform(), validate_args=validate_args)
