"""The LKJ distribution."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities.elementary import LOG_PI, log_rising
from pyautograd.distributions import constraints
from pyautograd.distributions._factored import bartlett_factor
from pyautograd.distributions.distribution import Distribution, expanding
from pyautograd.distributions.utils import broadcast_all

__all__ = ["LKJCholesky"]


class LKJCholesky(Distribution):
    """Cholesky factors of correlation matrices `C`, weighted by `det(C) ** (concentration - 1)`."""

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky
    expand = expanding("concentration", shared=("dim",))

    def __init__(
        self, dim: int, concentration: Any = 1.0, validate_args: bool | None = None
    ) -> None:
        if dim < 2:
            raise ValueError(f"dim must be an integer of at least 2, but it is {dim}.")
        self.dim = dim
        (self.concentration,) = broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args=validate_args)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        # The correlations of a Wishart matrix with these degrees of freedom have this distribution.
        df = 2.0 * self.concentration.detach() + (self.dim - 1)
        factor = bartlett_factor(df.expand((*sample_shape, *self._batch_shape)), self.dim)
        return factor / factor.square().sum(-1, True).sqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        logs = self._validated(value).diagonal(0, -2, -1)[..., 1:].log()
        halves = pa.arange(1, self.dim, dtype=logs.dtype, device=logs.device) / 2
        top = self.concentration.unsqueeze(-1) + (self.dim - 1) / 2
        shapes = top - halves
        return (2 * (shapes - 1) * logs + log_rising(shapes, halves) - halves * LOG_PI).sum(-1)
