"""Recording which operators, Functions and backward nodes ran, and for how long."""

from __future__ import annotations

import os
import threading
import traceback
from contextlib import ContextDecorator
from time import perf_counter_ns
from typing import Any

from pyautograd._C.graph.node import Node
from pyautograd._C.graph.observer import Observer
from pyautograd._C.graph.state import thread_state
from pyautograd._C.graph.tensor import Tensor
from pyautograd._inspection import user_frame
from pyautograd.autograd.profiler_util import EventList, FunctionEvent, FunctionEventAvg

__all__ = ["EventList", "FunctionEvent", "FunctionEventAvg", "profile", "record_function"]


class _Recorder(Observer):
    def __init__(self, record_shapes: bool, with_stack: bool) -> None:
        self._record_shapes, self._with_stack = record_shapes, with_stack
        self._events: EventList[FunctionEvent] = EventList()
        self._unfinished: set[FunctionEvent] = set()
        self._calls: list[FunctionEvent] = []  # those in progress, the innermost last
        self._last_result: tuple[int, FunctionEvent] | None = None  # by id, to keep nothing alive
        self._thread = threading.get_native_id()
        self._origin = perf_counter_ns()

    def _now(self) -> float:
        return (perf_counter_ns() - self._origin) / 1000

    def begin(self, name: str, inputs: tuple[Any, ...] = ()) -> FunctionEvent:
        event = FunctionEvent(len(self._events), name, self._thread, 0.0, 0.0)
        if self._record_shapes:
            event.input_shapes = [list(x.shape) if isinstance(x, Tensor) else [] for x in inputs]
        if self._with_stack:
            event.stack = [
                f"{frame.f_code.co_filename}({line}): {frame.f_code.co_name}"
                for frame, line in traceback.walk_stack(user_frame())
            ]
        self._events.append(event)
        self._unfinished.add(event)
        event.time_range.start = self._now()
        return event

    def end(self, event: FunctionEvent) -> None:
        if event in self._unfinished:
            event.time_range.end = self._now()
            self._unfinished.remove(event)

    def enter(self, kind: str, subject: Any, inputs: tuple[Any, ...], params: Any) -> Any:
        if kind == "op":
            event = self.begin(f"aten::{subject.name}", inputs)
        elif kind == "function":
            event = self.begin(type(subject).__name__.removesuffix("Backward"), inputs)
        elif kind == "write":
            resumed = self._resume(inputs[1]) if params else None
            event = resumed or self.begin("aten::copy_", inputs)
        else:
            event = self.begin(subject.name(), inputs)
            if subject.next_functions:  # a leaf's node has no forward call
                event.sequence_nr = subject._sequence_nr()
        self._calls.append(event)
        return kind

    def _resume(self, source: Tensor) -> FunctionEvent | None:
        """The operator that computed `source`, since writing that completes its in-place form."""
        if self._last_result is None or self._last_result[0] != id(source):
            return None
        event = self._last_result[1]
        event.name += "_"
        self._unfinished.add(event)
        return event

    def exit(self, token: Any, result: Any, error: BaseException | None) -> None:
        event = self._calls.pop()
        self.end(event)
        self._last_result = (id(result), event) if token == "op" else None

    def node_created(self, node: Node) -> None:
        if self._calls and self._calls[-1].sequence_nr < 0:
            self._calls[-1].sequence_nr = node._sequence_nr()

    def finish(self) -> EventList[FunctionEvent]:
        self.detach()
        now = self._now()
        while self._unfinished:
            self._unfinished.pop().time_range.end = now
        self._events._populate_cpu_children()
        return self._events


def _recorders() -> list[_Recorder]:
    return [each for each in thread_state().observers if isinstance(each, _Recorder)]


def _profiler_enabled() -> bool:
    return bool(_recorders())


def kineto_available() -> bool:
    """False: there is no device profiler."""
    return False


class profile:
    """A block that records this thread's operators, Functions, backward nodes and named ranges.

    `record_shapes` adds the shapes of their inputs, and `with_stack` their callers. The other
    options of PyTorch's profiler are refused unless they are left off.
    """

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        record_shapes: bool = False,
        with_flops: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_modules: bool = False,
        use_kineto: bool = False,
        use_cpu: bool = True,
    ) -> None:
        unsupported = {
            "use_cuda": use_cuda,
            "use_device": use_device not in (None, "cpu"),
            "with_flops": with_flops,
            "profile_memory": profile_memory,
            "with_modules": with_modules,
            "use_kineto": use_kineto,
            "use_cpu=False": not use_cpu,
        }
        for name, wanted in unsupported.items():
            if wanted and enabled:
                raise NotImplementedError(f"the profiler records CPU times only, so not {name}")
        self.enabled, self.record_shapes, self.with_stack = enabled, record_shapes, with_stack
        self._recorder: _Recorder | None = None
        self._events: EventList[FunctionEvent] | None = None

    def __enter__(self) -> Any:
        if not self.enabled:
            return None
        if self._recorder is not None:
            raise RuntimeError("a profile can be entered only once; make another")
        self._recorder = _Recorder(self.record_shapes, self.with_stack)
        self._recorder.attach()
        return self

    def __exit__(self, *error: object) -> None:
        if self._recorder is not None:
            self._events = self._recorder.finish()

    def __repr__(self) -> str:
        return "<unfinished profile>" if self._events is None else self.table()

    @property
    def function_events(self) -> EventList[FunctionEvent]:
        """The events, in the order they began."""
        if self._events is None:
            raise RuntimeError("the profile has no results until its block has finished")
        return self._events

    @property
    def self_cpu_time_total(self) -> float:
        """All the recorded time in microseconds, with nested events counted once."""
        return self.function_events.self_cpu_time_total

    def key_averages(
        self, group_by_input_shape: bool = False, group_by_stack_n: int = 0
    ) -> EventList[FunctionEventAvg]:
        """Total the events by name, and optionally by shapes and by the innermost n callers."""
        return self.function_events.key_averages(group_by_input_shape, group_by_stack_n)

    def total_average(self) -> FunctionEventAvg:
        """Total all the events."""
        return self.function_events.total_average()

    def table(self, *args: Any, **kwargs: Any) -> str:
        """Format the events as text, with the options of `EventList.table`."""
        return self.function_events.table(*args, **kwargs)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the events as JSON for Perfetto or chrome://tracing."""
        self.function_events.export_chrome_trace(path)


class record_function(ContextDecorator):
    """Name a block, or each call of a decorated function, in the profiles that are running."""

    def __init__(self, name: str, args: str | None = None) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a range's name must be a str, but got {type(name).__name__}")
        self.name, self.args = name, args
        self._entries: list[list[tuple[_Recorder, FunctionEvent]]] = []

    def _recreate_cm(self) -> record_function:
        return record_function(self.name, self.args)  # so that threads do not share entries

    def __enter__(self) -> record_function:
        events = [(recorder, recorder.begin(self.name)) for recorder in _recorders()]
        for _, event in events:
            event.is_user_annotation, event.args = True, self.args
        self._entries.append(events)
        return self

    def __exit__(self, *error: object) -> None:
        for recorder, event in self._entries.pop():
            recorder.end(event)
