"""The gamma function and its kin."""

from __future__ import annotations

import math

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities.masking import piecewise
from pyautograd._special.rules import (
    Routine,
    call,
    from_scipy,
    real_only,
    ufunc,
)

# The nodes and weights of the three-point Gauss-Legendre rule on [0, 1].
GAUSS_RULE = [(0.5 - math.sqrt(0.15), 5 / 18), (0.5, 8 / 18), (0.5 + math.sqrt(0.15), 5 / 18)]


def _betaln_slope(a: Tensor, b: Tensor) -> Tensor:
    """`digamma(a) - digamma(a + b)`; for a short step, as the integral of trigamma over it."""
    dtype, a, b = a.dtype, a.double(), b.double()
    short = (b.abs() < 0.01 * a) & (a > 1e-100)
    start, step = pa.where(short, a, 1.0), pa.where(short, b, 0.0)
    mean = sum(weight * (start + node * step).polygamma(1) for node, weight in GAUSS_RULE)
    return pa.where(short, -step * mean, a.digamma() - (a + b).digamma()).to(dtype)


def _over_gamma_slope(y: Tensor, x: Tensor, reflected: Routine, *others: Tensor) -> Tensor:
    """The slope of `y = c / gamma(x)`, also at its zeros. `reflected` is `c * gamma(1 - x)`."""

    def left(y: Tensor, x: Tensor, *others: Tensor) -> Tensor:
        return (math.pi * x).cos() * reflected(1 - x, *others) - y * (1 - x).digamma()

    return piecewise(x < 0.5, left, lambda y, x, *_: -y * x.digamma(), y, x, *others)


def _binom_slope(y: Tensor, n: Tensor, k: Tensor) -> Tensor:
    """Through the factor `1 / gamma(k + 1)` alone."""
    return _over_gamma_slope(y, k + 1, lambda x, n: call("beta", n + 1, x), n)


ufunc("gamma", lambda y, x: y * x.digamma())
ufunc("loggamma", lambda y, x: x.digamma())
ufunc("betaln", lambda y, a, b: _betaln_slope(a, b), lambda y, a, b: _betaln_slope(b, a))
ufunc("beta", lambda y, a, b: y * _betaln_slope(a, b), lambda y, a, b: y * _betaln_slope(b, a))

ufunc("rgamma", lambda y, x: _over_gamma_slope(y, x, lambda x: call("gamma", x)))
ufunc("poch", lambda y, z, m: -y * _betaln_slope(z, m), lambda y, z, m: y * (z + m).digamma())
ufunc(
    "binom",
    lambda y, n, k: y * (n + 1).digamma() + _binom_slope(y, n, n - k),
    lambda y, n, k: _binom_slope(y, n, k) - _binom_slope(y, n, n - k),
)
ufunc("hyp0f1", None, lambda y, b, x: call("hyp0f1", b + 1, x) / b)
ufunc("hyp1f1", None, None, lambda y, a, b, x: a / b * call("hyp1f1", a + 1, b + 1, x))
ufunc(
    "hyp2f1",
    None,
    None,
    None,
    lambda y, a, b, c, x: a * b / c * call("hyp2f1", a + 1, b + 1, c + 1, x),
)
zeta: Routine = real_only(from_scipy("zeta", None, lambda y, s, q: -s * zeta(s + 1, q)))
