"""The functions of `scipy.special` that are not ufuncs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import elementary
from pyautograd._densities.masking import violated
from pyautograd.scipy._frame import (
    NotCovered,
    Routine,
    as_double,
    differentiable,
    inexact,
)

FUNCTIONS: dict[str, Routine] = {}


def _function(routine: Routine) -> Routine:
    FUNCTIONS[routine.__name__] = differentiable("scipy.special")(routine)
    return routine


def _axes(axis: Any, ndim: int) -> tuple[int, ...]:
    axes = tuple(range(ndim) if axis is None else axis if np.iterable(axis) else [axis])
    for each in axes:
        if not -ndim <= each < ndim:
            raise np.exceptions.AxisError(each, ndim)
    return axes


@_function
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """`log(sum(b * exp(a)))`, without overflow."""
    a, *weights = map(pa.atleast_1d, inexact(a) if b is None else inexact(a, b))
    if return_sign and a.is_complex():
        raise NotCovered("return_sign=True and complex values")
    if not weights:
        axes = _axes(axis, a.ndim)
        result = a.logsumexp(axes, keepdims) if axes else a.clone()
        if not return_sign:
            return result
        return result, pa.where(result.isnan(), math.nan, (result != -math.inf).to(a.dtype))
    a, b = pa.broadcast_tensors(a, weights[0])
    axes = _axes(axis, a.ndim)
    if not axes:
        a, b, axes, keepdims = a[None], b[None], (0,), False
    counted = pa.where(b != 0, a.detach().real, -math.inf)
    shift = counted.logsumexp(axes, True).nan_to_num(0, 0, 0)
    # A term without weight adds nothing however large it is, but has a slope in its weight.
    overflows = (b == 0) & ~(a.real - shift < math.log(pa.finfo(a.dtype).max))
    total = (b * pa.where(overflows, 0.0, a - shift).exp()).sum(axes, keepdims)
    shift = shift.reshape(total.shape)
    return (total.abs().log() + shift, total.sign()) if return_sign else total.log() + shift


def _normalized(operator: Routine, x: Any, axis: Any) -> Tensor:
    (x,) = inexact(x)
    if x.is_complex():
        raise NotCovered("complex values")
    axes = _axes(axis, x.ndim)
    if len(axes) == 1:
        return operator(x, axes[0])
    last = tuple(range(-len(axes), 0))
    moved = x.movedim(axes, last)
    rows = moved.reshape((*moved.shape[: x.ndim - len(axes)], -1))
    return operator(rows, -1).reshape(moved.shape).movedim(last, axes)


@_function
def softmax(x: Any, axis: Any = None) -> Any:
    """`exp(x) / sum(exp(x))`."""
    return _normalized(pa.softmax, x, axis)


@_function
def log_softmax(x: Any, axis: Any = None) -> Any:
    """The logarithm of `softmax`."""
    return _normalized(pa.log_softmax, x, axis)


@_function
def multigammaln(a: Any, d: int) -> Any:
    """The logarithm of the gamma function of dimension `d`, for `a > (d - 1) / 2`."""
    if not np.isscalar(d) or math.floor(d) != d:
        raise ValueError("d should be a positive integer (dimension)")
    a = as_double(a)
    if violated(~(a <= (d - 1) / 2)):
        raise ValueError(f"condition a > 0.5 * (d-1) ({(d - 1) / 2}) not met")
    return elementary.multigammaln(a, int(d))
