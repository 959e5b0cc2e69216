"""Reductions and scans."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.numpy._routines.conversion import (
    NUMPY_DTYPES,
    Axes,
    NotCovered,
    along,
    as_tensor,
    cast,
    inexact,
    narrowest_inexact,
    promoted,
    wrap_axes,
)
from pyautograd.numpy._routines.functions import implements
from pyautograd.numpy._routines.ordering import position_of_extreme


def _over(reduce: Callable[..., Tensor], a: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """Apply an operator that takes several dimensions, and would take none to mean all."""
    if axis is None and not keepdims:
        return reduce(a)
    if type(axis) is int and -a.ndim <= axis < a.ndim:
        return reduce(a, axis, bool(keepdims))
    if a.ndim == 0 and axis in (0, -1):
        axis = None
    axes = wrap_axes(axis, a.ndim)
    return reduce(a, axes, bool(keepdims)) if axes else reduce(a.unsqueeze(0), 0)


def over_last(reduce: Callable[[Tensor], Tensor], a: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """Apply a reduction of the last dimension to the axes. It may add leading dimensions."""
    if axis is None and not keepdims:
        return reduce(a.reshape(-1))
    axes = wrap_axes(None if a.ndim == 0 and axis in (0, -1) else axis, a.ndim)
    others = [dim for dim in range(a.ndim) if dim not in axes]
    merged = math.prod(a.shape[dim] for dim in axes)
    result = reduce(a.permute([*others, *axes]).reshape([*(a.shape[d] for d in others), merged]))
    if not keepdims:
        return result
    kept = [1 if dim in axes else size for dim, size in enumerate(a.shape)]
    return result.reshape([*result.shape[: result.ndim - len(others)], *kept])


def _selected(a: Tensor, where: Any, otherwise: Any, dtype: pa.dtype | None = None) -> Tensor:
    a = a if dtype is None else a.to(dtype)
    if where is True:
        return a
    return pa.where(cast(where, pa.bool).expand(a.shape), a, cast(otherwise, a.dtype))


def _in_dtype(result: Tensor, dtype: pa.dtype | None) -> Tensor:
    return result if dtype is None else result.to(dtype)


def _count(a: Tensor, where: Any, axis: Axes, keepdims: bool) -> Tensor:
    return _over(pa.sum, cast(where, pa.bool).expand(a.shape), axis, keepdims)


@implements("sum")
def sum(
    a: Tensor,
    axis: Axes = None,
    dtype: pa.dtype | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    total = _over(pa.sum, _selected(a, where, 0, dtype), axis, keepdims)
    return _in_dtype(total if initial is None else total + cast(initial, total.dtype), dtype)


@implements("prod")
def prod(
    a: Tensor,
    axis: Axes = None,
    dtype: pa.dtype | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    total = over_last(lambda rows: rows.prod(-1), _selected(a, where, 1, dtype), axis, keepdims)
    return _in_dtype(total if initial is None else total * cast(initial, total.dtype), dtype)


def _extreme(reduce: Callable[..., Tensor], largest: bool) -> Callable[..., Tensor]:
    def of_rows(rows: Tensor) -> Tensor:
        if not rows.is_complex():
            return reduce(rows, -1)
        return rows.gather(-1, position_of_extreme(rows, largest).unsqueeze(-1)).squeeze(-1)

    def routine(
        a: Tensor,
        axis: Axes = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        if initial is None:
            if where is not True:
                raise ValueError("The largest or smallest value needs `initial` to use `where`.")
            if a.is_complex():
                return over_last(of_rows, a, axis, keepdims)
            return _over(reduce, a, axis, keepdims)

        def with_initial(rows: Tensor) -> Tensor:
            first = cast(initial, a.dtype).expand(*rows.shape[:-1], 1)
            return of_rows(pa.cat([first, rows], -1))

        return over_last(with_initial, _selected(a, where, initial), axis, keepdims)

    return routine


def _truth(reduce: Callable[..., Tensor], identity: bool) -> Callable[..., Tensor]:
    def routine(
        a: Tensor, axis: Axes = None, out: None = None, keepdims: bool = False, *, where: Any = True
    ) -> Tensor:
        return _over(reduce, _selected(a.bool(), where, identity), axis, keepdims)

    return routine


max = implements("max", "amax")(_extreme(pa.amax, largest=True))
min = implements("min", "amin")(_extreme(pa.amin, largest=False))
all = implements("all")(_truth(pa.all, True))
any = implements("any")(_truth(pa.any, False))


@implements("minmax")
def minmax(
    a: Tensor,
    axis: Axes = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> tuple[Tensor, Tensor]:
    low, high = initial if isinstance(initial, tuple) else (initial, initial)
    return min(a, axis, None, keepdims, low, where), max(a, axis, None, keepdims, high, where)


@implements("ptp")
def ptp(a: Tensor, axis: Axes = None, out: None = None, keepdims: bool = False) -> Tensor:
    return max(a, axis, None, keepdims) - min(a, axis, None, keepdims)


def logsumexp(
    a: Tensor, axis: Axes, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Tensor:
    a = _selected(narrowest_inexact(a), where, -math.inf)
    total = over_last(lambda rows: rows.logsumexp(-1), a, axis, keepdims)
    return total if initial is None else pa.logaddexp(total, cast(initial, total.dtype))


@implements("count_nonzero")
def count_nonzero(a: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return _over(pa.sum, a != 0, axis, keepdims)


@implements("mean")
def mean(
    a: Tensor,
    axis: Axes = None,
    dtype: pa.dtype | None = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tensor:
    if where is True and dtype is None and a.dtype.numpy.kind in "biu":  # without a float copy
        return _over(lambda *args: pa.mean(*args, dtype=pa.float64), a, axis, keepdims)
    a = inexact(_selected(a, where, 0, dtype))
    if where is True:
        return _in_dtype(_over(pa.mean, a, axis, keepdims), dtype)
    count = _count(a, where, axis, keepdims)
    return _in_dtype(_over(pa.sum, a, axis, keepdims) / count, dtype)


def _spread(take_root: bool, skip_nan: bool) -> Callable[..., Tensor]:
    average = mean

    def routine(
        a: Tensor,
        axis: Axes = None,
        dtype: pa.dtype | None = None,
        out: None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Tensor | None = None,
        correction: float | None = None,
    ) -> Tensor:
        if correction is not None and ddof:
            raise ValueError("Give either ddof or correction, not both.")
        if (
            dtype is not None
            and not dtype.is_complex
            and (a.is_complex() or not dtype.is_floating_point)
        ):
            raise NotCovered(f"dtype {NUMPY_DTYPES[dtype]}, which cannot hold the mean,")
        ddof = ddof if correction is None else correction
        skipping = skip_nan and (a.is_floating_point() or a.is_complex())
        where = ~a.isnan() & as_tensor(where) if skipping else where
        a = inexact(_selected(a, where, 0, dtype))
        if where is True and mean is None:
            spread = pa.std if take_root else pa.var
            result = over_last(lambda rows: spread(rows, -1, correction=ddof), a, axis, keepdims)
            return _in_dtype(result, dtype)
        centre = average(a, axis, keepdims=True, where=where) if mean is None else mean
        offsets = _selected(a - centre, where, 0)
        freedom = (_count(a, where, axis, keepdims).double() - ddof).clamp_min(0)
        if skipping:
            freedom = freedom.masked_fill(freedom == 0, math.nan)
        if take_root:
            result = over_last(lambda rows: rows.norm(2, -1), offsets, axis, keepdims)
        else:
            result = sum((offsets * offsets.conj()).real, axis, keepdims=keepdims)
        return (result / (freedom.sqrt() if take_root else freedom)).to(dtype or result.dtype)

    return routine


implements("var")(_spread(take_root=False, skip_nan=False))
implements("std")(_spread(take_root=True, skip_nan=False))
implements("nanvar")(_spread(take_root=False, skip_nan=True))
implements("nanstd")(_spread(take_root=True, skip_nan=True))


def weights_for(a: Tensor, weights: Tensor, axis: Axes) -> Tensor:
    """Weights for each element, from those or from weights along the axes."""
    if weights.shape == a.shape:
        return weights
    axes = wrap_axes(axis, a.ndim)
    if axis is None or weights.shape != tuple(a.shape[dim] for dim in axes):
        raise ValueError(
            f"Weights of shape {tuple(weights.shape)} fit neither the shape "
            f"{tuple(a.shape)} nor its axis {axis}."
        )
    padded = weights.reshape((*weights.shape, *[1] * (a.ndim - len(axes))))
    return padded.movedim(tuple(range(len(axes))), axes).expand(a.shape)


@implements("average")
def average(
    a: Tensor,
    axis: Axes = None,
    weights: Tensor | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a, weights = promoted(inexact(a), a.new_ones(a.shape) if weights is None else weights)
    weights = weights_for(a, weights, axis)
    total = sum(weights, axis, keepdims=keepdims)
    result = sum(a * weights, axis, keepdims=keepdims) / total
    return (result, total) if returned else result


def _position(largest: bool) -> Callable[..., Tensor]:
    def routine(
        a: Tensor, axis: int | None = None, out: None = None, *, keepdims: bool = False
    ) -> Tensor:
        return over_last(lambda rows: position_of_extreme(rows, largest), a, axis, keepdims)

    return routine


implements("argmax")(_position(largest=True))
implements("argmin")(_position(largest=False))


def _scan(scan: Callable[..., Tensor], identity: int) -> Callable[..., Tensor]:
    def routine(
        a: Tensor,
        axis: int | None = None,
        dtype: pa.dtype | None = None,
        out: None = None,
        *,
        include_initial: bool = False,
    ) -> Tensor:
        a, axis = along(a, axis)
        result = scan(a, axis, dtype=dtype)
        if not include_initial:
            return result
        first = result.new_full((*a.shape[:axis], 1, *a.shape[axis + 1 :]), identity)
        return pa.cat([first, result], axis)

    return routine


cumsum = implements("cumsum", "cumulative_sum")(_scan(pa.cumsum, 0))
cumprod = implements("cumprod", "cumulative_prod")(_scan(pa.cumprod, 1))


def _replacing_nan(routine: Callable[..., Tensor], value: float) -> Callable[..., Tensor]:
    def skipping(a: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        filled = a.masked_fill(a.isnan(), value) if a.is_floating_point() or a.is_complex() else a
        return routine(filled, *args, **kwargs)

    skipping.__wrapped__ = routine  # type: ignore[attr-defined]
    return skipping


def _masking_nan(routine: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def skipping(a: Tensor, *args: Any, where: Any = True, **kwargs: Any) -> Tensor:
        return routine(a, *args, where=~a.isnan() & as_tensor(where), **kwargs)

    skipping.__wrapped__ = routine  # type: ignore[attr-defined]
    return skipping


def _nan_extreme(routine: Callable[..., Tensor], worst: float) -> Callable[..., Tensor]:
    def skipping(
        a: Tensor,
        axis: Axes = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        result = _replacing_nan(routine, worst)(a, axis, None, keepdims, initial, where)
        if initial is not None or not (a.is_floating_point() or a.is_complex()):
            return result
        return result.masked_fill(all(a.isnan(), axis, None, keepdims), math.nan)

    return skipping


implements("nansum")(_replacing_nan(sum, 0))
implements("nanprod")(_replacing_nan(prod, 1))
implements("nancumsum")(_replacing_nan(cumsum, 0))
implements("nancumprod")(_replacing_nan(cumprod, 1))
implements("nanmean")(_masking_nan(mean))
implements("nanmax")(_nan_extreme(max, -math.inf))
implements("nanmin")(_nan_extreme(min, math.inf))
