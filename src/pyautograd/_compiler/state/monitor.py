"""Running a call, and telling a `Snapshot` of each function before it starts."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import get_ident
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from pyautograd._C.program.access import CallMonitor, Verdict
from pyautograd._compiler.state import natives
from pyautograd._compiler.state.bytecode import uses_of
from pyautograd._compiler.state.libraries import origin_of, origin_of_globals
from pyautograd._compiler.state.snapshot import Snapshot
from pyautograd._compiler.trees import flatten
from pyautograd._compiler.validate import NotCaptured
from pyautograd._compiler.watching import HARMLESS

# Standard modules whose work, with its files and clocks, gives the caller nothing to compute with.
_MUTED = frozenset({"importlib", "_frozen_importlib", "logging", "warnings", "_py_warnings"})
_CONCURRENT = frozenset({"concurrent", "multiprocessing", "queue", "socket", "subprocess"})
_BUFFERS = frozenset({"bytearray", "bytes", "memoryview"})


class Monitor(CallMonitor):
    """`obstacle` says why no guard would do. `is_opaque` tells of code that later calls run too."""

    def __init__(self, snapshot: Snapshot, is_opaque: Callable[[], bool]) -> None:
        self.obstacle: str | None = None
        self.may_be_setup = False  # whether the obstacle is a library's, which may not recur
        self._snapshot, self._is_opaque = snapshot, is_opaque
        self._computes = self._converts = self._inspects = False
        self._when_unmuted: Callable[[], None] = snapshot.imported
        self._has_global_generator = self._is_collecting = False

    @contextmanager
    def _deaf_to_collections(self) -> Iterator[None]:
        """The collector's callbacks and finalisers run inside the call, but are no part of it."""
        thread = get_ident()

        def first(phase: str, info: Any) -> None:
            self._is_collecting |= phase == "start" and get_ident() == thread

        def last(phase: str, info: Any) -> None:
            self._is_collecting &= phase == "start"

        gc.callbacks[:] = [first, *gc.callbacks, last]
        try:
            yield
        finally:
            gc.callbacks[:] = [each for each in gc.callbacks if each not in (first, last)]

    def call(self, function: Any, args: Any, kwargs: Any, roots: dict[str, Any]) -> Any:
        """Call the function. `roots` has the objects among its arguments, by name."""
        try:
            self._attempt(self._snapshot.start, function, roots)
            self._note_global_generator()
            with self._deaf_to_collections():
                result, heard_all = self.run(function, args, kwargs)
        finally:
            self._snapshot.restore()
            self._when_unmuted = self._snapshot.imported  # a cycle would keep the state alive
        if not heard_all:
            self._refuse("it starts or stops a profiler")
        if self._snapshot.has_drawn():
            self._refuse(natives.DRAWS)
        return result

    def may_have_read_ndarrays(self) -> bool:
        """Whether NumPy may have computed with an ndarray out of its stand-in's hearing."""
        unheard = self._computes or self._snapshot.calls_extensions
        return unheard or self._converts and self._inspects

    def _refuse(self, reason: str, may_be_setup: bool = False) -> None:
        if self.obstacle is None:
            self.obstacle, self.may_be_setup = reason, may_be_setup

    def _attempt(self, extend: Callable[..., None], *arguments: Any) -> None:
        if self.obstacle is None:
            try:
                extend(*arguments)
            except NotCaptured as reason:
                self._refuse(str(reason))
            except Exception as error:  # which must not surface in the middle of the user's call
                self._refuse(f"the state that it reads could not be inspected ({error!r})")

    def _note_global_generator(self) -> None:
        """SciPy and pandas draw from NumPy's own generator, which the user's code need not name."""
        sample = getattr(sys.modules.get("numpy.random"), "random_sample", None)
        state = natives.generator_state(getattr(sample, "__self__", None))
        if state is not None and not self._has_global_generator:
            self._has_global_generator = True
            self._snapshot.found_generator(state)

    def _imported(self) -> None:
        self._note_global_generator()
        self._snapshot.imported()

    def entered(self, frame: FrameType) -> Verdict:
        if self.obstacle is not None:
            return Verdict.KNOWN
        if self._is_collecting:
            return Verdict.ASK_AGAIN
        code, origin = frame.f_code, origin_of_globals(frame.f_globals)
        if origin == "ours":
            return Verdict.KNOWN
        if self._is_opaque():
            if self._snapshot.has_drawn():
                self._refuse(natives.DRAWS)
            self._when_unmuted = self._snapshot.forget_draws
            return Verdict.MUTE
        if origin == "standard":
            return self._entered_standard(frame.f_globals["__name__"], code.co_name)
        if origin == "user":
            uses = uses_of(code)
            self._inspects |= uses.may_inspect
            self._computes |= not _BUFFERS.isdisjoint(uses.globals)
            if "type" in uses.globals or "id" in uses.globals:
                self._snapshot.stop_watching()
            self._attempt(self._snapshot.ran, code, frame.f_globals)
        elif not code.co_name.endswith("_dispatcher"):  # which only lists a call's arrays
            self._computes |= _is_users(frame.f_back) and _takes_data(frame)
            return Verdict.KNOWN if self._computes else Verdict.ASK_AGAIN
        return Verdict.KNOWN

    def _entered_standard(self, module: str, name: str) -> Verdict:
        package = module.partition(".")[0]
        if package in _MUTED:
            self._when_unmuted = self._imported
            return Verdict.MUTE
        if package in _CONCURRENT or (module, name) == ("threading", "start"):
            self._refuse("it works with another thread or process", may_be_setup=True)
        return Verdict.KNOWN

    def unmuted(self) -> None:
        self._attempt(self._when_unmuted)

    def called(self, builtin: Any, frame: FrameType) -> Verdict:
        if self._is_collecting:
            return Verdict.ASK_AGAIN
        if reason := natives.hidden_input(builtin):
            origin = origin_of_globals(frame.f_globals)
            if not (self._is_opaque() or origin == "ours" and reason == natives.CLOCK):
                self._refuse(reason, may_be_setup=origin != "user" and reason != natives.DRAWS)
            return Verdict.ASK_AGAIN
        owner = builtin.__self__
        if isinstance(owner, (np.ndarray, np.generic, np.ufunc)):
            if builtin.__name__ in HARMLESS or self._computes:
                return Verdict.KNOWN
            self._computes = _is_users(frame)
            return Verdict.ASK_AGAIN
        if owner is not None and not isinstance(owner, ModuleType):
            origin = origin_of(owner if isinstance(owner, type) else type(owner))
            return Verdict.KNOWN if origin != "user" else self._converted(frame)
        is_plain = origin_of(builtin) == "ours" or builtin.__module__ in ("builtins", "math")
        return Verdict.KNOWN if is_plain else self._converted(frame, builtin.__name__)

    def _converted(self, frame: FrameType, name: str = "") -> Verdict:
        if not _is_users(frame):
            return Verdict.ASK_AGAIN
        if name in ("asarray", "asanyarray", "ascontiguousarray"):
            self._converts = True
        else:
            self._computes = True
        return Verdict.KNOWN


def _is_users(frame: FrameType | None) -> bool:
    return frame is not None and origin_of_globals(frame.f_globals) == "user"


def _takes_data(frame: FrameType) -> bool:
    """False of such calls as `np.errstate`, which the core makes from the user's frame."""
    return any(isinstance(x, np.ndarray) for x in flatten(dict(frame.f_locals))[0])


def changes_state(
    function: Callable[..., Any], args: tuple[Any, ...], objects: tuple[Any, ...]
) -> tuple[Any, bool]:
    """The result of a call, and whether it wrote Python state or read any that has no guard.

    `objects` are those among the arguments that count as state.
    """
    snapshot = Snapshot(lambda _: None, None)
    monitor = Monitor(snapshot, lambda: False)
    result = monitor.call(function, args, {}, {str(i): x for i, x in enumerate(objects)})
    if monitor.obstacle is not None or any(
        s.additions() is not None for s in snapshot.sinks.values()
    ):
        return result, True
    return result, not snapshot.guards((), (), set()).core.holds(objects)
