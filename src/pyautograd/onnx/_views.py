"""Operators that move elements by their position: views, joins and triangles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import pyautograd
from pyautograd._C.dispatch.op import REGISTRY
from pyautograd._C.program import access
from pyautograd.onnx._rules import OpCall, rule
from pyautograd.onnx._terms import Inexpressible, Term, concat


def _addresses(layout: Any, offset: int) -> np.ndarray:
    axes = [
        np.arange(n) * stride for n, stride in zip(layout.shape, layout.byte_strides, strict=True)
    ]
    return np.asarray(sum(np.ix_(*axes), offset))


def positions_in(frame: Any, view: Any, offset: int) -> np.ndarray:
    """For each element of a view, its flat position in the frame. See Note [Windows]."""
    held, wanted = _addresses(frame, 0).ravel(), _addresses(view, offset)
    order = held.argsort(kind="stable")
    found = order[np.searchsorted(held, wanted, sorter=order).clip(max=len(held) - 1)]
    if frame.dtype != view.dtype or (held[found] != wanted).any():
        raise Inexpressible("it reaches memory that is not an element of its source")
    return np.asarray(found)


def _mapped_positions(call: OpCall) -> np.ndarray:
    shape = call.params.source_shape
    positions = pyautograd.arange(math.prod(shape)).reshape(shape)
    return access.apply(REGISTRY["slice"], (positions,), call.node.params).numpy()


def _window_positions(call: OpCall) -> np.ndarray:
    return positions_in(call.params.frame, call.params.view, call.params.offset)


def _flattened(x: Term, shape: Sequence[int], ndim: int) -> tuple[Term, tuple[int, ...]]:
    """`x` with its last `ndim` dimensions as one, and the shape in front of that."""
    lead = tuple(shape[: len(shape) - ndim])
    return x.reshape((*lead, math.prod(shape[len(lead) :]))), lead


def pick(x: Term, shape: Sequence[int], ndim: int, positions: np.ndarray) -> Term:
    """The elements at flat `positions` within the last `ndim` dimensions."""
    return _flattened(x, shape, ndim)[0].take(-1, positions)


def place(
    x: Term, shape: Sequence[int], ndim: int, positions: np.ndarray, values: Term, **how: Any
) -> Term:
    """`x` with `values` where `pick` would take them from."""
    flat, lead = _flattened(x, shape, ndim)
    rows = (*lead, positions.size)
    index = x.builder.ints(positions.ravel()).expand(rows)
    updates = values.expand((*lead, *positions.shape)).reshape(rows)
    return flat.op("ScatterElements", index, updates, axis=-1, **how).reshape(shape)


@rule("alias permute transpose t unsqueeze", any_size=True)
@rule("select slice unfold expand squeeze diagonal")
def _restride(call: OpCall, x: Term) -> Term:
    shape, start, axes = call.params.source_shape, call.params.start, call.params.axes
    if any(other >= 0 for *_, other in axes):
        return pick(x, call.shape(), len(shape), _mapped_positions(call))
    lead = len(call.shape()) - len(shape)
    order: list[int] = []  # the axis of the view that each dimension of `x` has become
    for dim in reversed(range(len(shape))):
        movers = [number for number, axis in enumerate(axes) if axis[1] == dim]
        order[:0] = movers
        if len(movers) != 1:
            steps = [np.arange(axes[number][0]) * axes[number][2] for number in movers]
            x = x.take(lead + dim, sum(np.ix_(*steps), start[dim]))
            continue
        size, _, step, _ = axes[movers[0]]
        if (start[dim], size, step) != (0, shape[dim], 1):
            x = x.slice(lead + dim, start[dim], size, step if size > 1 else 1)
    x = x.permute([*range(lead), *(lead + order.index(number) for number in sorted(order))])
    added = [number for number in range(len(axes)) if number not in order]
    x = x.unsqueeze(*(lead + number for number in added))
    return x.expand(call.result_shape) if any(axes[number][0] != 1 for number in added) else x


def _add_into_zeros(call: OpCall, ndim: int, positions: np.ndarray, x: Term) -> Term:
    zeros = call.builder.full(call.result_shape, 0, x.dtype)
    how = {"reduction": "add"} if len(np.unique(positions)) < positions.size else {}
    return place(zeros, call.result_shape, ndim, positions, x, **how)


@rule("unstride")
def _unstride(call: OpCall, x: Term) -> Term:
    ndim = len(call.params.source_shape)
    return _add_into_zeros(call, ndim, _mapped_positions(call), x)


@rule("as_strided isolated_window")
def _window(call: OpCall, x: Term) -> Term:
    return pick(x, call.shape(), len(call.params.frame.shape), _window_positions(call))


@rule("unwindow")
def _unwindow(call: OpCall, x: Term) -> Term:
    frame = call.params.frame
    if len(np.unique(_addresses(frame, 0))) < math.prod(frame.shape):
        raise Inexpressible("several elements of its source share one address")
    return _add_into_zeros(call, len(frame.shape), _window_positions(call), x)


@rule("window_write")
def _window_write(call: OpCall, x: Term, values: Term) -> Term:
    return place(x, call.shape(), len(call.params.frame.shape), _window_positions(call), values)


@rule("reshape")
def _reshape(call: OpCall, x: Term) -> Term:
    return x.reshape(call.result_shape)


@rule("full_like")
def _full_like(call: OpCall, model: Term) -> Term:
    return call.builder.full(call.result_shape, call.params.fill_value or 0, call.working_dtype)


@rule("cat", any_size=True)
def _cat(call: OpCall, *parts: Term) -> Term:
    return concat([part.cast(call.working_dtype) for part in parts], call.params.dim)


@rule("stack", any_size=True)
def _stack(call: OpCall, *parts: Term) -> Term:
    return _cat(call, *(part.unsqueeze(call.params.dim) for part in parts))


@rule("split")
def _split(call: OpCall, x: Term) -> list[Term]:
    dim, sizes = call.params.dim, call.params.sizes
    return call.builder.emit(
        "Split", [x, call.builder.ints(sizes)], [x.dtype] * len(sizes), axis=dim
    )


@rule("unbind", any_size=True)
def _unbind(call: OpCall, x: Term) -> list[Term]:
    return [x.take(call.params.dim, index) for index in range(call.shape()[call.params.dim])]


@rule("flip")
def _flip(call: OpCall, x: Term) -> Term:
    for dim in call.params.dim:
        x = x.take(dim, np.arange(call.shape()[dim])[::-1])
    return x


@rule("roll")
def _roll(call: OpCall, x: Term) -> Term:
    dim, shift = call.params.dim, call.params.shift
    size = call.shape()[dim]
    return x.take(dim, np.roll(np.arange(size), shift % size))


@rule("tril triu")
def _triangle(call: OpCall, x: Term) -> Term:
    rows, columns = call.shape()[-2:]
    diagonal = call.builder.ints(min(max(call.params.diagonal, -rows), columns))
    return x.op("Trilu", diagonal, upper=int(call.name == "triu"))


@rule("diag_embed")
def _diag_embed(call: OpCall, x: Term) -> Term:
    size, offset = call.result_shape[-1], call.params.diagonal
    positions = np.arange(size * size).reshape(size, size).diagonal(offset)
    return _add_into_zeros(call, 2, positions, x)


def shifted(x: Term, shape: Sequence[int], dim: int, distance: int, fill: float) -> Term:
    """`x` moved along `dim` by at most its length, with `fill` in the places left empty."""
    gap = list(shape)
    gap[dim] = abs(distance)
    kept = x.slice(dim, max(-distance, 0), shape[dim] - abs(distance))
    filler = x.builder.full(gap, fill, x.dtype)
    return concat([filler, kept] if distance > 0 else [kept, filler], dim)
