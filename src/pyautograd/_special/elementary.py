"""Elementary functions, and the error functions and exponential integrals."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.ops.pointwise.slopes import GAUSSIAN, real_operator
from pyautograd._special.rules import (
    OPERATORS,
    call,
    elementwise,
    real_only,
    scipy_special,
    ufunc,
)
from pyautograd._special.slopes import (
    dawsn_slope,
    erfcx_slope,
    exprel_slope,
)

_ROOT_PI, _ROOT_2PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)


def _ratio(x: Tensor, y: Tensor) -> Tensor:
    """`x / y`, and zero where both are."""
    return x / pa.where((x != 0) | (y != 0), y, 1.0)


def _log_ratio(x: Tensor, y: Tensor) -> Tensor:
    """`log(x / y)`, also where the quotient overflows."""
    close = (x < 2 * y) & (y < 2 * x)
    # Dividing both by a constant near them keeps their logarithms from cancelling.
    unit = pa.where(close, y.detach(), 1.0)
    return (x / unit).log() - (y / unit).log()


def _normal_density(x: Tensor) -> Tensor:
    return GAUSSIAN(x * math.sqrt(0.5)) / _ROOT_2PI


def _normal_hazard(x: Tensor) -> Tensor:
    """The derivative of `log_ndtr`. `erfcx` overflows to the right, and its slope underflows."""
    far, left, right = x.clamp(max=-1e4), x.clamp(-1e4, 1.0), x.clamp(min=1.0)
    near = pa.where(
        x < 1,
        2 / _ROOT_2PI / call("erfcx", -left / math.sqrt(2)),
        _normal_density(right) / call("ndtr", right),
    )
    return pa.where(x < -1e4, -far - 1 / far, near)


def _huber(delta: Tensor, r: Tensor) -> Tensor:
    inside = r.abs() <= delta
    near = pa.where(inside, r, 0.0)
    loss = pa.where(inside, 0.5 * near * near, delta * (r.abs() - 0.5 * delta))
    return loss.masked_fill(delta < 0, math.inf)


def _boxcox_by_power(log: Tensor, power: Tensor) -> Tensor:
    """The derivative of `log * exprel(power * log)`, which is `-1 / power` in its flat tail."""
    in_tail = power * log < -1e3
    log, tail_power = pa.where(in_tail, 0.0, log), pa.where(in_tail, power, 1.0)
    return pa.where(in_tail, tail_power**-2, log * log * exprel_slope(power * log))


_COMPOSED: dict[str, Callable[..., Tensor]] = {
    "cosm1": lambda x: -2 * (x / 2).sin().square(),
    "erf": pa.erf,
    "erfc": pa.erfc,
    "erfinv": pa.erfinv,
    "exp10": lambda x: 10**x,
    "exp2": pa.exp2,
    "expit": pa.sigmoid,
    "expm1": pa.expm1,
    "gammaln": real_operator("gammaln", lambda v, x: v * x.digamma()),
    "huber": _huber,
    "log1p": pa.log1p,
    "logit": pa.logit,
    "psi": pa.digamma,
    "xlogy": pa.xlogy,
}
OPERATORS.update({name: real_only(operator) for name, operator in _COMPOSED.items()})

ufunc("cbrt", lambda y, x: 1 / (3 * y * y))
ufunc("exprel", lambda y, x: exprel_slope(x), copies=True)
ufunc(
    "boxcox",
    lambda y, x, p: x ** (p - 1),
    lambda y, x, p: _boxcox_by_power(x.log(), p),
    copies=True,
)
ufunc(
    "boxcox1p",
    lambda y, x, p: (1 + x) ** (p - 1),
    lambda y, x, p: _boxcox_by_power(x.log1p(), p),
    copies=True,
)
ufunc("log_expit", lambda y, x: (-x).sigmoid())
ufunc("xlog1py", lambda z, x, y: y.log1p(), lambda z, x, y: _ratio(x, 1 + y))
ufunc("entr", lambda y, x: -1 - x.log())
ufunc("rel_entr", lambda z, x, y: _log_ratio(x, y) + 1, lambda z, x, y: -_ratio(x, y))
ufunc("kl_div", lambda z, x, y: _log_ratio(x, y), lambda z, x, y: 1 - _ratio(x, y))

ufunc("ndtr", lambda y, x: _normal_density(x))
ufunc("log_ndtr", lambda y, x: _normal_hazard(x))
ufunc("ndtri", lambda y, x: (0.5 * y * y).exp() * _ROOT_2PI)
ufunc("erfcx", lambda y, x: erfcx_slope(x))
ufunc("erfcinv", lambda y, x: (y * y).exp() * (-_ROOT_PI / 2))
ufunc("dawsn", lambda y, x: dawsn_slope(x))
ufunc("exp1", lambda y, x: -(-x).exp() / x)
ufunc("expi", lambda y, x: (half := (x / 2).exp()) * (half / x))

ufunc("expn", None, lambda y, n, x: -pa.where(n >= 1, call("expn", (n - 1).abs(), x), y + y / x))
ufunc("ndtri_exp", lambda y, x: _normal_hazard(y).reciprocal())
ufunc(
    "owens_t",
    lambda y, h, a: -0.5 * _normal_density(h) * (a * h * math.sqrt(0.5)).erf(),
    lambda y, h, a: (-0.5 * h * h * (1 + a * a)).exp() / (2 * math.pi * (1 + a * a)),
)
ufunc("sici", lambda si, ci, x: ((x / math.pi).sinc(), x.cos() / x), outputs=2)
ufunc("fresnel", lambda s, c, x: ((t := x * x * (math.pi / 2)).sin(), t.cos()), outputs=2)


def _lambertw_slope(params: Any, position: int, w: Tensor, z: Tensor) -> Tensor:
    return (z + w.exp()).reciprocal()


# Of a complex tensor. The params are the branch and the tolerance.
lambertw = elementwise(
    "lambertw", 1, lambda params, z: scipy_special().lambertw(z, *params), _lambertw_slope
)

# NumPy has this ufunc too.
IN_NUMPY = {"cbrt": OPERATORS["cbrt"]}
