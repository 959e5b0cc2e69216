"""The continuous distributions whose densities need no SciPy, a row each."""

from __future__ import annotations

import math
from typing import Any

from numpy import euler_gamma

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import continuous as density
from pyautograd._densities import entropies
from pyautograd._densities.elementary import (
    LOG_2,
    LOG_PI,
    LOG_ROOT_2PI,
    log1mexp,
    log1p_ratio,
    softplus,
)
from pyautograd._densities.masking import piecewise
from pyautograd._special import call
from pyautograd.scipy._frame import Routine, as_double
from pyautograd.scipy.stats import _moments as moments
from pyautograd.scipy.stats._tails import (
    CAUCHY,
    EXPONENTIAL,
    HALF_CAUCHY,
    LAPLACE,
    LOG_EXPONENTIAL,
    LOG_GAMMA,
    LOGISTIC,
    LOGIT_BETA,
    NORMAL,
    STUDENT,
    UNIFORM,
    from_mass,
    transformed,
)
from pyautograd.scipy.stats._univariate import Family, Tails

_POSITIVE, _UNIT = (0.0, math.inf), (0.0, 1.0)


def _chi_entropy(df: Tensor) -> Tensor:
    return (df / 2).lgamma() + (df - LOG_2 - (df - 1) * (df / 2).digamma()) / 2


def _beta_prime_entropy(a: Tensor, b: Tensor) -> Tensor:
    return entropies.beta(a, b) + 2 * ((a + b).digamma() - b.digamma())


def _burr_entropy(c: Tensor, d: Tensor) -> Tensor:
    return 1 + 1 / d - (c * d).log() + (1 - 1 / c) * (euler_gamma + d.digamma())


def _power_tails(base: Tails, power: Routine, decreasing: bool = False) -> Tails:
    """Of a variable whose `power(*shapes)` has a logarithm with the tails `base`."""
    return transformed(
        base,
        lambda z, c: power(c) * z.log(),
        lambda u, c: (u / power(c)).exp(),
        decreasing=decreasing,
    )


def _gamma_tails(shape: Routine, power: float = 1, log_rate: Routine = lambda *_: 0.0) -> Tails:
    """Of a variable whose power has a gamma distribution."""
    return transformed(
        LOG_GAMMA,
        lambda z, *shapes: power * z.log() + log_rate(*shapes),
        lambda u, *shapes: ((u - log_rate(*shapes)) / power).exp(),
        lambda *shapes: [as_double(shape(*shapes))],
        decreasing=power < 0,
    )


def _chi(log_density: Routine, df: float) -> Family:
    return Family(
        "",
        log_density,
        _gamma_tails(lambda: df / 2, 2, lambda: -LOG_2),
        lambda: _chi_entropy(as_double(df)),
        lambda: moments.chi(as_double(df)),
        _POSITIVE,
    )


def _expm1_ratio(c: Tensor, x: Tensor) -> Tensor:
    """The inverse of `log1p_ratio`."""
    return x * call("exprel", c * x)


def _pole(c: Tensor, bounded: Tensor, otherwise: float) -> Tensor:
    """`1 / c` where that bounds the support."""
    return piecewise(bounded, pa.reciprocal, lambda c: otherwise, c)


def _is_finite(c: Any) -> Any:
    return abs(c) < math.inf


def _triangular_mass(upper: bool, z: Tensor, c: Tensor) -> Tensor:
    near, far, peak = (1 - z, z, 1 - c) if upper else (z, 1 - z, c)
    return piecewise(
        near < peak, lambda x, y, c: x * x / c, lambda x, y, c: 1 - y * y / (1 - c), near, far, peak
    )


def _triangular_quantile(upper: bool, q: Tensor, c: Tensor) -> Tensor:
    below, above = (1 - q, q) if upper else (q, 1 - q)
    return piecewise(
        below < c,
        lambda p, q, c: (p * c).sqrt(),
        lambda p, q, c: 1 - (q * (1 - c)).sqrt(),
        below,
        above,
        c,
    )


def _truncated_exponential_quantile(upper: bool, q: Tensor, b: Tensor) -> Tensor:
    return -((-b).exp() - q * (-b).expm1()).log() if upper else -(q * (-b).expm1()).log1p()


def _log_width(a: Tensor, b: Tensor) -> Tensor:
    return b.log() - a.log()


FAMILIES = {
    "norm": Family("", density.normal, NORMAL, lambda: LOG_ROOT_2PI + 0.5, lambda: (0, 1, 0, 0)),
    "logistic": Family(
        "", density.logistic, LOGISTIC, lambda: 2, lambda: (0, math.pi**2 / 3, 0, 1.2)
    ),
    "laplace": Family("", density.laplace, LAPLACE, lambda: 1 + LOG_2, lambda: (0, 2, 0, 3)),
    "cauchy": Family(
        "", density.cauchy, CAUCHY, lambda: LOG_PI + 2 * LOG_2, lambda: (math.nan,) * 4
    ),
    "t": Family(
        "df",
        density.student_t,
        STUDENT,
        entropies.student_t,
        lambda df: (0 / df, 1 + 2 / (df - 2), 0 / df, 6 / (df - 4)),
        tail_index=lambda df: df,
    ),
    "uniform": Family(
        "", density.uniform, UNIFORM, lambda: 0, lambda: (0.5, 1 / 12, 0, -1.2), _UNIT
    ),
    "expon": Family(
        "", density.exponential, EXPONENTIAL, lambda: 1, lambda: (1, 1, 2, 6), _POSITIVE
    ),
    "halfnorm": _chi(density.half_normal, 1),
    "rayleigh": _chi(density.rayleigh, 2),
    "maxwell": _chi(density.maxwell, 3),
    "halfcauchy": Family(
        "",
        density.half_cauchy,
        HALF_CAUCHY,
        lambda: LOG_PI + LOG_2,
        lambda: (math.inf, math.inf, math.nan, math.nan),
        _POSITIVE,
    ),
    "lognorm": Family(
        "s",
        density.log_normal,
        _power_tails(NORMAL, pa.reciprocal),
        lambda s: LOG_ROOT_2PI + 0.5 + s.log(),
        moments.log_normal,
        _POSITIVE,
        is_open=True,
    ),
    "fisk": Family(
        "c",
        density.log_logistic,
        _power_tails(LOGISTIC, lambda c: c),
        lambda c: 2 - c.log(),
        lambda c: moments.burr(c, c.new_ones(())),
        _POSITIVE,
        tail_index=lambda c: c,
    ),
    "burr12": Family(
        "c d",
        density.burr,
        transformed(
            EXPONENTIAL,
            lambda z, c, d: d * softplus(c * z.log()),
            lambda h, c, d: ((h / d + log1mexp(-h / d)) / c).exp(),
        ),
        _burr_entropy,
        moments.burr,
        _POSITIVE,
        tail_index=lambda c, d: c * d,
    ),
    "gamma": Family(
        "a", density.gamma, _gamma_tails(lambda a: a), entropies.gamma, moments.gamma, _POSITIVE
    ),
    "invgamma": Family(
        "a",
        density.inverse_gamma,
        _gamma_tails(lambda a: a, -1),
        entropies.inverse_gamma,
        moments.from_raw(lambda n, a: 1 / math.prod(a - 1 - k for k in range(n))),
        _POSITIVE,
        tail_index=lambda a: a,
        is_open=True,
    ),
    "loggamma": Family(
        "c",
        density.log_gamma,
        LOG_GAMMA,
        lambda c: entropies.gamma(c) - c.digamma(),
        lambda c: moments.from_cumulants(*map(c.polygamma, range(4))),
    ),
    "chi2": Family(
        "df",
        density.chi_squared,
        _gamma_tails(lambda df: df / 2, 1, lambda df: -LOG_2),
        lambda df: entropies.gamma(df / 2) + LOG_2,
        lambda df: moments.affine(moments.gamma(df / 2), 2),
        _POSITIVE,
    ),
    "chi": Family(
        "df",
        density.chi,
        _gamma_tails(lambda df: df / 2, 2, lambda df: -LOG_2),
        _chi_entropy,
        moments.chi,
        _POSITIVE,
    ),
    "nakagami": Family(
        "nu",
        density.nakagami,
        _gamma_tails(lambda nu: nu, 2, pa.log),
        lambda nu: _chi_entropy(2 * nu) - (2 * nu).log() / 2,
        lambda nu: moments.affine(moments.chi(2 * nu), (2 * nu).rsqrt()),
        _POSITIVE,
    ),
    "beta": Family(
        "a b",
        density.beta,
        transformed(LOGIT_BETA, lambda z, *_: z.logit(), lambda u, *_: u.sigmoid(), lambda *s: s),
        entropies.beta,
        moments.beta,
        _UNIT,
    ),
    "betaprime": Family(
        "a b",
        density.beta_prime,
        transformed(LOGIT_BETA, lambda z, *_: z.log(), lambda u, *_: u.exp(), lambda *s: s),
        _beta_prime_entropy,
        moments.beta_prime,
        _POSITIVE,
        tail_index=lambda a, b: b,
        is_open=True,
    ),
    "f": Family(
        "dfn dfd",
        density.fisher_snedecor,
        transformed(
            LOGIT_BETA,
            lambda z, n, d: (z * n / d).log(),
            lambda u, n, d: u.exp() * d / n,
            lambda n, d: (n / 2, d / 2),
        ),
        lambda n, d: _beta_prime_entropy(n / 2, d / 2) + (d / n).log(),
        lambda n, d: moments.affine(moments.beta_prime(n / 2, d / 2), d / n),
        _POSITIVE,
        tail_index=lambda n, d: d / 2,
    ),
    "powerlaw": Family(
        "a",
        density.power_law,
        _power_tails(EXPONENTIAL, pa.neg, decreasing=True),
        lambda a: 1 - 1 / a - a.log(),
        lambda a: moments.beta(a, a.new_ones(())),
        _UNIT,
    ),
    "weibull_min": Family(
        "c",
        density.weibull,
        _power_tails(LOG_EXPONENTIAL, lambda c: c),
        lambda c: 1 + euler_gamma * (1 - 1 / c) - c.log(),
        moments.weibull,
        _POSITIVE,
    ),
    "invweibull": Family(
        "c",
        density.frechet,
        _power_tails(LOG_EXPONENTIAL, pa.neg, decreasing=True),
        lambda c: 1 + euler_gamma * (1 + 1 / c) - c.log(),
        lambda c: moments.weibull(-c),
        _POSITIVE,
        tail_index=lambda c: c,
        is_open=True,
    ),
    "gumbel_r": Family(
        "",
        density.gumbel,
        transformed(LOG_EXPONENTIAL, pa.neg, pa.neg, decreasing=True),
        lambda: 1 + euler_gamma,
        lambda: moments.GUMBEL,
    ),
    "gumbel_l": Family(
        "",
        lambda z: density.gumbel(-z),
        LOG_EXPONENTIAL,
        lambda: 1 + euler_gamma,
        lambda: moments.mirrored(moments.GUMBEL),
    ),
    "genextreme": Family(
        "c",
        density.generalized_extreme_value,
        transformed(
            LOG_EXPONENTIAL,
            lambda z, c: log1p_ratio(c, -z),
            lambda u, c: -_expm1_ratio(c, u),
            decreasing=True,
        ),
        lambda c: 1 + euler_gamma * (1 - c),
        moments.generalized_extreme_value,
        lambda c: (_pole(c, c < 0, -math.inf), _pole(c, c > 0, math.inf)),
        _is_finite,
        tail_index=lambda c: -_pole(c, c < 0, -math.inf),
        is_open=True,
    ),
    "genpareto": Family(
        "c",
        density.generalized_pareto,
        transformed(EXPONENTIAL, lambda z, c: log1p_ratio(c, z), lambda h, c: _expm1_ratio(c, h)),
        lambda c: 1 + c,
        moments.generalized_pareto,
        lambda c: (0.0, _pole(-c, c < 0, math.inf)),
        _is_finite,
        tail_index=lambda c: _pole(c, c > 0, math.inf),
    ),
    "pareto": Family(
        "b",
        density.pareto,
        _power_tails(EXPONENTIAL, lambda b: b),
        lambda b: 1 + 1 / b - b.log(),
        lambda b: moments.affine(moments.generalized_pareto(1 / b), 1 / b, 1),
        (1.0, math.inf),
        tail_index=lambda b: b,
    ),
    "lomax": Family(
        "c",
        density.lomax,
        transformed(EXPONENTIAL, lambda z, c: c * z.log1p(), lambda h, c: (h / c).expm1()),
        lambda c: 1 + 1 / c - c.log(),
        lambda c: moments.affine(moments.generalized_pareto(1 / c), 1 / c),
        _POSITIVE,
        tail_index=lambda c: c,
    ),
    "gompertz": Family(
        "c",
        density.gompertz,
        transformed(EXPONENTIAL, lambda z, c: c * z.expm1(), lambda h, c: (h / c).log1p()),
        lambda c: 1 - c.log() - moments.gompertz_power(1, c),
        moments.from_raw(moments.gompertz_power),
        _POSITIVE,
    ),
    "triang": Family(
        "c",
        density.triangular,
        from_mass(_triangular_mass, _triangular_quantile),
        lambda c: 0.5 - LOG_2,
        moments.triangular,
        _UNIT,
        lambda c: (c >= 0) & (c <= 1),
    ),
    "loguniform": Family(
        "a b",
        density.log_uniform,
        transformed(
            UNIFORM,
            lambda z, a, b: _log_width(a, z) / _log_width(a, b),
            lambda u, a, b: a * (u * _log_width(a, b)).exp(),
        ),
        lambda a, b: (a.log() + b.log()) / 2 + _log_width(a, b).log(),
        moments.from_raw(lambda n, a, b: (b**n - a**n) / (n * _log_width(a, b))),
        lambda a, b: (a, b),
        lambda a, b: (a > 0) & (b > a),
    ),
    "truncexpon": Family(
        "b",
        density.truncated_exponential,
        from_mass(
            lambda upper, z, b: (
                ((-z).exp() * (z - b).expm1() if upper else (-z).expm1()) / (-b).expm1()
            ),
            _truncated_exponential_quantile,
        ),
        lambda b: 1 + log1mexp(-b) - b / b.expm1(),
        moments.from_raw(
            lambda n, b: -math.factorial(n) * call("gammainc", n + 1, b) / (-b).expm1()
        ),
        lambda b: (0.0, b),
    ),
}
