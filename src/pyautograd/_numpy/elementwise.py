"""Elementwise functions that are not ufuncs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._numpy.conversion import as_tensor, cast, inexact, promoted
from pyautograd._numpy.functions import implements
from pyautograd._numpy.special import OPERATORS as SPECIAL


@implements("where")
def where(condition: Tensor, *choices: Any) -> Any:
    if not choices:
        return pa.nonzero(condition, as_tuple=True)
    if len(choices) != 2:
        raise ValueError("np.where takes both of x and y, or neither.")
    return pa.where(condition.bool(), *promoted(*choices))


@implements("select")
def select(condlist: list[Tensor], choicelist: Sequence[Any], default: Any = 0) -> Tensor:
    result, *choices = promoted(default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = pa.where(condition, choice, result)
    return result


@implements("piecewise")
def piecewise(x: Tensor, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Tensor:
    masks = list(cast(condlist, pa.bool).reshape(-1, *x.shape))
    if len(funclist) == len(masks) + 1:
        masks.append(~pa.stack(masks).any(0))
    result = pa.zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        result[mask] = cast(piece(x[mask], *args, **kwargs) if callable(piece) else piece, x.dtype)
    return result


@implements("clip")
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: None = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Tensor:
    if (min is not None or max is not None) and (a_min is not None or a_max is not None):
        raise ValueError("np.clip takes either a_min and a_max, or min and max.")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if low is None:
        return as_tensor(a).clone() if high is None else pa.clamp_max(*promoted(a, high))
    return pa.clamp_min(*promoted(a, low)) if high is None else pa.clamp(*promoted(a, low, high))


@implements("round", "around")
def round(a: Tensor, decimals: int = 0, out: None = None) -> Tensor:
    if a.is_complex():
        return pa.complex(round(a.real, decimals), round(a.imag, decimals))
    if a.is_floating_point():
        return a.round(decimals=decimals)
    return a.clone() if decimals >= 0 else round(a.double(), decimals).to(a.dtype)


@implements("fix")
def fix(x: Tensor, out: None = None) -> Tensor:
    return x.trunc()


@implements("nan_to_num")
def nan_to_num(
    x: Tensor,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Tensor:
    result = pa.nan_to_num(x, nan, posinf, neginf)
    return result if copy else x.copy_(result)


@implements("real")
def real(val: Tensor) -> Tensor:
    return val.real


@implements("imag")
def imag(val: Tensor) -> Tensor:
    return val.imag if val.is_complex() else pa.zeros_like(val)


@implements("angle")
def angle(z: Tensor, deg: bool = False) -> Tensor:
    radians = pa.angle(inexact(z))
    return pa.rad2deg(radians) if deg else radians


@implements("sinc")
def sinc(x: Tensor) -> Tensor:
    return pa.sinc(inexact(x))


@implements("i0")
def i0(x: Tensor) -> Tensor:
    return SPECIAL["i0"](inexact(x))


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
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    a, b = map(inexact, promoted(a, b))
    return pa.isclose(a, b, rtol, atol, equal_nan)


@implements("allclose")
def allclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


@implements("array_equal")
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    a, b = promoted(as_tensor(a1), as_tensor(a2))
    if a.shape != b.shape:
        return False
    return bool(((a == b) | (a.isnan() & b.isnan()) if equal_nan else a == b).all())
