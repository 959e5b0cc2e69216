"""Lookup tables of one variable and on a grid."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.scipy._frame import NotCovered, as_tensors, differentiable, holds_tensor
from pyautograd.scipy._mirror import call_plain, original
from pyautograd.scipy._validation import validated
from pyautograd.scipy.interpolate._bsplines import BSpline, basis, fit
from pyautograd.scipy.interpolate._interpolant import (
    Interpolant,
    as_points,
    as_values,
    like,
    placed,
)
from pyautograd.scipy.interpolate._operators import locate

_DEGREES = {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3, "quintic": 5}
_GRID_METHODS = ("linear", "nearest", "slinear", "cubic", "quintic")


def _check_bounds(points: Any, ends: Any, allows_nan: bool) -> None:
    outside = (points < ends[0]) | (points > ends[1]) | (np.isnan(points) & (not allows_nan))
    if outside.any():
        raise ValueError(
            f"The point {points[outside][0]} is out of bounds: the interpolation range is "
            f"[{ends[0]}, {ends[1]}]. Pass bounds_error=False to fill or extrapolate."
        )


def _within(x: Tensor, points: Tensor, allows_nan: bool) -> Tensor:
    return validated(partial(_check_bounds, allows_nan=allows_nan), points, x[[0, -1]])


def _nearest(x: Tensor, points: Tensor, side: str = "left") -> Tensor:
    """The nearest of `x` to each point. Of two that are as near, it is the one on `side`."""
    if len(x) == 1:
        return locate(x, points)
    piece = locate(x, points)
    middle = x[piece] / 2 + x[piece + 1] / 2
    return piece + ~(points <= middle if side == "left" else points < middle)


class interp1d(Interpolant):
    """`scipy.interpolate.interp1d`."""

    _kind = "interp1d"

    def __init__(
        self,
        x: Any,
        y: Any,
        kind: str | int = "linear",
        axis: int = -1,
        copy: bool = True,
        bounds_error: bool | None = None,
        fill_value: Any = math.nan,
        assume_sorted: bool = False,
    ) -> None:
        def check(y: Any, x: Any) -> None:
            original("scipy.interpolate.interp1d")(x, y, kind, axis, assume_sorted=assume_sorted)

        self._tensors, x = holds_tensor((x, y)), as_points(x)
        y = validated(check, as_values(y), x).movedim(axis, 0)
        order = pa.arange(len(x)) if assume_sorted else x.argsort(stable=True)
        self._x, self._y, self._method, self.axis = x[order], y[order], kind, axis % y.ndim
        self.bounds_error, self.fill_value = bounds_error, fill_value
        degree = _DEGREES.get(kind) if isinstance(kind, str) else kind
        self._spline = None
        if degree is not None:
            self._spline = BSpline.construct_fast(*fit(self._x, self._y, degree), degree)

    @property
    def x(self) -> Any:
        return self._shown(self._x)

    @property
    def y(self) -> Any:
        return self._shown(self._y.movedim(0, self.axis))

    @property
    def fill_value(self) -> Any:
        return self._fill_value

    @fill_value.setter
    def fill_value(self, value: Any) -> None:
        extrapolates = isinstance(value, str) and value == "extrapolate"
        if extrapolates and self.bounds_error:
            raise ValueError("Cannot extrapolate and raise at the same time.")
        fills: list[Any]
        if extrapolates:
            fills = [math.nan if self._method == end else None for end in ("previous", "next")]
        else:
            pair = value if isinstance(value, tuple) and len(value) == 2 else (value, value)
            fills = [as_values(math.nan if fill is None else fill).clone() for fill in pair]
            shape = self._y.shape[1:]
            if any(np.broadcast_shapes(f.shape, shape or (1,)) != (shape or (1,)) for f in fills):
                raise ValueError(f"fill_value must broadcast to the shape {tuple(shape)}.")
        if self.bounds_error is None:
            self.bounds_error = not extrapolates
        self._fill_value, self._fills = value, fills
        self._tensors = self._tensors or holds_tensor(value)

    def _arguments(self) -> tuple[Any, ...]:
        return self.x, self.y, self._method, self.axis, True, self.bounds_error, self.fill_value

    def _extrapolated(self, points: Tensor) -> Tensor:
        x, y, kind = self._x, self._y, self._method
        if self._spline is not None:
            return self._spline._extrapolated(points, 0)
        if len(x) == 1:
            return y[locate(x, points)]
        if kind in ("nearest", "nearest-up"):
            return y[_nearest(x, points, "left" if kind == "nearest" else "right")]
        if kind == "next":
            return y[locate(x, points, "left") + ~(points <= x[0])]
        piece = locate(x, points)
        if kind == "previous":
            return y[piece + ~(points < x[-1])]
        start, end, low, high = x[piece], x[piece + 1], y[piece], y[piece + 1]
        share = (points - start) / pa.where(start == end, 1, end - start)
        share = like(pa.where((start == end) & (points == end), 1, share), low)
        values = low + (high - low) * share
        # A knot keeps its value beside one that is missing or infinite.
        at_knot = pa.where(share == 0, low, pa.where(share == 1, high, values))
        return pa.where(values.isnan(), at_knot, values)

    def _evaluate(self, x: Any) -> Tensor:
        x = as_points(x)
        points, fills = x.reshape(-1), []
        if self.bounds_error:
            points = _within(self._x, points, allows_nan=True)
        else:
            sides = points < self._x[0], points > self._x[-1]
            fills = [pair for pair in zip(sides, self._fills, strict=True) if pair[1] is not None]
        for outside, _ in fills:
            points = pa.where(outside, self._x[0], points)
        values = self._extrapolated(points)
        for outside, fill in fills:
            values = pa.where(like(outside, values), fill, values)
        return placed(values, x.shape, self.axis)

    def __call__(self, x: Any) -> Any:
        return self._run(self._evaluate, x)


def _stencil(x: Tensor, points: Tensor, method: str) -> tuple[Tensor, Tensor]:
    """The weights of the nodes around each point along one axis, and their numbers."""
    if method == "nearest" or len(x) == 1:
        weights = pa.where(points.isnan(), points.detach(), 1.0)
        return weights[:, None], _nearest(x, points)[:, None]
    piece = locate(x, points)
    share = (points - x[piece]) / (x[piece + 1] - x[piece])
    return pa.stack([1 - share, share], 1), pa.stack([piece, piece + 1], 1)


def _coordinates(xi: Any, ndim: int) -> Tensor:
    if isinstance(xi, tuple) and len(xi) > 1:
        xi = pa.stack(pa.broadcast_tensors(*map(as_points, xi)), -1)
    else:
        xi = as_points(xi[0] if isinstance(xi, tuple) else xi)
        xi = xi.reshape(-1, ndim) if xi.ndim == 1 and len(xi) % ndim == 0 else xi
    if (xi.shape[-1] if xi.ndim else 1) != ndim:
        raise ValueError(f"xi has the shape {tuple(xi.shape)}, but the grid has dimension {ndim}.")
    return xi


class RegularGridInterpolator(Interpolant):
    """`scipy.interpolate.RegularGridInterpolator`."""

    _kind = "RegularGridInterpolator"

    def __init__(
        self,
        points: Any,
        values: Any,
        method: str = "linear",
        bounds_error: bool = True,
        fill_value: Any = math.nan,
        *,
        solver: Any = None,
        solver_args: Any = None,
    ) -> None:
        def check(values: Any, *grid: Any) -> None:
            # SciPy would solve for a spline's coefficients here.
            quick = "linear" if method in _GRID_METHODS else method
            original("scipy.interpolate.RegularGridInterpolator")(grid, values, quick)

        if solver is not None or solver_args:
            raise TypeError(
                "RegularGridInterpolator does not take solver or solver_args here: its splines "
                "are solved directly, one axis at a time. Leave them out."
            )
        self._tensors, grid = holds_tensor((points, values)), [as_points(x) for x in points]
        values = validated(check, as_values(values), *grid)
        self._grid = []
        for axis, x in enumerate(grid):
            order = x.argsort()
            self._grid.append(x[order])
            values = values.index_select(axis, order)
        self._values, self._splines = values, {method: self._fit(values, method)}
        self.method, self.bounds_error, self.fill_value = method, bounds_error, fill_value

    @property
    def grid(self) -> tuple[Any, ...]:
        return tuple(map(self._shown, self._grid))

    @property
    def values(self) -> Any:
        return self._shown(self._values)

    @values.setter
    def values(self, values: Any) -> None:
        table, ndim = as_values(values), len(self._grid)
        if table.shape[:ndim] != self._values.shape[:ndim]:
            raise ValueError("The new values must have the shape of the grid.")
        self._values, self._splines = table, {self.method: self._fit(table, self.method)}
        self._tensors = self._tensors or holds_tensor(values)

    def _arguments(self) -> tuple[Any, ...]:
        return self._grid, self._values, self.method, self.bounds_error, self.fill_value

    def _fit(self, c: Tensor, method: str) -> tuple[list[Tensor], Tensor] | None:
        """The knots along each axis and the coefficients, if `method` is a spline."""
        if method not in _DEGREES:
            return None
        knots, k = [], _DEGREES[method]
        for axis, x in enumerate(self._grid):
            if len(x) <= k:
                raise ValueError(f"The method {method!r} needs {k + 1} points in each dimension.")
            t, c = fit(x, c.movedim(axis, 0), k)
            knots.append(t)
            c = c.movedim(0, axis)
        return knots, c

    def _evaluate(self, xi: Any, fill_value: Any, method: str, nu: Any) -> Tensor:
        if method not in _GRID_METHODS:
            user = f"scipy.interpolate.RegularGridInterpolator with method={method!r}"
            theirs = self._original(f" with method={method!r}")
            return as_tensors(call_plain(theirs, user, (xi, method), {"nu": nu} if nu else {}))
        ndim, spline = len(self._grid), self._splines.get(method) or self._fit(self._values, method)
        if nu is not None and (spline is None or len(nu) != ndim or min(nu) < 0):
            raise ValueError("nu needs a spline method, and an order of 0 or more for each axis.")
        xi = _coordinates(xi, ndim)
        fills = not self.bounds_error and fill_value is not None
        outside: Any = False
        weights: Any = 1
        nodes = []
        for axis, points in enumerate(xi.reshape(-1, ndim).unbind(1)):
            x = self._grid[axis]
            if self.bounds_error:
                points = _within(x, points, allows_nan=False)
            elif fills:
                beyond = (points < x[0]) | (points > x[-1])
                points, outside = pa.where(beyond, x[0], points), beyond | outside
            if spline is None:
                shares, numbers = _stencil(x, points, method)
            else:
                order = 0 if nu is None else int(nu[axis])
                shares, numbers = basis(spline[0][axis], _DEGREES[method], points, order)
            shape = (len(points), *[shares.shape[1] if i == axis else 1 for i in range(ndim)])
            weights = weights * shares.reshape(shape)
            nodes.append(numbers.reshape(shape))
        around = (self._values if spline is None else spline[1])[tuple(nodes)]
        found = (like(weights, around) * around).sum(tuple(range(1, ndim + 1)))
        if fills:
            outside = outside & ~xi.reshape(-1, ndim).isnan().any(1)
            found = pa.where(like(outside, found), as_values(fill_value), found)
        return placed(found, xi.shape[:-1], 0)

    def __call__(self, xi: Any, method: str | None = None, *, nu: Any = None) -> Any:
        return self._run(self._evaluate, xi, self.fill_value, method or self.method, nu)


@differentiable("scipy.interpolate")
def interpn(
    points: Any,
    values: Any,
    xi: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = math.nan,
) -> Tensor:
    """`scipy.interpolate.interpn`."""
    if method not in _GRID_METHODS:
        raise NotCovered(f"method={method!r}")
    table = RegularGridInterpolator(points, values, method, bounds_error, fill_value)
    return table._evaluate(xi, fill_value, method, None)
