"""Batches of distributions as distributions of larger events."""

from __future__ import annotations

import types
from typing import Any

from pyautograd import Tensor
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._transform import widen
from pyautograd.distributions.distribution import Distribution, expanding
from pyautograd.distributions.utils import _sum_rightmost

__all__ = ["Independent"]


class Independent(Distribution):
    """Joins the last batch dimensions of a distribution into its events."""

    arg_constraints: Any = {}
    has_rsample = derived(lambda d: d.base_dist.has_rsample)
    has_enumerate_support = derived(
        lambda d: not d.reinterpreted_batch_ndims and d.base_dist.has_enumerate_support
    )
    support = constraints.dependent_property(
        lambda d: widen(
            d.base_dist.support, d.base_dist.support.event_dim + d.reinterpreted_batch_ndims
        )
    )
    mean = derived(lambda d: d.base_dist.mean)
    mode = derived(lambda d: d.base_dist.mode)
    variance = derived(lambda d: d.base_dist.variance)
    expand = expanding("base_dist", shared=("reinterpreted_batch_ndims",))

    def __init__(
        self,
        base_distribution: Any,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        batch = base_distribution.batch_shape
        cut = len(batch) - reinterpreted_batch_ndims
        if not 0 <= cut <= len(batch):
            raise ValueError(
                f"Cannot reinterpret {reinterpreted_batch_ndims} dimensions of {batch}."
            )
        self.base_dist = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        super().__init__(
            batch[:cut], batch[cut:] + base_distribution.event_shape, validate_args=validate_args
        )

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            raise NotImplementedError("Enumeration over a Cartesian product is not implemented.")
        return self.base_dist.enumerate_support(expand=expand)

    def __class_getitem__(cls, base: Any) -> Any:
        return types.GenericAlias(cls, base)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"
