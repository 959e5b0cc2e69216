"""`quad` and `quad_vec`. A derivative is the integral of the integrand's, with the limits'."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.ndarray import has_derivative
from pyautograd._C.dispatch.primitive import INPUTS, Primitive
from pyautograd.scipy._closures import Callback
from pyautograd.scipy._fields import (
    Field,
    joined,
    jvp_rule,
    numerically,
    or_zeros,
    refuse_constants,
    vanishing,
    vjp_rule,
)
from pyautograd.scipy._frame import NotCovered, as_double, require_default
from pyautograd.scipy._mirror import original
from pyautograd.scipy.integrate._calls import (
    Call,
    Primal,
    any_varies,
    offset,
    public,
    refusal,
    setting,
)
from pyautograd.scipy.integrate._crossings import (
    ACROSS_KINKS,
    THIRD_ORDER,
    UNTIMED_JUMP,
    all_sides,
    delay_to_root,
    find_crossings,
    first_order,
    inner_point,
    rate_of,
    side_of,
)

_MOST_SEPARATE = 64  # elements that each get their own `quad`, and so their own tolerance
_NEGLIGIBLE = 1e-100  # of an integrand's largest value
_NOTHING = np.zeros(0)


class _Integrate(Primal):
    """Of `(limits, p, c)`: the integral, its error, its pieces' inner ends, and `all_sides`."""

    def __init__(self, field: Field, is_scalar: bool, options: dict[str, Any]) -> None:
        super().__init__(field.callback.user)
        self.field, self.is_scalar, self.options = field, is_scalar, options

    def compute(self, *vectors: np.ndarray) -> Any:
        limits, p, c = vectors
        bound, seen = self.field.bind(p, c, 0), []

        def integrand(t: float) -> Any:
            seen.append(t)
            value = bound(t, _NOTHING)
            return value.item() if self.is_scalar else value.reshape(self.field.callback.shape)

        value, error, *report = original(self.user)(
            integrand, *limits, full_output=True, **self.options
        )
        if self.is_scalar:
            failure = report[1] if len(report) > 1 else None
        else:
            failure = None if report[0].success else report[0].message
        if not seen:  # the limits are equal, and their derivatives need the integrand
            integrand(limits[0])
        grid = np.unique(seen)[:: 1 if limits[1] >= limits[0] else -1]
        found, skips_kinks = find_crossings(self.field, lambda t: _NOTHING, grid, p, c, 0.0)
        if found and self.field.callback.reads_time:
            failure = UNTIMED_JUMP
        switches = tuple(index for each in found for index in each.switches)
        ends = np.array([limits[0], *(t for each in found for t in each[:2]), limits[1]])
        if self.field.callback.has_switches:
            switch = self.field.switches.bind(p, c, 0)
            for end, piece in ((0, ends[:2].copy()), (-1, ends[-2:].copy())):
                if np.isfinite(ends[end]):
                    inner = inner_point(switch, lambda t: _NOTHING, ends[end], _NOTHING, piece)
                    ends[end] = inner[0]
        results = np.asarray(value), np.asarray(error), ends, all_sides(found, 1 + len(p))
        return results, (failure, switches, skips_kinks, tuple(np.isfinite(limits))), report

    def _without_overflow(self, field: Field, limits: Any, x: Any, p: Any, c: Any) -> Any:
        """Far in a tail such as that of `1 / (1 + exp(t / k))`, a slope is `inf / inf` for zero."""
        bound, original_at = field.bind(p, c, len(x)), self.field.bind(p, c, 0)

        def size_at(t: float) -> float:
            return np.abs(original_at(t, _NOTHING)).max()

        @cache
        def floor() -> float:
            low, high = sorted(limits)
            centre = next((end for end in (low, high) if np.isfinite(end)), 0.0)
            offsets = np.outer([-1, 1], np.logspace(-30, 30, 61)).ravel()
            sizes = [size_at(t) for t in centre + offsets if low < t < high]
            return _NEGLIGIBLE * max(filter(np.isfinite, sizes), default=0)

        def integrand(t: float) -> np.ndarray:
            value = bound(t, x)
            is_lost = not np.isfinite(value).all() and size_at(t) < floor()
            return np.zeros_like(value) if is_lost else value

        return integrand

    def derivative(self, field: Field, limits: Any, x: Any, p: Any, c: Any) -> np.ndarray:
        """The integral of a derived field, to the relative tolerance however small it is."""
        bound, options = self._without_overflow(field, limits, x, p, c), dict(self.options)
        low, high = sorted(limits)
        options["points"] = [t for t in options["points"] or () if low < t < high] or None
        options["epsrel"] = max(options["epsrel"], 1e-13)
        has_weight = options.get("weight") is not None
        integrand = cache(bound)
        inside = (low + high) / 2 if np.isfinite(high - low) else np.clip(0.3, low + 1, high - 1)
        size = len(integrand(inside))
        if size > _MOST_SEPARATE and not has_weight:
            shared = {name: options[name] for name in ("epsrel", "points")}
            value, _, report = original("scipy.integrate.quad_vec")(
                bound, *limits, norm="max", workers=map, full_output=True, **shared
            )
            if report.status not in (0, 2):  # 2: it is exact up to rounding
                raise self._fail(report.message)
            return value
        if not self.is_scalar:
            options = {name: options[name] for name in ("epsrel", "points")} | {"limit": 500}
        if not has_weight:
            options["epsabs"] = 0
        return np.array([self._element(integrand, i, limits, options) for i in range(size)])

    def _element(self, integrand: Any, index: int, limits: Any, options: dict[str, Any]) -> float:
        quad, options = original("scipy.integrate.quad"), {**options, "full_output": True}
        value, error, _, *failure = quad(lambda t: integrand(t)[index], *limits, **options)
        if failure:  # An integral that cancels cannot meet a relative tolerance.
            coarse = options | {"epsrel": 1e-2}
            size, _, _, *diverges = quad(lambda t: abs(integrand(t)[index]), *limits, **coarse)
            if diverges or not error <= 100 * options["epsrel"] * size:
                raise self._fail(failure[0])
        return value

    def _fail(self, reason: str) -> RuntimeError:
        return RuntimeError(f"{self.user} could not integrate its derivative: {reason}")


class _Integral(Primitive):
    """Of `(limits, x, p, c)`: the integral of a field over its time, between constant limits.

    A fifth operand stands in for the value, where only the derivatives are wanted.
    """

    name = "quad"
    saves = INPUTS

    def kernel(self, params: tuple[_Integrate, Field], *operands: np.ndarray) -> np.ndarray:
        if len(operands) > 4:
            return operands[4].copy()
        return numerically(lambda *vectors: params[0].derivative(params[1], *vectors), *operands)

    def vjp(self, call: Any, grad: Tensor) -> Any:
        (integrate, field), (limits, x, p, c) = call.params, [call.input(i) for i in range(4)]
        refuse_constants(field.callback, call.needs(3), c)
        n = x.shape[-1]
        derived = field.derive(vjp_rule, False, n)
        grads = self(limits, joined(x, grad), p, c, params=(integrate, derived))
        return None, grads[..., 1 : n + 1], grads[..., n + 1 :]

    def jvp(self, call: Any, *tangents: Tensor | None) -> Tensor:
        (integrate, field), (limits, x, p, c) = call.params, [call.input(i) for i in range(4)]
        refuse_constants(field.callback, tangents[3] is not None, c)
        direction = or_zeros([None, *tangents[1:3]], [limits[..., :1], x, p])
        derived = field.derive(jvp_rule, False, x.shape[-1])
        return self(limits, joined(x, *direction), p, c, params=(integrate, derived))


_INTEGRAL = _Integral()


class _ProductOfZeros(Primitive):
    """Of two zeros that have derivatives. Its own first derivative is zero even if theirs is not
    finite, as that of `sqrt(b - x)` is at the limit `b`, so they are reached only for a second.
    """

    name = "quad_second_order"
    saves = INPUTS
    broadcasts = True

    def kernel(self, params: None, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first * second

    def vjp(self, call: Any, grad: Tensor) -> Any:
        first, second = call.input(0), call.input(1)
        if not (has_derivative(first) or has_derivative(second)):
            return None, None
        return grad * second, grad * first

    def jvp(self, call: Any, *tangents: Tensor | None) -> Tensor:
        zeros = call.input(0), call.input(1)
        if not any(map(has_derivative, zeros)):
            return (zeros[0] * zeros[1]).detach()
        first, second = or_zeros(tangents, zeros)
        return first * zeros[1] + zeros[0] * second


_PRODUCT_OF_ZEROS = _ProductOfZeros()


def _sliver(field: Field, t: Tensor, delay: Tensor, p: Tensor, c: Tensor) -> Tensor:
    """The integral from `t` over a `delay` that is zero but has derivatives."""
    if field.callback.reads_time:
        width, height = first_order(field, delay), field(t, c[:0], p, c)
    else:
        width, height = delay + vanishing(delay, 3, THIRD_ORDER), field(t + delay / 2, c[:0], p, c)
    return width * height.detach() + _PRODUCT_OF_ZEROS(width, offset(height))


def _with_derivatives(
    integrate: _Integrate, a: Tensor, b: Tensor, p: Tensor, c: Tensor
) -> tuple[Tensor, Tensor]:
    field, limits, nothing = integrate.field, pa.stack([a, b]), c[:0]
    value, error, inner, sides = integrate(limits, p, c)
    cuts = inner[1:-1].reshape(-1, 2)
    failure, switches, skips_kinks, are_finite = integrate.outline[0]
    if failure is not None:
        message = f"{integrate.user} failed, so it has no derivative: {failure}"
        return value + refusal(1, message, limits, p), error
    if integrate.options.get("weight") is not None and (switches or has_derivative(limits)):
        raise NotCovered("a weight, and a limit or a branch that moves,")
    zeros = pa.zeros_like(value).reshape(-1)
    ends = pa.cat([limits[:1], cuts.reshape(-1), limits[1:]]).detach().reshape(-1, 2)
    total = zeros
    for pair in ends:
        total = total + _INTEGRAL(pair, nothing, p, c, zeros, params=(integrate, field))
    for sign, limit, at, is_finite in zip((-1, 1), (a, b), (0, -1), are_finite, strict=True):
        if is_finite and has_derivative(limit):
            total = total + sign * _sliver(field, inner[at], offset(limit), p, c)
    for pair, switch in zip(sides, switches, strict=True):
        (before, _, near), after = side_of(pair[0], p), pair[1, 0]

        def residual(delay: Tensor, t: Any = before, p: Any = near, at: int = switch) -> Tensor:
            return field.switches(t + delay, nothing, p, c)[at]

        rate = rate_of(field.switches, before, nothing, nothing, near, c)[switch]
        delay = delay_to_root(residual, rate)
        total = total + _sliver(field, before, delay, near, c)
        total = total - _sliver(field, after, delay, near, c)
    if skips_kinks:
        total = total + refusal(2, ACROSS_KINKS, p)
    return value + total.reshape(value.shape), error


def _recorded(
    call: Call, function: Any, a: Any, b: Any, args: Any, is_scalar: bool, options: dict[str, Any]
) -> tuple[Any, ...]:
    callback = Callback(lambda t, _: function(t, *args), call.user, call.tensors)
    field = Field(callback)
    runs: dict[tuple[int, int], _Integrate] = {}  # a recorder hears the last one a second time
    a, b = (as_double(limit).reshape(()).clone() for limit in (a, b))

    def run(p: Tensor, c: Tensor) -> tuple[Any, ...]:
        integrate = runs.setdefault((len(p), len(c)), _Integrate(field, is_scalar, options))
        return *_with_derivatives(integrate, a, b, p, c), *integrate.report

    found = callback.settle(run)
    call.returns_tensors |= callback.returns_tensors
    return found


def _points(points: Any) -> list[float] | None:
    return None if points is None else np.ravel(setting(points)).tolist()


@public
def quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    full_output: Any = 0,
    epsabs: float = 1.49e-08,
    epsrel: float = 1.49e-08,
    limit: int = 50,
    points: Any = None,
    weight: str | None = None,
    wvar: Any = None,
    wopts: Any = None,
    maxp1: int = 50,
    limlst: int = 50,
    complex_func: bool = False,
) -> Any:
    """The integral of `func(x, *args)` from `a` to `b`, and an estimate of its error."""
    args = args if isinstance(args, tuple) else (args,)
    call = Call("quad", a, b, args, wvar)
    options = setting(
        {"epsabs": epsabs, "epsrel": epsrel, "limit": limit, "points": _points(points)}
        | {"weight": weight, "wvar": wvar, "wopts": wopts, "maxp1": maxp1, "limlst": limlst}
    )

    def by_scipy() -> Any:
        given = (call.for_scipy(func, args), ()) if callable(func) else (func, call.plain(args))
        return original(call.user)(
            given[0],
            *call.plain((a, b)),
            given[1],
            full_output,
            complex_func=complex_func,
            **options,
        )

    def recorded() -> Any:
        require_default(complex_func=(complex_func, False))
        if any_varies(wvar) or not callable(func):
            raise NotCovered("a wvar that varies" if callable(func) else "a LowLevelCallable")
        found = _recorded(call, func, a, b, args, True, options)
        if len(found) > 3 and not full_output:
            warnings.warn(found[3], original("scipy.integrate.IntegrationWarning"), stacklevel=4)
        return found if full_output else found[:2]

    value, error, *report = call.run(by_scipy, recorded)
    return call.result(value), call.result(error), *report


@public
def quad_vec(
    f: Callable[..., Any],
    a: Any,
    b: Any,
    epsabs: float = 1e-200,
    epsrel: float = 1e-08,
    norm: Any = "2",
    cache_size: float = 100e6,
    limit: int = 10000,
    workers: Any = 1,
    points: Any = None,
    quadrature: str | None = None,
    full_output: bool = False,
    *,
    args: Any = (),
) -> Any:
    """The integral of an array `f(x, *args)` from `a` to `b`, and an estimate of its error."""
    args = args if isinstance(args, tuple) else (args,)
    call = Call("quad_vec", a, b, args)
    options = setting(
        {"epsabs": epsabs, "epsrel": epsrel, "norm": norm, "cache_size": cache_size}
        | {"limit": limit, "points": _points(points), "quadrature": quadrature}
    )

    def by_scipy() -> Any:
        limits, given = call.plain((a, b)), options | {"workers": workers, "full_output": True}
        if workers == 1:
            return original(call.user)(call.for_scipy(f, args), *limits, **given)
        # Other processes need the function as it is, and what it closes over shows only here.
        call.for_scipy(f, args)(float(np.clip(0.3, *sorted(limits))))
        return original(call.user)(f, *limits, args=call.plain(args), **given)

    def recorded() -> Any:
        require_default(workers=(workers, 1))
        # With `workers=1` SciPy still calls `multiprocessing`, which `compile` does not capture.
        return _recorded(call, f, a, b, args, False, options | {"workers": map})

    value, error, report = call.run(by_scipy, recorded)
    return call.result(value), call.result(error), *([report] if full_output else [])
