"""The discrete distributions."""

from __future__ import annotations

import functools
import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import discrete as mass
from pyautograd._densities.elementary import log1mexp, xlog1py
from pyautograd._densities.masking import piecewise
from pyautograd._special import call
from pyautograd._special.tails import BETA, GAMMA
from pyautograd.scipy._frame import NotCovered, Routine
from pyautograd.scipy.stats import _moments as moments
from pyautograd.scipy.stats._tails import from_log, from_mass
from pyautograd.scipy.stats._univariate import Family, Tails

_MOST_TERMS = 2**20
_Discrete = functools.partial(Family, discrete=True)


def _window(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """The whole numbers from `low` to `high` in a new last dimension, and a mask of them."""
    low, high, count = low.detach().floor(), high.detach().floor(), 16
    while (high - low >= count).any():  # in steps, so that compile records few lengths
        count *= 4
        if count > _MOST_TERMS:
            raise NotCovered(f"a sum of more than {_MOST_TERMS} terms")
    k = low.unsqueeze(-1) + pa.arange(count, dtype=pa.float64)
    return pa.minimum(k, high.unsqueeze(-1)), k <= high.unsqueeze(-1)


def _summed_entropy(log_mass: Routine, low: Tensor, high: Tensor, *shapes: Tensor) -> Tensor:
    k, counted = _window(low, high)

    def term(*inputs: Tensor) -> Tensor:
        log = log_mass(*inputs)
        return -log * log.exp()

    inputs = [k, *(x.unsqueeze(-1) for x in shapes)]
    counted = counted & (log_mass(*inputs) != -math.inf)
    return piecewise(counted, term, lambda *_: 0.0, *inputs).sum(-1)


def _entropy(log_mass: Routine, statistics: Routine, bounded: bool = False) -> Routine:
    """A sum over all but `exp(-40)` of the mass. If `bounded`, the first shape ends the support."""

    def entropy(*shapes: Tensor) -> Tensor:
        mean, variance = statistics(*shapes)[:2]
        reach = 10 * variance.sqrt() + 45 * (variance / mean).nan_to_num().clamp(min=1.0)
        high = pa.minimum(mean + reach, shapes[0]) if bounded else mean + reach
        return _summed_entropy(log_mass, (mean - reach).clamp(min=0.0), high, *shapes)

    return entropy


def _beta_tails(arguments: Routine, mirrored: bool) -> Tails:
    """Where the mass below, or above if `mirrored`, is `betainc(*arguments(k, *shapes))`."""

    def log_mass(upper: bool, *inputs: Tensor) -> Tensor:
        a, b, p = arguments(*inputs)
        return BETA.log_mass(upper != mirrored, a, b, p.logit())

    return Tails(
        lambda upper, *inputs: call(
            "betaincc" if upper != mirrored else "betainc", *arguments(*inputs)
        ),
        log_mass,
    )


def _geometric_log_mass(upper: bool, k: Tensor, p: Tensor) -> Tensor:
    return k * (-p).log1p() if upper else log1mexp(k * (-p).log1p())


def _beta_binomial_log_mass(upper: bool, k: Tensor, *shapes: Tensor) -> Tensor:
    points, counted = _window(pa.zeros_like(shapes[0]), shapes[0])
    terms = mass.beta_binomial(points, *(x.unsqueeze(-1) for x in shapes))
    chosen = counted & ((points > k.unsqueeze(-1)) == upper)
    return pa.where(chosen, terms, -math.inf).logsumexp(-1)


def _beta_binomial_power(order: int, n: Tensor, a: Tensor, b: Tensor) -> Any:
    """From the factorial moments, by Stirling's numbers of the second kind."""
    numbers = [(1,), (1, 1), (1, 3, 1), (1, 7, 6, 1)][order - 1]
    factors = [(n - j) * (a + j) / (a + b + j) for j in range(order)]
    return sum(number * math.prod(factors[: j + 1]) for j, number in enumerate(numbers))


def _poisson_moments(mu: Tensor) -> moments.Moments:
    return mu, mu, mu.rsqrt(), 1 / mu


def _binomial_moments(n: Any, p: Tensor) -> moments.Moments:
    variance = n * p * (1 - p)
    return n * p, variance, (1 - 2 * p) * variance.rsqrt(), (1 - 6 * p * (1 - p)) / variance


def _negative_binomial_moments(n: Any, p: Tensor) -> moments.Moments:
    failures = n * (1 - p)
    return failures / p, failures / p**2, (2 - p) * failures.rsqrt(), 6 / n + p * p / failures


def _binary_entropy(p: Tensor) -> Tensor:
    return -pa.xlogy(p, p) - xlog1py(1 - p, -p)


def _is_count(n: Any) -> Any:
    return (n >= 0) & (n % 1 == 0)


FAMILIES = {
    "bernoulli": _Discrete(
        "p",
        mass.bernoulli,
        from_mass(lambda upper, k, p: (p if upper else 1 - p) + 0 * k),
        _binary_entropy,
        functools.partial(_binomial_moments, 1),
        (0.0, 1.0),
        lambda p: (p >= 0) & (p <= 1),
    ),
    "binom": _Discrete(
        "n p",
        mass.binomial,
        _beta_tails(lambda k, n, p: (k + 1, n - k, p), mirrored=True),
        _entropy(mass.binomial, _binomial_moments, bounded=True),
        _binomial_moments,
        lambda n, p: (0.0, n),
        lambda n, p: _is_count(n) & (p >= 0) & (p <= 1),
    ),
    "betabinom": _Discrete(
        "n a b",
        mass.beta_binomial,
        from_log(_beta_binomial_log_mass),
        lambda n, a, b: _summed_entropy(mass.beta_binomial, pa.zeros_like(n), n, n, a, b),
        moments.from_raw(_beta_binomial_power),
        lambda n, a, b: (0.0, n),
        lambda n, a, b: _is_count(n) & (a > 0) & (b > 0),
    ),
    "nbinom": _Discrete(
        "n p",
        mass.negative_binomial,
        _beta_tails(lambda k, n, p: (n, k + 1, p), mirrored=False),
        _entropy(mass.negative_binomial, _negative_binomial_moments),
        _negative_binomial_moments,
        (0.0, math.inf),
        lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    ),
    "geom": _Discrete(
        "p",
        lambda k, p: mass.geometric(k - 1, p),
        from_log(_geometric_log_mass),
        lambda p: _binary_entropy(p) / p,
        lambda p: moments.affine(_negative_binomial_moments(1, p), 1, 1),
        (1.0, math.inf),
        lambda p: (p > 0) & (p <= 1),
    ),
    "poisson": _Discrete(
        "mu",
        mass.poisson,
        Tails(
            lambda upper, k, mu: call("gammainc" if upper else "gammaincc", k + 1, mu),
            lambda upper, k, mu: GAMMA.log_mass(not upper, k + 1, mu.log()),
        ),
        _entropy(mass.poisson, _poisson_moments),
        _poisson_moments,
        (0.0, math.inf),
        lambda mu: mu >= 0,
    ),
}
