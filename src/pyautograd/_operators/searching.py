"""Membership, counts and distinct values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._operators._arguments import (
    as_operand,
    require_real,
    wrap_dim,
)


def _with_number(tensor: Tensor, other: Any, name: str) -> tuple[Tensor, Tensor]:
    """A tensor, and another or a number, in their common dtype."""
    if not isinstance(other, (int, float, np.generic)):
        other = as_operand(other, name)
    dtype = pa.result_type(tensor, other)
    return tensor.detach().to(dtype), pa.as_tensor(other, dtype=dtype).detach()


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
    nearest = tests[pa.searchsorted(tests, values).clamp(max=len(tests) - 1)]
    return nearest != values if invert else nearest == values


@export(method=True)
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 up occurs, or the sum of its weights."""
    if input.ndim != 1 or input.dtype.numpy.kind not in "iu" or minlength < 0 or (input < 0).any():
        raise RuntimeError("bincount needs a vector of integers and a minlength, none negative.")
    length = max(minlength, int(input.max()) + 1 if len(input) else 0)
    if weights is None:
        counts = pa.zeros(length, dtype=pa.int64)
        for part in input.split(max(length, 1 << 16)):  # so that only a part is widened at a time
            counts = counts.scatter(0, part.long(), 1, reduce="add")
        return counts
    if weights.shape != input.shape:
        raise RuntimeError("bincount needs one weight for each element.")
    if weights.dtype is not pa.float32:
        weights = weights.double()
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
    starts = is_first.nonzero()[:, 0]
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
