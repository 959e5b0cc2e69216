"""Logarithms that densities and tail probabilities need, in the core's operators."""

from __future__ import annotations

import math

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities.masking import piecewise, surely

LOG_2, LOG_PI, LOG_ROOT_2PI = math.log(2), math.log(math.pi), math.log(2 * math.pi) / 2


def softplus(x: Tensor) -> Tensor:
    """`log(1 + exp(x))`."""
    return pa.logaddexp(x, x.new_zeros(()))


def log1mexp(x: Tensor) -> Tensor:
    """`log(1 - exp(x))`, for a negative `x`."""
    return piecewise(x > -LOG_2, lambda x: (-x.expm1()).log(), lambda x: (-x.exp()).log1p(), x)


def xlog1py(x: Tensor, y: Tensor) -> Tensor:
    """`x * log1p(y)`, and zero where `x` is zero."""
    if not surely(y != -1):
        y = pa.where((x == 0) & (y == -1), 0.0, y)
    return x * y.log1p()


def _stirling_remainder(x: Tensor) -> Tensor:
    square = (x * x).reciprocal()
    return (1 / 12 - square * (1 / 360 - square / 1260)) / x


def _log_rising_far(a: Tensor, n: Tensor) -> Tensor:
    end = a + n
    remainder = _stirling_remainder(end) - _stirling_remainder(a)
    return (a - 0.5) * (n / a).log1p() + n * (end.log() - 1) + remainder


def log_rising(a: Tensor, n: Tensor | float) -> Tensor:
    """`lgamma(a + n) - lgamma(a)`, also for a large `a`, where the two cancel."""
    if surely(a < 1e3):
        return (a + n).lgamma() - a.lgamma()
    far = (a >= 1e3) & (a + n >= 1e2)
    return piecewise(far, _log_rising_far, lambda a, n: (a + n).lgamma() - a.lgamma(), a, n)


def log_beta(a: Tensor, b: Tensor) -> Tensor:
    """The logarithm of the beta function of positive arguments."""
    total = a + b
    if surely(total < 1e3):
        return a.lgamma() + b.lgamma() - total.lgamma()
    small, large = pa.where(a < b, a, b), pa.where(a < b, b, a)
    return small.lgamma() - log_rising(large, small)


def log_choose(n: Tensor, k: Tensor) -> Tensor:
    """The logarithm of the binomial coefficient."""
    return -log_beta(n - k + 1, k + 1) - n.log1p()


def log1p_ratio(c: Tensor, x: Tensor) -> Tensor:
    """`log1p(c * x) / c`, which is smooth through `c = 0`."""

    def series(c: Tensor, x: Tensor) -> Tensor:
        u, total = -c * x, x.new_zeros(())
        for k in range(12, 0, -1):
            total = total * u + 1 / k
        return x * total

    return piecewise((c * x).abs() < 0.02, series, lambda c, x: (c * x).log1p() / c, c, x)
