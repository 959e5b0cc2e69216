"""Elementwise operators."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from pyautograd.onnx._rules import OpCall, rule
from pyautograd.onnx._terms import BOOL, INT64, Term, where, working_dtype


def log1p(x: Term) -> Term:
    # The ratio undoes the rounding of the sum.
    total = x + 1
    return where(total.equals(1) | total.equals(math.inf), x, total.log() * (x / (total - 1)))


def expm1(x: Term) -> Term:
    half = (x / 2).op("Tanh")
    return where(abs(x) < 1, 2 * half / (1 - half), x.exp() - 1)


def _softplus(x: Term) -> Term:
    return x.maximum(0) + log1p((-abs(x)).exp())


def _sigmoid(x: Term) -> Term:
    # ONNX Runtime's Sigmoid is accurate only absolutely: it gives 0 for -20 in float32.
    tail = (-abs(x)).exp()
    return where(x < 0, tail, 1) / (1 + tail)


def _erfc(x: Term) -> Term:
    # `1 - Erf` cancels in the tail, where Laplace's continued fraction converges.
    fraction = far = x.maximum(1.5)
    for k in range(80 if x.dtype == np.float64 else 16, 0, -1):
        fraction = far + (k / 2) / fraction
    return where(x > 1.5, (-far * far).exp() / (math.sqrt(math.pi) * fraction), 1 - x.op("Erf"))


def _signbit(x: Term) -> Term:
    return (x < 0) | (1 / x < 0) if x.is_float else x < 0


def _copysign(x: Term, y: Term) -> Term:
    return abs(x) * (1 - 2 * _signbit(y).cast(x.dtype))


def _trunc(x: Term) -> Term:
    return where(x < 0, x.op("Ceil"), x.op("Floor"))


def _on_floats(formula: Callable[[Term], Term]) -> Callable[[Term], Term]:
    return lambda x: formula(x) if x.is_float else x


def _fmod(x: Term, y: Term) -> Term:
    return x.op("Mod", y, fmod=1) if x.is_float else x - x / y * y


def _signs_differ(rest: Term, y: Term) -> Term:
    return ~rest.equals(0) & ((rest < 0) ^ (y < 0))


def _remainder(x: Term, y: Term) -> Term:
    rest = _fmod(x, y)
    return where(_signs_differ(rest, y), rest + y, rest)


def _floor_divide(x: Term, y: Term) -> Term:
    rest = _fmod(x, y)
    quotient = (x - rest) / y - _signs_differ(rest, y).cast(x.dtype)
    return where(y.equals(0), x / y, quotient.op("Round")) if x.is_float else quotient


def atan2(y: Term, x: Term) -> Term:
    ratio = where(x.isinf() & y.isinf(), 1, abs(y) / abs(x))
    angle = where(y.equals(0) & x.equals(0), 0, ratio).op("Atan")
    return _copysign(where(_signbit(x), math.pi - angle, angle), y)


def hypot(x: Term, y: Term) -> Term:
    large, small = abs(x).maximum(abs(y)), abs(x).minimum(abs(y))
    ratio = small / where(large.equals(0), 1, large)
    return where(x.isinf() | y.isinf(), math.inf, large * (1 + ratio * ratio).sqrt())


def _logaddexp(x: Term, y: Term) -> Term:
    return where(x.equals(y), x + math.log(2), x.maximum(y) + log1p((-abs(x - y)).exp()))


def _logaddexp2(x: Term, y: Term) -> Term:
    return x.maximum(y) + log1p(_smaller_power(x, y, math.log(2))) / math.log(2)


def _smaller_power(x: Term, y: Term, log_of_base: float) -> Term:
    """The lesser of `base**x` and `base**y`, over the greater."""
    return where(x.equals(y), 1, (abs(x - y) * -log_of_base).exp())


def _share(x: Term, y: Term, log_of_base: float) -> Term:
    ratio = _smaller_power(x, y, log_of_base)
    return where(x < y, ratio, 1) / (1 + ratio)


def _logistic_density(x: Term) -> Term:
    tail = (-abs(x)).exp()
    return tail / ((1 + tail) * (1 + tail))


def _over_radius(top: Term, x: Term, y: Term) -> Term:
    radius = hypot(x, y)
    return top / where(radius.equals(0), 1, radius)


def _boxcox_of_log(log: Term, power: Term) -> Term:
    return where(power.equals(0), log, expm1(power * log) / power)


def _times_log(x: Term, y: Term, log: Term) -> Term:
    return where(x.equals(0) & ~y.isnan(), 0, x * log)


def _relative_entropy(x: Term, y: Term) -> Term:
    outside = where((x < 0) | (y < 0), math.inf, 0 * (x + y))
    return where((x > 0) & (y >= 0), x * (x / y).log(), outside)


def _normal_cdf(x: Term) -> Term:
    return 0.5 * _erfc(x * -math.sqrt(0.5))


def _clip(x: Term, bound: Term) -> Term:
    return x.maximum(-bound).minimum(bound)


def _cross_entropy(x: Term, y: Term) -> Term:
    return (y - 1) * log1p(-x).maximum(-100) - y * x.log().maximum(-100)


def _power_of_two(exponent: Term) -> Term:
    """Zero where a shift by `exponent` would move every bit out."""
    powers = np.append(np.int64(1) << np.arange(64, dtype=np.int64), 0)
    return exponent.like(powers).take(0, where(exponent < 0, 64, exponent.minimum(64)))


def _shift_right(x: Term, y: Term) -> Term:
    beyond = (y < 0) | (y > 62)
    return where(beyond, -(x < 0).cast(INT64), _floor_divide(x, _power_of_two(where(beyond, 0, y))))


def _native(kind: str) -> Callable[..., Term]:
    return lambda x, *others: x.op(kind, *others)


_SAME_NAME = """
    add sub mul div pow neg abs reciprocal sqrt exp log erf
    sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh
"""
FORMULAS: dict[str, Callable[..., Term]] = {
    **{name: _native(name.title()) for name in _SAME_NAME.split()},
    **{name: _on_floats(_native(name.title())) for name in ("floor", "ceil", "round")},
    "trunc": _on_floats(_trunc),
    "sign": lambda x: where(x.isnan(), 0, x.op("Sign")),
    "square": lambda x: x * x,
    "cube": lambda x: x * x * x,
    "rsqrt": lambda x: 1 / x.sqrt(),
    "cbrt": lambda x: _copysign(abs(x) ** (1 / 3), x),
    "fmod": _fmod,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "copysign": _copysign,
    "maximum": Term.maximum,
    "minimum": Term.minimum,
    "clamp_min": Term.maximum,
    "clamp_max": Term.minimum,
    "exp2": lambda x: x.like(2) ** x,
    "expm1": expm1,
    "log2": lambda x: x.log() / math.log(2),
    "log10": lambda x: x.log() / math.log(10),
    "log1p": log1p,
    "erfc": _erfc,
    "sigmoid": _sigmoid,
    "ndtr": _normal_cdf,
    "atan2": atan2,
    "angle": lambda x: where(x.isnan(), x, (x < 0).cast(x.dtype) * math.pi),
    "hypot": hypot,
    "logaddexp": _logaddexp,
    "logaddexp2": _logaddexp2,
    "logit": lambda x: x.log() - log1p(-x),
    "boxcox": lambda x, power: _boxcox_of_log(x.log(), power),
    "boxcox1p": lambda x, power: _boxcox_of_log(log1p(x), power),
    "exprel": lambda x: _boxcox_of_log(x.like(1), x),
    "damped": lambda x, y: where(x.isinf() & y.equals(0), 0, x * y),
    "gaussian": lambda x: (-x * x).exp(),
    "asin_slope": lambda x: 1 / ((1 - x) * (1 + x)).sqrt(),
    "atanh_slope": lambda x: 1 / ((1 - x) * (1 + x)),
    "atan_slope": lambda x: 1 / (1 + x * x),
    "asinh_slope": lambda x: 1 / hypot(x, x.like(1)),
    "tanh_slope": lambda out, x: where(x.isnan(), 1 - out * out, 4 * _logistic_density(2 * x)),
    "sigmoid_slope": lambda out, x: where(x.isnan(), (1 - out) * out, _logistic_density(x)),
    "logaddexp_slope": lambda x, y: _share(x, y, 1),
    "logaddexp2_slope": lambda x, y: _share(x, y, math.log(2)),
    "direction_cosine": lambda x, y: _over_radius(x, x, y),
    "over_squared_radius": lambda x, y: _over_radius(_over_radius(x, x, y), x, y),
    "xlogy": lambda x, y: _times_log(x, y, y.log()),
    "xlog1py": lambda x, y: _times_log(x, y, log1p(y)),
    "entr": lambda x: -_relative_entropy(x, x.like(1)),
    "rel_entr": _relative_entropy,
    "kl_div": lambda x, y: _relative_entropy(x, y) - x + y,
    "eq": Term.equals,
    "ne": lambda x, y: ~x.equals(y),
    "lt": Term.__lt__,
    "gt": Term.__gt__,
    "le": Term.__le__,
    "ge": Term.__ge__,
    "isnan": Term.isnan,
    "isinf": Term.isinf,
    "isfinite": lambda x: ~(x.isnan() | x.isinf()),
    "signbit": _signbit,
    "bitwise_left_shift": lambda x, y: x * _power_of_two(y),
    "bitwise_right_shift": _shift_right,
    "relu": lambda x: x.op("Relu") if x.is_float else x.maximum(0),
    "silu": lambda x: x * _sigmoid(x),
    "gelu": lambda x: x * _normal_cdf(x),
    "tanh_gelu": lambda x: x * _sigmoid(x * (x * x * 0.044715 + 1) * math.sqrt(8 / math.pi)),
    "log_sigmoid": lambda x: -_softplus(-x),
    "log_expit": lambda x: -_softplus(-x),
    "softplus": lambda x, limit: where(x > limit, x, _softplus(x)),
    "softplus_slope": lambda x, limit: where(x > limit, 1, _sigmoid(x)),
    "elu": lambda x, alpha: where(x > 0, x, alpha * expm1(x)),
    "elu_slope": lambda x, alpha: where(x > 0, 1, alpha * x.exp()),
    "leaky_relu": lambda x, slope: where(x > 0, x, x * slope),
    "leaky_relu_slope": lambda x, slope: where(x > 0, 1, slope),
    "huber_loss": lambda x, delta: (near := _clip(x, delta)) * (x - 0.5 * near),
    "huber_loss_slope": _clip,
    "binary_cross_entropy": _cross_entropy,
    "binary_cross_entropy_with_logits": lambda x, y: x.maximum(0) - x * y + _softplus(-abs(x)),
}


def meet(dtype: np.dtype, terms: tuple[Term, ...]) -> list[Term]:
    """The operands rounded to `dtype`, in the dtype that stands in for it."""
    wide = working_dtype(dtype)
    return [term.cast(dtype).cast(wide) for term in terms]


@rule(" ".join(FORMULAS), any_size=True)
def _formula(call: OpCall, *terms: Term) -> Term:
    return FORMULAS[call.name](*(term.numeric() for term in meet(call.promoted(), terms)))


@rule("logical_and logical_or logical_xor logical_not", any_size=True)
@rule("bitwise_and bitwise_or bitwise_xor bitwise_not", any_size=True)
def _logic(call: OpCall, *terms: Term) -> Term:
    first, *others = meet(call.result_dtype, terms)
    kind = call.name.partition("_")[2].title()
    return first.op(kind if first.dtype == BOOL else f"Bitwise{kind}", *others)


@rule("where", any_size=True)
def _where(call: OpCall, condition: Term, *choices: Term) -> Term:
    return where(condition.cast(BOOL), *meet(call.result_dtype, choices))


@rule("nan_to_num", any_size=True)
def _nan_to_num(call: OpCall, x: Term) -> Term:
    nan, above, below = call.params.nan, call.params.posinf, call.params.neginf
    finite = where(x.equals(math.inf), above, where(x.equals(-math.inf), below, x))
    return where(x.isnan(), nan, finite)


@rule("to clone detach data guard check_index divide_gradient", any_size=True)
@rule("require_gauge_invariance", any_size=True)
def _identity(call: OpCall, x: Term, *_: Term) -> Term:
    return x
