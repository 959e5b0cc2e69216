"""Sorting, searching, and the statistics of rank."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._numpy.conversion import Axes, NotCovered, along, inexact, promoted
from pyautograd._numpy.functions import implements, reads_values
from pyautograd._numpy.reductions import over_last
from pyautograd._operators._arguments import as_ints

reads_values(
    *("argpartition", "digitize", "isin", "lexsort", "nanargmax", "nanargmin"),
    *("ravel_multi_index", "unravel_index"),
)


def _sorted(a: Tensor, axis: int | None) -> tuple[Tensor, Tensor]:
    if a.is_complex():
        raise NotCovered("complex values")
    a, axis = along(a, axis)
    return a.sort(dim=axis, stable=True)


# A stable sort is a valid result for every `kind`, and a sorted array is partitioned everywhere.
@implements("sort")
def sort(a: Tensor, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    return _sorted(a, axis)[0]


@implements("argsort")
def argsort(a: Tensor, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    return _sorted(a, axis)[1]


@implements("partition")
def partition(a: Tensor, kth: Any, axis: int | None = -1, kind: Any = None) -> Tensor:
    a, axis = along(a, axis)
    if not all(-a.shape[axis] <= k < a.shape[axis] for k in as_ints(kth)):
        raise ValueError(f"kth={kth} is out of bounds for an axis of size {a.shape[axis]}.")
    return _sorted(a, axis)[0]


@implements("searchsorted")
def searchsorted(a: Tensor, v: Tensor, side: str = "left", sorter: Tensor | None = None) -> Tensor:
    return pa.searchsorted(*promoted(a, v), side=side, sorter=sorter)


@implements("nonzero")
def nonzero(a: Tensor) -> Any:
    return pa.nonzero(a, as_tuple=True)


@implements("argwhere")
def argwhere(a: Tensor) -> Tensor:
    return pa.nonzero(a)


@implements("flatnonzero")
def flatnonzero(a: Tensor) -> Tensor:
    return nonzero(a.reshape(-1))[0]


@implements("unique")
def unique(
    ar: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    **options: Any,
) -> Any:
    """A value that repeats gives its derivative to its first place."""
    flags = (return_index, return_inverse, return_counts)
    _, *found = np.unique(ar.detach().numpy(), True, True, True, axis, **options)
    extras = [pa.tensor(array) for array in found]
    values, axis = along(ar, axis)
    values = values.index_select(axis, extras[0])
    wanted = [extra for extra, flag in zip(extras, flags, strict=True) if flag]
    return (values, *wanted) if wanted else values


@implements("bincount")
def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    return pa.bincount(x, None if weights is None else weights.double(), minlength)


def _quantile(operator: Callable[..., Tensor], whole: float) -> Callable[..., Tensor]:
    def routine(
        a: Tensor,
        q: Tensor,
        axis: Axes = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Tensor:
        if method not in ("linear", "lower", "higher", "midpoint", "nearest"):
            raise NotCovered(f"method={method!r}")
        a = inexact(a)
        fractions = (q.double() / whole).to(a.dtype)
        return over_last(
            lambda rows: operator(rows, fractions, -1, interpolation=method), a, axis, keepdims
        )

    return routine


def _middle(rows: Tensor, skip_nan: bool) -> Tensor:
    """The mean of the two middle values, which unlike an interpolation can be infinite."""
    if rows.shape[-1] == 0:
        return rows.mean(-1)
    count = (~rows.isnan()).sum(-1, keepdim=True)
    positions = pa.cat([(count - 1).clamp_min(0), count], -1) // 2
    middle = _sorted(rows, -1)[0].gather(-1, positions).mean(-1)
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


implements("quantile")(_quantile(pa.quantile, 1))
implements("nanquantile")(_quantile(pa.nanquantile, 1))
implements("percentile")(_quantile(pa.quantile, 100))
implements("nanpercentile")(_quantile(pa.nanquantile, 100))
implements("median")(_median(skip_nan=False))
implements("nanmedian")(_median(skip_nan=True))
