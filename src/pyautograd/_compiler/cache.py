"""The cache of recordings: by key, and under one key by whose guards hold."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pyautograd._locks import freed_in_child

_clock = itertools.count()


@dataclass(slots=True)
class Bucket:
    """What is known about the calls that have one key."""

    entries: tuple[Any, ...] = ()  # the most recently used comes first
    last_use: int = 0
    refusal: str | None = None  # why such calls cannot be recorded
    warmed_up: bool = False

    def use(self, entry: Any) -> None:
        self.last_use = next(_clock)
        if self.entries[:1] != (entry,):
            self.entries = (entry, *[each for each in self.entries if each is not entry])


class Cache(dict[Any, Bucket]):
    """When it is full, the least recently used key goes first. Reading it takes no lock."""

    def __init__(self, keys: int, per_key: int, entries: int) -> None:
        self._most_keys, self._most_per_key, self.most_entries = keys, per_key, entries
        # Reentrant, since dropping an entry may run a finalizer that comes back here.
        self.lock = freed_in_child(threading.RLock())

    def size(self) -> int:
        """The number of entries."""
        with self.lock:
            return sum(len(bucket.entries) for bucket in list(self.values()))

    def find(self, key: Any, fits: Callable[[Any], bool]) -> Any:
        """The first entry under `key` that fits, or None."""
        bucket = self.get(key) or Bucket()
        for entry in bucket.entries:
            if fits(entry):
                bucket.use(entry)
                return entry
        return None

    def add(self, key: Any, *entries: Any) -> Bucket:
        """Put `entries` in front of the others under `key`, and return its bucket."""
        with self.lock:
            bucket = self.setdefault(key, Bucket())
            bucket.entries = (*entries, *bucket.entries)[: self._most_per_key]
            bucket.last_use = next(_clock)
            while len(self) > self._most_keys or entries and self.size() > self.most_entries:
                del self[min(self.items(), key=lambda item: item[1].last_use)[0]]
            return bucket
