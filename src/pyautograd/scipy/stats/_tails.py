"""Tail probabilities and quantiles of a few distributions, which the others are transforms of."""

from __future__ import annotations

import functools
import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor, func
from pyautograd._densities.elementary import LOG_2, log1mexp, softplus
from pyautograd._densities.masking import piecewise
from pyautograd._special import call, tails
from pyautograd._special.incomplete import student_log_tail
from pyautograd._special.rules import elementwise
from pyautograd.scipy._frame import Routine
from pyautograd.scipy._mirror import original
from pyautograd.scipy.stats._univariate import Tails


def from_log(log_mass: Routine, quantile: Routine | None = None) -> Tails:
    return Tails(lambda *inputs: log_mass(*inputs).exp(), log_mass, quantile)


def from_mass(mass: Routine, quantile: Routine | None = None) -> Tails:
    """For tails too heavy or too short to underflow."""

    def log_mass(upper: bool, *inputs: Tensor) -> Tensor:
        own, other = mass(upper, *inputs), mass(not upper, *inputs)
        return piecewise(own < 0.5, lambda p, q: p.log(), lambda p, q: (-q).log1p(), own, other)

    return Tails(mass, log_mass, quantile)


def symmetric(cdf: Routine, logcdf: Routine, ppf: Routine) -> Tails:
    return Tails(
        lambda upper, z, *shapes: cdf(-z if upper else z, *shapes),
        lambda upper, z, *shapes: logcdf(-z if upper else z, *shapes),
        lambda upper, q, *shapes: 0.0 - ppf(q, *shapes) if upper else ppf(q, *shapes),
    )


def transformed(
    base: Tails,
    to_base: Routine,
    from_base: Routine,
    base_shapes: Routine = lambda *shapes: (),
    decreasing: bool = False,
) -> Tails:
    """The tails of `z`, where `to_base(z, *shapes)` is monotonic and has the tails `base`."""

    def pulled(mass: Routine) -> Routine:
        return lambda upper, z, *s: mass(upper != decreasing, to_base(z, *s), *base_shapes(*s))

    def quantile(upper: bool, q: Tensor, *shapes: Tensor) -> Tensor:
        assert base.quantile is not None
        return from_base(base.quantile(upper != decreasing, q, *base_shapes(*shapes)), *shapes)

    return Tails(pulled(base.mass), pulled(base.log_mass), quantile)


def inverted(name: str, log_mass: Routine) -> Tails:
    """With SciPy's numerical quantile, differentiated implicitly."""

    def values(upper: bool, *inputs: Any) -> Any:
        return getattr(original(f"scipy.stats.{name}"), "isf" if upper else "ppf")(*inputs)

    def partial(upper: bool, position: int, z: Tensor, q: Tensor, *shapes: Tensor) -> Tensor:
        total = func.grad(lambda inputs: log_mass(upper, *inputs).sum())
        slopes = total((z, *shapes))
        return (-slopes[position] if position else q.reciprocal()) / slopes[0]

    operator = elementwise(f"{name}_quantile", 2, values, partial)
    return from_log(log_mass, lambda upper, q, shape: operator(q, shape, params=upper))


def _log_logistic_cdf(z: Tensor) -> Tensor:
    return -softplus(-z)


def _student_logcdf(t: Tensor, df: Tensor) -> Tensor:
    return piecewise(
        t < -1, student_log_tail, lambda df, t: (-call("stdtr", df, -t)).log1p(), df, t
    )


def _laplace_logcdf(z: Tensor) -> Tensor:
    return piecewise(z < 0, lambda z: z - LOG_2, lambda z: (-0.5 * (-z).exp()).log1p(), z)


def _laplace_ppf(q: Tensor) -> Tensor:
    return piecewise(q < 0.5, lambda q: (2 * q).log(), lambda q: -(2 - 2 * q).log(), q)


def _cotangent(q: Tensor) -> Tensor:
    """Of `pi * q`, accurate near 0, 1 / 2 and 1."""
    edge = (q - 0.5).abs() > 0.25
    return piecewise(
        edge,
        lambda q: 1 / (math.pi * (q - q.round())).tan(),
        lambda q: (math.pi * (0.5 - q)).tan(),
        q,
    )


def _log_exponential_log_mass(upper: bool, u: Tensor) -> Tensor:
    if upper:
        return -u.exp()
    return piecewise(
        u < -30, lambda u: u - u.exp() / 2, lambda u: log1mexp(-u.clamp(max=700.0).exp()), u
    )


def _exponential_quantile(upper: bool, q: Tensor) -> Tensor:
    return -(q.log() if upper else (-q).log1p())


def _logit_beta_quantile(upper: bool, q: Tensor, a: Tensor, b: Tensor) -> Tensor:
    own, other = ("betainccinv", "betaincinv") if upper else ("betaincinv", "betainccinv")
    return piecewise(
        call(own, a.detach(), b.detach(), q.detach()) < 0.5,
        lambda q, a, b: call(own, a, b, q).logit(),
        lambda q, a, b: -call(other, b, a, q).logit(),
        q,
        a,
        b,
    )


NORMAL = symmetric(*(functools.partial(call, name) for name in ("ndtr", "log_ndtr", "ndtri")))
LOGISTIC = symmetric(pa.sigmoid, _log_logistic_cdf, pa.logit)
LAPLACE = symmetric(lambda z: _laplace_logcdf(z).exp(), _laplace_logcdf, _laplace_ppf)
STUDENT = symmetric(
    lambda t, df: call("stdtr", df, t), _student_logcdf, lambda q, df: call("stdtrit", df, q)
)
CAUCHY = from_mass(
    lambda upper, z: z.new_ones(()).atan2(z if upper else -z) / math.pi,
    lambda upper, q: _cotangent(q) if upper else 0.0 - _cotangent(q),
)
HALF_CAUCHY = from_mass(
    lambda upper, z: (z.new_ones(()).atan2(z) if upper else z.atan()) * (2 / math.pi),
    lambda upper, q: _cotangent(q / 2) ** (1 if upper else -1),
)
UNIFORM = from_mass(lambda upper, z: 1 - z if upper else z, lambda upper, q: 1 - q if upper else q)
# Any distribution's cumulative hazard is exponential.
EXPONENTIAL = Tails(
    lambda upper, h: (-h).exp() if upper else -(-h).expm1(),
    lambda upper, h: -h if upper else log1mexp(-h),
    _exponential_quantile,
)
# These are of the logarithm or the logit of the variable, which keeps both tails in range.
LOG_EXPONENTIAL = from_log(
    _log_exponential_log_mass, lambda upper, q: _exponential_quantile(upper, q).log()
)
LOG_GAMMA = from_log(
    lambda upper, u, a: tails.GAMMA.log_mass(upper, a, u),
    lambda upper, q, a: call("gammainccinv" if upper else "gammaincinv", a, q).log(),
)
LOGIT_BETA = from_log(
    lambda upper, u, a, b: tails.BETA.log_mass(upper, a, b, u), _logit_beta_quantile
)
