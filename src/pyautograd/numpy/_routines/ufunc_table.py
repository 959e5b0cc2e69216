"""The operator behind each of NumPy's ufuncs. Operands come in the dtypes of NumPy's loop."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.numpy._routines import ordering
from pyautograd.numpy._routines.conversion import multiplied


def _sign(x: Tensor) -> Tensor:
    return pa.where(x.isnan(), x, x.sgn()) if x.is_floating_point() else x.sgn()


def _rint(x: Tensor) -> Tensor:
    return pa.complex(x.real.round(), x.imag.round()) if x.is_complex() else x.round()


def _frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    size = x.detach().abs().double()
    exponent = pa.where((size > 0) & size.isfinite(), size.log2().floor(), -1.0)
    # The logarithm of a value just below a power of two may round up.
    exponent = exponent + ((size >= exponent.exp2()) | (size == 0) | size.isnan())
    return pa.ldexp(x, -exponent.int()), exponent.int()


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    return multiplied(pa.matmul, a, b)


def _heaviside(x: Tensor, at_zero: Tensor) -> Tensor:
    return pa.where(x == 0, at_zero, (x > 0).to(x.dtype).masked_fill(x.isnan(), math.nan))


def _zero_for_zero_divisor(divide: ordering.Binary) -> ordering.Binary:
    def routine(x: Tensor, y: Tensor) -> Tensor:
        if x.is_floating_point():
            return divide(x, y)
        return divide(x, y.masked_fill(y == 0, 1)).masked_fill(y == 0, 0)

    return routine


_floor_divide, _remainder = map(_zero_for_zero_divisor, (pa.floor_divide, pa.remainder))


def _modf(x: Tensor) -> tuple[Tensor, Tensor]:
    return x.frac().masked_fill(x.isinf(), 0), x.trunc()


def _same_as_input(rounding: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: rounding(x) if x.is_floating_point() else x.clone()


# These also take a number or an ndarray in place of either tensor.
TAKE_ANY_OPERAND: dict[str, Callable[..., Any]] = {
    "add": pa.add,
    "subtract": pa.sub,
    "multiply": pa.mul,
    "divide": pa.div,
    "power": pa.pow,
    "float_power": pa.pow,
    "matmul": pa.matmul,
    "maximum": pa.maximum,
    "minimum": pa.minimum,
    "equal": pa.eq,
    "not_equal": pa.ne,
    "less": pa.lt,
    "less_equal": pa.le,
    "greater": pa.gt,
    "greater_equal": pa.ge,
}

_SAME_NAME = [
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "copysign",
    "cos",
    "cosh",
    "deg2rad",
    "exp",
    "exp2",
    "expm1",
    "hypot",
    "isfinite",
    "isinf",
    "isnan",
    "log",
    "log10",
    "log1p",
    "log2",
    "logaddexp",
    "logaddexp2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "nextafter",
    "rad2deg",
    "reciprocal",
    "signbit",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "tan",
    "tanh",
]

OPERATORS: dict[str, Callable[..., Any]] = {
    **TAKE_ANY_OPERAND,
    **{name: getattr(pa, name) for name in _SAME_NAME},
    **{
        f"arc{name}": getattr(pa, f"a{name}")
        for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2"]
    },
    **{name: _same_as_input(getattr(pa, name)) for name in ("ceil", "floor", "trunc")},
    **{
        name: ordering.comparison(TAKE_ANY_OPERAND[name])
        for name in ("less", "less_equal", "greater", "greater_equal")
    },
    "absolute": lambda x: x.clone() if x.dtype is pa.bool else x.abs(),
    "conjugate": lambda x: x.conj() if x.is_complex() else x.clone(),
    "degrees": pa.rad2deg,
    "divmod": lambda x, y: (_floor_divide(x, y), _remainder(x, y)),
    "floor_divide": _floor_divide,
    "fmax": ordering.choice(pa.fmax, pa.ge, skip_nan=True),
    "fmin": ordering.choice(pa.fmin, pa.le, skip_nan=True),
    "fmod": _zero_for_zero_divisor(pa.fmod),
    "heaviside": _heaviside,
    "matmul": _matmul,
    "maximum": ordering.maximum,
    "minimum": ordering.minimum,
    "remainder": _remainder,
    "fabs": pa.abs,
    "frexp": _frexp,
    "invert": operator.invert,
    "ldexp": pa.ldexp,
    "matvec": lambda A, x: _matmul(A, x.unsqueeze(-1)).squeeze(-1),
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "modf": _modf,
    "negative": pa.neg,
    "positive": pa.clone,
    "radians": pa.deg2rad,
    "rint": _rint,
    "sign": _sign,
    "vecdot": lambda x, y: _matmul(x.conj().unsqueeze(-2), y.unsqueeze(-1))[..., 0, 0],
    "vecmat": lambda x, A: _matmul(x.conj().unsqueeze(-2), A).squeeze(-2),
}

# The same, without the steps that only booleans, integers and complex numbers need.
ON_FLOATS: dict[str, Callable[..., Any]] = {**TAKE_ANY_OPERAND, "absolute": pa.abs}
