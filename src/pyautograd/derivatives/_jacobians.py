"""Whole Jacobians: one mode of differentiation, mapped over chunks of unit vectors."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.api.internals import raw_ndarray
from pyautograd._transforms.batched_seeds import cut_blocks, implicit_batch, unit_rows
from pyautograd.derivatives._modes import Recording, push

_Pass = Callable[[list[Tensor]], list[Tensor]]

_CHUNK_ELEMENTS = 1 << 20  # in the largest batched value of a pass
_FEW_ROWS = 16  # reverse mode does this many in less time than a second run of the function takes


def sweep(
    one_pass: _Pass, seeds: Callable[[int, int], list[Tensor]], count: int, chunk: int
) -> list[Tensor]:
    """The results of `one_pass`, stacked, for each of the `count` rows of `seeds(start, stop)`."""
    chunks = []
    for start in range(0, count, chunk):
        size = min(chunk, count - start)
        units = seeds(start, start + size)
        if size == 1:
            chunks.append([row.unsqueeze(0) for row in one_pass([unit[0] for unit in units])])
            continue
        with implicit_batch(size, "same") as level:
            chunks.append(list(map(level.stacked, one_pass(list(map(level.wrap, units))))))
    if len(chunks) == 1:
        return chunks[0]
    return [pyautograd.cat(parts) for parts in zip(*chunks, strict=True)]


def _sweep_units(one_pass: _Pass, ends: list[Tensor], chunk: int) -> list[Tensor]:
    return sweep(one_pass, partial(unit_rows, ends), sum(end.numel() for end in ends), chunk)


def push_again(recording: Recording, tangents: list[Tensor]) -> list[Tensor]:
    call = copy(recording.call)  # the first run keeps its aux
    outputs, pushed, _ = push(call, tangents)
    for first, second in zip(recording.outputs, outputs, strict=True):
        if not np.array_equal(raw_ndarray(first), raw_ndarray(second), equal_nan=True):
            raise RuntimeError("the function gave another result on its second run")
    return pushed


def require_real(recording: Recording) -> None:
    if any(tensor.is_complex() for tensor in (*recording.outputs, *recording.call.primals)):
        raise TypeError(
            "A Jacobian or a Hessian needs real arguments and results. Pass and return the real "
            "and imaginary parts, or use jvp or vjp."
        )


def chunk_size(recording: Recording) -> int:
    """How many passes to batch."""
    sizes = (sum(map(Tensor.numel, each)) for each in (recording.outputs, recording.call.primals))
    return max(1, _CHUNK_ELEMENTS // max(recording.largest_size(), *sizes))


def jacobian_blocks(recording: Recording) -> list[list[Tensor]]:
    """The derivative of each output by each primal, with the shape of one and then the other."""
    outputs, primals = recording.outputs, recording.call.primals
    require_real(recording)
    rows, columns = (sum(tensor.numel() for tensor in each) for each in (outputs, primals))
    if not (rows and columns):
        return [[x.new_zeros((*y.shape, *x.shape)) for x in primals] for y in outputs]
    chunk = chunk_size(recording)

    # The user's rules can refuse a tangent or a batch with any exception. The last way needs
    # neither, so it raises only what is a real error.
    ways = [partial(_by_rows, recording, size) for size in dict.fromkeys((chunk, 1))]
    if rows > max(2 * columns, _FEW_ROWS):
        ways[:0] = [partial(_by_columns, recording, size) for size in dict.fromkeys((chunk, 1))]
    for way in ways[:-1]:
        with suppress(Exception):
            return way()
    return ways[-1]()


def _by_columns(recording: Recording, chunk: int) -> list[list[Tensor]]:
    primals = recording.call.primals
    stacks = _sweep_units(partial(push_again, recording), primals, chunk)
    return cut_blocks(stacks, primals, first=False)


def _by_rows(recording: Recording, chunk: int) -> list[list[Tensor]]:
    outputs = recording.outputs
    by_primal = cut_blocks(_sweep_units(recording.pull, outputs, chunk), outputs, first=True)
    return [list(row) for row in zip(*by_primal, strict=True)]
