"""The Dirichlet distribution."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import multivariate
from pyautograd._ops.sampling import _sample_dirichlet
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.exp_family import ExponentialFamily

__all__ = ["Dirichlet"]


class Dirichlet(ExponentialFamily):
    """On the simplex, with a `concentration` for each coordinate along the last dimension."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True
    expand = expanding("concentration")
    mean = derived(lambda d: d.concentration / d.concentration.sum(-1, True))
    variance = derived(lambda d: d.mean * (1 - d.mean) / (d.concentration.sum(-1, True) + 1))
    _natural_params = derived(lambda d: (d.concentration,))

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not concentration.ndim:
            raise ValueError("`concentration` must have at least one dimension.")
        self.concentration, shape = concentration, concentration.shape
        super().__init__(shape[:-1], shape[-1:], validate_args=validate_args)

    @property
    def mode(self) -> Tensor:
        alpha = self.concentration
        excess, in_corner = (alpha - 1).clamp(min=0), (alpha < 1).all(-1, True)
        corner = pa.arange(alpha.shape[-1], device=alpha.device) == alpha.argmax(-1, True)
        weights = pa.where(in_corner, corner.to(alpha.dtype), excess)
        return weights / weights.sum(-1, True)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return _sample_dirichlet(self.concentration.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return multivariate.dirichlet(self._validated(value), self.concentration)

    def entropy(self) -> Tensor:
        return multivariate.dirichlet_entropy(self.concentration)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return multivariate.log_multivariate_beta(x)
