"""Giving a second call of a function the random numbers that the first one drew."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from pyautograd.random import Generator

_MOST_REFERENCES = 6  # between a function and a generator that is found
_recording: ContextVar[tuple[Draws, ...]] = ContextVar("draws", default=())
recording_draws = _recording.get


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
    import random  # importing the package must not load it

    python_state, numpy_state = random.getstate(), np.random.get_state(legacy=False)

    def rewind() -> None:
        random.setstate(python_state)
        np.random.set_state(numpy_state)

    return rewind


def _referents(value: Any) -> Iterable[Any]:
    if isinstance(value, FunctionType):
        cells = [content for cell in value.__closure__ or () for content in gc.get_referents(cell)]
        named = [value.__globals__.get(name) for name in _names_in(value.__code__)]
        return [*cells, *named, value.__defaults__, value.__kwdefaults__]
    if isinstance(value, (MethodType, BuiltinMethodType, partial, list, tuple, dict)):
        return gc.get_referents(value)
    if isinstance(value, (ModuleType, type)):
        return ()
    attributes = getattr(value, "__dict__", None)
    return attributes.values() if type(attributes) is dict else ()


def _names_in(code: CodeType) -> list[str]:
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


def own_streams_rewind(*roots: Any) -> Callable[[], None]:
    """What puts back the NumPy and Python generators near `roots`, which do not announce draws."""
    import random

    seen: dict[int, Any] = {}
    layer: Iterable[Any] = roots
    for _ in range(_MOST_REFERENCES + 1):
        fresh = {id(value): value for value in layer if id(value) not in seen}
        seen |= fresh
        layer = (referent for value in fresh.values() for referent in _referents(value))
    steps: list[Callable[[], object]] = []
    for value in seen.values():
        if isinstance(value, np.random.Generator):
            steps.append(partial(setattr, value.bit_generator, "state", value.bit_generator.state))
        elif isinstance(value, np.random.RandomState):
            steps.append(partial(value.set_state, value.get_state(legacy=False)))
        elif type(value) is random.Random:
            steps.append(partial(value.setstate, value.getstate()))

    def rewind() -> None:
        for step in steps:
            step()

    return rewind
