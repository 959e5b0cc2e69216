"""Categories as one-hot vectors."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions.categorical import Categorical, _OfCategories
from pyautograd.distributions.distribution import expanding

__all__ = ["OneHotCategorical", "OneHotCategoricalStraightThrough"]


class OneHotCategorical(_OfCategories):
    """A `Categorical` whose values are vectors with a single 1."""

    support = constraints.one_hot
    has_enumerate_support = True
    expand = expanding("_categorical")
    mean = derived(lambda d: d.probs)
    mode = derived(lambda d: d._encode(d._categorical.mode))
    variance = derived(lambda d: d.probs * (1 - d.probs))

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args=False)
        super().__init__(self.param_shape[:-1], self.param_shape[-1:], validate_args=validate_args)

    def _encode(self, index: Tensor) -> Tensor:
        categories = pa.arange(self.param_shape[-1], device=index.device)
        return (index.unsqueeze(-1) == categories).to(self._param.dtype)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return self._encode(self._categorical.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._categorical.log_prob(self._validated(value).max(-1)[1])

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        values = self._encode(self._categorical.enumerate_support(False))
        return values.expand((-1, *self.param_shape)) if expand else values


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """A `OneHotCategorical` whose `rsample` has the derivative of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())
