"""The Python state of one recorded call, and the guards that are made of it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.program.access import Check, Load, StateGuards, is_shareable, signature_of
from pyautograd._compiler.state.places import StatePlace
from pyautograd._compiler.state.scan import StateScan
from pyautograd._compiler.validate import NotCaptured
from pyautograd._compiler.watching import Watch

MOST_VALUES = 200_000
MOST_NDARRAY_BYTES = 2**30


@dataclass(slots=True)
class _Ndarray:
    array: np.ndarray
    facts: tuple[Any, ...]  # what `Check.NDARRAY` expects
    watch: Watch | None = None


class Snapshot(StateScan):
    """Raises `NotCaptured` when it finds what no guard can follow.

    `lift` makes a tensor or an ndarray an input of the graph and gives its position, or gives None.
    An ndarray gives its place to a stand-in until `restore`, so that NumPy's reads of it are heard.
    """

    def __init__(
        self, lift: Callable[[Any], int | None], unwatched: Collection[int] | None
    ) -> None:
        super().__init__()
        self.tensors: dict[int, Tensor] = {}  # by step, as are the next two
        self.ndarrays: dict[int, _Ndarray] = {}
        self.lifted: list[int] = []
        self.lift = lift
        self._unwatched = unwatched  # the ids of ndarrays that get no stand-in, or None for all
        self._stand_ins: dict[int, np.ndarray] = {}
        self._replaced: list[StatePlace] = []
        self._generators: list[tuple[Callable[[], Any], Any]] = []
        self._values = self._bytes = 0

    def found_values(self, count: int) -> None:
        self._values += count
        if self._values > MOST_VALUES:
            self._values = -(2**62)  # the guards' own steps must not raise this again
            raise NotCaptured(
                f"it can read more than {MOST_VALUES:,} Python values, which is too many to guard; "
                "keep them in an ndarray or a tensor"
            )

    def found_unguardable(self, reason: str) -> None:
        raise NotCaptured(reason)

    def found_generator(self, state: Callable[[], Any]) -> None:
        self._generators.append((state, state()))

    def has_drawn(self) -> bool:
        return any(state() != before for state, before in self._generators)

    def forget_draws(self) -> None:
        self._generators = [(state, state()) for state, _ in self._generators]

    def found_tensor(self, index: int) -> None:
        tensor = self.tensors[index] = self.steps[index].value
        if self.lift(tensor) is not None:
            self.lifted.append(index)

    def found_ndarray(self, index: int, first: int) -> None:
        step = self.steps[index]
        can_watch = step.place.is_writable() and not step.in_library
        if index == first:
            self._note_ndarray(index, step.value, can_watch)
        watch = self.ndarrays[first].watch
        if watch is not None and can_watch and self._unwatched is not None:
            step.place.set(watch.stand_in)
            self._replaced.append(step.place)
        elif watch is not None:
            self._unwatch([watch])

    def _note_ndarray(self, index: int, array: np.ndarray, can_watch: bool) -> None:
        self._bytes += array.nbytes
        if self._bytes > MOST_NDARRAY_BYTES:
            raise NotCaptured(
                "it can read more than 1 GiB of ndarrays, which is too much to guard; make tensors "
                "of them with from_numpy, outside the function"
            )
        watch = None
        can_watch &= self._unwatched is not None and id(array) not in self._unwatched
        if can_watch and type(array) is np.ndarray and is_shareable(array):
            watch = Watch(self.lift(array), array)
            self._stand_ins[id(watch.stand_in)] = array
            self.lifted += [] if watch.position is None else [index]
        contents = watch.contents if watch else np.ndarray.tobytes(array)
        # The bytes of objects are their addresses, which a copy keeps taken.
        objects = np.array(array) if array.dtype.hasobject else None
        facts = array.dtype, array.shape, array.strides, contents, objects
        self.ndarrays[index] = _Ndarray(array, facts, watch)

    def original(self, value: Any) -> Any:
        return self._stand_ins.get(id(value), value)

    def watches(self) -> list[Watch]:
        return [each.watch for each in self.ndarrays.values() if each.watch is not None]

    def _unwatch(self, watches: Iterable[Watch]) -> None:
        stand_ins = set()
        for watch in watches:
            watch.was_read = True
            stand_ins.add(id(watch.stand_in))
        self._put_back(self._replaced, stand_ins)

    def stop_watching(self) -> None:
        """The code can tell a stand-in from its ndarray, so all are guarded by their contents."""
        if self._unwatched is not None:
            self._unwatched = None
            self._unwatch(self.watches())

    def _put_back(self, places: Iterable[StatePlace], stand_ins: Collection[int]) -> None:
        for place in places:
            if id(value := place.get()) in stand_ins and place.is_writable():
                place.set(self._stand_ins[id(value)])

    def restore(self) -> None:
        sinks = [sink.place for sink in self.sinks.values()]
        self._put_back(self._replaced + sinks, self._stand_ins)

    def written(self) -> tuple[list[Any], str | None]:
        """What the call put in places that it seemed only to write, and one that it read too."""
        values, culprit = [], None
        for identity, sink in self.sinks.items():
            if (additions := sink.additions()) is not None:
                values += additions
                name = sink.place.path.rpartition(".")[2]
                is_named = self.computes_names and name in self.strings
                if identity in self.read or id(sink.value) in self.seen or is_named:
                    culprit = sink.place.path
        return values, culprit

    def has_changed(self, roots: tuple[Any, ...]) -> bool:
        """Whether the call changed any of the values found so far, leaving ndarrays aside."""
        return self.is_complete() and not Guards(self).core.holds(roots)

    def guards(self, live: Collection[Watch], held: Collection[int], signed: set[int]) -> Guards:
        """Guards that let the contents of `live` ndarrays change.

        `held` has the ids of the objects that the graph keeps, and `signed` those of the tensors
        whose shapes are checked elsewhere.
        """
        lifted = set(self.lifted)
        for index, found in self.ndarrays.items():
            facts = (*found.facts[:3], None) if found.watch in live else found.facts
            self.require(index, Check.NDARRAY, facts)
        for index, tensor in self.tensors.items():
            if index in lifted or id(tensor) not in signed:
                self.require(index, Check.SIGNATURE, signature_of((tensor,)))
        for address, index in self.seen.items():
            step = self.steps[index]
            is_captured = (index in self.tensors or index in self.ndarrays) and index not in lifted
            is_named = address in held or self.uses_identity
            is_fresh = step.place.load is Load.RESULT and isinstance(
                step.value, (tuple, list, dict)
            )
            if is_captured or is_named and not is_fresh and step.check is not Check.IDENTICAL:
                self.pin(index)
        return Guards(self)


class Guards:
    """The core's guards, with a path for each step."""

    def __init__(self, snapshot: Snapshot) -> None:
        steps = snapshot.steps
        self.paths = [step.place.path for step in steps]
        self.core = StateGuards(
            tuple(
                [(s.place.load, s.place.parent, s.place.key, s.check, s.expected) for s in steps]
            ),
            tuple(snapshot.lifted),
        )
        self.contents = [
            s.place.path for s in steps if s.check is Check.NDARRAY and s.expected[3] is not None
        ]
        self._array_checks = {
            index: step.check
            for index, step in enumerate(steps)
            if isinstance(step.value, (Tensor, np.ndarray))
        }

    def changed(self, roots: tuple[Any, ...]) -> str | None:
        """The path of a value that is not as it was recorded."""
        failure = self.core.failure(roots)
        return None if failure is None else self.paths[failure]

    def _failed_array_check(self, roots: tuple[Any, ...]) -> Check | None:
        failure = self.core.failure(roots)
        return None if failure is None else self._array_checks.get(failure)

    def fails_by_rebinding(self, roots: tuple[Any, ...]) -> bool:
        """Whether another tensor or ndarray has taken the place of one that was captured."""
        return self._failed_array_check(roots) is Check.IDENTICAL

    def fails_by_contents(self, roots: tuple[Any, ...]) -> bool:
        return self._failed_array_check(roots) is Check.NDARRAY
