"""The statistics of rank, membership, counts and distinct values."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import return_types
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.ops.indexing import count_in_bins, count_integers, find_runs, longest_runs
from pyautograd._ops._arguments import (
    any_known,
    as_operand,
    from_right,
    require_floating,
    require_real,
    require_same_dtype,
    wrap_dim,
)


@export(method=True)
def msort(input: Tensor) -> Tensor:
    """The values sorted along the first dimension."""
    return input.sort(0).values


def _require_values(name: str, input: Tensor, dim: int) -> int:
    """The size of a dimension that a value is to be picked from."""
    dim = from_right(dim, input.ndim, name)
    size = input.shape[dim] if input.ndim else 1
    if size == 0:
        raise IndexError(f"{name} has no value to pick along dim {dim}, whose size is 0.")
    return size


def _picked(input: Tensor, dim: int, indices: Tensor, keepdim: bool) -> tuple[Tensor, Tensor]:
    if keepdim:
        return input.gather(dim, indices), indices
    return input.gather(dim, indices).squeeze(dim).clone(), indices.squeeze(dim)


@export(method=True)
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> return_types.kthvalue:
    """The `k`-th smallest value along `dim`, counting from 1, and its position."""
    require_real("kthvalue", input)
    _require_values("kthvalue", input, dim)
    if operator.index(k) < 1:
        raise RuntimeError(f"kthvalue counts from 1, but got k={k}.")
    order = input.topk(k, dim, largest=False).indices
    indices = order.narrow(dim, k - 1, 1).clone() if input.ndim else order
    return return_types.kthvalue(*_picked(input, dim, indices, keepdim))


@export(method=True)
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> return_types.mode:
    """The smallest of the most frequent values along `dim`, and its last position."""
    require_real("mode", input)
    _require_values("mode", input, dim)
    if not input.ndim:
        return return_types.mode(input.clone(), pa.tensor(0))
    values, order = input.detach().movedim(dim, -1).sort(-1)
    ends = longest_runs(values)
    if ends is None:
        positions = pa.arange(values.shape[-1])
        starts = pa.where(values != values.roll(1, -1), positions, 0).cummax(-1).values
        ends = (positions - starts).argmax(-1, keepdim=True)
    indices = order.gather(-1, ends).movedim(-1, dim)
    return return_types.mode(*_picked(input, dim, indices, keepdim))


def _quantile(
    name: str, input: Tensor, q: Any, dim: int | None, keepdim: bool, interpolation: str
) -> Tensor:
    require_floating(name, input)
    levels = q if isinstance(q, Tensor) else pa.tensor(q, dtype=input.dtype)
    require_same_dtype(name, input, levels)
    if levels.ndim > 1 or not input.numel():
        raise RuntimeError(f"{name} needs some values, and q as a number or a vector.")
    if (
        any_known(~((levels >= 0) & (levels <= 1)))
        or isinstance(q, (int, float))
        and not 0 <= q <= 1
    ):
        raise RuntimeError(f"{name} needs q between 0 and 1.")
    reduced = range(input.ndim) if dim is None else [from_right(dim, input.ndim, name) + input.ndim]
    shape = [
        1 if d in reduced else n for d, n in enumerate(input.shape) if keepdim or d not in reduced
    ]
    rows = input.flatten() if dim is None or not input.ndim else input.movedim(dim, -1)
    ordered = rows.sort().values
    last, numbers = rows.shape[-1] - 1, (~rows.isnan()).sum(-1, keepdim=True)
    rank = levels.flatten() * (numbers - 1).clamp(min=0)
    if name == "quantile":
        rank = pa.where(numbers <= last, last, rank)  # NaN sorts last.

    def at(whole: Tensor) -> Tensor:
        return ordered.gather(-1, whole.long().clamp(max=last))

    rounding = {"lower": pa.floor, "higher": pa.ceil, "nearest": pa.round}
    if interpolation in rounding:
        result = at(rounding[interpolation](rank))
    elif interpolation in ("linear", "midpoint"):
        result = at(rank).lerp(at(rank.ceil()), rank.frac() if interpolation == "linear" else 0.5)
    else:
        raise RuntimeError(f"{name} does not know the interpolation {interpolation!r}.")
    return result.movedim(-1, 0).reshape((*levels.shape, *shape)).clone()


@export(method=True)
def quantile(
    input: Tensor,
    q: Tensor | float,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """The values below which the fractions `q` of the elements lie."""
    return _quantile("quantile", input, q, dim, keepdim, interpolation)


@export(method=True)
def nanquantile(
    input: Tensor,
    q: Tensor | float,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """`quantile`, ignoring NaN."""
    return _quantile("nanquantile", input, q, dim, keepdim, interpolation)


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
    if not tests.ndim:
        return values != tests if invert else values == tests
    tests = tests.flatten().sort().values
    if not len(tests):
        return pa.full_like(values, invert, dtype=pa.bool)
    nearest = tests[pa.searchsorted(tests, values).clamp(max=len(tests) - 1)]
    return nearest != values if invert else nearest == values


def _bin_count(input: Tensor, minlength: int) -> int:
    if input.ndim != 1 or input.dtype.numpy.kind not in "iu" or minlength < 0 or (input < 0).any():
        raise RuntimeError("bincount needs a vector of integers and a minlength, none negative.")
    return max(minlength, int(input.max()) + 1 if len(input) else 0)


@export(method=True)
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 up occurs, or the sum of its weights."""
    counts = count_integers(input, minlength)
    length = _bin_count(input, minlength) if counts is None else len(counts)
    if weights is None:
        if counts is None:
            counts = pa.zeros(length, dtype=pa.int64)
            for part in input.split(max(length, 1 << 16)):  # so that a part is widened at a time
                counts = counts.scatter(0, part.long(), 1, reduce="add")
        return counts
    if weights.shape != input.shape:
        raise RuntimeError("bincount needs one weight for each element.")
    if weights.dtype is not pa.float32:
        weights = weights.double()
    return weights.new_zeros(length).scatter_add(0, input.long(), weights)


def _span(name: str, input: Tensor, bins: int, limits: Any, margin: float) -> tuple[Tensor, Tensor]:
    """The outer edges of equal bins: `limits`, or else the extremes. Equal ones are moved apart."""
    if limits is None and input.numel():
        low, high = input.aminmax()
        is_valid = not any_known(~(low.isfinite() & high.isfinite()))
    else:
        first, last = limits or (0, 1)
        low, high = input.new_tensor([first, last])
        is_valid = -math.inf < first <= last < math.inf
    if operator.index(bins) < 1 or not is_valid:
        raise RuntimeError(f"{name} needs at least one bin, and a finite range that rises.")
    gap = (low == high).to(input.dtype) * margin
    return low - gap, high + gap


def _scale_if_overflowed(width: Tensor, scale: float) -> Tensor:
    """`scale` if `width` is infinite, and otherwise 1, since scaling rounds the tiniest numbers."""
    return pa.ones_like(width).masked_fill(width.isinf(), scale)


def _tally(places: Tensor, inside: Tensor, weights: Tensor, bins: int) -> Tensor:
    """The last bin includes its upper edge. What is outside goes to one more, which is dropped."""
    places = pa.where(inside, places.clamp(max=bins - 1), bins)
    wide = weights.double()
    return wide.new_zeros(bins + 1).scatter_add(0, places, wide)[:-1]


@export(method=True)
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """The counts in equal bins from `min` to `max`, or over all the values if those are equal."""
    require_floating("histc", input)
    if -math.inf < min < max < math.inf:
        counts = count_in_bins(input, input.new_tensor([min, max]), bins)
        if counts is not None:
            return counts.to(input.dtype)
    values = input.detach().flatten()
    low, high = _span("histc", values, bins, None if min == max else (min, max), 1)
    counts = count_in_bins(values, pa.stack([low, high]), bins)
    if counts is not None:
        return counts.to(input.dtype)
    inside = (values >= low) & (values <= high)
    scale = _scale_if_overflowed((high.double() - low) * bins, 2.0**-64)
    values, low, high = (part.double() * scale for part in (values, low, high))
    places = ((values - low) * bins / (high - low)).nan_to_num(0, 0, 0).long()
    return _tally(places.clamp(min=0), inside, pa.ones_like(values), bins).to(input.dtype)


@export(method=True)
def histogram(
    input: Tensor,
    bins: Tensor | int = 100,
    *,
    range: tuple[float, float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> return_types.histogram:
    """The counts, or sums of `weight`, in a number of equal bins or between given edges."""
    require_floating("histogram", input)
    values = input.detach().flatten()
    if isinstance(bins, (Tensor, np.ndarray)):
        edges = as_operand(bins, "histogram").clone()
        if edges.ndim != 1 or len(edges) < 2 or range is not None or any_known(edges.diff() < 0):
            raise RuntimeError("histogram needs edges as a vector that rises, and then no range.")
    else:
        low, high = _span("histogram", input, bins, range, 0.5)
        scale = _scale_if_overflowed(high - low, 0.5)
        shares = pa.linspace(0, 1, bins + 1, dtype=input.dtype)
        edges = pa.lerp(low * scale, high * scale, shares) / scale
    require_same_dtype("histogram", input, edges, input if weight is None else weight)
    if weight is not None and weight.shape != input.shape:
        raise RuntimeError("histogram needs one weight for each element.")
    hist = count_in_bins(values, edges, len(edges) - 1) if weight is None else None
    if hist is None:
        places = pa.searchsorted(edges.detach(), values, right=True) - 1
        inside = (values >= edges[0]) & (values <= edges[-1])
        weights = pa.ones_like(values) if weight is None else weight.flatten()
        hist = _tally(places, inside, weights, len(edges) - 1)
    hist = hist / hist.sum() / edges.diff() if density else hist
    return return_types.histogram(hist.to(input.dtype, copy=True), edges)


def _as_rows(keys: Tensor) -> Tensor:
    return keys if keys.ndim == 2 else keys.reshape(len(keys), math.prod(keys.shape[1:]))


def _sorted_order(keys: Tensor) -> Tensor | None:
    """The stable order of the slices along the first dimension; None if they hold nothing."""
    order = None
    for column in (keys,) if keys.ndim == 1 else reversed(_as_rows(keys).unbind(1)):
        order = column.argsort() if order is None else order[column[order].argsort()]
    return order


def _runs(keys: Tensor, order: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """What `find_runs` gives, composed of operators."""
    count = len(keys)
    order = pa.arange(count) if order is None else order
    keys = _as_rows(keys.detach())[order]
    is_first = pa.cat([pa.ones(min(count, 1), dtype=pa.bool), (keys[1:] != keys[:-1]).any(1)])
    starts = is_first.nonzero()[:, 0]
    inverse = order.scatter(0, order, is_first.cumsum(0) - 1)
    return order[starts], inverse, starts.diff(append=pa.tensor([count]))


def _distinct(
    name: str, input: Tensor, dim: int | None, return_inverse: bool, return_counts: bool
) -> Any:
    """The first of each run of equal elements or slices, which `unique` sorts beforehand."""
    require_real(name, input)
    if dim is not None and not input.ndim:
        raise IndexError(f"{name} got dim {dim} for a tensor of no dimensions. Leave it out.")
    items = input.flatten() if dim is None else input
    axis = 0 if dim is None else wrap_dim(dim, input.ndim, name)
    keys = items if dim is None else items.detach().movedim(axis, 0)
    order = _sorted_order(keys) if name == "unique" else None
    firsts, inverse, counts = find_runs(keys, order) or _runs(keys, order)
    values = items.index_select(axis, firsts)
    if not return_inverse:
        return (values, counts) if return_counts else values
    if dim is None and input.ndim != 1:
        inverse = inverse.view(input.shape)
    return (values, inverse, counts) if return_counts else (values, inverse)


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
