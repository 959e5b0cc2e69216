"""`compile`: record a function once, and run it as flat programs from then on."""

from __future__ import annotations

import functools
import sys
import threading
import types
import warnings
from collections.abc import Callable
from typing import Any

from pyautograd._C.program.guards import is_watched, split_flat
from pyautograd._capture.members import standing_in_for
from pyautograd._compile.arguments import Arguments, NotCaptured
from pyautograd._compile.entry import MISS, Entry
from pyautograd._compile.recording import Recording

_MOST_KEYS = 64
_MOST_PER_KEY = 8  # each one that does not fit costs a part of a run
# Recording costs about as much as this many calls save. It stops when it no longer pays.
_HITS_PER_RECORDING = 20
_MOST_CREDIT = _MOST_KEYS * _HITS_PER_RECORDING


class _Recordings:
    """What is known about the calls that have one key."""

    def __init__(self) -> None:
        self.entries: tuple[Entry, ...] = ()  # the one used last comes first
        self.refusal: str | None = None
        self.warmed_up = False
        self.last_call = 0


class CompiledFunction:
    """What `compile` returns. Attributes that it lacks are those of the function."""

    def __init__(self, function: Callable[..., Any], fullgraph: bool, check: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._fullgraph = fullgraph
        self._check = check
        self._cache: dict[Any, _Recordings] = {}
        self._lock = threading.Lock()
        self._calls = 0
        self._credit = _MOST_CREDIT
        self._warned = False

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

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_watched():  # those who watch must see each operator
            return self._function(*args, **kwargs)
        split = None if kwargs else split_flat(args)
        if split is None:
            try:
                arguments = Arguments(args, kwargs)
            except NotCaptured as refusal:
                self._refuse(str(refusal))
                return self._function(*args, **kwargs)
            split = arguments.key, arguments.tensors
        key, tensors = split
        known = self._cache.get(key)
        if known is not None:
            self._calls = known.last_call = self._calls + 1
            for entry in known.entries:
                if self._check:
                    result = entry.check(
                        tensors, functools.partial(self._function, *args, **kwargs)
                    )
                else:
                    result = entry.run(tensors)
                if result is not MISS:
                    self._credit += 1
                    if entry is not known.entries[0]:
                        known.entries = (entry, *[e for e in known.entries if e is not entry])
                    return result
        return self._miss(key, Arguments(args, kwargs))

    def _miss(self, key: Any, arguments: Arguments) -> Any:
        known = self._recordings_for(key)
        refusal = known.refusal or next((e.refusal for e in known.entries if e.refusal), None)
        if refusal is None and self._credit < _HITS_PER_RECORDING:
            refusal = (
                "it has been recorded many times, because its shapes, its non-tensor arguments or "
                "the values that Python reads keep changing"
            )
        if refusal is not None:
            self._refuse(refusal, depth=4)
            return self._function(*arguments.args, **arguments.kwargs)

        self._credit = min(self._credit, _MOST_CREDIT) - _HITS_PER_RECORDING
        recording = Recording(self._function, arguments)
        if recording.stores_tensors and not known.warmed_up:
            known.warmed_up = True  # it may only have filled a cache or made its parameters
            return recording.result
        try:
            entry = recording.entry()
        except NotCaptured as reason:
            known.refusal = str(reason)
            self._refuse(known.refusal, depth=4)
        else:
            if not any(older.unpin_beside(entry) for older in known.entries):
                known.entries = (entry, *known.entries[: _MOST_PER_KEY - 1])
        return recording.result

    def _recordings_for(self, key: Any) -> _Recordings:
        with self._lock:
            if key not in self._cache and len(self._cache) >= _MOST_KEYS:
                del self._cache[min(self._cache.items(), key=lambda item: item[1].last_call)[0]]
            known = self._cache.setdefault(key, _Recordings())
        self._calls = known.last_call = self._calls + 1
        return known

    def _refuse(self, reason: str, depth: int = 3) -> None:
        name = getattr(self._function, "__name__", type(self._function).__name__)
        if self._fullgraph:
            raise RuntimeError(f"compile(fullgraph=True) cannot capture {name}: {reason}")
        if not self._warned:
            self._warned = True
            warnings.warn(f"compile runs {name} eagerly: {reason}", UserWarning, stacklevel=depth)


def _is_global(function: CompiledFunction) -> bool:
    found: Any = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is function


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str = "inductor",
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
    check: bool = False,
) -> Any:
    """Make a function of tensors faster for the calls after its first. It is also a decorator.

    The first call runs eagerly and is recorded. Later ones run its forward and its backward as flat
    programs, so its Python does not run again, and Python state other than the arguments is frozen.
    With `check`, each call also runs eagerly and raises if the results differ. What cannot be
    captured runs eagerly with one warning or, with `fullgraph`, is an error. `dynamic`, `backend`,
    `mode` and `options` are PyTorch's, and must keep their defaults.
    """
    for name, supported in {
        "dynamic": not dynamic,
        "backend": backend == "inductor",
        "mode": mode in (None, "default"),
        "options": not options,
    }.items():
        if not supported:
            raise NotImplementedError(f"compile does not support `{name}`; leave it out")
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, disable=disable, check=check)
    if not callable(model):
        raise TypeError(f"compile expected a callable, but got {type(model).__name__}")
    return model if disable else standing_in_for(model, CompiledFunction(model, fullgraph, check))
