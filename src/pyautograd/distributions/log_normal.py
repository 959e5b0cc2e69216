"""The log-normal distribution."""

from __future__ import annotations

from typing import Any

from pyautograd import Tensor
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.normal import Normal
from pyautograd.distributions.transformed_distribution import TransformedDistribution
from pyautograd.distributions.transforms import ExpTransform

__all__ = ["LogNormal"]


class LogNormal(TransformedDistribution):
    """The exponential of a `Normal(loc, scale)`."""

    arg_constraints = Normal.arg_constraints
    support = constraints.positive
    has_rsample = True
    expand = expanding("base_dist", shared=("transforms",))
    loc = derived(lambda d: d.base_dist.loc)
    scale = derived(lambda d: d.base_dist.scale)
    mean = derived(lambda d: (d.loc + d.scale.square() / 2).exp())
    mode = derived(lambda d: (d.loc - d.scale.square()).exp())
    variance = derived(lambda d: d.scale.square().expm1() * d.mean.square())

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        base = Normal(loc, scale, validate_args=validate_args)
        super().__init__(base, ExpTransform(), validate_args=validate_args)

    def log_prob(self, value: Tensor) -> Tensor:
        log = self._validated(value).log()
        return self.base_dist.log_prob(log) - log

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc
