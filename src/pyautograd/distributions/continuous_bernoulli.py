"""The continuous Bernoulli distribution."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities.elementary import log1p_ratio
from pyautograd._densities.masking import piecewise
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._odds import Odds, expanding_odds
from pyautograd.distributions._scalar import Invertible
from pyautograd.distributions.exp_family import ExponentialFamily

__all__ = ["ContinuousBernoulli"]

# Of x ** 2n in log(sinh(x / 2) / (x / 2)): the Bernoulli number B(2n) over 2n (2n)!.
_SERIES = {
    2 * n: number / (2 * n * math.factorial(2 * n))
    for n, number in enumerate(
        [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510], 1
    )
}


def _closed_form(order: int, size: Tensor) -> Tensor:
    gap = -(-size).expm1()
    if order == 0:
        return size / 2 + (gap / size).log()
    return 1 / gap - 1 / size - 0.5 if order == 1 else size**-2 - (-size).exp() / gap.square()


def _centred_cumulant(order: int, logits: Tensor) -> Tensor:
    """A derivative of the log normalizer less `logits / 2`. Near zero its closed form cancels."""

    def series(x: Tensor) -> Tensor:
        total, square = x.new_zeros(()), x.square()
        for power, coefficient in reversed(_SERIES.items()):
            total = total * square + coefficient * math.perm(power, order)
        return total * (square, x, 1)[order]

    def closed(x: Tensor) -> Tensor:
        return _closed_form(order, x.abs()) * (x.sign() if order == 1 else 1)

    return piecewise(logits.abs() < 0.5, series, closed, logits)


class ContinuousBernoulli(Odds, Invertible, ExponentialFamily):
    """On the unit interval, with a density in proportion to `probs**x * (1 - probs)**(1 - x)`.

    `lims` bounds the `probs` near a half that need a series. One is always used well beyond them.
    """

    support = constraints.unit_interval
    expand = expanding_odds()
    mean = derived(lambda d: 0.5 + _centred_cumulant(1, d.logits))
    variance = derived(lambda d: _centred_cumulant(2, d.logits))
    _natural_params = derived(lambda d: (d.logits,))
    _mean_carrier_measure = 0

    def __init__(
        self,
        probs: Any = None,
        logits: Any = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._keep_odds(probs, logits)
        super().__init__(self._param.shape, validate_args=validate_args)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._validated(value) * self.logits - self._log_normalizer(self.logits)

    def cdf(self, value: Tensor) -> Tensor:
        x = self._validated(value).clamp(0, 1)
        return x * (self._log_normalizer(x * self.logits) - self._log_normalizer(self.logits)).exp()

    def icdf(self, value: Tensor) -> Tensor:
        rising = self.logits > 0  # then by symmetry, so that nothing overflows
        logits, mass = (
            pa.where(rising, -self.logits, self.logits),
            pa.where(rising, 1 - value, value),
        )
        x = log1p_ratio(logits, mass * self._log_normalizer(logits).exp()).clamp(0, 1)
        return pa.where(rising, 1 - x, x)

    def entropy(self) -> Tensor:
        logits = self.logits
        return _centred_cumulant(0, logits) - logits * _centred_cumulant(1, logits)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return x / 2 + _centred_cumulant(0, x)
