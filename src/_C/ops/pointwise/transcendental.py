"""Exponentials, logarithms, trigonometry and special functions."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.kernels.elementwise import Elementwise, activation_loops
from pyautograd._C.ops.pointwise import slopes
from pyautograd._C.ops.pointwise.arithmetic import DIVIDE, MULTIPLY
from pyautograd._C.ops.pointwise.core import Pointwise, Rule, from_parts, select
from pyautograd._C.ops.pointwise.forms import binary, flat, fused, unary
from pyautograd._C.ops.pointwise.slopes import (
    GAUSSIAN,
    OVER_SQUARED_RADIUS,
    real_operator,
    real_or,
)

_REAL: dict[str, Any] = {"accepts": "bif", "integers": "float"}
_ERF_SCALE = 2 / math.sqrt(math.pi)


def _complex_sigmoid(z: np.ndarray) -> np.ndarray:
    return np.where(z.real < 0, np.exp(z) / (1 + np.exp(z)), 1 / (1 + np.exp(-z)))


def _complex_logaddexp(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    greater, lesser = np.where(a.real < b.real, b, a), np.where(a.real < b.real, a, b)
    return np.where(np.isinf(greater.real), greater, greater + np.log1p(np.exp(lesser - greater)))


def _times(slope: str, formula: Any) -> Rule:
    """The rule with this formula, which multiplies by the loop named `slope`."""
    return Rule(formula, Elementwise("times_inner", inner=Elementwise(slope)))


def _analytic(name: str, doc: str, rule: Any, **how: Any) -> None:
    unary(name, doc, rule, integers="float", **how)


def _inverse(name: str, doc: str, rule: Any) -> None:
    numpy_name = f"arc{name[1:]}"
    _analytic(name, doc, rule, loops=numpy_name, aliases=[numpy_name])


_analytic("exp", "e to the power `input`.", Rule(lambda v, out: v * out, MULTIPLY))
_analytic("exp2", "2 to the power `input`.", lambda v, out: v * (out * math.log(2)))
_analytic("expm1", "`exp(input) - 1`, accurate near zero.", _times("exp", lambda v, x: v * x.exp()))
_analytic("log", "The natural logarithm.", Rule(lambda v, x: v / x, DIVIDE))
_analytic("log2", "The logarithm to base 2.", lambda v, x: v / (x * math.log(2)))
_analytic("log10", "The logarithm to base 10.", lambda v, x: v / (x * math.log(10)))
_analytic(
    "log1p", "`log(1 + input)`, accurate near zero.", fused("log1p", lambda v, x: v / (x + 1))
)
_analytic("sin", "The sine.", fused("sin", lambda v, x: v * x.cos()))
_analytic("cos", "The cosine.", fused("cos", lambda v, x: v * -x.sin()))
_analytic("tan", "The tangent.", lambda v, out: v * (1 + out * out))
_analytic("sinh", "The hyperbolic sine.", _times("cosh", lambda v, x: v * x.cosh()))
_analytic("cosh", "The hyperbolic cosine.", _times("sinh", lambda v, x: v * x.sinh()))
_analytic(
    "tanh",
    "The hyperbolic tangent.",
    Rule(slopes.tanh_rule, Elementwise("tanh_backward", inner=Elementwise("tanh_tail_backward"))),
)
_asin_rule = real_or(slopes.ASIN_SLOPE, lambda z: (1 - z * z).sqrt())
_inverse("asin", "The inverse sine.", _asin_rule)
_inverse("acos", "The inverse cosine.", lambda v, x: _asin_rule(-v, x))
_inverse("atan", "The inverse tangent.", real_or(slopes.ATAN_SLOPE, lambda z: 1 + z * z))
_inverse(
    "asinh",
    "The inverse hyperbolic sine.",
    real_or(slopes.ASINH_SLOPE, lambda z: (1 + z * z).sqrt()),
)
_inverse(
    "acosh", "The inverse hyperbolic cosine.", lambda v, x: v / ((x - 1).sqrt() * (x + 1).sqrt())
)
_inverse(
    "atanh", "The inverse hyperbolic tangent.", real_or(slopes.ATANH_SLOPE, lambda z: 1 - z * z)
)
_analytic(
    "sigmoid",
    "`1 / (1 + exp(-input))`.",
    Rule(
        slopes.sigmoid_rule,
        Elementwise("sigmoid_backward", inner=Elementwise("sigmoid_tail_backward")),
    ),
    otherwise=_complex_sigmoid,
)
unary(
    "erf", "The error function.", fused("erf", lambda v, x: v * (_ERF_SCALE * GAUSSIAN(x))), **_REAL
)
unary(
    "erfc",
    "`1 - erf(input)`.",
    fused("erfc", lambda v, x: v * (-_ERF_SCALE * GAUSSIAN(x))),
    **_REAL,
)
unary(
    "lgamma",
    "The logarithm of |gamma(input)|.",
    _times("digamma", lambda v, x: v * x.digamma()),
    **_REAL,
)
unary("digamma", "The derivative of `lgamma`.", lambda v, x: v * POLYGAMMA(x, 1), **_REAL)
unary(
    "erfinv",
    "The inverse of `erf`.",
    fused("erfinv", lambda v, out: v * ((out * out).exp() / _ERF_SCALE)),
    **_REAL,
)
POLYGAMMA: Pointwise = Pointwise(
    "polygamma", 2, [lambda v, x, y: v * POLYGAMMA(x, y + 1), flat], **_REAL
)


@export("polygamma", function=False, method=True, inplace=True)
def polygamma_method(input: Tensor, n: int) -> Tensor:
    """The `n`-th derivative of `digamma`."""
    if operator.index(n) < 0:
        raise RuntimeError(f"polygamma needs an order that is not negative, but got {n}")
    return POLYGAMMA(input, n)


@export()
def polygamma(n: int, input: Tensor) -> Tensor:
    """The `n`-th derivative of `digamma`."""
    return polygamma_method(input, n)


def _turn(v: Tensor, x: Tensor) -> Tensor:
    if not x.is_complex():
        return flat(v)
    real, imag = x.real, x.imag
    return -v * from_parts(OVER_SQUARED_RADIUS(imag, real), OVER_SQUARED_RADIUS(real, imag))


unary(
    "angle",
    "The angle in the complex plane, in radians. Its gradient at zero is zero.",
    _turn,
    loops="argument",
    integers="float",
    otherwise=np.angle,
    inplace=False,
)


def _logaddexp_rule(v: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if x.is_complex():
        return v * select(x.isinf() & (x == y), 0, x - y).sigmoid()
    return v * slopes.LOGADDEXP_SLOPE(x, y)


binary(
    "atan2",
    "The angle of the point (`other`, `input`).",
    lambda v, x, y: v * OVER_SQUARED_RADIUS(y, x),
    lambda v, x, y: -v * OVER_SQUARED_RADIUS(x, y),
    loops="arctan2",
    aliases=["arctan2"],
    **_REAL,
)
HYPOT = Pointwise(
    "hypot", 2, [slopes.radial_rule, lambda v, x, y: slopes.radial_rule(v, y, x)], accepts="f"
)
binary(
    "logaddexp",
    "`log(exp(input) + exp(other))`, without overflow.",
    fused("logaddexp", _logaddexp_rule),
    fused("logaddexp_other", lambda v, x, y: _logaddexp_rule(v, y, x)),
    loops=activation_loops("logaddexp"),
    accepts="fc",
    otherwise=_complex_logaddexp,
    inplace=False,
)
LOGADDEXP2 = real_operator(
    "logaddexp2",
    lambda v, x, y: v * slopes.LOGADDEXP2_SLOPE(x, y),
    lambda v, x, y: v * slopes.LOGADDEXP2_SLOPE(y, x),
)
LOGIT = real_operator("logit", fused("logit", lambda v, x: v / (x * (1 - x))))
binary(
    "xlogy",
    "`input * log(other)`, and zero where `input` is zero.",
    lambda v, x, y: v * select((x == 0) & (y <= 0), 1, y).log(),
    lambda v, x, y: v * (x / select((x == 0) & (y == 0), 1, y)),
    **_REAL,
)
