"""Splines in the B-spline basis."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.scipy._frame import holds_tensor
from pyautograd.scipy._mirror import original
from pyautograd.scipy._validation import validated
from pyautograd.scipy.interpolate._interpolant import (
    PlainConstructor,
    Spline,
    as_points,
    as_values,
    like,
)
from pyautograd.scipy.interpolate._operators import locate, solve_equations

_NAMED_ENDS = {None: [], "not-a-knot": [], "clamped": [(1, 0.0)], "natural": [(2, 0.0)]}


def basis(t: Tensor, k: int, points: Tensor, nu: int = 0) -> tuple[Tensor, Tensor]:
    """Derivative `nu` of the k + 1 B-splines that are not zero at each point, and their numbers."""
    first, points = locate(t[k : len(t) - k], points)[:, None], points[:, None]
    knots, zero = t[first + pa.arange(2 * k + 1)], pa.zeros_like(points)
    values = pa.where(points.isnan(), points.detach(), float(nu <= k))
    for degree in range(1, k + 1):  # the Cox-de Boor recurrence
        left, right = knots[:, k + 1 - degree : k + 1], knots[:, k + 1 : k + 1 + degree]
        empty = left == right
        scaled = pa.where(empty, 0, values / pa.where(empty, 1, right - left))
        if degree > k - nu:
            falling, rising = -degree * scaled, degree * scaled
        else:
            falling, rising = scaled * (right - points), scaled * (points - left)
        values = pa.cat([falling, zero], 1) + pa.cat([zero, rising], 1)
    return values, first + pa.arange(k + 1)


def _check_differentiable(spans: Any) -> None:
    if not spans.all():
        raise ValueError("The spline has repeated inner knots, and is not differentiable there.")


class BSpline(Spline):
    """`scipy.interpolate.BSpline`."""

    _kind = "BSpline"
    basis_element = PlainConstructor()
    design_matrix = PlainConstructor()
    from_power_basis = PlainConstructor()

    def __init__(self, t: Any, c: Any, k: int, extrapolate: Any = True, axis: int = 0) -> None:
        def check(c: Any, t: Any) -> None:
            original("scipy.interpolate.BSpline")(t, c, k, axis=axis)

        self._tensors, self._t = holds_tensor((t, c)), as_points(t).clone()
        self._c = validated(check, as_values(c), self._t).movedim(axis, 0)
        self.k, self.extrapolate, self.axis = operator.index(k), extrapolate, axis % self._c.ndim

    @classmethod
    def construct_fast(
        cls, t: Any, c: Any, k: int, extrapolate: Any = True, axis: int = 0
    ) -> BSpline:
        self = object.__new__(cls)
        self._tensors, self._t, self._c = holds_tensor((t, c)), as_points(t), as_values(c)
        self.k, self.extrapolate, self.axis = k, extrapolate, axis
        return self

    @property
    def t(self) -> Any:
        return self._shown(self._t)

    @property
    def tck(self) -> tuple[Any, Any, int]:
        return self.t, self.c, self.k

    def _arguments(self) -> tuple[Any, ...]:
        return self._t, self._c.movedim(0, self.axis), self.k, self.extrapolate, self.axis

    def _ends(self) -> tuple[Tensor, Tensor]:
        return self._t[self.k], self._t[-self.k - 1]

    def _extrapolated(self, points: Tensor, nu: int) -> Tensor:
        weights, numbers = basis(self._t, self.k, points, nu)
        c = self._c[numbers]
        return (like(weights, c) * c).sum(1)

    # SciPy pads the coefficients of a derivative or an antiderivative to the length of its knots.
    def _differentiated(self) -> BSpline:
        t, k = self._t, self.k
        if k == 0:
            raise ValueError("The order of a derivative must not exceed the spline's degree.")
        c = self._c[: len(t) - k - 1]
        spans = validated(_check_differentiable, t[k + 1 : -1] - t[1 : -k - 1])
        c = pa.cat([k * c.diff(dim=0) / like(spans, c), c.new_zeros((k, *c.shape[1:]))])
        return self._with(_t=t[1:-1], _c=c, k=k - 1)

    def _integrated(self) -> BSpline:
        t, k = self._t, self.k + 1
        c = (self._c[: len(t) - k] * like(t[k:] - t[:-k], self._c)).cumsum(0) / k
        c = pa.cat([pa.zeros_like(c[:1]), c, *[c[-1:]] * (k + 1)])
        return self._with(_t=pa.cat([t[:1], t, t[-1:]]), _c=c, k=k)

    def _integral(self, limits: Tensor, extrapolate: Any) -> Tensor:
        if not extrapolate:  # The spline then counts as zero outside its base interval.
            first, last = self._ends()
            limits = pa.where(limits < first, first, pa.where(limits > last, last, limits))
        return super()._integral(limits, extrapolate or True)


def _knots(x: Tensor, k: int, periodic: bool, has_conditions: bool) -> Tensor:
    middles = (x[:-1] + x[1:]) / 2
    if periodic:
        cycle = x[:-1] if k % 2 else pa.cat([x[:1], middles[:-1]])
        place = pa.arange(-k, len(x) + k)
        t = cycle[place % len(cycle)] + (place // len(cycle)) * (x[-1] - x[0])
        return pa.cat([t[: len(x) + k - 1], x[-1:], t[len(x) + k :]])
    if has_conditions:
        inner = x[1:-1]
    else:
        inner = x[k // 2 + 1 : -(k // 2 + 1)] if k % 2 else middles[k // 2 : -(k // 2)]
    return pa.cat([x[:1].expand(k + 1), inner, x[-1:].expand(k + 1)])


def fit(
    x: Tensor, y: Tensor, k: int, t: Any = None, ends: Any = ((), ()), periodic: bool = False
) -> tuple[Tensor, Tensor]:
    """The knots and coefficients through `y`. `ends` has the (order, value) pairs of each end."""
    if k == 0:
        return pa.cat([x, x[-1:]]), y
    if k == 1 and t is None:
        return pa.cat([x[:1], x, x[-1:]]), y
    t = _knots(x, k, periodic, any(ends)) if t is None else t
    zero = pa.zeros_like(y[:1])
    left, right = (
        [(*basis(t, k, point, order), value + zero) for order, value in conditions]
        for point, conditions in zip((x[:1], x[-1:]), ends, strict=True)
    )
    for order in range(1, k) if periodic else ():
        weights, numbers = basis(t, k, x[[0, -1]], order)
        left.append((pa.cat([weights[0], -weights[1]])[None], numbers.reshape(1, -1), zero))
    return t, solve_equations([*left, (*basis(t, k, x), y), *right])


def _check_fit(
    y: Any, x: Any, *rest: Any, orders: list[list[int]], has_knots: bool, **options: Any
) -> None:
    given = iter(rest)
    t = next(given) if has_knots else None
    if any(orders):
        options["bc_type"] = [[(order, next(given)) for order in end] or None for end in orders]
    original("scipy.interpolate.make_interp_spline")(x, y, t=t, **options)


def make_interp_spline(
    x: Any,
    y: Any,
    k: int = 3,
    t: Any = None,
    bc_type: Any = None,
    axis: int = 0,
    check_finite: bool = True,
) -> BSpline:
    """`scipy.interpolate.make_interp_spline`."""
    tensors, x, y = holds_tensor((x, y, t, bc_type)), as_points(x), as_values(y)
    knots = [] if t is None else [as_points(t).clone()]
    periodic = isinstance(bc_type, str) and bc_type == "periodic"
    if bc_type is None or isinstance(bc_type, str):
        bc_type = [None if periodic else bc_type] * 2
    ends = []
    for end in bc_type:
        if isinstance(end, str) and end not in _NAMED_ENDS:
            raise ValueError(f"Unknown boundary condition: {end!r}.")
        if end is None or isinstance(end, str):
            shape = y.movedim(axis, 0).shape[1:]
            end = [(order, y.new_full(shape, value)) for order, value in _NAMED_ENDS[end]]
        ends.append([(int(order), as_values(value)) for order, value in end])
    check = partial(
        _check_fit,
        orders=[[order for order, _ in end] for end in ends],
        has_knots=bool(knots),
        k=k,
        bc_type="periodic" if periodic else None,
        axis=axis,
        check_finite=check_finite,
    )
    y = validated(check, y, x, *knots, *[value for end in ends for _, value in end])
    t, c = fit(x, y.movedim(axis, 0), k, knots[0] if knots else None, ends, periodic)
    extrapolate = "periodic" if periodic and k > 1 else True
    spline = BSpline.construct_fast(t, c, k, extrapolate, axis % y.ndim)
    spline._tensors = tensors
    return spline
