"""Piecewise polynomials in the power basis."""

from __future__ import annotations

import math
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
from pyautograd.scipy.interpolate._operators import locate


def _horner(c: Tensor, offsets: Tensor, nu: int = 0) -> Tensor:
    """Derivative `nu` of the polynomials whose coefficients are the columns of `c`."""
    if nu >= len(c):
        return pa.zeros_like(c[0])
    terms = c.unbind()[: len(c) - nu]
    if nu:
        terms = tuple(term * float(math.perm(len(c) - 1 - i, nu)) for i, term in enumerate(terms))
    total, offsets = terms[0], like(offsets, terms[0])
    for term in terms[1:]:
        total = total * offsets + term
    return total if len(terms) > 1 else pa.where(offsets.isnan(), math.nan, total)


class PPoly(Spline):
    """`scipy.interpolate.PPoly`."""

    _kind = "PPoly"
    from_spline = PlainConstructor()
    from_bernstein_basis = PlainConstructor()

    def __init__(self, c: Any, x: Any, extrapolate: Any = None, axis: int = 0) -> None:
        self._tensors, x = holds_tensor((c, x)), as_points(x)
        check = partial(original("scipy.interpolate.PPoly"), axis=axis)
        c = validated(check, as_values(c), x)
        self._hold(c.movedim((axis, axis + 1), (0, 1)), x, extrapolate, axis)

    @classmethod
    def construct_fast(cls, c: Any, x: Any, extrapolate: Any = None, axis: int = 0) -> PPoly:
        self = object.__new__(cls)
        self._tensors = holds_tensor((c, x))
        self._hold(as_values(c), as_points(x), extrapolate, axis)
        return self

    def _hold(self, c: Tensor, x: Tensor, extrapolate: Any, axis: int) -> None:
        self._c, self._x, self.axis = c, x.clone(), axis
        self.extrapolate = True if extrapolate is None else extrapolate

    @property
    def x(self) -> Any:
        return self._shown(self._x)

    def _arguments(self) -> tuple[Any, ...]:
        c = self._c.movedim((0, 1), (self.axis, self.axis + 1))
        return c, self._x, self.extrapolate, self.axis

    def _ends(self) -> tuple[Tensor, Tensor]:
        return self._x[0], self._x[-1]

    def _extrapolated(self, points: Tensor, nu: int) -> Tensor:
        piece = locate(self._x, points)
        return _horner(self._c[:, piece], points - self._x[piece], nu)

    def _powers(self, highest: int, c: Tensor) -> Tensor:
        return like(pa.arange(highest, 0, -1, dtype=pa.float64), c)

    def _differentiated(self) -> PPoly:
        c = self._c
        return self._with(_c=c[:-1] * self._powers(len(c) - 1, c) if len(c) > 1 else c * 0)

    def _integrated(self) -> PPoly:
        c, widths = self._c / self._powers(len(self._c), self._c), self._x.diff()
        areas = _horner(c, widths) * like(widths, c[0])
        starts = pa.cat([pa.zeros_like(areas[:1]), areas[:-1].cumsum(0)])
        return self._with(_c=pa.cat([c, starts[None]]))
