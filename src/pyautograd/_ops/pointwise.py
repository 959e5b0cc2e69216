"""Elementwise arithmetic and comparisons that are composed from the core's operators."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import return_types
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import INPUTS, Primitive
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.ops.indexing import readable, untransformed
from pyautograd._C.ops.pointwise.core import Pointwise, one_pass
from pyautograd._C.ops.pointwise.precision import HALF, in_single
from pyautograd._C.ops.pointwise.slopes import SINC
from pyautograd._C.ops.pointwise.transcendental import HYPOT, LOGADDEXP2, LOGIT
from pyautograd._ops._arguments import (
    Number,
    as_inexact,
    private_copies,
    require_floating,
    require_ndim,
    require_real,
    require_same_dtype,
)


@export(method=True)
def positive(input: Tensor) -> Tensor:
    """`input` itself."""
    if input.dtype is pa.bool:
        raise RuntimeError("positive is not defined for bool tensors.")
    return input


@export(method=True, inplace=True)
def true_divide(input: Tensor | Number, other: Tensor | Number) -> Tensor:
    """`input / other`, without rounding."""
    return pa.div(input, other)


@export(method=True, inplace=True)
def float_power(input: Tensor | Number, exponent: Tensor | Number) -> Tensor:
    """`input ** exponent` in double precision."""
    dtype = pa.complex128 if pa.result_type(input, exponent).is_complex else pa.float64
    return pa.pow(*(x.to(dtype) if isinstance(x, Tensor) else x for x in (input, exponent)))


@export(method=True, inplace=True)
def frac(input: Tensor) -> Tensor:
    """The fractional part, with the sign of `input`."""
    require_floating("frac", input)
    result = one_pass("frac", (input,))
    return input - input.trunc() if result is None else result


@export(method=True, inplace=True)
def deg2rad(input: Tensor) -> Tensor:
    """Degrees in radians."""
    require_real("deg2rad", input)
    return input * (math.pi / 180)


@export(method=True, inplace=True)
def rad2deg(input: Tensor) -> Tensor:
    """Radians in degrees."""
    require_real("rad2deg", input)
    return input * (180 / math.pi)


@export(method=True)
def fmax(input: Tensor, other: Tensor) -> Tensor:
    """The larger of each pair, ignoring a NaN."""
    return pa.where((input >= other) | other.isnan(), input, other)


@export(method=True)
def fmin(input: Tensor, other: Tensor) -> Tensor:
    """The smaller of each pair, ignoring a NaN."""
    return pa.where((input <= other) | other.isnan(), input, other)


@export(method=True, inplace=True)
def heaviside(input: Tensor, values: Tensor) -> Tensor:
    """0 where `input` is negative, 1 where it is positive, and `values` where it is zero."""
    require_same_dtype("heaviside", input, values)
    return pa.where(input == 0, values, (input > 0).to(input.dtype))


@export(method=True, inplace=True)
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`, after clamping to [eps, 1 - eps] if `eps` is given."""
    require_real("logit", input)
    chance: Any = as_inexact(input)
    if eps is not None and eps >= 0:
        chance = pa.where(chance < eps, eps, pa.where(chance > 1 - eps, 1 - eps, chance))
    return LOGIT(chance)


@export(method=True, inplace=True)
def sinc(input: Tensor) -> Tensor:
    """`sin(pi * x) / (pi * x)`, which is 1 at zero."""
    if input.dtype is HALF:
        return in_single(sinc, input)
    input = as_inexact(input)
    if untransformed(input) and not input.dtype.is_complex:
        return SINC(*private_copies(input), 0)
    # Near zero the quotient's derivatives cancel, so its Taylor series takes over.
    is_small = input.detach().abs() < 0.5 / math.pi
    large, square = pa.where(is_small, 1, input), (pa.where(is_small, input, 0) * math.pi).square()
    series: Any = 1
    for order in range(16, 0, -2):
        series = 1 - square * series / (order * (order + 1))
    # Whole half turns come off exactly, before the product with pi is rounded.
    turns = large.detach().real.round()
    sine = ((large - turns) * math.pi).sin() * ((1 - 2 * (turns % 2)) / math.pi)
    return pa.where(is_small, series, sine / large)


@export(method=True, inplace=True)
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """`input * 2 ** other`."""
    dtype = pa.result_type(as_inexact(input), other)
    if dtype is HALF:  # An integer exponent may be past the largest float16.
        return ldexp(input.float(), other.float()).half()
    exponent = other.to(dtype)
    power, limit = exponent.detach().real, -int(np.finfo(dtype.numpy).minexp)
    saves = input.requires_grad or other.requires_grad
    if not saves and readable(input, exponent) and (power.abs() <= limit).all():
        return input * exponent.exp2()  # See Note [Eager shortcuts].
    # The power alone may overflow where the result does not, so it is split into normal numbers.
    # Three of them take any number out of range. The largest comes last, so only it rounds.
    whole = power.trunc().nan_to_num(0, 0, 0)
    last = whole.clamp(-limit, limit)
    second = (whole - last).clamp(-limit, limit)
    first = (whole - last - second).clamp(-limit, limit)
    return input * first.exp2() * second.exp2() * (exponent - whole + last).exp2()


class _Exponent(Primitive):
    name = "frexp"
    differentiable = False

    def shape_rule(self, params: None, x: Tensor) -> Any:
        return x.shape, pa.int32

    def kernel(self, params: None, x: np.ndarray) -> np.ndarray:
        return np.frexp(x)[1]


class _Frexp(Primitive):
    """Both parts from one kernel. See Note [Eager shortcuts]."""

    name = "frexp_parts"
    node_name = "FrexpBackward0"
    saves = INPUTS

    def shape_rule(self, params: None, x: Tensor) -> Any:
        return [x, (x.shape, pa.int32)]

    def kernel(self, params: None, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.frexp(x)

    def vjp(self, call: Any, grad: Tensor, _: None) -> Tensor:
        return ldexp(grad, -_EXPONENT(call.input(0)))


_EXPONENT, _FREXP = _Exponent(), _Frexp()
_GCD, _LCM = (Pointwise(name, 2, accepts="i") for name in ("gcd", "lcm"))


@export(method=True)
def frexp(input: Tensor) -> return_types.frexp:
    """A mantissa of a size in [0.5, 1), and the int32 power of two that it is multiplied by."""
    require_floating("frexp", input)
    if untransformed(input):
        return return_types.frexp(*_FREXP(input.clone() if input.requires_grad else input))
    exponent = _EXPONENT(input)
    return return_types.frexp(ldexp(input, -exponent), exponent)


@export(method=True, inplace=True)
def gcd(input: Tensor, other: Tensor) -> Tensor:
    """The greatest common divisor."""
    return _GCD(input, other)


@export(method=True, inplace=True)
def lcm(input: Tensor, other: Tensor) -> Tensor:
    """The least common multiple."""
    return _LCM(input, other).abs()


@export(method=True, inplace=True)
def i0(input: Tensor) -> Tensor:
    """Another name for `special.i0`."""
    return pa.special.i0(input)


@export(method=True, inplace=True)
def igamma(input: Tensor, other: Tensor) -> Tensor:
    """Another name for `special.gammainc`."""
    return pa.special.gammainc(input, other)


@export(method=True, inplace=True)
def igammac(input: Tensor, other: Tensor) -> Tensor:
    """Another name for `special.gammaincc`."""
    return pa.special.gammaincc(input, other)


@export(method=True)
def logaddexp2(input: Tensor, other: Tensor) -> Tensor:
    """`log2(2 ** input + 2 ** other)`, without overflow."""
    require_floating("logaddexp2", input)
    return LOGADDEXP2(*private_copies(input, other))


@export(method=True, inplace=True)
def hypot(input: Tensor | complex, other: Tensor | complex) -> Tensor:
    """`sqrt(input**2 + other**2)`, without overflow. Its gradient at the origin is zero."""
    return HYPOT(*private_copies(input, other, of_tracked=False))


@export(method=True)
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where `|input - other| <= atol + rtol * |other|`. An infinity is close only to itself."""
    require_same_dtype("isclose", input, other)
    if not (rtol >= 0 and atol >= 0):
        raise RuntimeError(f"Tolerances cannot be negative, but got rtol={rtol} and atol={atol}.")
    input, other = input.detach(), other.detach()
    close = input == other
    if equal_nan:
        close = close | (input.isnan() & other.isnan())
    if rtol == 0 and atol == 0:
        return close
    other = as_inexact(other)
    distance = (as_inexact(input) - other).abs()
    return close | (distance.isfinite() & (distance <= atol + rtol * other.abs()))


@export(method=True)
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@export(method=True)
def isposinf(input: Tensor) -> Tensor:
    """Where the value is positive infinity."""
    require_real("isposinf", input)
    return input == math.inf


@export(method=True)
def isneginf(input: Tensor) -> Tensor:
    """Where the value is negative infinity."""
    require_real("isneginf", input)
    return input == -math.inf


@export(method=True)
def isreal(input: Tensor) -> Tensor:
    """Where the imaginary part is zero."""
    return input.imag == 0 if input.is_complex() else pa.ones_like(input, dtype=pa.bool)


@export(method=True)
def resolve_conj(input: Tensor) -> Tensor:
    """`input` itself, since `conj` is never lazy here."""
    return input


@export(method=True)
def resolve_neg(input: Tensor) -> Tensor:
    """`input` itself, since negation is never lazy here."""
    return input


@export(method=True)
def is_conj(input: Tensor) -> bool:
    """False, since `conj` is never lazy here."""
    return False


@export(method=True)
def is_neg(input: Tensor) -> bool:
    """False, since negation is never lazy here."""
    return False


@export(method=True)
def is_signed(input: Tensor) -> bool:
    """Whether the dtype has negative values."""
    return input.dtype.numpy.kind not in "bu"


@export(method=True)
def adjoint(input: Tensor) -> Tensor:
    """The conjugate transpose of the last two dimensions."""
    require_ndim("adjoint", input, 2)
    return input.mH


@export(function=False, method=True)
def conj_physical_(input: Tensor) -> Tensor:
    """The in-place form of `conj_physical`."""
    return input.copy_(input.conj()) if input.is_complex() else input


@export(method=True, inplace=True)
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """The logarithm of the gamma function of dimension `p`, for `input > (p - 1) / 2`."""
    if p < 1:
        raise RuntimeError(f"mvlgamma needs a dimension of 1 or more, but got {p}")
    if input.dtype is pa.bool:
        raise RuntimeError("mvlgamma is not defined for bool tensors.")
    input = as_inexact(input)
    terms = (input.unsqueeze(-1) - pa.arange(p, dtype=input.dtype) / 2).lgamma()
    return terms.sum(-1) + p * (p - 1) / 4 * math.log(math.pi)
