"""What the profiler recorded: events, their totals, a table and a Chrome trace."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, InitVar, dataclass, field
from operator import attrgetter
from typing import Any, Generic, TypeVar

__all__ = ["EventList", "FunctionEvent", "FunctionEventAvg", "Interval"]

_MICROSECONDS_PER = {"s": 1e6, "ms": 1e3, "us": 1.0}
_SORT_KEYS = ("cpu_time", "cpu_time_total", "self_cpu_time_total", "count", "key")


@dataclass
class Interval:
    """A span of time, in microseconds since the profile began."""

    start: float
    end: float

    def elapsed_us(self) -> float:
        """Return the span's length."""
        return self.end - self.start


@dataclass(eq=False)
class FunctionEvent:
    """One call of an operator, Function or backward node, or one `record_function` range.

    Times are in microseconds. A backward node has the `sequence_nr` of the call that recorded
    it; the number is -1 where nothing was recorded.
    """

    id: int
    name: str
    thread: int
    start_us: InitVar[float]
    end_us: InitVar[float]
    _: KW_ONLY
    input_shapes: list[list[int]] = field(default_factory=list)
    sequence_nr: int = -1
    stack: list[str] = field(default_factory=list, repr=False)
    is_user_annotation: bool = field(default=False, repr=False)
    args: str | None = field(default=None, repr=False)
    time_range: Interval = field(init=False)
    cpu_parent: FunctionEvent | None = field(default=None, init=False, repr=False)
    cpu_children: list[FunctionEvent] = field(default_factory=list, init=False, repr=False)
    count = 1

    def __post_init__(self, start_us: float, end_us: float) -> None:
        self.time_range = Interval(start_us, end_us)

    @property
    def key(self) -> str:
        """The name under which `key_averages` groups this event."""
        return self.name

    @property
    def cpu_time_total(self) -> float:
        """Time from start to end."""
        return self.time_range.elapsed_us()

    cpu_time = cpu_time_total

    @property
    def self_cpu_time_total(self) -> float:
        """Time that was not spent in nested events."""
        return self.cpu_time_total - sum(child.cpu_time_total for child in self.cpu_children)


@dataclass(eq=False)
class FunctionEventAvg:
    """The totals of a group of events, in microseconds."""

    key: str = ""
    count: int = 0
    cpu_time_total: float = 0.0
    self_cpu_time_total: float = 0.0
    input_shapes: list[list[int]] = field(default_factory=list)
    stack: list[str] = field(default_factory=list, repr=False)

    @property
    def cpu_time(self) -> float:
        """Mean time of one call."""
        return self.cpu_time_total / self.count if self.count else 0.0

    def add(self, other: FunctionEvent | FunctionEventAvg) -> FunctionEventAvg:
        """Count `other` in, and return self."""
        self.key = self.key or other.key
        self.count += other.count
        self.cpu_time_total += other.cpu_time_total
        self.self_cpu_time_total += other.self_cpu_time_total
        return self

    __iadd__ = add


_Row = TypeVar("_Row", FunctionEvent, FunctionEventAvg)


class EventList(list[_Row], Generic[_Row]):
    """Events in the order they began, or their totals. Prints as a table."""

    def __str__(self) -> str:
        return self.table()

    @property
    def self_cpu_time_total(self) -> float:
        """All the recorded time, with nested events counted once."""
        return sum(event.self_cpu_time_total for event in self)

    def key_averages(
        self, group_by_input_shapes: bool = False, group_by_stack_n: int = 0
    ) -> EventList[FunctionEventAvg]:
        """Total the events by name, and optionally by shapes and by the innermost n callers."""
        groups: dict[tuple[Any, ...], FunctionEventAvg] = {}
        for event in self:
            shapes = event.input_shapes if group_by_input_shapes else []
            stack = event.stack[:group_by_stack_n]
            key = (event.key, tuple(map(tuple, shapes)), tuple(stack))
            if key not in groups:
                groups[key] = FunctionEventAvg(event.key, input_shapes=shapes, stack=stack)
            groups[key].add(event)
        return EventList(groups.values())

    def total_average(self) -> FunctionEventAvg:
        """Total all the events."""
        total = FunctionEventAvg("Total")
        for event in self:
            total.add(event)
        return total

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int | None = 75,
        max_name_column_width: int | None = 55,
        max_shapes_column_width: int | None = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
        time_unit: str | None = None,
    ) -> str:
        """Format the events as text.

        `sort_by` is "cpu_time", "cpu_time_total", "self_cpu_time_total", "count" or "key", and
        puts the largest first. A negative `row_limit` shows every row. `time_unit` is "s", "ms"
        or "us"; by default each time takes the unit that suits it.
        """
        if sort_by is not None and sort_by not in _SORT_KEYS:
            raise AttributeError(f"Cannot sort events by {sort_by!r}; choose from {_SORT_KEYS}.")
        if time_unit is not None and time_unit not in _MICROSECONDS_PER:
            raise ValueError(f"time_unit must be 's', 'ms' or 'us', not {time_unit!r}.")
        if not self:
            return ""
        events = sorted(self, key=attrgetter(sort_by), reverse=True) if sort_by else list(self)
        if top_level_events_only:
            events = [event for event in events if getattr(event, "cpu_parent", None) is None]
        if row_limit >= 0:
            events = events[:row_limit]

        total = self.self_cpu_time_total
        own = [event.self_cpu_time_total for event in events]
        whole = [event.cpu_time_total for event in events]
        columns: dict[str, list[str]] = {
            "Name": _cells((event.key for event in events), max_name_column_width),
            "Self CPU %": _shares(own, total),
            "Self CPU": [_format_time(time, time_unit) for time in own],
            "CPU total %": _shares(whole, total),
            "CPU total": [_format_time(time, time_unit) for time in whole],
            "CPU time avg": [_format_time(event.cpu_time, time_unit) for event in events],
            "# of Calls": [str(event.count) for event in events],
        }
        if any(event.input_shapes for event in events):
            shapes = (str(event.input_shapes) for event in events)
            columns["Input Shapes"] = _cells(shapes, max_shapes_column_width)
        if any(event.stack for event in events):
            callers = (event.stack[0] if event.stack else "" for event in events)
            columns["Source Location"] = _cells(callers, max_src_column_width, keep_end=True)
        heading: list[str] = [] if header is None else [header]
        footer = f"Self CPU time total: {_format_time(total, time_unit)}"
        return "\n".join([*heading, *_align(columns), footer, ""])

    def export_chrome_trace(self: EventList[FunctionEvent], path: str | os.PathLike[str]) -> None:
        """Write the events as JSON for Perfetto or chrome://tracing."""
        trace = {"displayTimeUnit": "ms", "traceEvents": [_trace_entry(event) for event in self]}
        with open(path, "w", encoding="ascii") as file:
            json.dump(trace, file)

    def _populate_cpu_children(self: EventList[FunctionEvent]) -> None:
        """Make each event a child of the innermost one on its thread that spans it."""
        enclosing: dict[int, list[FunctionEvent]] = {}
        for event in sorted(self, key=lambda e: (e.time_range.start, -e.time_range.end)):
            stack = enclosing.setdefault(event.thread, [])
            while stack and stack[-1].time_range.end < event.time_range.end:
                stack.pop()
            if stack:
                event.cpu_parent = stack[-1]
                stack[-1].cpu_children.append(event)
            stack.append(event)


def _trace_entry(event: FunctionEvent) -> dict[str, Any]:
    details: dict[str, Any] = {}
    if event.sequence_nr >= 0:
        details["Sequence number"] = event.sequence_nr
    if event.input_shapes:
        details["Input Dims"] = event.input_shapes
    if event.stack:
        details["Call stack"] = event.stack
    if event.args is not None:
        details["Arguments"] = event.args
    return {
        "name": event.name,
        "cat": "user_annotation" if event.is_user_annotation else "cpu_op",
        "ph": "X",
        "ts": event.time_range.start,
        "dur": event.cpu_time_total,
        "pid": os.getpid(),
        "tid": event.thread,
        "args": details,
    }


def _format_time(microseconds: float, unit: str | None) -> str:
    if unit is None:
        unit = next((u for u, size in _MICROSECONDS_PER.items() if microseconds >= size), "us")
    return f"{microseconds / _MICROSECONDS_PER[unit]:.3f}{unit}"


def _shares(times: Sequence[float], total: float) -> list[str]:
    return [f"{time / total if total else 0:.2%}" for time in times]


def _cells(texts: Iterable[str], width: int | None, keep_end: bool = False) -> list[str]:
    cells = []
    for text in texts:
        # Escaped, so that no name can break a row or send commands to the terminal.
        cell = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
        if width is not None and len(cell) > width:
            kept = max(width - 3, 1)
            cell = "..." + cell[-kept:] if keep_end else cell[:kept] + "..."
        cells.append(cell)
    return cells


def _align(columns: dict[str, list[str]]) -> list[str]:
    widths = [max(map(len, [title, *cells])) for title, cells in columns.items()]
    rule = "  ".join("-" * width for width in widths)

    def line(row: Sequence[str]) -> str:
        return "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])

    return [rule, line(list(columns)), rule, *map(line, zip(*columns.values(), strict=True)), rule]
