"""The ufuncs of `scipy.special`.

Those without an operator run SciPy's own ufunc, which is exact in the tails where a composition
would not be, and add its partial derivatives in tensor operators.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.dispatch.primitive import INPUTS, RESULT, Primitive
from pyautograd._extras import require
from pyautograd._numpy.conversion import NotCovered

# A partial derivative, from the result and then the inputs.
Partial = Callable[..., Tensor]

_ROOT_PI, _ROOT_2PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)


class _Ufunc(Primitive):
    """A real ufunc of NumPy or SciPy. A partial derivative of None has no closed form."""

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


def _wrap(name: str, *partials: Partial | None) -> None:
    fields = {"name": name, "node_name": f"{name.title()}Backward0", "partials": partials}
    primitive = type(name, (_Ufunc,), fields)()
    OPERATORS[name] = _real_only(lambda *inputs: primitive(*pa.broadcast_tensors(*inputs)))


def _call(name: str, *inputs: Tensor) -> Tensor:
    return OPERATORS[name](*inputs)


def _ratio(x: Tensor, y: Tensor) -> Tensor:
    """`x / y`, and zero where both are."""
    return x / pa.where((x != 0) | (y != 0), y, 1.0)


def _normal_hazard(x: Tensor) -> Tensor:
    """The derivative of `log_ndtr`. Far to the right, `erfcx` would overflow."""
    left, right = x.clamp(max=1.0), x.clamp(min=1.0)
    return pa.where(
        x < 1,
        2 / _ROOT_2PI / _call("erfcx", -left / math.sqrt(2)),
        (-0.5 * right * right).exp() / _ROOT_2PI / _call("ndtr", right),
    )


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return (pa.xlogy(a - 1, x) - x - a.lgamma()).exp()


def _beta_density(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    return (pa.xlogy(a - 1, x) + _call("xlog1py", b - 1, -x) - _call("betaln", a, b)).exp()


def _of_order(name: str, order: int, x: Tensor) -> Tensor:
    return _call(name, x.new_full((), order), x)


def _neighbours(name: str, below: float, above: float) -> Partial:
    """The derivative of a Bessel function, from those of the orders next to it."""
    return lambda y, v, x: below * _call(name, v - 1, x) + above * _call(name, v + 1, x)


def _huber(delta: Tensor, r: Tensor) -> Tensor:
    size = r.abs()
    loss = pa.where(size <= delta, 0.5 * r * r, delta * (size - 0.5 * delta))
    return loss.masked_fill(delta < 0, math.inf)


def _boxcox_of_log(log: Tensor, power: Tensor) -> Tensor:
    small = (power * log).abs() < 1e-3
    z = pa.where(small, power * log, 0.0)
    series = log * (1 + z / 2 * (1 + z / 3 * (1 + z / 4 * (1 + z / 5))))
    return pa.where(small, series, (power * log).expm1() / pa.where(~small, power, 1.0))


_COMPOSED: dict[str, Callable[..., Tensor]] = {
    "boxcox": lambda x, power: _boxcox_of_log(x.log(), power),
    "boxcox1p": lambda x, power: _boxcox_of_log(x.log1p(), power),
    "cosm1": lambda x: -2 * (x / 2).sin().square(),
    "erf": pa.erf,
    "erfc": pa.erfc,
    "erfinv": pa.erfinv,
    "exp10": lambda x: 10**x,
    "exp2": pa.exp2,
    "expit": pa.sigmoid,
    "expm1": pa.expm1,
    "exprel": lambda x: _boxcox_of_log(pa.ones_like(x), x),
    "gammaln": pa.lgamma,
    "huber": _huber,
    "log1p": pa.log1p,
    "logit": pa.logit,
    "psi": pa.digamma,
    "xlogy": pa.xlogy,
}
OPERATORS = {name: _real_only(operator) for name, operator in _COMPOSED.items()}

_wrap("cbrt", lambda y, x: 1 / (3 * y * y))
_wrap("log_expit", lambda y, x: (-x).sigmoid())
_wrap("xlog1py", lambda z, x, y: y.log1p(), lambda z, x, y: _ratio(x, 1 + y))
_wrap("entr", lambda y, x: -1 - x.log())
_wrap("rel_entr", lambda z, x, y: (x / y).log() + 1, lambda z, x, y: -_ratio(x, y))
_wrap("kl_div", lambda z, x, y: (x / y).log(), lambda z, x, y: 1 - _ratio(x, y))

_wrap("ndtr", lambda y, x: (-0.5 * x * x).exp() / _ROOT_2PI)
_wrap("log_ndtr", lambda y, x: _normal_hazard(x))
_wrap("ndtri", lambda y, x: (0.5 * y * y).exp() * _ROOT_2PI)
_wrap("erfcx", lambda y, x: 2 * x * y - 2 / _ROOT_PI)
_wrap("erfcinv", lambda y, x: (y * y).exp() * (-_ROOT_PI / 2))
_wrap("dawsn", lambda y, x: 1 - 2 * x * y)
_wrap("exp1", lambda y, x: -(-x).exp() / x)
_wrap("expi", lambda y, x: x.exp() / x)

_wrap("gamma", lambda y, x: y * x.digamma())
_wrap("loggamma", lambda y, x: x.digamma())
_wrap("gammainc", None, lambda y, a, x: _gamma_density(a, x))
_wrap("gammaincc", None, lambda y, a, x: -_gamma_density(a, x))
_wrap(
    "betaln",
    lambda y, a, b: a.digamma() - (a + b).digamma(),
    lambda y, a, b: b.digamma() - (a + b).digamma(),
)
_wrap(
    "beta",
    lambda y, a, b: y * (a.digamma() - (a + b).digamma()),
    lambda y, a, b: y * (b.digamma() - (a + b).digamma()),
)
_wrap("betainc", None, None, lambda y, a, b, x: _beta_density(a, b, x))

_wrap("jv", None, _neighbours("jv", 0.5, -0.5))
_wrap("yv", None, _neighbours("yv", 0.5, -0.5))
_wrap("iv", None, _neighbours("iv", 0.5, 0.5))
_wrap("kv", None, _neighbours("kv", -0.5, -0.5))
_wrap("ive", None, lambda y, v, x: _neighbours("ive", 0.5, 0.5)(y, v, x) - x.sign() * y)
_wrap("kve", None, lambda y, v, x: _neighbours("kve", -0.5, -0.5)(y, v, x) + y)
OPERATORS.update(
    {
        f"{letter}{order}{scaled}": functools.partial(_of_order, f"{letter}v{scaled}", order)
        for letter, scaled in [("j", ""), ("y", ""), ("i", ""), ("k", ""), ("i", "e"), ("k", "e")]
        for order in (0, 1)
    }
)

# NumPy has this ufunc too.
IN_NUMPY = {"cbrt": OPERATORS["cbrt"]}
