"""Differences, integrals, interpolation and covariance."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._ops.differences import slopes
from pyautograd.numpy._routines.conversion import (
    Axes,
    NotCovered,
    Operand,
    as_tensor,
    cast,
    inexact,
    promoted,
    wrap_axes,
    wrap_axis,
)
from pyautograd.numpy._routines.functions import implements
from pyautograd.numpy._routines.joining import concatenate


@implements("diff")
def diff(
    a: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    if n == 0:
        return a
    axis = wrap_axis(axis, a.ndim)
    if prepend is not None or append is not None:
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [part for part in (prepend, a, append) if part is not None]
        a = concatenate([part if part.ndim else part.expand(edge) for part in parts], axis)
    return pa.diff(a, n, axis)


@implements("ediff1d")
def ediff1d(ary: Tensor, to_end: Tensor | None = None, to_begin: Tensor | None = None) -> Tensor:
    parts = (to_begin, pa.diff(ary.reshape(-1)), to_end)
    return concatenate([part for part in parts if part is not None], None, dtype=ary.dtype)


@implements("gradient")
def gradient(f: Tensor, *varargs: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    axes = wrap_axes(axis, f.ndim)
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order must be 1 or 2, not {edge_order}.")
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and as_tensor(spacings[0]).ndim == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"np.gradient got {len(spacings)} spacings for {len(axes)} axes.")
    results = tuple(
        slopes("np.gradient", inexact(f), dim, inexact(as_tensor(spacing)), edge_order, ValueError)
        for dim, spacing in zip(axes, spacings, strict=True)
    )
    return results[0] if len(results) == 1 else results


@implements("trapezoid", "trapz")
def trapezoid(y: Tensor, x: Tensor | None = None, dx: Operand = 1.0, axis: int = -1) -> Tensor:
    before = (slice(None),) * wrap_axis(axis, y.ndim)
    if x is not None and x.ndim == 1:
        dx = pa.diff(x)[(..., *[None] * (y.ndim - len(before) - 1))]
    elif x is not None:
        dx = pa.diff(x, 1, axis)
    # The axis stays in its place, since `dx` may be an array that broadcasts against `y`.
    steps, heights = promoted(dx, y[(*before, slice(1, None))] + y[(*before, slice(-1))])
    return (inexact(steps * heights) / 2).sum(axis)


@implements("unwrap")
def unwrap(
    p: Tensor, discont: float | None = None, axis: int = -1, *, period: Operand = 2 * math.pi
) -> Tensor:
    if not p.is_floating_point():
        raise NotCovered(f"dtype {p.dtype}")
    axis = wrap_axis(axis, p.ndim)
    jumps, half = pa.diff(p.detach(), 1, axis), period / 2
    wrapped = (jumps + half) % period - half
    wrapped = pa.where((wrapped == -half) & (jumps > 0), -wrapped, wrapped)
    shifts = (wrapped - jumps).masked_fill(jumps.abs() < (half if discont is None else discont), 0)
    first, rest = pa.tensor_split(p, [1], axis)
    return pa.cat([first, rest + shifts.cumsum(axis)], axis)


def _between_knots(x: Tensor, xp: Tensor, fp: Tensor) -> Tensor:
    """Linear interpolation within at least two knots. An infinity spoils only its own segments."""
    upper = pa.searchsorted(xp, x, right=True).clamp(1, len(xp) - 1)
    # A point on a knot takes its slope from the left if there is none on the right.
    knot, finite = (upper - 1).clamp_min(1), fp.isfinite()
    upper = pa.where((x == xp[knot]) & ~finite[upper] & (xp[knot - 1] < x), knot, upper)
    x0, x1, f0, f1 = xp[upper - 1], xp[upper], fp[upper - 1], fp[upper]
    # Each branch sees harmless values where it is not used, or NaN would reach the gradients.
    width = x1 - x0
    flat = (width == 0) | ~width.isfinite()
    fraction = (x - x0).masked_fill(flat, 0) / width.masked_fill(flat, 1)
    fraction = fraction.masked_fill((x == x1) & flat | x0.isneginf() & (x > x0), 1)
    regular = finite[upper - 1] & finite[upper]
    line = pa.lerp(f0.where(regular, 0), f1.where(regular, 0), fraction.to(fp.dtype))
    return pa.where(regular, line, pa.where(x == x1, f1, pa.where(x == x0, f0, f0 + f1)))


@implements("interp")
def interp(
    x: Tensor,
    xp: Tensor,
    fp: Tensor,
    left: Operand = None,
    right: Operand = None,
    period: Operand = None,
) -> Tensor:
    if xp.ndim != 1 or xp.shape != fp.shape or not len(xp):
        raise ValueError("np.interp needs xp and fp of one dimension and one positive length.")
    x, xp, fp = x.double(), xp.double(), fp.to(pa.promote_types(fp.dtype, pa.float64))
    if period == 0:
        raise ValueError("The period cannot be 0.")
    if period is not None:
        x, (xp, order) = x % abs(period), (xp % abs(period)).sort()
        xp = pa.cat([xp[-1:] - abs(period), xp, xp[:1] + abs(period)])
        fp = fp[pa.cat([order[-1:], order, order[:1]])]
    if len(xp) == 1:
        inside = fp[0]
    else:
        # Clamped, so that the unused values beyond the ends stay finite.
        inside = _between_knots(x.clamp(xp[0].detach(), xp[-1].detach()), xp, fp)
        inside = pa.where(x.isnan(), x.to(fp.dtype), inside)
    inside = pa.where(x < xp[0], fp[0] if left is None else cast(left, fp.dtype), inside)
    return pa.where(x > xp[-1], fp[-1] if right is None else cast(right, fp.dtype), inside)


def _variables(m: Tensor, y: Tensor | None, rowvar: bool, dtype: pa.dtype | None) -> Tensor:
    """The observations of each variable in a row."""
    parts = [part for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise ValueError("A covariance needs arrays of at most 2 dimensions.")
    rows = concatenate([pa.atleast_2d(p if rowvar or p.ndim < 2 else p.mT) for p in parts])
    return rows.to(dtype or pa.promote_types(rows.dtype, pa.float64))


@implements("cov")
def cov(
    m: Tensor,
    y: Tensor | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
    *,
    dtype: pa.dtype | None = None,
) -> Tensor:
    rows = _variables(m, y, rowvar, dtype)
    return pa.cov(
        rows,
        correction=int(not bias) if ddof is None else ddof,
        fweights=fweights,
        aweights=None if aweights is None else aweights.to(rows.real.dtype),
    )


@implements("corrcoef")
def corrcoef(
    x: Tensor, y: Tensor | None = None, rowvar: bool = True, *, dtype: pa.dtype | None = None
) -> Tensor:
    return pa.corrcoef(_variables(x, y, rowvar, dtype))
