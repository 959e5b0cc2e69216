"""Distributions of transformed variables."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Size, Tensor
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._transform import widen
from pyautograd.distributions.distribution import Distribution, finish_expanding
from pyautograd.distributions.independent import Independent
from pyautograd.distributions.transforms import ComposeTransform, Transform
from pyautograd.distributions.utils import _sum_rightmost

__all__ = ["TransformedDistribution"]


class TransformedDistribution(Distribution):
    """The image of a distribution under a sequence of transforms."""

    arg_constraints: Any = {}
    has_rsample = derived(lambda d: d.base_dist.has_rsample)

    def __init__(
        self, base_distribution: Any, transforms: Any, validate_args: bool | None = None
    ) -> None:
        self.transforms: Any
        if isinstance(transforms, Transform):
            self.transforms, whole = [transforms], transforms
        elif isinstance(transforms, list) and all(isinstance(x, Transform) for x in transforms):
            self.transforms, whole = transforms, ComposeTransform(transforms)
        else:
            raise ValueError("transforms must be a Transform or a list of Transforms")
        base, needed = base_distribution, whole.domain.event_dim
        shape, rank = base.batch_shape + base.event_shape, len(base.event_shape)
        if len(shape) < needed:
            raise ValueError(f"The transforms need {needed} dimensions, but the base has {shape}.")
        image = whole.forward_shape(shape)
        source = whole.inverse_shape(image)
        if source != shape:
            base = base.expand(source[: len(source) - rank])
        self.base_dist = Independent(base, needed - rank) if needed > rank else base
        cut = len(image) - whole.codomain.event_dim - max(rank - needed, 0)
        super().__init__(image[:cut], image[cut:], validate_args=validate_args)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:
        new = self._get_checked_instance(TransformedDistribution, _instance)
        shape = ComposeTransform(self.transforms).inverse_shape(
            Size(batch_shape) + self.event_shape
        )
        new.base_dist = self.base_dist.expand(shape[: len(shape) - len(self.base_dist.event_shape)])
        new.transforms = self.transforms
        return finish_expanding(self, new, batch_shape)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Any:
        if not self.transforms:
            return self.base_dist.support
        return widen(self.transforms[-1].codomain, len(self.event_shape))

    def _push(self, x: Tensor) -> Tensor:
        for transform in self.transforms:
            x = transform(x)
        return x

    def sample(self, sample_shape: Any = ()) -> Tensor:
        with pa.no_grad():
            return self._push(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self._push(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        y, rank, terms = self._validated(value), len(self.event_shape), []
        for transform in reversed(self.transforms):
            x, extra = transform.inv(y), rank - transform.codomain.event_dim
            terms.append(_sum_rightmost(transform.log_abs_det_jacobian(x, y), extra))
            y, rank = x, extra + transform.domain.event_dim
        total = _sum_rightmost(self.base_dist.log_prob(y), rank - len(self.base_dist.event_shape))
        for term in terms:
            total = total - term
        return total

    def _monotonize_cdf(self, value: Tensor) -> Tensor:
        sign: Any = math.prod(transform.sign for transform in self.transforms)
        return sign * value + (1 - sign) / 2

    def cdf(self, value: Tensor) -> Tensor:
        for transform in reversed(self.transforms):
            value = transform.inv(value)
        return self._monotonize_cdf(self.base_dist.cdf(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self._push(self.base_dist.icdf(self._monotonize_cdf(value)))
