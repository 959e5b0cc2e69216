"""The beta distribution."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import continuous, entropies
from pyautograd._densities.elementary import log_beta
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions.dirichlet import Dirichlet
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.exp_family import ExponentialFamily
from pyautograd.distributions.utils import broadcast_all

__all__ = ["Beta"]


class Beta(ExponentialFamily):
    """On the unit interval. `concentration1` pulls toward 1, and `concentration0` toward 0."""

    arg_constraints = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support = constraints.unit_interval
    has_rsample = True
    expand = expanding("concentration1", "concentration0")
    mean = derived(lambda d: d.concentration1 / (d.concentration1 + d.concentration0))
    mode = derived(lambda d: d._dirichlet.mode[..., 0])
    _natural_params = derived(lambda d: (d.concentration1, d.concentration0))

    def __init__(
        self, concentration1: Any, concentration0: Any, validate_args: bool | None = None
    ) -> None:
        self.concentration1, self.concentration0 = broadcast_all(concentration1, concentration0)
        super().__init__(self.concentration0.shape, validate_args=validate_args)

    @property
    def _dirichlet(self) -> Dirichlet:
        return Dirichlet(pa.stack(self._natural_params, -1), validate_args=False)

    @property
    def variance(self) -> Tensor:
        total = self.concentration1 + self.concentration0
        return self.mean * self.concentration0 / (total * (total + 1))

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self._dirichlet.rsample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        return continuous.beta(self._validated(value), self.concentration1, self.concentration0)

    def entropy(self) -> Tensor:
        return entropies.beta(self.concentration1, self.concentration0)

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return log_beta(x, y)
