"""Locks that survive `fork`. A child has none of the other threads, so it frees what they held."""

from __future__ import annotations

import os
import weakref
from _thread import RLock  # `threading` takes a millisecond to import
from typing import Any, TypeVar

_Lock = TypeVar("_Lock")
_locks: weakref.WeakSet[Any] = weakref.WeakSet()

# `fork` waits for this one. It guards a lazy import, which a child could not finish.
delays_fork = RLock()


def freed_in_child(lock: _Lock) -> _Lock:
    """`lock`, which from now on is free in every forked child."""
    _locks.add(lock)
    return lock


def _free_locks() -> None:
    delays_fork.release()
    for lock in _locks:
        lock._at_fork_reinit()  # as `threading` and `logging` do for theirs


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=delays_fork.acquire, after_in_parent=delays_fork.release, after_in_child=_free_locks
    )
