"""What a compiled function has recorded and refused, in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from pyautograd._compiler.blocks import expanded
from pyautograd._compiler.guards import GuardedGraph
from pyautograd._compiler.ir import Operation

_MOST_LISTED = 30


def name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _listed(items: Iterable[str]) -> str:
    counts = Counter(items).most_common()
    shown = [item if count == 1 else f"{item} ×{count}" for item, count in counts[:_MOST_LISTED]]
    more = f", and {len(counts) - len(shown):,} more" if len(counts) > len(shown) else ""
    return (", ".join(shown) or "nothing") + more


def _why_a_call(node: Operation) -> str | None:
    if node.kind == "function":
        return f"{node.subject.name} (a custom Function)"
    if node.kind == "hook":
        return "register_hook (a hook is Python)"
    if node.kind == "write":
        return "a write (to an outside tensor, or between other calls)"
    if node.kind == "op" and not node.is_view():
        return f"{node.subject.name} (a draw, a shape that values decide, or between other calls)"
    return None


def _describe_entry(entry: GuardedGraph) -> Iterator[str]:
    nodes, segments = expanded(entry.graph).nodes, entry.executor.segments
    operators = [node.subject.name for node in nodes if node.kind == "op"]
    size = f"{len(operators):,} operators in {len(segments)} segment(s)"
    yield f"captured: {size}: {_listed(operators)}"
    between = filter(None, map(_why_a_call, entry.executor.graph.nodes))
    yield f"calls between segments: {_listed(between)}"
    if segments and not any(segment.instruction_counts() for segment in segments):
        yield "kernel calls: not known until the next call builds the programs"
    else:
        kernels = [name for segment in segments for name in segment.kernel_calls()]
        yield f"kernel calls, for operators that have no instructions: {_listed(kernels)}"
    reads = [
        node.params if node.kind == "read" else node.subject.name
        for node in nodes
        if node.is_guard()
    ]
    yield f"guarded tensor values: {_listed(reads)}"
    yield f"guarded Python state: {_listed(sorted(set(filter(None, entry.guards.paths))))}"
    arguments = ["an argument"] * entry.read_arguments
    yield f"guarded ndarray contents: {_listed(entry.guards.contents + arguments)}"
    if entry.refusal:
        yield f"no longer used: {entry.refusal}"


def explanation(name: str, entries: list[GuardedGraph], refusals: Iterable[str]) -> str:
    lines = [f"{name} has {len(entries)} recording(s)."]
    for number, entry in enumerate(entries, 1):
        inputs = ", ".join(map(repr, entry.graph.inputs))
        lines += f"Recording {number}, for ({inputs})", *(f"  {x}" for x in _describe_entry(entry))
    lines += [f"Some calls ran eagerly: {reason}." for reason in refusals]
    return "\n".join(lines)
