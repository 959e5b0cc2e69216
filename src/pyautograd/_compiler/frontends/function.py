"""The front end of `compile`: record a call, guard its graph, and cache it."""

from __future__ import annotations

import sys
import threading
import types
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from typing import Any

from pyautograd._C.graph.state import thread_state
from pyautograd._C.graph.tensor import has_handles
from pyautograd._C.program.access import CallMonitor, has_active_modes, split_flat
from pyautograd._compiler.arguments import Arguments
from pyautograd._compiler.cache import Bucket, Cache
from pyautograd._compiler.explain import explanation, name_of
from pyautograd._compiler.frontends.recording import RecordedCall, Unsettled
from pyautograd._compiler.guards import MISS, GuardedGraph
from pyautograd._compiler.validate import NotCaptured
from pyautograd._handles import call_marked, on_marked
from pyautograd._inspection import warn_user
from pyautograd._locks import freed_in_child

_MOST_KEYS = 64
_MOST_PER_KEY = 64
_MOST_PER_STATE = 8  # few, since a recording whose guard fails has already run up to that guard
# Recording costs about as much as this many calls save. It stops when it no longer pays.
_HITS_PER_RECORDING = 20
_MOST_CREDIT = _MOST_KEYS * _HITS_PER_RECORDING
# A recording puts stand-ins in Python state, which another recording must not find there.
_recording = freed_in_child(threading.Lock())


class CompiledFunction:
    """What `compile` returns. Attributes that it lacks are those of the function."""

    def __init__(self, function: Callable[..., Any], fullgraph: bool, check: bool) -> None:
        update_wrapper(self, function, updated=())
        self._function = function
        self._fullgraph = fullgraph
        self._check = check
        self._cache = Cache(_MOST_KEYS, _MOST_PER_KEY, _MOST_KEYS * _MOST_PER_STATE)
        self._credit = _MOST_CREDIT
        self._refusals: dict[str, None] = {}
        self._lifts = False  # whether a tensor or an ndarray of its state has been rebound
        self._refused_plain = 0  # recordings that were refused although they had only operators
        self._transforms: dict[Any, CompiledFunction] = {}
        # While there is only one recording: its `GuardedSegment.run` and its `fill`, or else ().
        self._only: tuple[Any, ...] | None = None

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or not isinstance(self._function, types.FunctionType):
            return self
        return types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._function, name)

    def __reduce__(self) -> Any:
        if "<" not in getattr(self, "__qualname__", "<") and _is_global(self):
            return self.__qualname__
        return CompiledFunction, (self._function, self._fullgraph, self._check)

    @cached_property
    def _for_arrays(self) -> CompiledFunction:
        return CompiledFunction(on_marked(self._function), self._fullgraph, self._check)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        only = self._only
        if only and not kwargs and (outputs := only[0](args)) is not None:
            self._credit += 1
            return only[1](outputs)
        if has_active_modes():  # a transform or an observer must see each operator
            self._note_transform()
            return self._function(*args, **kwargs)
        split = None if kwargs else split_flat(args)
        roots: tuple[Any, ...] = ()
        if split is None:
            if has_handles((args, kwargs)):
                return call_marked(self._for_arrays, args, kwargs)
            try:
                arguments = Arguments(args, kwargs)
            except NotCaptured as refusal:
                self._refuse(str(refusal))
                return self._function(*args, **kwargs)
            split, roots = (arguments.key, arguments.tensors), arguments.objects
        key, tensors = split
        known = self._cache.get(key)
        if known is not None:
            entries = known.entries
            for entry in entries:
                if self._check:
                    result = entry.check(tensors, roots, partial(self._function, *args, **kwargs))
                else:
                    result = entry.run(tensors, roots)
                if result is not MISS:
                    self._credit += 1
                    if entry is not entries[0] or len(self._cache) > 1:
                        known.use(entry)
                    elif only is None and tensors is args and not kwargs and len(entries) == 1:
                        segment = None if self._check else entry.guarded_segment(tensors)
                        self._only = () if segment is None else (segment.run, entry.template.fill)
                    return result
        return self._miss(key, Arguments(args, kwargs))

    def explain(self) -> str:
        """Say what was captured, what stayed a call, what is guarded, and what ran eagerly."""
        both = [self, *filter(None, [vars(self).get("_for_arrays")])]
        buckets = [known for each in both for known in list(each._cache.values())]
        entries = [entry for known in buckets for entry in known.entries]
        refusals = [why for each in both for why in each._refusals]
        return explanation(name_of(self._function), entries, refusals)

    def _compile_transform(self, transformed: Any) -> CompiledFunction:
        """A transform of this function, compiled. Equal ones share their recordings."""
        cells = [cell.cell_contents for cell in transformed.__closure__]
        key = transformed.__code__, repr([each for each in cells if each is not self])
        if key not in self._transforms:
            if len(self._transforms) >= _MOST_KEYS:
                self._transforms.clear()
            compiled = CompiledFunction(transformed, False, self._check)
            compiled._refusals = self._refusals  # so that the two warn once between them
            return self._transforms.setdefault(key, compiled)
        return self._transforms[key]

    def _note_transform(self) -> None:
        state = thread_state()
        if state.level is not None and not state.observers and not self._refusals:
            reason = "it is called inside a transform; compile the function that is transformed"
            self._refusals[reason] = None
            warn_user(f"compile runs {name_of(self._function)} eagerly: {reason}")

    def _latest_recording(self, args: tuple[Any, ...]) -> tuple[Arguments, GuardedGraph | None]:
        """The recording that such a call would try first, if its program can run on its own."""
        arguments = Arguments(args, {})
        entries = (self._cache.get(arguments.key) or Bucket()).entries
        return arguments, entries[0] if entries and entries[0].is_self_contained() else None

    def _miss(self, key: Any, arguments: Arguments) -> Any:
        if any(tensor.is_meta for tensor in arguments.tensors):  # there is nothing to compute
            return self._function(*arguments.args, **arguments.kwargs)
        known, roots, self._only = self._cache.add(key), arguments.objects, None
        refusal = known.refusal or next((e.refusal for e in known.entries if e.refusal), None)
        if refusal is None and self._credit < _HITS_PER_RECORDING:
            path = known.entries[0].guards.changed(roots) if known.entries else None
            refusal = (
                "it has been recorded many times, because its shapes, its non-tensor arguments or "
                "the values that Python reads keep changing"
            ) + (f", such as `{path}`; keep such a value in a tensor" if path else "")
        if refusal is not None:
            self._refuse(refusal)
        if refusal or not CallMonitor.is_available() or not _recording.acquire(blocking=False):
            return self._function(*arguments.args, **arguments.kwargs)
        try:
            if not self._lifts and any(e.guards.fails_by_rebinding(roots) for e in known.entries):
                self._lifts, known.entries = True, ()
            self._lifts |= any(entry.guards.fails_by_contents(roots) for entry in known.entries)
            self._credit = min(self._credit, _MOST_CREDIT) - _HITS_PER_RECORDING
            recording = RecordedCall(self._function, arguments, self._lifts)
            try:
                self._keep(key, known, recording.entry(), roots)
            except NotCaptured as reason:
                if not isinstance(reason, Unsettled) or known.warmed_up:
                    refusal = known.refusal = str(reason)
                    self._refused_plain += recording.ran_only_operators()
                known.warmed_up = True
        finally:
            _recording.release()
        if refusal is not None:
            self._refuse(refusal)
        return recording.result

    def _keep(self, key: Any, known: Bucket, entry: GuardedGraph, roots: tuple[Any, ...]) -> None:
        known.warmed_up = False
        rivals = [older for older in known.entries if older.state.holds(roots)]
        if not any(older.unpin_beside(entry) for older in rivals):
            surplus = rivals[_MOST_PER_STATE - 1 :]
            known.entries = tuple(older for older in known.entries if older not in surplus)
            self._cache.add(key, entry)

    def _refuse(self, reason: str) -> None:
        is_first, name = not self._refusals, name_of(self._function)
        self._refusals[reason] = None
        if self._fullgraph:
            raise RuntimeError(f"compile(fullgraph=True) cannot capture {name}: {reason}")
        if is_first:
            warn_user(f"compile runs {name} eagerly: {reason}")


def _is_global(function: CompiledFunction) -> bool:
    found: Any = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is function
