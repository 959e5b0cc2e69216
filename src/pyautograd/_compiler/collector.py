"""Keeping the cycle collector from walking a long recording again and again."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 2**30


@contextmanager
def without_full_collections() -> Iterator[None]:
    """Young objects are still collected. Of nested or concurrent blocks, the first one counts."""
    young, middle, old = gc.get_threshold()
    if old == _NEVER:
        yield
        return
    gc.set_threshold(young, middle, _NEVER)
    try:
        yield
    finally:
        young, middle, now = gc.get_threshold()
        if now == _NEVER:
            gc.set_threshold(young, middle, old)
