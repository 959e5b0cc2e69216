"""Integrals by rules with fixed nodes, which are plain arithmetic on the samples."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities.masking import violated
from pyautograd.numpy import asarray
from pyautograd.scipy._frame import NotCovered, as_tensor, differentiable, inexact, require_default
from pyautograd.scipy._mirror import original
from pyautograd.scipy.integrate._calls import Call, public

_function = differentiable("scipy.integrate")


def _samples(y: Any, x: Any, dx: Any, axis: int) -> tuple[Tensor, Tensor]:
    """The samples and the widths of their intervals, along the last dimension."""
    y, spacing = inexact(y, dx if x is None else x)
    if not -y.ndim <= axis < y.ndim:
        raise np.exceptions.AxisError(axis, y.ndim)
    if spacing.ndim > (0 if x is None else 1):  # only a vector `x` lies along the axis
        spacing = spacing.reshape((1,) * (y.ndim - spacing.ndim) + tuple(spacing.shape))
        spacing = spacing.movedim(axis, -1)
    y = y.movedim(axis, -1)
    if x is None:
        return y, spacing.expand(*tuple(spacing.shape)[:-1], max(y.shape[-1] - 1, 0))
    if not spacing.ndim or spacing.shape[-1] != y.shape[-1]:
        raise ValueError("If given, length of x along axis must be the same as y.")
    return y, spacing[..., 1:] - spacing[..., :-1]


def _trapezoids(y: Tensor, widths: Tensor) -> Tensor:
    return widths * (y[..., 1:] + y[..., :-1]) / 2


def _parabola(near: Tensor, middle: Tensor, far: Tensor, width: Tensor, other: Tensor) -> Tensor:
    """The integral from `near` to `middle` of the parabola through three samples."""
    share = width / (width + other)
    bend = share * width / other
    return width / 6 * ((3 - share) * near + (3 + bend + share) * middle - bend * far)


def _parabolas(y: Tensor, widths: Tensor) -> Tensor:
    """Simpson's integral over each interval. An odd one at the end borrows the sample before."""
    count = y.shape[-1] - 1
    if count < 2:
        return _trapezoids(y, widths)
    left, middle, right = y[..., :-2:2], y[..., 1:-1:2], y[..., 2::2]
    first, second = widths[..., :-1:2], widths[..., 1::2]
    halves = [
        _parabola(left, middle, right, first, second),
        _parabola(right, middle, left, second, first),
    ]
    parts = pa.stack(halves, -1).flatten(-2)
    if count % 2 == 0:
        return parts
    last = _parabola(y[..., -1], y[..., -2], y[..., -3], widths[..., -1], widths[..., -2])
    return pa.cat([parts, last[..., None]], -1)


def _accumulated(y: Tensor, parts: Tensor, axis: int, initial: Any) -> Tensor:
    if not y.shape[-1]:
        raise ValueError("At least one point is required along `axis`.")
    totals = parts.cumsum(-1)
    if initial is not None:
        start = as_tensor(initial).to(totals.dtype)
        start = start.movedim(axis, -1) if start.ndim else start
        totals = pa.cat([start.expand(*tuple(totals.shape)[:-1], 1), totals + start], -1)
    return totals.movedim(-1, axis)


@_function
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    """The integral of samples by the trapezoidal rule."""
    return _trapezoids(*_samples(y, x, dx, axis)).sum(-1)


@_function
def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Any:
    """The integral of samples by Simpson's rule."""
    if x is None and as_tensor(dx).numel() > 1:  # SciPy broadcasts it against the result
        raise NotCovered("an array for dx")
    y, widths = _samples(y, x, dx, axis)
    if x is not None and y.shape[-1] > 2 and violated(widths != 0):
        raise NotCovered("a repeated x, through which no parabola passes,")
    return _parabolas(y, widths).sum(-1)


@_function
def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    """The integral up to each sample, by the trapezoidal rule."""
    if initial is not None and initial != 0:
        raise ValueError("`initial` must be `None` or `0`.")
    y, widths = _samples(y, x, dx, axis)
    return _accumulated(y, _trapezoids(y, widths), axis, None if initial is None else 0)


@_function
def cumulative_simpson(
    y: Any, *, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    """The integral up to each sample, by Simpson's rule."""
    y, widths = _samples(y, x, dx, axis)
    if x is not None and y.shape[-1] > 2 and violated(~(widths <= 0)):
        raise ValueError("Input x must be strictly increasing.")
    return _accumulated(y, _parabolas(y, widths), axis, initial)


@_function
def romb(y: Any, dx: Any = 1.0, axis: int = -1, show: bool = False) -> Any:
    """Romberg's integral of `2**k + 1` equally spaced samples."""
    require_default(show=(show, False))
    y, dx = inexact(y, dx)
    y = y.movedim(axis, -1)
    count = y.shape[-1] - 1
    if count < 1 or count & (count - 1):
        raise ValueError("Number of samples must be one plus a non-negative power of 2.")
    strides = [count >> level for level in range(count.bit_length())]
    row = [_trapezoids(y[..., ::stride], y.new_tensor(stride)).sum(-1) for stride in strides]
    for order in range(1, len(strides)):
        row = [b + (b - a) / (4**order - 1) for a, b in zip(row, row[1:], strict=False)]
    return row[0] * dx


@public
def fixed_quad(func: Callable[..., Any], a: Any, b: Any, args: Any = (), n: int = 5) -> Any:
    """The integral of a vectorised `func(x, *args)` by Gauss's rule of `n` nodes, and None."""
    call = Call("fixed_quad", a, b, args)
    nodes, weights = map(as_tensor, original("scipy.special.roots_legendre")(n))
    a, b = inexact(a, b)
    if violated(~(a.isinf() | b.isinf())):
        raise ValueError("Gaussian quadrature is only available for finite limits.")
    x = (b - a) * (nodes + 1) / 2 + a
    samples = func(x if call.tensors else asarray(x), *args)
    call.returns_tensors |= isinstance(samples, Tensor)
    return call.result((b - a) / 2 * (weights * as_tensor(samples)).sum(-1)), None
