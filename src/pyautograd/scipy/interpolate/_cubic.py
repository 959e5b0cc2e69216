"""Cubic interpolants. Each chooses the slopes at the knots, which fix the pieces between."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.scipy._frame import holds_tensor
from pyautograd.scipy._mirror import original
from pyautograd.scipy._validation import validated
from pyautograd.scipy.interpolate._interpolant import as_points, as_values, like
from pyautograd.scipy.interpolate._operators import solve_equations
from pyautograd.scipy.interpolate._piecewise import PPoly

_NAMED_ENDS = {"clamped": 1, "natural": 2}  # the order of the derivative that is zero


def _secants(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The width of each interval, shaped to broadcast, and the slope of its chord."""
    widths = like(x.diff(), y)
    return widths, y.diff(dim=0) / widths


class CubicHermiteSpline(PPoly):
    """`scipy.interpolate.CubicHermiteSpline`."""

    def __init__(self, x: Any, y: Any, dydx: Any, axis: int = 0, extrapolate: Any = None) -> None:
        def check(y: Any, x: Any, dydx: Any) -> None:
            original("scipy.interpolate.CubicHermiteSpline")(x, y, dydx, axis)

        self._tensors, x, dydx = holds_tensor((x, y, dydx)), as_points(x), as_values(dydx)
        y = validated(check, as_values(y), x, dydx).movedim(axis, 0)
        self._join(x, y, dydx.movedim(axis, 0), axis, extrapolate)

    def _join(self, x: Tensor, y: Tensor, slopes: Tensor, axis: int, extrapolate: Any) -> None:
        widths, secants = _secants(x, y)
        excess = (slopes[:-1] + slopes[1:] - 2 * secants) / widths
        c = [excess / widths, (secants - slopes[:-1]) / widths - excess, slopes[:-1], y[:-1]]
        self._hold(pa.stack(c), x, extrapolate, axis % y.ndim)


def _monotone_end(widths: Tensor, secants: Tensor) -> Tensor:
    """The three-point slope at the start, limited so that the first piece does not overshoot."""
    (near, far), (first, second) = widths, secants
    slope = ((2 * near + far) * first - near * second) / (near + far)
    steep = (first.sign() != second.sign()) & (slope.abs() > 3 * first.abs())
    return pa.where(slope.sign() != first.sign(), 0, pa.where(steep, 3 * first, slope))[None]


class PchipInterpolator(CubicHermiteSpline):
    """`scipy.interpolate.PchipInterpolator`."""

    def __init__(self, x: Any, y: Any, axis: int = 0, extrapolate: Any = None) -> None:
        def check(y: Any, x: Any) -> None:
            original("scipy.interpolate.PchipInterpolator")(x, y, axis)

        self._tensors, x = holds_tensor((x, y)), as_points(x)
        y = validated(check, as_values(y), x).movedim(axis, 0)
        h, m = _secants(x, y)
        if len(m) == 1:
            slopes = [m, m]
        else:
            turns = m[:-1].sign() * m[1:].sign() <= 0
            before, after = pa.where(turns, 1, m[:-1]), pa.where(turns, 1, m[1:])
            early, late = 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1]
            inner = pa.where(turns, 0, (early + late) / (early / before + late / after))
            last = _monotone_end(h[-2:].flip(0), m[-2:].flip(0))
            slopes = [_monotone_end(h[:2], m[:2]), inner, last]
        self._join(x, y, pa.cat(slopes), axis, extrapolate)


def _continuity(h: Tensor, m: Tensor, unknowns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The equations that make the curvature continuous between neighbouring intervals."""
    before, after = h[:-1], h[1:]
    weights = pa.stack([after, 2 * (before + after), before], 1).reshape(len(before), 3)
    columns = pa.stack([unknowns[:-2], unknowns[1:-1], unknowns[2:]], 1)
    return weights, columns, 3 * (after * m[:-1] + before * m[1:])


def _end(condition: Any, h: Tensor, m: Tensor, parabola: bool) -> tuple[Tensor, Tensor]:
    """The weights of an end's slope and its neighbour's, and the right side of their equation.

    The widths `h` and the secants `m` run inwards from that end, so at the right `h` is negative.
    """
    if condition == "not-a-knot" and len(h) == 2 and not parabola:
        span = h[0] + h[1]
        rhs = ((h[0] + 2 * span) * h[1] * m[0] + h[0] * h[0] * m[1]) / span
        return pa.stack([h[1], span]).reshape(2), rhs
    if condition == "not-a-knot":
        weights, rhs = ([1, 1], 2 * m[0]) if parabola else ([1, 0], m[0])
    else:
        order, value = (_NAMED_ENDS[condition], 0) if isinstance(condition, str) else condition
        value = value + pa.zeros_like(m[0])
        weights, rhs = ([1, 0], value) if order == 1 else ([2, 1], 3 * m[0] - value * h[0] / 2)
    return pa.tensor(weights, dtype=pa.float64), rhs


def _smooth_slopes(x: Tensor, y: Tensor, ends: list[Any]) -> Tensor:
    (h, m), n = _secants(x, y), len(x)
    if ends[0] == "periodic":
        h, m = pa.cat([h[-1:], h]), pa.cat([m[-1:], m])
        slopes = solve_equations([_continuity(h, m, pa.arange(-1, n) % (n - 1))])
        return pa.cat([slopes, slopes[:1]])
    parabola = n == 3 and ends == ["not-a-knot"] * 2  # The two conditions are then the same.
    left, left_rhs = _end(ends[0], h[:2], m[:2], parabola)
    right, right_rhs = _end(ends[1], -h[-2:].flip(0), m[-2:].flip(0), parabola)
    return solve_equations(
        [
            (left[None], pa.tensor([[0, 1]]), left_rhs[None]),
            _continuity(h, m, pa.arange(n)),
            (right[None], pa.tensor([[n - 1, n - 2]]), right_rhs[None]),
        ]
    )


class CubicSpline(CubicHermiteSpline):
    """`scipy.interpolate.CubicSpline`."""

    def __init__(
        self, x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
    ) -> None:
        self._tensors, x = holds_tensor((x, y, bc_type)), as_points(x)
        named = bc_type if isinstance(bc_type, str) else None
        ends = [
            end if isinstance(end, str) else (end[0], as_values(end[1]))
            for end in ([named] * 2 if named else bc_type)
        ]
        kinds = [end if isinstance(end, str) else end[0] for end in ends]

        def check(y: Any, x: Any, *values: Any) -> None:
            given = iter(values)
            ends = [kind if isinstance(kind, str) else (kind, next(given)) for kind in kinds]
            original("scipy.interpolate.CubicSpline")(x, y, axis, named or ends)

        values = [end[1] for end in ends if not isinstance(end, str)]
        y = validated(check, as_values(y), x, *values).movedim(axis, 0)
        if extrapolate is None and named == "periodic":
            extrapolate = named
        self._join(x, y, _smooth_slopes(x, y, ends), axis, extrapolate)
