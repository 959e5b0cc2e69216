"""Quantiles and medians. The methods are those of Hyndman and Fan, under NumPy's names."""

from __future__ import annotations

import math
from collections.abc import Callable

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.numpy._routines.conversion import Axes, Operand, as_tensor, inexact, promoted
from pyautograd.numpy._routines.functions import implements
from pyautograd.numpy._routines.ordering import sorted_with_order
from pyautograd.numpy._routines.reductions import over_last, weights_for

# The position of the quantile `q` among `n` sorted values, counted from 0.
Position = Callable[[Tensor, Tensor], Tensor]


def _plotting_position(alpha: float, beta: float) -> Position:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


_PICKING: dict[str, Position] = {
    "lower": lambda n, q: ((n - 1) * q).floor(),
    "higher": lambda n, q: ((n - 1) * q).ceil(),
    "nearest": lambda n, q: ((n - 1) * q).round(),
    "inverted_cdf": lambda n, q: (n * q - 1).ceil(),
    "closest_observation": lambda n, q: (n * q).round() - 1,
}
_INTERPOLATING: dict[str, Position] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (((n - 1) * q).floor() + ((n - 1) * q).ceil()) / 2,
    "averaged_inverted_cdf": lambda n, q: n * q - 1,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(0.5, 0.5),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}


def _weighted_position(weights: Tensor, q: Tensor) -> Tensor:
    """The first position in each row at which the weights, not all zero so far, reach `q`."""
    totals = weights.detach().double().cumsum(-1)
    shares = (totals / totals[..., -1:]).masked_fill(totals == 0, -1)
    return pa.searchsorted(shares, q.detach().expand(*shares.shape[:-1], -1).contiguous())


def _of_rows(
    rows: Tensor, q: Tensor, method: str, skip_nan: bool, weights: Tensor | None, is_weak: bool
) -> Tensor:
    """The quantiles of each row, in the last dimension."""
    if rows.shape[-1] == 0:
        if not skip_nan:
            raise IndexError("A quantile needs at least one value along its axis.")
        return inexact(rows).mean(-1, keepdim=True).expand(*rows.shape[:-1], len(q))
    ordered, order = sorted_with_order(rows, -1)
    count = (~rows.isnan()).sum(-1, keepdim=True)
    last = (count - 1).clamp_min(0)

    def at(position: Tensor) -> Tensor:
        return ordered.gather(-1, pa.minimum(position.long().clamp_min(0), last))

    if weights is not None:
        weights = weights.masked_fill(rows.isnan(), 0).gather(-1, order)
        result = at(_weighted_position(weights, q.double()))
    elif method in _PICKING:
        result = at(_PICKING[method](count, q.double()))
    elif method == "linear" and not q.is_floating_point():
        result = at((count - 1) * q)
    else:
        position = _INTERPOLATING[method](count, q.double())
        below = position.detach().floor()
        low, high = at(below), at(below + 1)
        low, high = inexact(low), inexact(high)
        share = position - below
        if method == "averaged_inverted_cdf":
            share = 1 - (share == 0).double() / 2
        share = share.to(low.dtype if is_weak else inexact(q).dtype)
        low, high, share = promoted(low, high, share)
        step = high - low
        result = pa.where(share < 0.5, low + step * share, high - step * (1 - share))
    if skip_nan or not rows.is_floating_point():
        return result
    return result.masked_fill(count < rows.shape[-1], math.nan)


def _quantile(whole: int, skip_nan: bool) -> Callable[..., Tensor]:
    def routine(
        a: Tensor,
        q: Operand,
        axis: Axes = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Tensor | None = None,
    ) -> Tensor:
        if method not in _PICKING and method not in _INTERPOLATING:
            raise ValueError(f"A quantile has no method {method!r}.")
        if a.is_complex():
            raise TypeError("A quantile needs real numbers.")
        is_weak, q = isinstance(q, (int, float)), as_tensor(q)
        levels = q.reshape(-1) if whole == 1 else inexact(q.reshape(-1)) / whole
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"q must be between 0 and {whole}.")
        if weights is not None:
            if method != "inverted_cdf" or (weights < 0).any():
                raise ValueError("Weights need method='inverted_cdf', and cannot be negative.")
            weights = over_last(lambda rows: rows, weights_for(a, weights, axis), axis, False)

        def quantiles(rows: Tensor) -> Tensor:
            found = _of_rows(rows, levels, method, skip_nan, weights, is_weak)
            return found.movedim(-1, 0).reshape((*q.shape, *rows.shape[:-1])).clone()

        return over_last(quantiles, a, axis, keepdims)

    return routine


def _middle(rows: Tensor, skip_nan: bool) -> Tensor:
    """The mean of the two middle values, which unlike an interpolation can be infinite."""
    if rows.shape[-1] == 0:
        return rows.mean(-1)
    count = (~rows.isnan()).sum(-1, keepdim=True)
    positions = pa.cat([(count - 1).clamp_min(0), count], -1) // 2
    middle = sorted_with_order(rows, -1)[0].gather(-1, positions).mean(-1)
    return middle if skip_nan else middle.masked_fill(count[..., 0] < rows.shape[-1], math.nan)


def _median(skip_nan: bool) -> Callable[..., Tensor]:
    def routine(
        a: Tensor,
        axis: Axes = None,
        out: None = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Tensor:
        return over_last(lambda rows: _middle(rows, skip_nan), inexact(a), axis, keepdims)

    return routine


implements("quantile")(_quantile(1, skip_nan=False))
implements("nanquantile")(_quantile(1, skip_nan=True))
implements("percentile")(_quantile(100, skip_nan=False))
implements("nanpercentile")(_quantile(100, skip_nan=True))
implements("median")(_median(skip_nan=False))
implements("nanmedian")(_median(skip_nan=True))
