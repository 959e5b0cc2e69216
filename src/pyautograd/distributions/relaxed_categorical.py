"""The concrete, or Gumbel-softmax, distribution."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._scalar import open_uniform
from pyautograd.distributions.categorical import Categorical, _OfCategories
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.transformed_distribution import TransformedDistribution
from pyautograd.distributions.transforms import ExpTransform

__all__ = ["ExpRelaxedCategorical", "RelaxedOneHotCategorical"]


class ExpRelaxedCategorical(_OfCategories):
    """The logarithm of a `RelaxedOneHotCategorical`."""

    support = constraints.real_vector
    has_rsample = True
    expand = expanding("_categorical", shared=("temperature",))

    def __init__(
        self,
        temperature: Any,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._categorical = Categorical(probs, logits, validate_args=False)
        super().__init__(self.param_shape[:-1], self.param_shape[-1:], validate_args=validate_args)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        arrivals = -open_uniform(self._extended_shape(sample_shape), self._param).log()
        return ((self.logits - arrivals.log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        count = self.param_shape[-1]
        scores = (self.logits - self._validated(value) * self.temperature).log_softmax(-1)
        log_temperature = pa.as_tensor(
            self.temperature, dtype=scores.dtype, device=scores.device
        ).log()
        return scores.sum(-1) + (count - 1) * log_temperature + math.lgamma(count)


class _Relaxed(TransformedDistribution):
    """A concrete distribution, as the image of its unconstrained form. See Note [Subclasses]."""

    has_rsample = True
    temperature = derived(lambda d: d.base_dist.temperature)
    probs = derived(lambda d: d.base_dist.probs)
    logits = derived(lambda d: d.base_dist.logits)


class RelaxedOneHotCategorical(_Relaxed):
    """On the simplex. It tends to a `OneHotCategorical` as `temperature` falls to zero."""

    arg_constraints = Categorical.arg_constraints
    support = constraints.simplex
    expand = expanding("base_dist", shared=("transforms",))

    def __init__(
        self,
        temperature: Any,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        base = ExpRelaxedCategorical(temperature, probs, logits, validate_args=validate_args)
        super().__init__(base, ExpTransform(), validate_args=validate_args)
