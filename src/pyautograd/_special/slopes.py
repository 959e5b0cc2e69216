"""Derivatives of any order of the special functions whose recurrences cancel.

The slope of `erfcx` is `2 * x * erfcx(x) - 2 / sqrt(pi)`, which at 1e8 is the difference of two
equal floats. So each function here keeps its recurrence for moderate arguments, and differentiates
a series term by term for the rest.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pyautograd import Tensor
from pyautograd._C.dispatch.primitive import INPUTS, Primitive
from pyautograd._special.rules import scipy_special

_TERMS = np.arange(30)
# Of x ** -(2k + 1) in the expansion of `dawsn`: (2k - 1)!! / 2 ** (k + 1).
_DAWSON = np.cumprod(np.abs(_TERMS - 0.5))


class _Derivative(Primitive):
    """The derivative in the last operand, whose order is the params. Other operands are fixed."""

    elementwise = True
    saves = INPUTS
    arity: int
    formula: Callable[..., np.ndarray]

    def shape_rule(self, params: int, *inputs: Tensor) -> Any:
        return np.broadcast_shapes(*(x.shape for x in inputs)), inputs[-1].dtype

    def kernel(self, params: int, *inputs: np.ndarray) -> np.ndarray:
        wide = [x.astype(np.float64).ravel() for x in np.broadcast_arrays(*inputs)]
        shape = np.broadcast_shapes(*(x.shape for x in inputs))
        return self.formula(params, *wide).reshape(shape).astype(inputs[-1].dtype)

    def _next(self, call: Any) -> Tensor:
        return self(*map(call.input, range(self.arity)), params=call.params + 1)

    def _refuse_order(self) -> None:
        raise NotImplementedError(
            "A Bessel function has no derivative in its order here. Detach that argument."
        )

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if self.arity == 2 and call.needs(0):
            self._refuse_order()
        return (None,) * (self.arity - 1) + (grad * self._next(call),)

    def jvp(self, call: Any, *tangents: Any) -> Tensor:
        if self.arity == 2 and tangents[0] is not None:
            self._refuse_order()
        return tangents[-1] * self._next(call)


def _slope(formula: Callable[..., np.ndarray]) -> Callable[..., Tensor]:
    """The first derivative as an operator, from `formula(order, *vectors)`."""
    fields = {"formula": staticmethod(formula), "arity": formula.__code__.co_argcount - 1}
    primitive = type(formula.__name__, (_Derivative,), fields)()
    return lambda *inputs: primitive(*inputs, params=1)


def _falling(powers: np.ndarray, order: int) -> np.ndarray:
    """What differentiating `x ** powers` this many times brings down."""
    return np.prod(powers[:, None] - np.arange(order), axis=1)


def _odd_expansion(coefficients: np.ndarray, order: int, x: np.ndarray) -> np.ndarray:
    """A derivative of the sum of `coefficients[k] * x ** -(2k + 1)`."""
    terms = coefficients * _falling(-2.0 * _TERMS - 1, order)
    return np.polyval(terms[::-1], x**-2.0) * x ** (-1.0 - order)


def _recur(order: int, x: np.ndarray, value: np.ndarray, sign: int, source: complex) -> np.ndarray:
    """A derivative of the solution of `y' = 2 * sign * x * y + source`."""
    before, value = value, 2 * sign * x * value + source
    for n in range(1, order):
        before, value = value, 2 * sign * (x * value + n * before)
    return value


@_slope
def erfcx_slope(order: int, x: np.ndarray) -> np.ndarray:
    scale = 2 / math.sqrt(math.pi)
    result = _recur(order, x, scipy_special().erfcx(x), 1, -scale)
    if (far := x > 7).any():
        result[far] = _odd_expansion(scale * _DAWSON * (-1.0) ** _TERMS, order, x[far])
    return result


@_slope
def dawsn_slope(order: int, x: np.ndarray) -> np.ndarray:
    result = _recur(order, x, scipy_special().dawsn(x), -1, 1.0)
    if (far := abs(x) > 7).any():
        result[far] = _odd_expansion(_DAWSON, order, x[far])
    return result


def wofz_derivative(order: int, z: np.ndarray) -> np.ndarray:
    value, scale = scipy_special().wofz(z), 2j / math.sqrt(math.pi)
    if order == 0:
        return value
    result = _recur(order, z, value, -1, scale)
    if (far := abs(z) > 7).any():
        z = z[far]
        # The expansion holds above the real axis. A Gaussian joins it there, and doubles below.
        gaussian = np.where(z.imag > 0, 0, _recur(order, z, np.exp(-z * z), -1, 0.0))
        result[far] = _odd_expansion(scale * _DAWSON, order, z) + (1 + (z.imag < 0)) * gaussian
    return result


@_slope
def exprel_slope(order: int, x: np.ndarray) -> np.ndarray:
    # The derivative is the integral of t ** order * exp(t * x) over [0, 1]. The recurrence runs
    # on it over exp(x) where x is positive, so that nothing overflows before the result does.
    end, half = np.exp(np.minimum(x, 0)), np.exp(np.maximum(x, 0) / 2)
    result = -np.expm1(-abs(x)) / abs(x)
    for n in range(1, order + 1):
        result = (end - n * result) / x
    result = np.where(np.isinf(half), np.inf, result * half * half)
    if (near := abs(x) < 2).any():
        terms = 1 / (np.cumprod(np.maximum(_TERMS, 1.0)) * (_TERMS + order + 1))
        result[near] = np.polyval(terms[::-1], x[near])
    return result


def _from_neighbours(
    function: np.ufunc, weights: list[float], order: int, v: np.ndarray, x: np.ndarray
) -> np.ndarray:
    """A derivative of a function whose slope is its orders v - 1, v and v + 1, so weighted."""
    spread = np.polynomial.polynomial.polypow(weights, order)
    return spread @ function(v + np.arange(-order, order + 1)[:, None], x)


def _hankel(order: int, v: np.ndarray, x: np.ndarray, sign: int) -> np.ndarray:
    """A derivative of Hankel's expansion: of `kve / sqrt(pi / 2)`, or `ive * sqrt(2 * pi)`."""
    k = _TERMS[1:, None]
    ratios = sign * (4 * v * v - (2 * k - 1) ** 2) / (8 * k) / x
    factors = _falling(-0.5 - _TERMS, order)
    return (factors[0] + factors[1:] @ np.cumprod(ratios, axis=0)) * x ** (-0.5 - order)


def _is_far(v: np.ndarray, x: np.ndarray) -> np.ndarray:
    return x > np.maximum(30, v * v / 2)


@_slope
def ive_slope(order: int, v: np.ndarray, x: np.ndarray) -> np.ndarray:
    size = abs(x)
    result = _from_neighbours(scipy_special().ive, [0.5, -1, 0.5], order, v, size)
    if (far := _is_far(v, size)).any():
        result[far] = _hankel(order, v[far], size[far], -1) / math.sqrt(2 * math.pi)
    # A whole order is even or odd. At the kink that the scaling puts at zero, both sides count.
    mirrored = result * (-1.0) ** (v + order)
    at_kink = (x == 0) & (v == np.round(v))
    return np.where(x < 0, mirrored, np.where(at_kink, (result + mirrored) / 2, result))


@_slope
def kve_slope(order: int, v: np.ndarray, x: np.ndarray) -> np.ndarray:
    result = _from_neighbours(scipy_special().kve, [-0.5, 1, -0.5], order, v, x)
    if (far := _is_far(v, x)).any():
        result[far] = _hankel(order, v[far], x[far], 1) * math.sqrt(math.pi / 2)
    return result
