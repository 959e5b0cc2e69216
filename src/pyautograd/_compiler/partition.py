"""Cutting a graph into segments, each of which can become a flat program.

    a = x.sin() * w                 a, b = segment(x, w)
    b = a[0] + 1            ->      total.add_(b)
    total.add_(b); return a[1]      return a[1]

A segment has no side effects: it writes only to memory that it made. So the write to `total` stays
a node between the segments, as do Functions, hooks and random draws. A segment takes and gives
whole tensors, and a view is taken again wherever it is needed: `a[0]` inside, and `a[1]` outside.
So no aliasing crosses the edge of a program.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from pyautograd._C.program.access import CONSTANT, RANDOM, view_at
from pyautograd._compiler.blocks import expanded, is_one_segment, leading_calls
from pyautograd._compiler.ir import Graph, Operation, Value


@dataclass(eq=False)
class SegmentGraph(Graph):
    """The graph of one segment."""

    defined: set[Value] = field(default_factory=set)


def _history_of(value: Value) -> tuple[int, Operation | None]:
    """Equal for a base and its views, whose histories a write changes together."""
    while value.node is not None and value.node.is_view():
        if value.node.subject.traits & CONSTANT:
            return value.storage, value.node
        value = value.node.inputs[0]
    return value.storage, None


def _with_hooks_first(nodes: Sequence[Operation]) -> Sequence[Operation]:
    """Move each hook before the uses of its tensor, since it must see their gradients too."""
    if not any(node.kind == "hook" for node in nodes):
        return nodes
    groups: list[list[Operation]] = []
    made: dict[Value, int] = {}
    rewritten: dict[tuple[int, Operation | None], int] = {}
    for node in nodes:
        if node.kind == "hook" and node.inputs[0] in made:
            value = node.inputs[0]
            groups[max(made[value], rewritten.get(_history_of(value), 0))].append(node)
            continue
        made.update(dict.fromkeys(node.outputs, len(groups)))
        if node.grad_enabled and node.kind in ("write", "function"):
            for position in (0,) if node.kind == "write" else node.subject.dirty:
                rewritten[_history_of(node.inputs[position])] = len(groups)
        groups.append([node])
    return [node for group in groups for node in group]


def _views_all(call: Operation) -> bool:
    """Whether it takes a whole ndarray argument, which a segment that only reads it need not do."""
    return (
        getattr(call.subject, "func", None) is view_at
        and call.subject.args[:2] == (call.inputs[0].layout, 0)
        and call.inputs[0].origin == "input"
    )


def partition(graph: Graph, guarded: bool) -> list[Operation | SegmentGraph]:
    """The segments, and the nodes between them, in order."""
    if not is_one_segment(graph):
        return Partition(expanded(graph, for_good=True), guarded).steps
    calls = leading_calls(graph)
    nodes = graph.nodes[len(calls) :]
    same = {call.outputs[0]: call.inputs[0] for call in calls if _views_all(call)}
    calls = [call for call in calls if call.outputs[0] not in same]
    for node in nodes if same else ():
        node.inputs = [same.get(value, value) for value in node.inputs]
    made = {value for node in nodes for value in node.outputs}
    used = dict.fromkeys(value for node in nodes for value in node.inputs)
    inputs = [value for value in used if value not in made and value.origin != "number"]
    return [*calls, SegmentGraph(inputs, nodes, graph.outputs)]


class Partition:
    """`steps` has the segments, and the nodes between them, in order."""

    def __init__(self, graph: Graph, guarded: bool) -> None:
        self.steps: list[Operation | SegmentGraph] = []
        self._segment = SegmentGraph()
        self._views: dict[Value, Operation] = {}  # views that are deferred until a step needs them
        self._producers: dict[Value, SegmentGraph] = {}  # of the values that are not exported yet
        self._writes_left = Counter(s for node in graph.nodes for s in node.written_storages())
        self._results = {  # the differentiable outputs; a write may make one so
            value
            for value in graph.outputs
            if value.requires_grad or self._writes_left[value.storage]
        }
        self._uses = Counter(value for node in graph.nodes for value in node.inputs)
        self._uses.update(graph.outputs)
        for node in _with_hooks_first(graph.nodes):
            self._writes_left.subtract(node.written_storages())
            if node.kind != "read" or guarded:
                self._add(node)
        self._close()
        for value in graph.outputs:
            self._export(value)

    def _add(self, node: Operation) -> None:
        kind = node.kind
        if node.is_view() and not self._takes_over(node):
            self._views.update(dict.fromkeys(node.outputs, node))
        elif kind == "op" and node.subject.traits & RANDOM and not node.inputs:
            self.steps.append(node)  # hoisted above the open segment, which draws nothing
        elif (
            kind == "op"
            and not node.subject.traits & RANDOM
            or kind in ("constant", "read")
            or kind == "write"
            and self._is_local_write(node)
        ):
            if node.grad_enabled and kind == "write" or any(v.requires_grad for v in node.outputs):
                self._export_results_used_by(node)
            self._include(node)
            self._producers.update(dict.fromkeys(node.outputs, self._segment))
        elif kind != "requires_grad" or not self._is_computed(node.inputs[0]):
            self._close()
            for value in node.inputs:
                self._export(value)
            self.steps.append(node)

    def _takes_over(self, view: Operation) -> bool:
        """Whether it detaches a new tensor that has no other use, as `x.clone().detach()` does.

        Its result then owns the memory, so it can be written to and exported like any other.
        """
        source = view.inputs[0]
        return (
            bool(view.subject.traits & CONSTANT)
            and view.outputs[0].layout is source.layout
            and self._uses[source] == 1
            and self._producers.get(source) is self._segment
        )

    def _export_results_used_by(self, node: Operation) -> None:
        """The caller may hook a result, so gradients must not bypass it inside a segment's node."""
        for value in node.inputs:
            if self._writes_left[value.storage] or value.storage in node.written_storages():
                continue
            while value not in self._results and value in self._views:
                value = self._views[value].inputs[0]
            if value in self._results and (
                value in self._views or self._producers.get(value) is self._segment
            ):
                self._close()
                self._export(value)

    @staticmethod
    def _is_computed(value: Value) -> bool:
        """Whether the graph made it. As a leaf it needs no gradient, since nobody can ask."""
        return value.node is not None and value.node.kind != "call"

    def _is_local_write(self, write: Operation) -> bool:
        value = write.inputs[0]
        while value in self._views:
            view = self._views[value]
            if view.subject.traits & CONSTANT and write.grad_enabled:
                return False  # a detached tensor may get a history, which taking it again loses
            value = view.inputs[0]
        return self._producers.get(value) is self._segment

    def _include(self, node: Operation) -> None:
        segment = self._segment
        for value in node.inputs:
            if value not in segment.defined:
                self._import(value)
        segment.nodes.append(node)
        segment.defined.update(node.outputs)

    def _pending_views(
        self, value: Value, defined: Container[Value]
    ) -> tuple[Value, list[Operation]]:
        """The nearest source of `value` that is defined, and the views that lead from there."""
        views = []
        while value in self._views and value not in defined:
            views.append(self._views[value])
            value = views[-1].inputs[0]
        return value, views[::-1]

    def _import(self, value: Value) -> None:
        segment = self._segment
        source, views = self._pending_views(value, segment.defined)
        if source not in segment.defined and source.origin != "number":
            self._export(source)
            segment.inputs.append(source)
        segment.defined.add(source)
        for view in views:
            segment.nodes.append(view)
            segment.defined.update(view.outputs)

    def _export(self, value: Value) -> None:
        source, views = self._pending_views(value, ())
        if source in self._producers:
            self._producers.pop(source).outputs.append(source)
        for view in views:
            self.steps.append(view)
            for output in view.outputs:
                del self._views[output]

    def _close(self) -> None:
        if self._segment.nodes:
            self.steps.append(self._segment)
            self._segment = SegmentGraph()
