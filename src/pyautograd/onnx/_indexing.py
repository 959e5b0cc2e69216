"""Operators that take or give tensors of indices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyautograd.onnx._rules import OpCall, rule
from pyautograd.onnx._terms import BOOL, INT64, Term, where


def _flat_index(
    call: OpCall, indices: tuple[Term, ...], before: int, after: int
) -> tuple[Term, int]:
    """One index into the leading and the indexed dimensions together, and how many of them lead."""
    shape = call.shape()
    first = len(shape) - after - len(indices)
    lead = first - before
    sizes = shape[first : first + len(indices)]
    if len(indices) == 1 and not lead:
        return indices[0].cast(INT64), 0
    rank = len(call.shape(-1))
    rows = np.arange(math.prod(shape[:lead])).reshape(shape[:lead] + (1,) * (rank - lead))
    flat = call.builder.ints(rows)
    for index, size in zip(indices, sizes, strict=True):
        index = index.cast(INT64)
        index = where(index < 0, index + size, index)
        # Past the end of the whole, or it would land in another row instead of being refused.
        flat = where((index < 0) | (index >= size), math.prod(shape), flat * size + index)
    return flat, lead


def _swap_blocks(x: Term, first: int, second: int, ndim: int) -> Term:
    """Exchange the `first` leading dimensions with the `second` that follow them."""
    return x.permute([*range(first, first + second), *range(first), *range(first + second, ndim)])


def _as_table(call: OpCall, x: Term, lead: int, before: int, after: int) -> tuple[Term, Any]:
    """`x` with dimensions (before, flat, after), and its shape before they were flattened."""
    shape = call.shape()
    swapped = (*shape[lead : lead + before], *shape[:lead], *shape[lead + before :])
    stop = len(shape) - after
    x = _swap_blocks(x, lead, before, len(shape))
    if stop - before > 1:
        x = x.reshape((*swapped[:before], math.prod(swapped[before:stop]), *swapped[stop:]))
    return x, swapped


@rule("index", any_size=True)
def _index(call: OpCall, x: Term, *indices: Term) -> Term:
    before, after = call.params.before, call.params.after
    flat, lead = _flat_index(call, indices, before, after)
    table, _ = _as_table(call, x, lead, before, after)
    return _swap_blocks(table.take(before, flat), before, lead, len(call.result_shape))


@rule("index_put")
def _index_put(call: OpCall, x: Term, values: Term, *indices: Term) -> Term:
    before, after = call.params.before, call.params.after
    flat, lead = _flat_index(call, indices, before, after)
    table, swapped = _as_table(call, x.numeric(), lead, before, after)
    outer, inner = swapped[:before], swapped[len(swapped) - after :]
    updates = _swap_blocks(values.cast(x.dtype).numeric(), lead, before, len(call.shape(1)))
    updates = updates.reshape((*outer, -1, *inner))
    index = flat.reshape((-1, *[1] * after)).expand_as(updates)
    how: dict[str, Any] = {"reduction": "add"} if call.params.accumulate else {}
    table = table.op("ScatterElements", index, updates, axis=before, **how)
    return _swap_blocks(table.reshape(swapped), before, lead, len(swapped))


def _with_lane(call: OpCall, term: Term) -> Term:
    """An index may lack the dimension that it points along."""
    return term.unsqueeze(call.params.dim) if len(call.shape(1)) < len(call.shape()) else term


@rule("gather", any_size=True)
def _gather(call: OpCall, x: Term, index: Term) -> Term:
    taken = x.op("GatherElements", _with_lane(call, index), axis=call.params.dim)
    return taken.squeeze(call.params.dim) if len(call.shape(1)) < len(call.shape()) else taken


@rule("scatter scatter_add")
def _scatter(call: OpCall, x: Term, index: Term, values: Term) -> Term:
    how: dict[str, Any] = {"reduction": "add"} if call.name == "scatter_add" else {}
    updates = _with_lane(call, values.cast(x.dtype).numeric().expand(call.shape(1)))
    index = _with_lane(call, index)
    return x.numeric().op("ScatterElements", index, updates, axis=call.params.dim, **how)


@rule("mask_positions", any_size=True)
def _mask_positions(call: OpCall, mask: Term) -> list[Term]:
    positions = mask.cast(BOOL).op("NonZero", dtype=INT64)
    return [positions.take(0, dim) for dim in range(len(call.node.outputs))]


@rule("nonzero", any_size=True)
def _nonzero(call: OpCall, x: Term) -> Term:
    if not call.shape():
        return x.cast(BOOL).unsqueeze(0).op("NonZero", dtype=INT64).permute([1, 0]).slice(1, 0, 0)
    return x.cast(BOOL).op("NonZero", dtype=INT64).permute([1, 0])


def _count_below(call: OpCall, rows: Term, values: Term, or_equal: bool) -> Term:
    """For each value, how many elements of its row lie below it. NaN is above them all."""
    rows, values = rows.numeric().unsqueeze(-2), values.numeric().unsqueeze(-1)
    if or_equal:
        below = (rows <= values) | values.isnan()
    else:
        below = (rows < values) | (values.isnan() & ~rows.isnan())
    return below.cast(INT64).reduce("Sum", [-1], len(call.result_shape) + 1).squeeze(-1)


@rule("searchsorted")
def _searchsorted(call: OpCall, rows: Term, values: Term) -> Term:
    return _count_below(call, rows, values.cast(rows.dtype), call.params.right)


@rule("repeat_interleave")
def _repeated_indices(call: OpCall, counts: Term) -> Term:
    ints = call.builder.ints
    if call.params.output_size is None:
        positions = ints(0).op("Range", counts.reduce("Sum", [0]).squeeze(0), ints(1))
    else:
        positions = ints(np.arange(call.params.output_size))
    return _count_below(call, counts.op("CumSum", ints(-1)), positions, or_equal=True)
