"""Elementwise functions that are not ufuncs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._special import OPERATORS as SPECIAL
from pyautograd.numpy._routines import ordering
from pyautograd.numpy._routines.conversion import (
    NotCovered,
    Operand,
    as_operand,
    as_tensor,
    cast,
    inexact,
    narrowest_inexact,
    promoted,
    require_cast,
)
from pyautograd.numpy._routines.functions import implements

_INTEGERS = (pa.uint8, pa.int8, pa.int16, pa.int32, pa.int64)


@implements("where")
def where(condition: Tensor, *choices: Operand) -> Any:
    if not choices:
        return pa.nonzero(condition, as_tuple=True)
    if len(choices) != 2:
        raise ValueError("np.where takes both of x and y, or neither.")
    return pa.where(condition.bool(), *promoted(*choices))


@implements("select")
def select(condlist: list[Tensor], choicelist: list[Operand], default: Operand = 0) -> Tensor:
    result, *choices = promoted(default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = pa.where(condition, choice, result)
    return result


@implements("piecewise")
def piecewise(x: Tensor, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Tensor:
    conditions = cast(condlist, pa.bool)
    masks = list(conditions if conditions.ndim > x.ndim else conditions.reshape(1, *x.shape))
    if len(funclist) == len(masks) + 1:
        masks.append(~pa.stack(masks).any(0))
    result = pa.zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        result[mask] = cast(piece(x[mask], *args, **kwargs) if callable(piece) else piece, x.dtype)
    return result


@implements("clip")
def clip(
    a: Operand,
    a_min: Operand = None,
    a_max: Operand = None,
    out: None = None,
    *,
    min: Operand = None,
    max: Operand = None,
    dtype: pa.dtype | None = None,
    casting: str = "same_kind",
) -> Tensor:
    if (min is not None or max is not None) and (a_min is not None or a_max is not None):
        raise ValueError("np.clip takes either a_min and a_max, or min and max.")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if dtype is not None:
        require_cast(
            promoted(*(x for x in (a, low, high) if x is not None))[0].dtype, dtype, casting
        )
        a, low, high = (x if x is None else cast(x, dtype) for x in (a, low, high))
    if isinstance(a, Tensor) and a.dtype in _INTEGERS:  # A bound beyond the dtype bounds nothing.
        low = None if type(low) is int and low <= pa.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= pa.iinfo(a.dtype).max else high
    if low is None and high is None:
        return as_tensor(a).clone()
    a, *bounds = promoted(a, *(bound for bound in (low, high) if bound is not None))
    if a.is_complex():
        a = a if low is None else ordering.maximum(a, bounds[0])
        return a if high is None else ordering.minimum(a, bounds[-1])
    return a.clamp(None if low is None else bounds[0], None if high is None else bounds[-1])


@implements("round", "around")
def round(a: Tensor, decimals: int = 0, out: None = None) -> Tensor:
    if a.is_complex():
        return pa.complex(round(a.real, decimals), round(a.imag, decimals))
    if a.dtype not in _INTEGERS:
        return narrowest_inexact(a).round(decimals=decimals)
    return a.clone() if decimals >= 0 else round(a.double(), decimals).to(a.dtype)


@implements("fix")
def fix(x: Tensor, out: None = None) -> Tensor:
    return x.trunc() if x.is_floating_point() else x.clone()


@implements("nan_to_num")
def nan_to_num(
    x: Tensor,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Tensor:
    if copy:
        return pa.nan_to_num(x, nan, posinf, neginf)
    if x.is_leaf and x.requires_grad and pa.is_grad_enabled():
        raise NotCovered("copy=False on a leaf")
    return x.copy_(pa.nan_to_num(x.clone(), nan, posinf, neginf))  # The derivative reads the clone.


@implements("real")
def real(val: Tensor) -> Tensor:
    return val.real


@implements("imag")
def imag(val: Tensor) -> Tensor:
    return val.imag if val.is_complex() else pa.zeros_like(val)


@implements("angle")
def angle(z: Tensor, deg: bool = False) -> Tensor:
    z = inexact(z) if z.dtype is pa.bool else narrowest_inexact(z)
    radians = (
        z.angle() if z.is_complex() else z.angle().masked_fill(z.signbit() & (z == 0), math.pi)
    )
    return pa.rad2deg(radians) if deg else radians


@implements("sinc")
def sinc(x: Tensor) -> Tensor:
    return pa.sinc(inexact(x))


with np.errstate(invalid="ignore"):  # NaN in NumPy 2.4, and inf in 2.6
    _I0_OF_INFINITY = float(np.i0(np.inf))


@implements("i0")
def i0(x: Tensor) -> Tensor:
    return pa.where(x.isinf(), _I0_OF_INFINITY, SPECIAL["i0"](inexact(x)))


@implements("isreal")
def isreal(x: Tensor) -> Tensor:
    return pa.isreal(x)


@implements("iscomplex")
def iscomplex(x: Tensor) -> Tensor:
    return ~pa.isreal(x)


@implements("isposinf")
def isposinf(x: Tensor, out: None = None) -> Tensor:
    return pa.isposinf(x)


@implements("isneginf")
def isneginf(x: Tensor, out: None = None) -> Tensor:
    return pa.isneginf(x)


@implements("isclose")
def isclose(
    a: Operand, b: Operand, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Tensor:
    a, b = map(inexact, promoted(a, b))
    margin = as_operand(atol) + as_operand(rtol) * b.abs()
    close = (((a - b).abs() <= margin) & b.isfinite()) | (a == b)
    return close | (a.isnan() & b.isnan()) if equal_nan else close


@implements("allclose")
def allclose(
    a: Operand, b: Operand, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


@implements("array_equal")
def array_equal(a1: Operand, a2: Operand, equal_nan: bool = False) -> bool:
    a, b = promoted(as_tensor(a1), as_tensor(a2))
    if a.shape != b.shape:
        return False
    return bool(((a == b) | (a.isnan() & b.isnan()) if equal_nan else a == b).all())
