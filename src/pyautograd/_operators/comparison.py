"""Comparisons and tests of values that are composed from the core's."""

from __future__ import annotations

import math

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._operators._arguments import (
    as_inexact,
    require_real,
    require_same_dtype,
)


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
