"""The mean, variance, skewness and excess kurtosis of standard distributions."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities.elementary import log_beta, log_rising
from pyautograd._densities.masking import shield
from pyautograd._special import call
from pyautograd._special.tails import LOG_NODES, WEIGHTS
from pyautograd.scipy._frame import Routine, as_double

Moments = tuple[Any, ...]


def from_raw(moment: Routine) -> Routine:
    """From `moment(n, *shapes)`, the mean of the `n`-th power."""

    def moments(*shapes: Tensor) -> Moments:
        mean, second, third, fourth = (moment(n, *shapes) for n in range(1, 5))
        variance = second - mean**2
        third = third - 3 * mean * variance - mean**3
        fourth = fourth - 4 * mean * third - 6 * mean**2 * variance - mean**4
        return mean, variance, third / variance**1.5, fourth / variance**2 - 3

    return moments


def affine(moments: Moments, scale: Any, shift: Any = 0.0) -> Moments:
    """For a positive `scale`."""
    mean, variance, skewness, kurtosis = moments
    return mean * scale + shift, variance * scale**2, skewness, kurtosis


def mirrored(moments: Moments) -> Moments:
    mean, variance, skewness, kurtosis = moments
    return -mean, variance, -skewness, kurtosis


def from_cumulants(first: Any, second: Any, third: Any, fourth: Any) -> Moments:
    return first, second, third / second**1.5, fourth / second**2


def gamma(a: Tensor) -> Moments:
    return a, a, 2 * a.rsqrt(), 6 / a


def beta(a: Tensor, b: Tensor) -> Moments:
    total, product = a + b, a * b
    skewness = 2 * (b - a) * ((total + 1) / product).sqrt() / (total + 2)
    kurtosis = 6 * ((a - b) ** 2 * (total + 1) / (product * (total + 2)) - 1) / (total + 3)
    return a / total, product / (total**2 * (total + 1)), skewness, kurtosis


def log_normal(s: Tensor) -> Moments:
    excess = s.square().expm1()
    kurtosis = excess * (16 + excess * (15 + excess * (6 + excess)))
    return (excess + 1).sqrt(), excess * (excess + 1), (excess + 3) * excess.sqrt(), kurtosis


def generalized_pareto(c: Tensor) -> Moments:
    skewness = 2 * (1 + c) * (1 - 2 * c).sqrt() / (1 - 3 * c)
    kurtosis = 3 * (1 - 2 * c) * (2 * c * c + c + 3) / ((1 - 3 * c) * (1 - 4 * c)) - 3
    return 1 / (1 - c), 1 / ((1 - c) ** 2 * (1 - 2 * c)), skewness, kurtosis


def triangular(c: Tensor) -> Moments:
    spread = 1 - c + c * c
    skewness = math.sqrt(2) * (2 * c - 1) * (c + 1) * (c - 2) / (5 * spread**1.5)
    return (c + 1) / 3, spread / 18, skewness, -0.6


def skew_normal(a: Tensor) -> Moments:
    mean = math.sqrt(2 / math.pi) * a / (1 + a * a).sqrt()
    return from_cumulants(
        mean, 1 - mean**2, (2 - math.pi / 2) * mean**3, 2 * (math.pi - 3) * mean**4
    )


def exponential_mean(function: Routine, *shapes: Tensor) -> Tensor:
    """The mean of `function(h, *shapes)` over a standard exponential `h`, by quadrature."""
    values = function(-as_double(LOG_NODES), *(x.unsqueeze(-1) for x in shapes))
    return (values * as_double(WEIGHTS)).sum(-1)


def gompertz_power(n: int, c: Tensor) -> Tensor:
    return exponential_mean(lambda h, c: (h / c).log1p() ** n, c)


def generalized_extreme_value(c: Tensor) -> Moments:
    """The closed form is 0 / 0 at Gumbel's distribution, so near it the quantile is integrated."""

    def integrated(n: int, c: Tensor) -> Tensor:
        return exponential_mean(lambda h, c: (-h.log() * call("exprel", c * h.log())) ** n, c)

    def closed(n: int, c: Tensor) -> Tensor:
        terms = ((-1) ** k * math.comb(n, k) * (1 + k * c).lgamma().exp() for k in range(n + 1))
        return sum(terms) / c**n

    near = c.abs() < 0.05
    pairs = zip(
        from_raw(integrated)(*shield(near, c)), from_raw(closed)(*shield(~near, c)), strict=True
    )
    return tuple(pa.where(near, *pair) for pair in pairs)


chi = from_raw(lambda n, df: 2 ** (n / 2) * log_rising(df / 2, n / 2).exp())
beta_prime = from_raw(lambda n, a, b: math.prod((a + k) / (b - 1 - k) for k in range(n)))
burr = from_raw(lambda n, c, d: d * log_beta(1 + n / c, d - n / c).exp())
weibull = from_raw(lambda n, c: (1 + n / c).lgamma().exp())
GUMBEL = (0.5772156649015329, math.pi**2 / 6, 1.1395470994046486, 2.4)
