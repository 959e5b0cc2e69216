"""Log densities of continuous distributions in standard form: `f(z, *shapes)`."""

from __future__ import annotations

import math
from collections.abc import Callable

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities.elementary import (
    LOG_2,
    LOG_PI,
    LOG_ROOT_2PI,
    log1p_ratio,
    log_beta,
    log_rising,
    softplus,
    xlog1py,
)
from pyautograd._densities.masking import piecewise, surely


def standardize(x: Tensor, loc: Tensor | float, scale: Tensor | float) -> Tensor:
    """`(x - loc) / scale`, with no operator for a plain 0 or 1."""
    if isinstance(loc, Tensor) or loc != 0:
        x = x - loc
    return x / scale if isinstance(scale, Tensor) or scale != 1 else x


def rescale(log_density: Tensor, scale: Tensor | float) -> Tensor:
    """The log density of `x`, from that of `standardize(x, loc, scale)`."""
    if isinstance(scale, Tensor):
        return log_density - scale.log()
    return log_density if scale == 1 else log_density - (math.log(scale) if scale > 0 else math.nan)


def located(
    standard: Callable[..., Tensor],
    x: Tensor,
    loc: Tensor | float,
    scale: Tensor | float,
    *shapes: Tensor,
) -> Tensor:
    """The log density at `x` of a standard distribution that is scaled and shifted."""
    return rescale(standard(standardize(x, loc, scale), *shapes), scale)


def normal(z: Tensor) -> Tensor:
    return z.square() * -0.5 - LOG_ROOT_2PI


def half_normal(z: Tensor) -> Tensor:
    return z.square() * -0.5 + (LOG_2 - LOG_ROOT_2PI)


def log_normal(z: Tensor, s: Tensor) -> Tensor:
    log = z.log()
    return normal(log / s) - log - s.log()


def _log1p_square(z: Tensor) -> Tensor:
    return z.square().log1p()


def cauchy(z: Tensor) -> Tensor:
    return -LOG_PI - _log1p_square(z)


def half_cauchy(z: Tensor) -> Tensor:
    return (LOG_2 - LOG_PI) - _log1p_square(z)


def student_t(z: Tensor, df: Tensor) -> Tensor:
    if not surely(df < math.inf):
        df = df.clamp(max=1e30)  # which is the normal distribution, to rounding
    half = df * 0.5
    constant = log_rising(half, 0.5) - (df * math.pi).log() * 0.5
    return constant - (half + 0.5) * (z.square() / df).log1p()


def laplace(z: Tensor) -> Tensor:
    return -LOG_2 - z.abs()


def logistic(z: Tensor) -> Tensor:
    return -softplus(z) - softplus(-z)


def log_logistic(z: Tensor, c: Tensor) -> Tensor:
    return burr(z, c, c.new_ones(()))


def burr(z: Tensor, c: Tensor, d: Tensor) -> Tensor:
    """Burr's type XII."""
    log1p_power = piecewise(
        z > 1, lambda z, c: softplus(c * z.log()), lambda z, c: (z**c).log1p(), z, c
    )
    return (c * d).log() + pa.xlogy(c - 1, z) - (d + 1) * log1p_power


def uniform(z: Tensor) -> Tensor:
    return z * 0.0


def log_uniform(z: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return -z.log() - (b.log() - a.log()).log()


def triangular(z: Tensor, c: Tensor) -> Tensor:
    rising = (z < c) | (c == 1)
    return LOG_2 + (pa.where(rising, z, 1 - z) / pa.where(rising, c, 1 - c)).log()


def exponential(z: Tensor) -> Tensor:
    return -z


def truncated_exponential(z: Tensor, b: Tensor) -> Tensor:
    return -z - (-(-b).expm1()).log()


def gamma(z: Tensor, a: Tensor) -> Tensor:
    return pa.xlogy(a - 1, z) - z - a.lgamma()


def inverse_gamma(z: Tensor, a: Tensor) -> Tensor:
    return (-1 - a) * z.log() - z.reciprocal() - a.lgamma()


def log_gamma(z: Tensor, c: Tensor) -> Tensor:
    return c * z - z.exp() - c.lgamma()


def chi_squared(z: Tensor, df: Tensor) -> Tensor:
    return gamma(z * 0.5, df * 0.5) - LOG_2


def chi(z: Tensor, df: Tensor) -> Tensor:
    half = df * 0.5
    return pa.xlogy(df - 1, z) - z.square() * 0.5 - (half.lgamma() + (half - 1) * LOG_2)


def nakagami(z: Tensor, nu: Tensor) -> Tensor:
    return located(chi, z, 0, (2 * nu).rsqrt(), 2 * nu)


def rayleigh(z: Tensor) -> Tensor:
    return z.log() - z.square() * 0.5


def maxwell(z: Tensor) -> Tensor:
    return half_normal(z) + 2 * z.log()


def beta(z: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return pa.xlogy(a - 1, z) + xlog1py(b - 1, -z) - log_beta(a, b)


def beta_prime(z: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return pa.xlogy(a - 1, z) - (a + b) * z.log1p() - log_beta(a, b)


def fisher_snedecor(z: Tensor, dfn: Tensor, dfd: Tensor) -> Tensor:
    return located(beta_prime, z, 0, dfd / dfn, dfn * 0.5, dfd * 0.5)


def power_law(z: Tensor, a: Tensor) -> Tensor:
    return a.log() + pa.xlogy(a - 1, z)


def weibull(z: Tensor, c: Tensor) -> Tensor:
    return power_law(z, c) - z**c


def frechet(z: Tensor, c: Tensor) -> Tensor:
    return c.log() - (c + 1) * z.log() - z**-c


def gumbel(z: Tensor) -> Tensor:
    """Of maxima. That of minima is its mirror image."""
    negated = -z
    return negated - negated.exp()


def gompertz(z: Tensor, c: Tensor) -> Tensor:
    return c.log() + z - c * z.expm1()


def pareto(z: Tensor, b: Tensor) -> Tensor:
    return b.log() - (b + 1) * z.log()


def lomax(z: Tensor, c: Tensor) -> Tensor:
    return c.log() - (c + 1) * z.log1p()


def _times_hazard(factor: Tensor, hazard: Tensor) -> Tensor:
    """The product, which is zero at the end of the support if `factor` is."""
    return factor * pa.where((factor == 0) & hazard.isinf(), 0.0, hazard)


def generalized_pareto(z: Tensor, c: Tensor) -> Tensor:
    return _times_hazard(-1 - c, log1p_ratio(c, z))


def generalized_extreme_value(z: Tensor, c: Tensor) -> Tensor:
    """With SciPy's sign of the shape: a positive `c` bounds the support above."""
    reduced = log1p_ratio(-c, z)
    return _times_hazard(c - 1, reduced) - (-reduced).exp()


def inverse_gaussian(z: Tensor, mu: Tensor) -> Tensor:
    return (z / mu - 1).square() / (-2 * z) - 1.5 * z.log() - LOG_ROOT_2PI
