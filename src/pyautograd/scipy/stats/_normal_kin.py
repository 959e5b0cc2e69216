"""The continuous distributions that are built on the normal one's tails, and its circular kin."""

from __future__ import annotations

import math
from dataclasses import replace

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import continuous as density
from pyautograd._densities.elementary import LOG_2, LOG_ROOT_2PI, log1mexp
from pyautograd._densities.masking import piecewise
from pyautograd._special import call
from pyautograd._special.tails import LOG_NODES, NODES, WEIGHTS
from pyautograd.scipy._frame import as_double
from pyautograd.scipy.stats import _moments as moments
from pyautograd.scipy.stats._tails import from_log, inverted
from pyautograd.scipy.stats._univariate import Family, without_formula


def _log_ndtr(z: Tensor) -> Tensor:
    return call("log_ndtr", z)


def _finite(end: Tensor) -> Tensor:
    """An end of the support, so far out that nothing depends on it if it is infinite."""
    return end.clamp(-1e50, 1e50)


def _log_difference(larger: Tensor, smaller: Tensor) -> Tensor:
    return larger + log1mexp(smaller - larger)


def _either(upper: bool, log_below: Tensor, log_above: Tensor) -> Tensor:
    """One of two complementary log masses. The larger is accurate only through the smaller."""
    own, other = (log_above, log_below) if upper else (log_below, log_above)
    return piecewise(own < other, lambda p, q: p, lambda p, q: log1mexp(q), own, other)


def _log_mass_between(a: Tensor, b: Tensor) -> Tensor:
    a, b = _finite(a), _finite(b)
    mirror = a > 0
    return _log_difference(_log_ndtr(pa.where(mirror, -a, b)), _log_ndtr(pa.where(mirror, -b, a)))


def _truncated_log_mass(upper: bool, z: Tensor, a: Tensor, b: Tensor) -> Tensor:
    total = _log_mass_between(a, b)
    return _either(upper, _log_mass_between(a, z) - total, _log_mass_between(z, b) - total)


def _truncated_quantile(upper: bool, q: Tensor, a: Tensor, b: Tensor) -> Tensor:
    total = _log_mass_between(a, b)
    below, above = ((-q).log1p(), q.log()) if upper else (q.log(), (-q).log1p())
    left = pa.logaddexp(_log_ndtr(_finite(a)), below + total)
    right = pa.logaddexp(_log_ndtr(-_finite(b)), above + total)
    size = call("ndtri_exp", pa.where(left < right, left, right))
    return pa.where(left < right, size, -size)


def _truncated_end_term(n: int, a: Tensor, b: Tensor) -> Tensor:
    """What the ends add when the mean of `z ** (n + 1)` is integrated by parts."""
    total = _log_mass_between(a, b)
    low, high = (end**n * (density.normal(end) - total).exp() for end in map(_finite, (a, b)))
    return low - high


def _truncated_power(n: int, a: Tensor, b: Tensor) -> Tensor | float:
    if n < 1:
        return 1.0
    return (n - 1) * _truncated_power(n - 2, a, b) + _truncated_end_term(n - 1, a, b)


def _skew_density(z: Tensor, a: Tensor) -> Tensor:
    return density.half_normal(z) + _log_ndtr(a * z)


def _skew_log_mass(upper: bool, z: Tensor, a: Tensor) -> Tensor:
    """From an integral over the thin tail, where the formula with Owen's T cancels."""
    is_left = z < 0
    edge, lean = pa.where(is_left, z, -z), pa.where(is_left, a, -a)
    size = pa.where(lean < 0, -lean, lean)
    curvature = 1 + size.detach().square()
    rate = (curvature.sqrt() - curvature * edge.detach()).unsqueeze(-1) / 2
    steps = as_double(LOG_NODES)
    heights = _skew_density(edge.unsqueeze(-1) + steps / rate, size.unsqueeze(-1))
    thin = (heights + (as_double(WEIGHTS) / rate).log() - steps).logsumexp(-1)
    outer = pa.where(lean < 0, _log_difference(_log_ndtr(edge) + LOG_2, thin), thin)
    return piecewise(is_left != upper, lambda p: p, log1mexp, outer)


def _inverse_gaussian_log_mass(upper: bool, z: Tensor, mu: Tensor) -> Tensor:
    root = z.rsqrt()
    centre, image = (z / mu - 1) * root, 2 / mu + _log_ndtr(-(z / mu + 1) * root)
    below = pa.logaddexp(_log_ndtr(centre), image)
    return _either(upper, below, _log_difference(_log_ndtr(-centre), image))


def _inverse_gaussian_entropy(mu: Tensor) -> Tensor:
    # The mean is exp(r) * exp1(r) at r = 2 / mu, whose factors leave the range of floats.
    scaled = moments.exponential_mean(lambda h, mu: 1 / (2 / mu + h), mu)
    return LOG_ROOT_2PI + 0.5 + 1.5 * (mu.log() - scaled)


def _lagged_density(z: Tensor, k: Tensor) -> Tensor:
    return (0.5 / k - z) / k + _log_ndtr(z - 1 / k) - k.log()


def _lagged_log_mass(upper: bool, z: Tensor, k: Tensor) -> Tensor:
    lag = _lagged_density(z, k) + k.log()
    return _either(upper, _log_difference(_log_ndtr(z), lag), pa.logaddexp(_log_ndtr(-z), lag))


def _von_mises_density(z: Tensor, kappa: Tensor) -> Tensor:
    return kappa * call("cosm1", z) - _von_mises_normalizer(kappa)


def _scaled_bessel(order: int, kappa: Tensor) -> Tensor:
    """The scaling has a kink at zero, where a concentration needs the side on its right."""
    return piecewise(
        kappa < 1,
        lambda x: call(f"i{order}", x) * (-x).exp(),
        lambda x: call(f"i{order}e", x),
        kappa,
    )


def _von_mises_normalizer(kappa: Tensor) -> Tensor:
    return (2 * math.pi * _scaled_bessel(0, kappa)).log()


def _von_mises_entropy(kappa: Tensor) -> Tensor:
    resultant = _scaled_bessel(1, kappa) / _scaled_bessel(0, kappa)
    return kappa * (1 - resultant) + _von_mises_normalizer(kappa)


def _von_mises_mass(upper: bool, z: Tensor, kappa: Tensor) -> Tensor:
    """As in SciPy, it gains one with every turn."""
    z = -z if upper else z
    turns = (z / (2 * math.pi)).round()
    angle = z - 2 * math.pi * turns
    length = pa.where(angle < 0, angle, -angle) + math.pi
    heights = _von_mises_density(
        length.unsqueeze(-1) * as_double(NODES) - math.pi, kappa.unsqueeze(-1)
    )
    tail = length * (heights.exp() * as_double(WEIGHTS)).sum(-1)
    return turns + pa.where(angle < 0, tail, 1 - tail)


FAMILIES = {
    "truncnorm": Family(
        "a b",
        lambda z, a, b: density.normal(z) - _log_mass_between(a, b),
        from_log(_truncated_log_mass, _truncated_quantile),
        lambda a, b: LOG_ROOT_2PI + _log_mass_between(a, b) + _truncated_power(2, a, b) / 2,
        moments.from_raw(_truncated_power),
        lambda a, b: (a, b),
        lambda a, b: a < b,
    ),
    "skewnorm": Family(
        "a",
        _skew_density,
        inverted("skewnorm", _skew_log_mass),
        without_formula,
        moments.skew_normal,
        valid=lambda a: abs(a) < math.inf,
    ),
    "exponnorm": Family(
        "K",
        _lagged_density,
        inverted("exponnorm", _lagged_log_mass),
        without_formula,
        lambda k: moments.from_cumulants(k, 1 + k * k, 2 * k**3, 6 * k**4),
    ),
    "invgauss": Family(
        "mu",
        density.inverse_gaussian,
        inverted("invgauss", _inverse_gaussian_log_mass),
        _inverse_gaussian_entropy,
        lambda mu: (mu, mu**3, 3 * mu.sqrt(), 15 * mu),
        (0.0, math.inf),
        is_open=True,
    ),
    "vonmises": Family(
        "kappa",
        _von_mises_density,
        replace(inverted("vonmises", lambda *x: _von_mises_mass(*x).log()), mass=_von_mises_mass),
        _von_mises_entropy,
        without_formula,
        valid=lambda kappa: kappa >= 0,
    ),
}
