"""What distributions of real numbers share. See Note [Subclasses]."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities.elementary import LOG_2
from pyautograd._densities.masking import shield
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions.distribution import Distribution
from pyautograd.distributions.transformed_distribution import TransformedDistribution


def open_uniform(shape: Any, like: Tensor) -> Tensor:
    """Uniform noise that is never 0 or 1."""
    return pa.rand(shape, dtype=like.dtype, device=like.device).clamp(
        min=pa.finfo(like.dtype).eps / 4
    )


class Invertible(Distribution):
    """Sampled by inverting its distribution function, unless it says otherwise."""

    has_rsample = True
    sample = Distribution.sample  # in place of a TransformedDistribution's

    def _noise(self, sample_shape: Any) -> Tensor:
        parameter = getattr(self, next(iter(self.arg_constraints)))
        return open_uniform(self._extended_shape(sample_shape), parameter)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.icdf(self._noise(sample_shape))


class Located(Invertible):
    """A standard distribution, given by the private members, that is scaled and shifted."""

    arg_constraints: Any = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    mean = mode = derived(lambda d: d.loc)
    loc: Tensor
    scale: Tensor
    _standard_log_prob: Any
    _standard_cdf: Any
    _standard_icdf: Any
    _standard_entropy: float

    def log_prob(self, value: Tensor) -> Tensor:
        return (
            self._standard_log_prob((self._validated(value) - self.loc) / self.scale)
            - self.scale.log()
        )

    def cdf(self, value: Tensor) -> Tensor:
        return self._standard_cdf((self._validated(value) - self.loc) / self.scale)

    def icdf(self, value: Tensor) -> Tensor:
        if isinstance(value, (int, float)):  # which the default dtype may round
            value = self.scale.new_full((), value, dtype=pa.result_type(self.scale, 1.0))
        return self.loc + self.scale * self._standard_icdf(pa.as_tensor(value))

    def entropy(self) -> Tensor:
        return self.scale.log() + self._standard_entropy


class Folded(TransformedDistribution):
    """The magnitude of a base distribution that is symmetric about zero."""

    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    scale = derived(lambda d: d.base_dist.scale)
    mode = derived(lambda d: pa.zeros_like(d.scale))

    def log_prob(self, value: Tensor) -> Tensor:
        inside = pa.as_tensor(self._validated(value) >= 0)
        return pa.where(inside, self.base_dist.log_prob(value) + LOG_2, -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return 2 * self.base_dist.cdf(self._validated(value)) - 1

    def icdf(self, prob: Tensor) -> Tensor:
        return self.base_dist.icdf((prob + 1) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - LOG_2


def finite_where(
    finite: Tensor, formula: Callable[..., Tensor], otherwise: float, *operands: Tensor
) -> Tensor:
    """A moment that exists for some parameters only, with no NaN in the others' gradients."""
    return pa.where(finite, formula(*shield(finite, *operands)), otherwise)
