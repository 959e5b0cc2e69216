"""The ufuncs of `scipy.special`.

Those without an operator run SciPy's own ufunc, which is exact in the tails where a composition
would not be, and add its partial derivatives in tensor operators.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.dunders import NotCovered
from pyautograd._C.dispatch.primitive import INPUTS, RESULT, Primitive
from pyautograd._C.ops.pointwise.slopes import GAUSSIAN, real_operator
from pyautograd._extras import require
from pyautograd._ops._arguments import private_copies
from pyautograd._special.slopes import (
    dawsn_slope,
    erfcx_slope,
    exprel_slope,
    ive_slope,
    kve_slope,
)

# A partial derivative, from the result and then the inputs.
Partial = Callable[..., Tensor]

_ROOT_PI, _ROOT_2PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)
# The nodes and weights of the three-point Gauss-Legendre rule on [0, 1].
_QUADRATURE = [(0.5 - math.sqrt(0.15), 5 / 18), (0.5, 8 / 18), (0.5 + math.sqrt(0.15), 5 / 18)]


class _Ufunc(Primitive):
    """A real ufunc of NumPy or SciPy. A partial derivative of None has no closed form."""

    elementwise = True
    saves = INPUTS | RESULT
    partials: tuple[Partial | None, ...]

    def kernel(self, params: None, *inputs: np.ndarray) -> np.ndarray:
        module = np if self.name == "cbrt" else require("scipy.special", self.name)
        return np.asarray(getattr(module, self.name)(*inputs), inputs[-1].dtype)

    def _partial(self, call: Any, position: int) -> Tensor:
        partial = self.partials[position]
        if partial is None:
            raise NotImplementedError(
                f"scipy.special.{self.name} has no derivative in argument {position} here. "
                "Detach that argument, or wrap the call in a pyautograd.Function."
            )
        return partial(call.result(0), *map(call.input, range(len(self.partials))))

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return tuple(
            grad * self._partial(call, position) if call.needs(position) else None
            for position in range(len(self.partials))
        )

    def jvp(self, call: Any, *tangents: Tensor | None) -> Tensor:
        first, *others = (
            tangent * self._partial(call, position)
            for position, tangent in enumerate(tangents)
            if tangent is not None
        )
        return sum(others, first)


def _real_only(operator: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def checked(*inputs: Tensor) -> Tensor:
        if any(x.is_complex() for x in inputs):
            raise NotCovered("complex values")
        return operator(*inputs)

    return checked


def _wrap(name: str, *partials: Partial | None, copies: bool = False) -> None:
    """With `copies`, the caller may overwrite the inputs and the result before backward."""
    fields = {"name": name, "node_name": f"{name.title()}Backward0", "partials": partials}
    primitive = type(name, (_Ufunc,), fields)()

    def operator(*inputs: Tensor) -> Tensor:
        result: Tensor = primitive(*pa.broadcast_tensors(*inputs))
        return result

    def copying(*inputs: Tensor) -> Any:
        return private_copies(operator(*private_copies(*inputs)))[0]

    OPERATORS[name] = _real_only(copying if copies else operator)


def _call(name: str, *inputs: Tensor) -> Tensor:
    return OPERATORS[name](*inputs)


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
        2 / _ROOT_2PI / _call("erfcx", -left / math.sqrt(2)),
        _normal_density(right) / _call("ndtr", right),
    )
    return pa.where(x < -1e4, -far - 1 / far, near)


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
        - _call("betaln", a, b)
    )
    # Only beside a factor of zero can the exponent pass the bound.
    return (left * right * exponent.clamp(max=700.0).exp()).to(dtype)


def _betaln_slope(a: Tensor, b: Tensor) -> Tensor:
    """`digamma(a) - digamma(a + b)`; for a short step, as the integral of trigamma over it."""
    dtype, a, b = a.dtype, a.double(), b.double()
    short = (b.abs() < 0.01 * a) & (a > 1e-100)
    start, step = pa.where(short, a, 1.0), pa.where(short, b, 0.0)
    mean = sum(weight * (start + node * step).polygamma(1) for node, weight in _QUADRATURE)
    return pa.where(short, -step * mean, a.digamma() - (a + b).digamma()).to(dtype)


def _neighbours(name: str, below: float, above: float) -> Partial:
    """The derivative of a Bessel function, from those of the orders next to it."""
    return lambda y, v, x: below * _call(name, v - 1, x) + above * _call(name, v + 1, x)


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
OPERATORS = {name: _real_only(operator) for name, operator in _COMPOSED.items()}

_wrap("cbrt", lambda y, x: 1 / (3 * y * y))
_wrap("exprel", lambda y, x: exprel_slope(x), copies=True)
_wrap(
    "boxcox",
    lambda y, x, p: x ** (p - 1),
    lambda y, x, p: _boxcox_by_power(x.log(), p),
    copies=True,
)
_wrap(
    "boxcox1p",
    lambda y, x, p: (1 + x) ** (p - 1),
    lambda y, x, p: _boxcox_by_power(x.log1p(), p),
    copies=True,
)
_wrap("log_expit", lambda y, x: (-x).sigmoid())
_wrap("xlog1py", lambda z, x, y: y.log1p(), lambda z, x, y: _ratio(x, 1 + y))
_wrap("entr", lambda y, x: -1 - x.log())
_wrap("rel_entr", lambda z, x, y: _log_ratio(x, y) + 1, lambda z, x, y: -_ratio(x, y))
_wrap("kl_div", lambda z, x, y: _log_ratio(x, y), lambda z, x, y: 1 - _ratio(x, y))

_wrap("ndtr", lambda y, x: _normal_density(x))
_wrap("log_ndtr", lambda y, x: _normal_hazard(x))
_wrap("ndtri", lambda y, x: (0.5 * y * y).exp() * _ROOT_2PI)
_wrap("erfcx", lambda y, x: erfcx_slope(x))
_wrap("erfcinv", lambda y, x: (y * y).exp() * (-_ROOT_PI / 2))
_wrap("dawsn", lambda y, x: dawsn_slope(x))
_wrap("exp1", lambda y, x: -(-x).exp() / x)
_wrap("expi", lambda y, x: (half := (x / 2).exp()) * (half / x))

_wrap("gamma", lambda y, x: y * x.digamma())
_wrap("loggamma", lambda y, x: x.digamma())
_wrap("gammainc", None, lambda y, a, x: _gamma_density(a, x))
_wrap("gammaincc", None, lambda y, a, x: -_gamma_density(a, x))
_wrap("betaln", lambda y, a, b: _betaln_slope(a, b), lambda y, a, b: _betaln_slope(b, a))
_wrap("beta", lambda y, a, b: y * _betaln_slope(a, b), lambda y, a, b: y * _betaln_slope(b, a))
_wrap("betainc", None, None, lambda y, a, b, x: _beta_density(a, b, x))

_wrap("jv", None, _neighbours("jv", 0.5, -0.5))
_wrap("yv", None, _neighbours("yv", 0.5, -0.5))
_wrap("iv", None, _neighbours("iv", 0.5, 0.5))
_wrap("kv", None, _neighbours("kv", -0.5, -0.5))
_wrap("ive", None, lambda y, v, x: ive_slope(v, x))
_wrap("kve", None, lambda y, v, x: kve_slope(v, x))
_wrap("j0", lambda y, x: -_call("j1", x))
_wrap("y0", lambda y, x: -_call("y1", x))
_wrap("i0", lambda y, x: _call("i1", x))
_wrap("k0", lambda y, x: -_call("k1", x))
_wrap("j1", lambda y, x: (_call("j0", x) - _call("jv", x.new_full((), 2), x)) / 2)
_wrap("y1", lambda y, x: _call("y0", x) - y / x)
_wrap("i1", lambda y, x: _call("i0", x) / 2 + _call("iv", x.new_full((), 2), x) / 2)
_wrap("k1", lambda y, x: -_call("k0", x) - y / x)
_wrap("i0e", lambda y, x: ive_slope(pa.zeros_like(x), x))
_wrap("i1e", lambda y, x: ive_slope(pa.ones_like(x), x))
_wrap("k0e", lambda y, x: kve_slope(pa.zeros_like(x), x))
_wrap("k1e", lambda y, x: kve_slope(pa.ones_like(x), x))

# NumPy has this ufunc too.
IN_NUMPY = {"cbrt": OPERATORS["cbrt"]}
