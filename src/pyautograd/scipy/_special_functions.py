"""The functions of `scipy.special` that are not ufuncs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor, _special
from pyautograd._C.api.ndarray import has_derivative
from pyautograd._C.ops.pointwise.transcendental import POLYGAMMA
from pyautograd._densities import elementary
from pyautograd._densities.masking import piecewise, violated
from pyautograd._special import bessel, call, gamma
from pyautograd.numpy._routines.conversion import wrap_axes
from pyautograd.scipy._frame import (
    NotCovered,
    Routine,
    as_double,
    as_tensor,
    differentiable,
    inexact,
    require_default,
)

FUNCTIONS: dict[str, Routine] = {}


def _function(routine: Routine) -> Routine:
    FUNCTIONS[routine.__name__] = differentiable("scipy.special")(routine)
    return routine


@_function
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """`log(sum(b * exp(a)))`, without overflow."""
    a, *weights = map(pa.atleast_1d, inexact(a) if b is None else inexact(a, b))
    if return_sign and a.is_complex():
        raise NotCovered("return_sign=True and complex values")
    if not weights:
        axes = wrap_axes(axis, a.ndim)
        result = a.logsumexp(axes, keepdims) if axes else a.clone()
        if not return_sign:
            return result
        return result, pa.where(result.isnan(), math.nan, (result != -math.inf).to(a.dtype))
    a, b = pa.broadcast_tensors(a, weights[0])
    axes = wrap_axes(axis, a.ndim)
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
    axes = wrap_axes(axis, x.ndim)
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
    if np.ndim(d) or math.floor(d) != d:
        raise ValueError("d should be a positive integer (dimension)")
    a = as_double(a)
    if violated(~(a <= (d - 1) / 2)):
        raise ValueError(f"condition a > 0.5 * (d-1) ({(d - 1) / 2}) not met")
    return a.mvlgamma(int(d))


def _order(n: Any) -> Tensor:
    if has_derivative(n):
        raise NotCovered("an order that is being differentiated")
    return as_tensor(n)


@_function
def polygamma(n: Any, x: Any) -> Any:
    """The `n`-th derivative of `digamma`."""
    n = _order(n).double()
    if violated((n >= 0) & (n == n.floor())):
        raise NotCovered("an order that is negative or not whole")
    return POLYGAMMA(as_double(x), n)


@_function
def zeta(x: Any, q: Any = None, out: Any = None) -> Any:
    """Hurwitz's zeta function, differentiable in `q`."""
    require_default(out=(out, None))
    if q is None:
        raise NotCovered("q=None")
    return gamma.zeta(*inexact(x, q))


def _or_zero(defined: Tensor, formula: Routine, *operands: Tensor) -> Tensor:
    return piecewise(defined, formula, lambda *_: 0.0, *operands)


@_function
def comb(N: Any, k: Any, *, exact: bool = False, repetition: bool = False) -> Any:
    """The number of ways to choose `k` of `N` things, continued to real numbers."""
    require_default(exact=(exact, False))
    N, k = inexact(N, k)
    if repetition:
        return call("binom", pa.where((N == 0) & (k == 0), N, N + k - 1), k)
    return _or_zero((k <= N) & (k >= 0), _special.OPERATORS["binom"], N, k)


@_function
def perm(N: Any, k: Any, exact: bool = False) -> Any:
    """The number of ways to arrange `k` of `N` things, continued to real numbers."""
    require_default(exact=(exact, False))
    N, k = inexact(N, k)
    return _or_zero((k <= N) & (k >= 0), lambda N, k: call("poch", N - k + 1, k), N, k)


@_function
def factorial(n: Any, exact: bool = False, extend: str = "zero") -> Any:
    """`gamma(n + 1)`, and zero for a negative `n`."""
    require_default(exact=(exact, False), extend=(extend, "zero"))
    n = as_double(n)
    return _or_zero(~(n < 0), lambda n: call("gamma", n + 1), n)


@_function
def lambertw(z: Any, k: Any = 0, tol: float = 1e-8) -> Any:
    """Branch `k` of the inverse of `w * exp(w)`. The result is complex."""
    if np.ndim(k) or np.ndim(tol):
        raise NotCovered("an array for k or tol")
    return _special.elementary.lambertw(as_tensor(z).to(pa.complex128), params=(int(k), float(tol)))


@_function
def sinc(x: Any) -> Any:
    """`sin(pi * x) / (pi * x)`."""
    return inexact(x)[0].sinc()


@_function
def softplus(x: Any, **kwargs: Any) -> Any:
    """`log(1 + exp(x))`."""
    if kwargs:
        raise NotCovered(f"the argument {min(kwargs)!r}")
    return elementary.softplus(*inexact(x))


def _spherical(kind: str) -> None:
    def function(n: Any, z: Any, derivative: bool = False) -> Any:
        """A spherical Bessel function of whole order, or its derivative."""
        n, (z,) = _order(n).long(), inexact(z)
        return bessel.spherical_slope(kind, n, z) if derivative else bessel.SPHERICAL[kind](n, z)

    function.__name__ = f"spherical_{kind}"
    _function(function)


for _kind in bessel.SPHERICAL:
    _spherical(_kind)
