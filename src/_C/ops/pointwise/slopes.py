"""The derivatives of pointwise operators that need a kernel of their own to be accurate.

Each is a real operator with rules, so that higher derivatives are accurate too. Complex operands
take the textbook formulas.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from pyautograd._C.dispatch.levels import any_differentiated
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.kernels.elementwise import activation_loops
from pyautograd._C.ops.pointwise.core import Pointwise, select
from pyautograd._C.ops.pointwise.forms import flat
from pyautograd._C.ops.pointwise.kinks import kink


def real_operator(name: str, *rules: Any) -> Pointwise:
    """The operator whose kernel is the row with this name in activation_loops.h."""
    return Pointwise(name, len(rules), rules, loops=activation_loops(name), accepts="f")


# `x * y`, for a `y` that vanishes faster than `x` grows: infinity times zero is zero.
DAMPED: Pointwise = real_operator("damped", lambda v, y: v * y, lambda v, x: DAMPED(x, v))
# `exp(-x * x)`
GAUSSIAN = real_operator("gaussian", lambda v, x, out: v * (-2 * DAMPED(x, out)))
# The derivative of `sinc(x)` whose order is `y`.
SINC: Pointwise = Pointwise(
    "sinc",
    2,
    [lambda v, x, y: v * SINC(x, y + 1), flat],
    loops=activation_loops("sinc_of_order"),
    accepts="f",
)

ASIN_SLOPE = real_operator("asin_slope", lambda v, x, out: v * (x * out**3))
ATANH_SLOPE = real_operator("atanh_slope", lambda v, x, out: v * (2 * x * out * out))
ATAN_SLOPE = real_operator("atan_slope", lambda v, x, out: v * (-2 * DAMPED(x, out) * out))
ASINH_SLOPE = real_operator("asinh_slope", lambda v, x, out: -v * (DAMPED(x, out) * out * out))

# These take the result, and the operand or else NaN. See Note [Saturation].
_TANH_SLOPE = real_operator("tanh_slope", lambda v, x: v * (-2 * x), flat)
_SIGMOID_SLOPE = real_operator("sigmoid_slope", lambda v, x: v * (1 - 2 * x), flat)


def tanh_rule(v: Tensor, out: Tensor, tail: Tensor | None) -> Tensor:
    if out.is_complex():
        return v * (1 - out * out)
    return v * _TANH_SLOPE(out, math.nan if tail is None else tail.detach())


def sigmoid_rule(v: Tensor, out: Tensor, tail: Tensor | None) -> Tensor:
    if out.is_complex():
        return v * ((1 - out) * out)
    return v * _SIGMOID_SLOPE(out, math.nan if tail is None else tail.detach())


def real_or(slope: Pointwise, divisor: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    """The rule that multiplies by `slope`, or divides by `divisor` if the operand is complex."""
    return lambda v, x: v / divisor(x) if x.is_complex() else v * slope(x)


# The slopes in `x` of `hypot(x, y)` and of `atan2(y, x)` turned a quarter: `x / r` and `x / r**2`.
# Both are zero at the origin, where their own derivatives, which do not exist, come out as 0 / 0.
COSINE: Pointwise = real_operator(
    "direction_cosine",
    lambda v, x, y: v * ((sine := COSINE(y, x)) * (sine / x.hypot(y))),
    lambda v, x, y, out: -v * (out * (COSINE(y, x) / x.hypot(y))),
)


def radial_rule(v: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`v` times the slope of `hypot(x, y)` in `x`. An unused origin is spared; see Note [Kinks]."""
    if not any_differentiated(x, y):
        return v * COSINE(x, y)
    unused = (x == 0) & (y == 0) & (v == 0)
    product = v * COSINE(x, select(unused, 1, y))
    return kink(kink(product, x, v, unused, 0, False), y, v, unused, 0, False)


def _over_squared_radius_by_x(v: Tensor, x: Tensor, y: Tensor) -> Tensor:
    cosine, sine, radius = COSINE(x, y), COSINE(y, x), x.hypot(y)
    return v * ((sine - cosine) / radius * ((sine + cosine) / radius))


OVER_SQUARED_RADIUS = real_operator(
    "over_squared_radius",
    _over_squared_radius_by_x,
    lambda v, x, y, out: v * (-2 * out * (COSINE(y, x) / x.hypot(y))),
)


def _share(name: str, log_of_base: float) -> Pointwise:
    """`base**x / (base**x + base**y)`. Equal infinities get a half each."""
    share: Pointwise = real_operator(
        name,
        lambda v, x, y, out: v * (out * share(y, x) * log_of_base),
        lambda v, x, y, out: v * (out * share(y, x) * -log_of_base),
    )
    return share


LOGADDEXP_SLOPE = _share("logaddexp_slope", 1.0)
LOGADDEXP2_SLOPE = _share("logaddexp2_slope", math.log(2))
