"""Arithmetic, rounding and bounds. See `Rule` for how a derivative is written."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.operands import result_type
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.kernels.elementwise import Elementwise
from pyautograd._C.memory.dtypes import can_cast
from pyautograd._C.ops.pointwise import compositions  # noqa: F401
from pyautograd._C.ops.pointwise.core import Pointwise, Rule, from_parts, one_pass, select
from pyautograd._C.ops.pointwise.forms import binary, flat, fused, unary
from pyautograd._C.ops.pointwise.precision import HALF, in_single
from pyautograd._C.ops.pointwise.slopes import COSINE, radial_rule

Operand = Tensor | complex
_NUMBERS = (float, int, complex, np.number, Tensor)
MULTIPLY, DIVIDE, NEGATIVE = map(Elementwise, ("multiply", "divide", "negative"))
NEGATED = Rule(lambda v: -v, NEGATIVE)


def _check_divisor(divisor: np.ndarray) -> None:
    if np.count_nonzero(divisor) < divisor.size:
        raise RuntimeError("ZeroDivisionError: an integer tensor was divided by zero")


def _abs_rule(v: Tensor, x: Tensor) -> Tensor:
    if not x.is_complex():
        return v * x.sign()
    real, imag = x.real, x.imag
    if v.is_complex():  # a tangent
        return v * from_parts(COSINE(real, imag), -COSINE(imag, real))
    return from_parts(radial_rule(v, real, imag), -radial_rule(v, imag, real))


_DIVIDING: dict[str, Any] = {"accepts": "if", "integer_check": _check_divisor}
_ROUNDING: dict[str, Any] = {"accepts": "if", "integers": "unchanged"}

ADD = Pointwise("add", 2, [Rule(), Rule()])
SUB = Pointwise("sub", 2, [Rule(), NEGATED], loops="subtract", accepts="ifc")
RSUB = Pointwise("sub", 2, [Rule(), NEGATED], loops=SUB.loops, accepts="ifc", node="RsubBackward1")
MUL = binary(
    "mul",
    "`input * other`.",
    Rule(lambda v, y: v * y, MULTIPLY),
    Rule(lambda v, x: v * x, MULTIPLY),
    loops=MULTIPLY,
    aliases=["multiply"],
)
DIV = Pointwise(
    "div",
    2,
    # In this order, a large `v` meets the quotient before a second division can underflow.
    [Rule(lambda v, y: v / y, DIVIDE), fused("divisor", lambda v, x, y: -v * (x / y) / y)],
    loops=DIVIDE,
    integers="float",
)
FLOOR_DIVIDE = binary("floor_divide", "`input / other`, rounded down.", flat, flat, **_DIVIDING)
REMAINDER = binary(
    "remainder",
    "What `floor_divide` leaves, with the sign of `other`.",
    Rule(),
    fused("remainder", lambda v, x, y: -v * (x // y)),
    **_DIVIDING,
)
FMOD: Pointwise = binary(
    "fmod",
    "What division toward zero leaves, with the sign of `input`.",
    Rule(),
    # x / y may round up to a whole number.
    fused("fmod", lambda v, x, y: -v * ((x - FMOD(x, y)) / y).round()),
    **_DIVIDING,
)
NEG = unary("neg", "`-input`.", NEGATED, loops=NEGATIVE, accepts="ifc", aliases=["negative"])
ABS = unary(
    "abs",
    "The magnitude. Its derivative at zero is zero.",
    fused("abs", _abs_rule),
    loops="absolute",
    accepts="ifc",
    aliases=["absolute"],
)
RECIPROCAL = unary(
    "reciprocal",
    "`1 / input`.",
    fused("reciprocal", lambda v, out: -v * out * out),
    integers="float",
)
SQUARE = unary(
    "square",
    "`input * input`.",
    Rule(lambda v, x: v * (2 * x), Elementwise("square_backward")),
    node="PowBackward0",
    otherwise=lambda bools: bools.astype(np.int64),
)
SQRT = unary(
    "sqrt",
    "The square root.",
    Rule(lambda v, out: v / (2 * out), Elementwise("sqrt_backward")),
    integers="float",
)
RSQRT = unary(
    "rsqrt",
    "`1 / sqrt(input)`.",
    fused("rsqrt", lambda v, out: -0.5 * v * out**3),
    integers="float",
    otherwise=lambda z: 1 / np.sqrt(z),
)
SIGN = Pointwise("sign", 1, [flat], accepts="if")
ROUND = Pointwise("round", 1, [flat], loops="rint", **_ROUNDING)
unary("floor", "The largest integer that is not greater.", flat, **_ROUNDING)
unary("ceil", "The smallest integer that is not less.", flat, **_ROUNDING)
unary("trunc", "The integer part.", flat, aliases=["fix"], **_ROUNDING)
unary(
    "relu",
    "`input` where it is positive, and zero elsewhere.",
    Rule(lambda v, out: select(out <= 0, 0, v), Elementwise("relu_backward")),
    otherwise=lambda integers: np.maximum(integers, 0),
    accepts="if",
)


def _winner(v: Tensor, loses: Tensor, ties: Tensor) -> Tensor:
    return select(loses, 0, select(ties, v / 2, v))


_IF_GREATER = fused("greater", lambda v, x, y: _winner(v, x < y, x == y))
_IF_LESSER = fused("lesser", lambda v, x, y: _winner(v, x > y, x == y))
binary(
    "maximum",
    "The greater of each pair; a tie shares the gradient.",
    _IF_GREATER,
    _IF_LESSER,
    accepts="bif",
    inplace=False,
)
binary(
    "minimum",
    "The lesser of each pair; a tie shares the gradient.",
    _IF_LESSER,
    _IF_GREATER,
    accepts="bif",
    inplace=False,
)
_FLOORED = [
    fused("at_least", lambda v, x, y: select(x >= y, v, 0)),
    lambda v, x, y: select(x < y, v, 0),
]
_CAPPED = [
    fused("at_most", lambda v, x, y: select(x <= y, v, 0)),
    lambda v, x, y: select(x > y, v, 0),
]
CLAMP_MIN = Pointwise("clamp_min", 2, _FLOORED, loops="maximum", accepts="bif")
CLAMP_MAX = Pointwise("clamp_max", 2, _CAPPED, loops="minimum", accepts="bif")
_CLAMP: dict[str, Any] = {"accepts": "bif", "node": "ClampBackward1"}
_RAISE = Pointwise("clamp_min", 2, _FLOORED, loops=CLAMP_MIN.loops, **_CLAMP)
_LOWER = Pointwise("clamp_max", 2, _CAPPED, loops=CLAMP_MAX.loops, **_CLAMP)
binary(
    "copysign",
    "The magnitude of `input` with the sign of `other`.",
    lambda v, x, out: v * (x.sign() * out.sign()),
    flat,
    accepts="bif",
    integers="float",
)
binary("nextafter", "The next float from `input` toward `other`.", Rule(), flat, accepts="f")


def _scales_halves(input: Any, other: Any, alpha: Any) -> bool:
    if getattr(other, "dtype", None) is not HALF or (type(alpha) is int and alpha == 1):
        return False
    return result_type(input, other) is HALF


def _scaled(input: Operand, other: Any, alpha: Any) -> Any:
    if type(alpha) is int and alpha == 1:
        return other
    if not isinstance(alpha, _NUMBERS) or getattr(alpha, "ndim", 0) > 0:
        raise TypeError(f"alpha must be a number, but got {type(alpha).__name__}")
    dtype = result_type(input, other)
    if type(alpha) is not float or not dtype.is_floating_point:
        alpha = alpha != 0 if dtype.numpy.kind == "b" else alpha
        if not can_cast(result_type(alpha, alpha), dtype):
            raise RuntimeError(f"alpha must be a number that {dtype} can hold, but got {alpha}")
    if isinstance(other, Tensor):
        return (other if other.dtype is dtype else other.to(dtype)) * alpha
    return MUL(other.astype(dtype.numpy), alpha) if isinstance(other, np.ndarray) else other * alpha


@export(method=True, inplace=True, direct=ADD, arity=2)
def add(input: Operand, other: Operand, *, alpha: complex = 1) -> Tensor:
    """`input + alpha * other`."""
    if (result := one_pass("add_scaled", (input, other), alpha)) is not None:
        return result
    if _scales_halves(input, other, alpha):
        return in_single(add, input, other, alpha=alpha)
    return ADD(input, _scaled(input, other, alpha))


@export(method=True, inplace=True, aliases=["subtract"], direct=SUB, arity=2)
def sub(input: Operand, other: Operand, *, alpha: complex = 1) -> Tensor:
    """`input - alpha * other`."""
    if (
        type(alpha) is float
        and (result := one_pass("add_scaled", (input, other), -alpha)) is not None
    ):
        return result
    if _scales_halves(input, other, alpha):
        return in_single(sub, input, other, alpha=alpha)
    return SUB(input, _scaled(input, other, alpha))


@export()
def rsub(input: Tensor, other: Operand, *, alpha: complex = 1) -> Tensor:
    """`other - alpha * input`."""
    if _scales_halves(other, input, alpha):
        return in_single(rsub, input, other, alpha=alpha)
    return RSUB(other, _scaled(other, input, alpha))


@export(method=True, inplace=True, aliases=["divide"], direct=DIV, arity=2)
def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """`input / other`, rounded as `rounding_mode` says: None, "floor" or "trunc"."""
    if rounding_mode is None:
        return DIV(input, other)
    if rounding_mode == "floor":
        return FLOOR_DIVIDE(input, other)
    if rounding_mode != "trunc":
        raise RuntimeError(f"rounding_mode must be None, 'floor' or 'trunc', not {rounding_mode!r}")
    if result_type(input, other).is_floating_point:
        return DIV(input, other).trunc()
    return FLOOR_DIVIDE(SUB(input, FMOD(input, other)), other)


@export(method=True, inplace=True)
def sign(input: Tensor) -> Tensor:
    """-1, 0 or 1."""
    return input.clone() if input.dtype.numpy.kind == "b" else SIGN(input)


@export(method=True, inplace=True)
def sgn(input: Tensor) -> Tensor:
    """`input / abs(input)`, and zero at zero."""
    if not input.dtype.is_complex:
        return sign(input)
    is_zero = input == 0
    return select(is_zero, 0, input / select(is_zero, 1, input).abs())


@export(method=True, inplace=True)
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """The nearest number with so many decimals; halves go to the even one."""
    if decimals == 0:
        return ROUND(input)
    if not input.dtype.is_floating_point:
        raise NotImplementedError(f"round with decimals is not defined for {input.dtype} tensors")
    if input.dtype is HALF:
        return in_single(round, input, decimals=decimals)
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return ROUND(input / scale) * scale
    scaled = input * scale  # what overflows here has no such decimals to lose
    return select(scaled.isfinite(), ROUND(scaled) / scale, input.detach())


@export(method=True, inplace=True, direct=CLAMP_MIN, arity=2)
def clamp_min(input: Tensor, min: Operand) -> Tensor:
    """`input`, raised to `min` where it is less."""
    return CLAMP_MIN(input, min)


@export(method=True, inplace=True, direct=CLAMP_MAX, arity=2)
def clamp_max(input: Tensor, max: Operand) -> Tensor:
    """`input`, lowered to `max` where it is greater."""
    return CLAMP_MAX(input, max)


@export(method=True, inplace=True, aliases=["clip"])
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`input`, brought within the bounds."""
    if min is None and max is None:
        raise RuntimeError("clamp needs at least one of min and max")
    if (
        isinstance(min, (int, float))
        and isinstance(max, (int, float))
        and min <= max
        and (result := one_pass("clamp", (input,), min, max)) is not None
    ):
        return result
    if min is not None:
        input = _RAISE(input, min)
    return input if max is None else _LOWER(input, max)
