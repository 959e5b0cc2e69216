"""Differences, integrals, interpolation, convolution, polynomials and covariance."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._numpy.conversion import (
    Axes,
    NotCovered,
    as_tensor,
    cast,
    inexact,
    promoted,
    wrap_axes,
    wrap_axis,
)
from pyautograd._numpy.functions import implements
from pyautograd._numpy.joining import concatenate


@implements("diff")
def diff(
    a: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    axis = wrap_axis(axis, a.ndim)
    if n and (prepend is not None or append is not None):
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [part for part in (prepend, a, append) if part is not None]
        a = concatenate([part if part.ndim else part.expand(edge) for part in parts], axis)
    return pa.diff(a, n, axis)


@implements("ediff1d")
def ediff1d(ary: Tensor, to_end: Tensor | None = None, to_begin: Tensor | None = None) -> Tensor:
    parts = (to_begin, pa.diff(ary.reshape(-1)), to_end)
    return concatenate([part for part in parts if part is not None], None, dtype=ary.dtype)


def _slopes(f: Tensor, spacing: Any, edge_order: int) -> Tensor:
    """Derivatives along the last dimension, from the parabola through each three points."""
    if f.shape[-1] <= edge_order:
        raise ValueError(f"np.gradient needs at least {edge_order + 1} points along each axis.")
    spacing = cast(spacing, f.real.dtype)
    steps = pa.diff(spacing) if spacing.ndim else spacing.expand(f.shape[-1] - 1)
    if steps.shape != (f.shape[-1] - 1,):
        raise ValueError(f"np.gradient needs one spacing, or {f.shape[-1]} coordinates.")
    chords = pa.diff(f) / steps
    bends = pa.diff(chords) / (steps[:-1] + steps[1:])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * steps[0], last + bends[..., -1:] * steps[-1]
    return pa.cat([first, chords[..., :-1] + bends * steps[:-1], last], -1)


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
        _slopes(inexact(f).movedim(dim, -1), spacing, edge_order).movedim(-1, dim)
        for dim, spacing in zip(axes, spacings, strict=True)
    )
    return results[0] if len(results) == 1 else results


@implements("trapezoid", "trapz")
def trapezoid(y: Tensor, x: Tensor | None = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    if x is not None:
        dx = pa.diff(x if x.ndim == 1 else x.movedim(axis, -1))
    y, steps = promoted(inexact(y).movedim(axis, -1), dx)
    return (steps * (y[..., 1:] + y[..., :-1])).sum(-1) / 2


@implements("unwrap")
def unwrap(
    p: Tensor, discont: float | None = None, axis: int = -1, *, period: float = 2 * math.pi
) -> Tensor:
    if not p.is_floating_point():
        raise NotCovered(f"dtype {p.dtype}")
    jumps = pa.diff(p.detach(), 1, axis, prepend=p.detach().narrow(axis, 0, 1))
    turns = (jumps.abs() / period - 0.5).ceil() * jumps.sign()
    turns = turns * (jumps.abs() >= (period / 2 if discont is None else discont))
    return p - period * turns.cumsum(axis)


@implements("interp")
def interp(
    x: Tensor,
    xp: Tensor,
    fp: Tensor,
    left: Any = None,
    right: Any = None,
    period: float | None = None,
) -> Tensor:
    if xp.ndim != 1 or xp.shape != fp.shape or not len(xp):
        raise ValueError("np.interp needs xp and fp of one dimension and one positive length.")
    x, xp, fp = x.double(), xp.double(), fp.to(pa.promote_types(fp.dtype, pa.float64))
    if period is not None:
        x, (xp, order) = x % abs(period), (xp % abs(period)).sort()
        xp = pa.cat([xp[-1:] - abs(period), xp, xp[:1] + abs(period)])
        fp = fp[pa.cat([order[-1:], order, order[:1]])]
    if len(xp) == 1:
        inside = fp[0]
    else:
        upper = pa.searchsorted(xp.detach(), x.detach(), right=True).clamp(1, len(xp) - 1)
        width = xp[upper] - xp[upper - 1]
        # Clamped, so that the unused values beyond the ends stay finite.
        offset = x.clamp(xp[0].detach(), xp[-1].detach()) - xp[upper - 1]
        fraction = (offset / width.masked_fill(width == 0, 1)).masked_fill(width == 0, 1)
        inside = pa.lerp(fp[upper - 1], fp[upper], fraction.to(fp.dtype))
    inside = pa.where(x < xp[0], fp[0] if left is None else cast(left, fp.dtype), inside)
    return pa.where(x > xp[-1], fp[-1] if right is None else cast(right, fp.dtype), inside)


def _vectors(name: str, *arrays: Tensor) -> Sequence[Tensor]:
    if any(array.ndim > 1 or array.numel() == 0 for array in arrays):
        raise ValueError(f"np.{name} needs arrays of one dimension that are not empty.")
    return promoted(*(array.reshape(-1) for array in arrays))


@implements("convolve")
def convolve(a: Tensor, v: Tensor, mode: str = "full") -> Tensor:
    long, short = sorted(_vectors("convolve", a, v), key=len, reverse=True)
    width = len(short)
    margins = {"full": (width - 1,) * 2, "same": (width // 2, (width - 1) // 2), "valid": (0, 0)}
    if mode not in margins:
        raise ValueError(f"mode must be 'full', 'same' or 'valid', not {mode!r}.")
    before, after = (long.new_zeros(margin) for margin in margins[mode])
    return pa.cat([before, long, after]).unfold(0, width, 1) @ short.flip(0)


@implements("correlate")
def correlate(a: Tensor, v: Tensor, mode: str = "valid") -> Tensor:
    a, v = _vectors("correlate", a, v)
    if len(a) < len(v):
        return correlate(v, a, mode).conj().flip(0)
    return convolve(a, v.conj().flip(0), mode)


@implements("polyval")
def polyval(p: Tensor, x: Tensor) -> Tensor:
    p, x = promoted(p, x)
    total = pa.zeros_like(x)
    for coefficient in p.unbind(0):
        total = total * x + coefficient
    return total


@implements("polyadd")
def polyadd(a1: Tensor, a2: Tensor) -> Tensor:
    short, long = sorted(_vectors("polyadd", a1, a2), key=len)
    return long + pa.cat([short.new_zeros(len(long) - len(short)), short])


@implements("polysub")
def polysub(a1: Tensor, a2: Tensor) -> Tensor:
    return polyadd(a1, -a2)


@implements("polyder")
def polyder(p: Tensor, m: int = 1) -> Tensor:
    if m < 0:
        raise ValueError(f"The order of a derivative cannot be {m}.")
    for _ in range(min(m, len(p))):
        p = p[:-1] * pa.arange(len(p) - 1, 0, -1)
    return p


@implements("polyfit")
def polyfit(x: Tensor, y: Tensor, deg: int, *, w: Tensor | None = None) -> Tensor:
    x, y = map(inexact, promoted(x, y))
    design, columns = pa.vander(x, deg + 1), y.reshape(len(y), -1)
    if w is not None:
        design, columns = promoted(design * w.unsqueeze(1), columns * w.unsqueeze(1))
    scale = design.norm(2, 0)
    solution = pa.linalg.lstsq(design / scale, columns).solution / scale.unsqueeze(1)
    return solution.reshape(deg + 1, *y.shape[1:])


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
