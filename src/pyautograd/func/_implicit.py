"""Batching on behalf of ``autograd``, around code that was not written with transforms in mind."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.levels import BatchLevel
from pyautograd._C.graph.state import thread_state
from pyautograd.autograd import forward_ad
from pyautograd.func._vmap import vmap

# Inside these levels, a custom Function needs neither setup_context nor a vmap rule.
_levels: set[object] = set()


@contextmanager
def _implicit(level: Any) -> Iterator[Any]:
    _levels.add(level)
    try:
        yield level
    finally:
        _levels.remove(level)


@contextmanager
def implicit_batch(size: int, randomness: str) -> Iterator[BatchLevel]:
    with BatchLevel(size, randomness) as level, _implicit(level):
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
        with _implicit(thread_state().level):
            return function(*rows)

    return vmap(run, tuple(None if batch is None else 0 for batch in batches))(*batches)


def push_rows(
    function: Callable[..., Sequence[Tensor]], primals: Sequence[Tensor], batches: Sequence[Tensor]
) -> list[Tensor]:
    """Return the tangents of ``function(*primals)`` for each row of the batches of tangents."""

    def push(*tangents: Tensor) -> list[Tensor]:
        with forward_ad.dual_level():
            outputs = function(*map(forward_ad.make_dual, primals, tangents))
            return [
                pyautograd.zeros_like(primal) if tangent is None else tangent
                for primal, tangent in map(forward_ad.unpack_dual, outputs)
            ]

    return map_rows(push, batches)
