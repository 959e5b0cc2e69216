"""Giving a second call of a function the random numbers that the first one drew."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from pyautograd.random import Generator

_recording: ContextVar[tuple[Draws, ...]] = ContextVar("draws", default=())


class Draws:
    """Where each generator stood before a block first used it."""

    def __init__(self) -> None:
        self._rewinds: dict[Generator, Callable[[], None]] = {}

    def __len__(self) -> int:
        return len(self._rewinds)

    def note(self, generator: Generator) -> None:
        """Remember the generator's position, unless an earlier one is known."""
        if generator in self._rewinds:
            return
        self._rewinds[generator] = lambda: None  # Reading the position is a use too.
        undo = generator._undo()
        members = {"_seed": generator._seed, "_stream": generator._stream}  # seeding replaces them

        def rewind() -> None:
            vars(generator).update(members)
            undo()

        self._rewinds[generator] = rewind

    @contextmanager
    def recording(self) -> Iterator[None]:
        """The block whose generators are to be noted."""
        token = _recording.set((*_recording.get(), self))
        try:
            yield
        finally:
            _recording.reset(token)

    def rewind(self) -> None:
        """Put the generators back to where they were noted."""
        for generator, rewind in list(self._rewinds.items()):
            note_use(generator)
            rewind()

    @contextmanager
    def replaying(self) -> Iterator[None]:
        """Draw from those positions inside the block, and leave every generator as it was."""
        outside = Draws()
        try:
            with outside.recording():
                self.rewind()
                yield
        finally:
            outside.rewind()


def note_use(generator: Generator) -> None:
    """Tell the blocks that are recording that `generator` is about to move."""
    for draws in _recording.get():
        draws.note(generator)


def global_streams_rewind() -> Callable[[], None]:
    """What puts the global streams of `random` and `numpy.random` back to where they stand."""
    python_state, numpy_state = random.getstate(), np.random.get_state(legacy=False)

    def rewind() -> None:
        random.setstate(python_state)
        np.random.set_state(numpy_state)

    return rewind
