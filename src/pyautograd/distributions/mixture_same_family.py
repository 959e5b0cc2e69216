"""Mixtures of distributions of one class."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions.categorical import Categorical
from pyautograd.distributions.distribution import Distribution, broadcastable

__all__ = ["MixtureSameFamily"]


class MixtureSameFamily(Distribution):
    """A mixture over the last batch dimension of `component_distribution`."""

    arg_constraints: Any = {}
    mixture_distribution = derived(lambda d: d._mixture_distribution)
    component_distribution = derived(lambda d: d._component_distribution)
    support = constraints.dependent_property(
        lambda d: constraints.MixtureSameFamilyConstraint(d._component_distribution.support)
    )
    mean = derived(lambda d: d._average(d._component_distribution.mean))

    def __init__(
        self,
        mixture_distribution: Any,
        component_distribution: Any,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(mixture_distribution, Categorical):
            raise ValueError("The mixture distribution must be a Categorical.")
        shape, weights = component_distribution.batch_shape, mixture_distribution.param_shape
        if shape[-1:] != weights[-1:] or not broadcastable(shape, weights):
            raise ValueError(f"Weights of shape {weights} do not fit components of shape {shape}.")
        self._mixture_distribution = mixture_distribution
        self._component_distribution = component_distribution
        self._num_component, self._event_ndims = shape[-1], len(component_distribution.event_shape)
        batch = pa.broadcast_shapes(shape, weights)[:-1]
        super().__init__(batch, component_distribution.event_shape, validate_args=validate_args)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:
        new = self._get_checked_instance(MixtureSameFamily, _instance)
        components = self._component_distribution.expand((*batch_shape, self._num_component))
        MixtureSameFamily.__init__(
            new, self._mixture_distribution.expand(batch_shape), components, self._validate_args
        )
        return new

    def _pad(self, x: Tensor) -> Tensor:
        return x.unsqueeze(-1 - self._event_ndims)

    def _average(self, values: Tensor) -> Tensor:
        probs = self._mixture_distribution.probs
        return (probs.reshape(probs.shape + (1,) * self._event_ndims) * values).sum(
            -1 - self._event_ndims
        )

    @property
    def variance(self) -> Tensor:
        parts = self._component_distribution
        return self._average(parts.variance + (parts.mean - self._pad(self.mean)).square())

    def cdf(self, x: Tensor) -> Tensor:
        return self._average(self._component_distribution.cdf(self._pad(x)))

    def log_prob(self, x: Tensor) -> Tensor:
        parts = self._component_distribution.log_prob(self._pad(self._validated(x)))
        return (parts + self._mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        parts, dim = self._component_distribution, -1 - self._event_ndims
        if parts.batch_shape[:-1] != self.batch_shape:
            parts = parts.expand((*self.batch_shape, self._num_component))
        chosen = Categorical(self._mixture_distribution.probs.expand(parts.batch_shape)).sample(
            sample_shape
        )
        index = chosen.reshape(chosen.shape + (1,) * -dim).expand(
            (*chosen.shape, 1, *self.event_shape)
        )
        return parts.sample(sample_shape).gather(dim, index).squeeze(dim)

    def __repr__(self) -> str:
        parts = f"{self._mixture_distribution}, {self._component_distribution}"
        return f"{type(self).__name__}({parts})"
