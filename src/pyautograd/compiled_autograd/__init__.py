"""Backward passes as flat programs, cached by the structure of their graph."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from pyautograd._compiler.frontends import backward

__all__ = ["CacheInfo", "cache_clear", "cache_info", "enable"]


class CacheInfo(NamedTuple):
    """How many passes found their program or built one, and how many programs are kept."""

    hits: int
    misses: int
    maxsize: int
    currsize: int


@contextmanager
def enable(compiler: backward.Compiler | None = None) -> Iterator[None]:
    """Run this thread's backward passes as cached programs, inside a `with` block.

    `compiler` gets each new program as a callable graph, and returns the callable to run instead.
    """
    if compiler is not None and not callable(compiler):
        raise TypeError(f"compiler must be callable or None, but got {type(compiler).__name__}")
    with backward.running_with(partial(backward.run_pass, compiler)):
        yield


def cache_info() -> CacheInfo:
    """The counts of the cache of programs, which all threads share."""
    cache, counts = backward.cache, backward.counts
    with cache.lock:
        return CacheInfo(counts["hits"], counts["misses"], cache.most_entries, cache.size())


def cache_clear() -> None:
    """Drop every program, and reset the counts."""
    with backward.cache.lock:
        backward.cache.clear()
        backward.counts.clear()
