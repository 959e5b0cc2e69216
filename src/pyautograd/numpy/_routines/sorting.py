"""Sorting, searching and counting."""

from __future__ import annotations

from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._ops._arguments import as_ints
from pyautograd.numpy._routines.conversion import (
    NotCovered,
    along,
    as_index,
    promoted,
    require_default,
    wrap_axis,
)
from pyautograd.numpy._routines.functions import implements, reads_values
from pyautograd.numpy._routines.ordering import sorted_with_order

reads_values(
    *("argpartition", "isin", "lexsort", "nanargmax", "nanargmin"),
    *("ravel_multi_index", "unravel_index"),
)


def _sorted(a: Tensor, axis: int | None, order: Any) -> tuple[Tensor, Tensor]:
    require_default(order=(order, None))
    return sorted_with_order(*along(a, axis))


# A stable sort is a valid result for every `kind`, and a sorted array is partitioned everywhere.
@implements("sort")
def sort(
    a: Tensor, axis: int | None = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Tensor:
    return _sorted(a, None if axis is None else wrap_axis(axis, a.ndim), order)[0]


@implements("argsort")
def argsort(
    a: Tensor, axis: int | None = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Tensor:
    return _sorted(a, axis, order)[1]


@implements("partition")
def partition(
    a: Tensor, kth: Any, axis: int | None = -1, kind: Any = None, order: Any = None
) -> Tensor:
    result = sort(a, axis, kind, order)
    size = result.shape[axis or 0]
    if result.numel() and not all(-size <= k < size for k in as_ints(kth)):
        raise ValueError(f"kth={kth} is out of bounds for an axis of size {size}.")
    return result


@implements("searchsorted")
def searchsorted(a: Tensor, v: Tensor, side: Any = "left", sorter: Tensor | None = None) -> Tensor:
    a, v = promoted(a, v)
    if a.is_complex():
        order = None if sorter is None else sorter.numpy()
        return as_index(np.searchsorted(a.detach().numpy(), v.detach().numpy(), side, order))
    return pa.searchsorted(a, v, side=side, sorter=sorter)


@implements("digitize")
def digitize(x: Tensor, bins: Tensor, right: bool = False) -> Tensor:
    x, bins = promoted(x, bins)
    if x.is_complex() or bins.ndim != 1:
        raise NotCovered("complex values, or bins that are no vector")
    side = "left" if right else "right"
    if (bins[1:] >= bins[:-1]).all():
        return pa.searchsorted(bins, x, side=side)
    if not (bins[1:] <= bins[:-1]).all():
        raise NotCovered("bins that neither rise nor fall")
    return len(bins) - pa.searchsorted(bins.flip(0), x, side=side)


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
    return pa.bincount(as_index(x), None if weights is None else weights.double(), minlength)
