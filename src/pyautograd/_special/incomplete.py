"""The incomplete gamma and beta functions, Student's distribution function, and their inverses."""

from __future__ import annotations

import math

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import continuous
from pyautograd._densities.elementary import LOG_2
from pyautograd._densities.masking import piecewise
from pyautograd._special.gamma import GAUSS_RULE
from pyautograd._special.rules import (
    OPERATORS,
    Routine,
    call,
    ufunc,
)
from pyautograd._special.tails import BETA, GAMMA


def _split_power(x: Tensor, power: Tensor) -> tuple[Tensor, Tensor]:
    """Where `x ** power` is to be taken as it is, and that factor of a density.

    The rest goes by logarithms, which cannot overflow but have no derivatives at zero.
    """
    direct = (x == 0) | (x > 0) & (x < 1e-3) & (power < 8)
    return direct, pa.where(direct, x, 1.0) ** power


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    # The terms of the exponent cancel, so they need double precision.
    dtype, a, x = x.dtype, a.double(), x.double().clamp(max=1e300)
    direct, factor = _split_power(x, a - 1)
    exponent = (a - 1) * pa.where(direct, 1.0, x).log() - x - a.lgamma()
    return (factor * exponent.exp()).to(dtype)


def _beta_density(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    dtype, a, b, x = x.dtype, a.double(), b.double(), x.double()
    (at_zero, left), (at_one, right) = _split_power(x, a - 1), _split_power(1 - x, b - 1)
    exponent = (
        (a - 1) * pa.where(at_zero, 1.0, x).log()
        + (b - 1) * pa.where(at_one, 0.0, -x).log1p()
        - call("betaln", a, b)
    )
    # Only beside a factor of zero can the exponent pass the bound.
    return (left * right * exponent.clamp(max=700.0).exp()).to(dtype)


def _where_smooth(inside: Tensor, formula: Routine, y: Tensor, *inputs: Tensor) -> Tensor:
    """A partial derivative in double precision, which is zero where `y` is at its limit."""
    wide = [x.double() for x in (y, *inputs)]
    return piecewise(inside, formula, lambda y, *_: y.detach().clamp(0, 0), *wide).to(y.dtype)


def _gamma_by_shape(upper: bool) -> Routine:
    def formula(y: Tensor, a: Tensor, x: Tensor) -> Tensor:
        return y * GAMMA.log_slope(upper, 0, a, x.log())

    return lambda y, a, x: _where_smooth((x > 0) & (x < math.inf), formula, y, a, x)


def _beta_by_shape(upper: bool, position: int) -> Routine:
    def formula(y: Tensor, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
        return y * BETA.log_slope(upper, position, a, b, x.logit())

    return lambda y, a, b, x: _where_smooth((x > 0) & (x < 1), formula, y, a, b, x)


def _gamma_inverse_by_shape(upper: bool) -> Routine:
    def formula(x: Tensor, a: Tensor) -> Tensor:
        return x * GAMMA.quantile_slope(upper, 0, a, x.log())

    return lambda x, a, p: _where_smooth((x > 0) & (x < math.inf), formula, x, a)


def _beta_inverse_by_shape(upper: bool, position: int) -> Routine:
    def formula(x: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return x * (1 - x) * BETA.quantile_slope(upper, position, a, b, x.logit())

    return lambda x, a, b, p: _where_smooth((x > 0) & (x < 1), formula, x, a, b)


def _cover(upper: bool) -> None:
    suffix, sign = ("c", -1) if upper else ("", 1)
    ufunc(f"gammainc{suffix}", _gamma_by_shape(upper), lambda y, a, x: sign * _gamma_density(a, x))
    ufunc(
        f"gammainc{suffix}inv",
        _gamma_inverse_by_shape(upper),
        lambda x, a, p: sign / _gamma_density(a, x),
    )
    ufunc(
        f"betainc{suffix}",
        _beta_by_shape(upper, 0),
        _beta_by_shape(upper, 1),
        lambda y, a, b, x: sign * _beta_density(a, b, x),
    )
    ufunc(
        f"betainc{suffix}inv",
        _beta_inverse_by_shape(upper, 0),
        _beta_inverse_by_shape(upper, 1),
        lambda x, a, b, p: sign / _beta_density(a, b, x),
    )


_cover(upper=False)
_cover(upper=True)


def _student_density(df: Tensor, t: Tensor) -> Tensor:
    return continuous.student_t(t.double(), df.double()).exp().to(t.dtype)


def _student_logit(df: Tensor, t: Tensor) -> Tensor:
    """The logit of `df / (df + t**2)`, which has the beta distribution of `(df / 2, 1 / 2)`."""
    return df.log() - 2 * t.abs().log()


def student_log_tail(df: Tensor, t: Tensor) -> Tensor:
    """The logarithm of the mass beyond `abs(t)`, which is not zero. It does not underflow."""
    df = df.clamp(max=1e30)
    return BETA.log_mass(False, df / 2, df.new_full((), 0.5), _student_logit(df, t)) - LOG_2


def _student_by_df_far(y: Tensor, df: Tensor, t: Tensor) -> Tensor:
    slope = BETA.log_slope(False, 0, df / 2, df.new_full((), 0.5), _student_logit(df, t))
    by_shape = call("stdtr", df, -t.abs()) * slope * t.sign()
    return -0.5 * (by_shape + _student_density(df, t) * t / df)


def _student_by_df_near(y: Tensor, df: Tensor, t: Tensor) -> Tensor:
    """The integral from zero of the density's derivative, since the logit is singular there."""
    constant = ((df + 1) / 2).digamma() - (df / 2).digamma() - 1 / df

    def integrand(t: Tensor) -> Tensor:
        square = t * t / df
        score = constant - square.log1p() + (1 + 1 / df) * square / (1 + square)
        return _student_density(df, t) * score / 2

    return t * sum(weight * integrand(node * t) for node, weight in GAUSS_RULE)


def _student_by_df(y: Tensor, df: Tensor, t: Tensor) -> Tensor:
    def formula(y: Tensor, df: Tensor, t: Tensor) -> Tensor:
        near = t * t < 1e-4 * df.clamp(max=1.0)
        return piecewise(near, _student_by_df_near, _student_by_df_far, y, df, t)

    return _where_smooth(t.isfinite() & df.isfinite(), formula, y, df, t)


ufunc("stdtr", _student_by_df, lambda y, df, t: _student_density(df, t))
ufunc(
    "stdtrit",
    lambda t, df, p: -_student_by_df(p, df, t) / _student_density(df, t),
    lambda t, df, p: _student_density(df, t).reciprocal(),
)
OPERATORS["chdtr"] = lambda df, x: call("gammainc", df / 2, x / 2)
OPERATORS["chdtrc"] = lambda df, x: call("gammaincc", df / 2, x / 2)
