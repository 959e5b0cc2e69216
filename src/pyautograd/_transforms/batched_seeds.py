"""Batching on behalf of ``autograd``, around code that was not written with transforms in mind."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.levels import BatchLevel
from pyautograd._C.graph.state import thread_state
from pyautograd._transforms.vmap import vmap

# Inside these levels, a custom Function needs neither setup_context nor a vmap rule.
_levels: set[object] = set()


@contextmanager
def implicit(level: Any) -> Iterator[Any]:
    _levels.add(level)
    try:
        yield level
    finally:
        _levels.remove(level)


@contextmanager
def implicit_batch(size: int, randomness: str) -> Iterator[BatchLevel]:
    with BatchLevel(size, randomness) as level, implicit(level):
        yield level


def is_implicit(level: Any) -> bool:
    """Say whether ``level`` is, or is inside, a map that the user did not ask for by name."""
    while level is not None and level not in _levels:
        level = level.parent
    return level is not None


def map_rows(
    function: Callable[..., list[Tensor]], batches: Sequence[Tensor | None]
) -> list[Tensor]:
    """Call ``function`` on each row of the batches at once, and stack each of its results."""

    def run(*rows: Tensor | None) -> list[Tensor]:
        with implicit(thread_state().level):
            return function(*rows)

    return vmap(run, tuple(None if batch is None else 0 for batch in batches))(*batches)


def unit_rows(tensors: Sequence[Tensor], start: int = 0, stop: int | None = None) -> list[Tensor]:
    """Return rows of the identity over all the elements of ``tensors``, cut up in their shapes."""
    count = (sum(tensor.numel() for tensor in tensors) if stop is None else stop) - start
    units = []
    for tensor in tensors:
        if tensor.is_meta:
            units.append(pyautograd.empty(count, *tensor.shape, dtype=tensor.dtype, device="meta"))
        else:
            part = np.eye(count, tensor.numel(), start, dtype=tensor.dtype.numpy)
            units.append(pyautograd.from_numpy(part.reshape(count, *tensor.shape)))
        start -= tensor.numel()
    return units


def cut_blocks(
    stacks: Sequence[Tensor], tensors: Sequence[Tensor], *, first: bool
) -> list[list[Tensor]]:
    """Cut each result for ``unit_rows(tensors)`` into a block per tensor.

    The tensor's dimensions come ``first`` in its block, or else last.
    """
    shapes = [tuple(tensor.shape) for tensor in tensors]
    sizes = [math.prod(shape) for shape in shapes]
    blocks = []
    for stack in stacks:
        rest = tuple(stack.shape)[1:]
        dim = 0 if first else len(rest)
        moved = stack.movedim(0, dim) if dim else stack
        start, parts = 0, []
        for shape, size in zip(shapes, sizes, strict=True):
            part = moved if len(shapes) == 1 else moved.narrow(dim, start, size)
            parts.append(
                part if len(shape) == 1 else part.reshape(shape + rest if first else rest + shape)
            )
            start += size
        blocks.append(parts)
    return blocks
