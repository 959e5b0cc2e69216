"""Finding and counting values: nonzero ones, distinct ones, and places in a sorted sequence."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd._C.graph.tensor import Tensor
from pyautograd._operators._arguments import (
    as_operand,
    require_ndim,
    require_real,
    wrap_dim,
)


class _Nonzero(Primitive):
    """Its params are the operand's number of dimensions, so that it can tell a batch."""

    name = "nonzero"
    differentiable = False

    def kernel(self, params: int, values: np.ndarray) -> np.ndarray:
        if values.ndim != params:
            raise RuntimeError(
                "vmap cannot batch nonzero, or an operator that rests on it, because the "
                "result's shape depends on the values. Keep the shape with where() instead."
            )
        return np.ascontiguousarray(np.argwhere(values), np.int64)


def count_below(rows: np.ndarray, values: np.ndarray, or_equal: bool) -> np.ndarray:
    """For each value, how many elements of its sorted row lie below it. NaN is above them all."""
    size = rows.shape[-1]
    if not (rows.size and values.size):
        return np.zeros(values.shape, np.int64)
    if not any(rows.strides[:-1]):
        row = rows[(0,) * (rows.ndim - 1)]
        return np.searchsorted(row, values, "right" if or_equal else "left").astype(np.int64)
    # One binary search of all the rows at once.
    count = np.zeros(values.shape, np.int64)
    for bit in reversed(range(size.bit_length())):
        trial = np.minimum(count + (1 << bit), size)
        probe = np.take_along_axis(rows, trial - 1, -1)
        is_below = (probe <= values if or_equal else probe < values) | (values != values)
        count = np.where(is_below, trial, count)
    return count


class _SearchSorted(Primitive):
    name = "searchsorted"
    differentiable = False

    def kernel(self, params: bool, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        return count_below(rows, values, params)


NONZERO, SEARCH_SORTED = _Nonzero(), _SearchSorted()


@export(method=True)
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """A row of indices for each nonzero element, or with `as_tuple` a vector for each dimension."""
    if as_tuple:
        return nonzero(pa.atleast_1d(input)).unbind(1)
    return NONZERO(input, params=input.ndim)


@export(method=True)
def argwhere(input: Tensor) -> Tensor:
    """A row of indices for each nonzero element."""
    return nonzero(input)


def _with_number(tensor: Tensor, other: Any, name: str) -> tuple[Tensor, Tensor]:
    """A tensor, and another or a number, in their common dtype."""
    if not isinstance(other, (int, float, np.generic)):
        other = as_operand(other, name)
    dtype = pa.result_type(tensor, other)
    return tensor.detach().to(dtype), pa.as_tensor(other, dtype=dtype).detach()


@export()
def searchsorted(
    sorted_sequence: Tensor,
    input: Tensor | float,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in the last dimension of `sorted_sequence` to keep it sorted."""
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(f"searchsorted cannot use {side=} with {right=}.")
    require_ndim("searchsorted", sorted_sequence, 1)
    rows, values = _with_number(sorted_sequence, input, "searchsorted")
    require_real("searchsorted", rows)
    if rows.ndim > 1 and (not values.ndim or rows.shape[:-1] != values.shape[:-1]):
        raise RuntimeError(
            "searchsorted needs one sequence, or one for each row of values, but got shapes "
            f"{tuple(rows.shape)} and {tuple(values.shape)}."
        )
    if sorter is not None:
        if sorter.shape != rows.shape:
            raise RuntimeError("searchsorted needs a sorter of the sequence's shape.")
        rows = rows.gather(-1, sorter)
    flat = values.flatten() if rows.ndim == 1 else values
    places = SEARCH_SORTED(rows, flat, params=bool(right or side == "right")).view(values.shape)
    return places.int() if out_int32 else places


@export()
def bucketize(
    input: Tensor | float, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """The bucket between sorted `boundaries` that each value falls in."""
    require_ndim("bucketize", boundaries, 1, 1)
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


@export()
def isin(
    elements: Tensor | float,
    test_elements: Tensor | float,
    *,
    assume_unique: bool = False,
    invert: bool = False,
) -> Tensor:
    """Where the `elements` are among the `test_elements`. `assume_unique` changes nothing."""
    if isinstance(elements, (int, float)):
        tests, values = _with_number(as_operand(test_elements, "isin"), elements, "isin")
    else:
        values, tests = _with_number(as_operand(elements, "isin"), test_elements, "isin")
    require_real("isin", values)
    tests = tests.flatten().sort().values
    if not len(tests):
        return pa.full_like(values, invert, dtype=pa.bool)
    nearest = tests[searchsorted(tests, values).clamp(max=len(tests) - 1)]
    return nearest != values if invert else nearest == values


@export(method=True)
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 up occurs, or the sum of its weights."""
    if input.ndim != 1 or input.dtype.numpy.kind not in "iu" or minlength < 0 or (input < 0).any():
        raise RuntimeError("bincount needs a vector of integers and a minlength, none negative.")
    if weights is None:
        weights = pa.ones_like(input, dtype=pa.int64)
    elif weights.shape != input.shape:
        raise RuntimeError("bincount needs one weight for each element.")
    elif weights.dtype is not pa.float32:
        weights = weights.double()
    length = max(minlength, int(input.max()) + 1 if len(input) else 0)
    return weights.new_zeros(length).scatter_add(0, input.long(), weights)


def _distinct(
    name: str, input: Tensor, dim: int | None, return_inverse: bool, return_counts: bool
) -> Any:
    """The first of each run of equal elements or slices, which `unique` sorts beforehand."""
    require_real(name, input)
    items = input.flatten() if dim is None else input
    axis = 0 if dim is None else wrap_dim(dim, input.ndim, name)
    count = items.size(axis)
    keys = items.detach().movedim(axis, 0)
    keys = keys.reshape(count, math.prod(keys.shape[1:]))
    order = pa.arange(count)
    for column in reversed(keys.unbind(1)) if name == "unique" else ():
        order = order[column[order].argsort()]
    keys = keys[order]
    is_first = pa.cat([pa.ones(min(count, 1), dtype=pa.bool), (keys[1:] != keys[:-1]).any(1)])
    starts = nonzero(is_first)[:, 0]
    results = [items.index_select(axis, order[starts])]
    if return_inverse:
        inverse = order.scatter(0, order, is_first.cumsum(0) - 1)
        results.append(inverse.view(input.shape) if dim is None else inverse)
    if return_counts:
        results.append(starts.diff(append=pa.tensor([count])))
    return tuple(results) if len(results) > 1 else results[0]


@export(method=True)
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always sorted.

    `return_inverse` adds the place of each original among them, and `return_counts` how often each
    occurs. The gradient goes to the first occurrence.
    """
    return _distinct("unique", input, dim, return_inverse, return_counts)


@export(method=True)
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Like `unique`, but merges only neighbours, and does not sort."""
    return _distinct("unique_consecutive", input, dim, return_inverse, return_counts)
