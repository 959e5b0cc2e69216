"""A graph with its runs of operators as flat programs.

A run, or segment, has no side effects: it writes only to memory that it made. Everything else stays
a node between the segments. A segment takes and gives whole tensors, and a view is taken again
wherever it is needed, so no aliasing has to cross from a program to the outside.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from pyautograd._C.program.access import CONSTANT, RANDOM
from pyautograd._C.program.segment import BoundSegment, Segment
from pyautograd._capture.graph import Graph, Node, Value
from pyautograd._capture.replay import Replay

_SHORTEST_SEGMENT = 3  # among other nodes; a shorter one is faster through dispatch


class _Run:
    """A segment in the making."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.has: set[Value] = set()
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []


def _history_of(value: Value) -> tuple[int, Node | None]:
    """Equal for a base and its views, whose histories a write changes together."""
    while value.node is not None and value.node.is_view():
        if value.node.subject.traits & CONSTANT:
            return value.storage, value.node
        value = value.node.inputs[0]
    return value.storage, None


def _with_hooks_first(nodes: Sequence[Node]) -> Sequence[Node]:
    """Move each hook before the uses of its tensor, since it must see their gradients too."""
    if not any(node.kind == "hook" for node in nodes):
        return nodes
    groups: list[list[Node]] = []
    made: dict[Value, int] = {}
    rewritten: dict[tuple[int, Node | None], int] = {}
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


def written_storages(node: Node) -> list[int]:
    """The storages that running `node` changes."""
    if node.kind == "write":
        return [node.inputs[0].storage]
    if node.kind != "function":
        return []
    inside = [storage for each in node.subject.subgraph.nodes for storage in written_storages(each)]
    return inside + [node.inputs[position].storage for position in node.subject.dirty]


class _Partition:
    def __init__(self, graph: Graph, guarded: bool) -> None:
        self.steps: list[Node | _Run] = []
        self._run = _Run()
        self._views: dict[Value, Node] = {}  # those that no step has taken yet
        self._makers: dict[Value, _Run] = {}  # of what a segment made and has not handed out
        self._writes_left = Counter(s for node in graph.nodes for s in written_storages(node))
        self._results = {  # a write may give one a history
            value
            for value in graph.outputs
            if value.requires_grad or self._writes_left[value.storage]
        }
        for node in _with_hooks_first(graph.nodes):
            self._writes_left.subtract(written_storages(node))
            if node.kind != "read" or guarded:
                self._add(node)
        self._close()
        for value in graph.outputs:
            self._bring_out(value)

    def _add(self, node: Node) -> None:
        kind = node.kind
        if node.is_view():
            self._views.update(dict.fromkeys(node.outputs, node))
        elif kind == "op" and node.subject.traits & RANDOM and not node.inputs:
            self.steps.append(node)  # before the segment in hand, which cannot tell
        elif (
            kind == "op"
            and not node.subject.traits & RANDOM
            or kind in ("constant", "read")
            or kind == "write"
            and self._is_private(node)
        ):
            if node.grad_enabled and kind == "write" or any(v.requires_grad for v in node.outputs):
                self._hand_out_results_behind(node)
            self._include(node)
            self._makers.update(dict.fromkeys(node.outputs, self._run))
        elif kind != "requires_grad" or not self._is_computed(node.inputs[0]):
            self._close()
            for value in node.inputs:
                self._bring_out(value)
            self.steps.append(node)

    def _hand_out_results_behind(self, node: Node) -> None:
        """The caller may hook a result, so gradients must not bypass it inside a segment's node."""
        for value in node.inputs:
            if self._writes_left[value.storage] or value.storage in written_storages(node):
                continue
            while value not in self._results and value in self._views:
                value = self._views[value].inputs[0]
            if value in self._results and (
                value in self._views or self._makers.get(value) is self._run
            ):
                self._close()
                self._bring_out(value)

    @staticmethod
    def _is_computed(value: Value) -> bool:
        """A leaf made on the way gets a gradient that nobody can ask for, so it needs none."""
        return value.node is not None and value.node.kind != "call"

    def _is_private(self, write: Node) -> bool:
        value = write.inputs[0]
        while value in self._views:
            view = self._views[value]
            if view.subject.traits & CONSTANT and write.grad_enabled:
                return False  # a detached tensor may get a history, which taking it again loses
            value = view.inputs[0]
        return self._makers.get(value) is self._run

    def _include(self, node: Node) -> None:
        run = self._run
        for value in node.inputs:
            if value not in run.has:
                self._bring_in(value)
        run.nodes.append(node)
        run.has.update(node.outputs)

    def _untaken_views(self, value: Value, has: Any) -> tuple[Value, list[Node]]:
        """The nearest source of `value` that is at hand, and the views that lead from there."""
        views = []
        while value in self._views and value not in has:
            views.append(self._views[value])
            value = views[-1].inputs[0]
        return value, views[::-1]

    def _bring_in(self, value: Value) -> None:
        run = self._run
        source, views = self._untaken_views(value, run.has)
        if source not in run.has and source.origin != "number":
            self._bring_out(source)
            run.inputs.append(source)
        run.has.add(source)
        for view in views:
            run.nodes.append(view)
            run.has.update(view.outputs)

    def _bring_out(self, value: Value) -> None:
        source, views = self._untaken_views(value, ())
        if source in self._makers:
            self._makers.pop(source).outputs.append(source)
        for view in views:
            self.steps.append(view)
            for output in view.outputs:
                del self._views[output]

    def _close(self) -> None:
        if self._run.nodes:
            self.steps.append(self._run)
            self._run = _Run()


class Plan:
    """A callable like `Replay(graph, guarded)`, and faster from its second call on."""

    def __init__(self, graph: Graph, guarded: bool = False) -> None:
        steps = _Partition(graph, guarded).steps
        written = {s for step in steps if isinstance(step, Node) for s in written_storages(step)}
        self.segments: list[Segment] = []
        nodes: list[Node] = []
        for step in steps:
            if isinstance(step, Node):
                nodes.append(step)
            elif len(step.nodes) < _SHORTEST_SEGMENT and len(steps) > 1:
                nodes += step.nodes
            else:
                nodes.append(self._call_of(step, written, guarded))
        self.run: Callable[..., Sequence[Any]]
        if len(steps) == 1 and self.segments and nodes[0].outputs == graph.outputs:
            # The usual case, in which a short program would spend most of its time in `Replay`.
            captured = [value for value in nodes[0].inputs if value.origin == "captured"]
            positions = {value: index for index, value in enumerate(graph.inputs + captured)}
            self.run = BoundSegment(
                self.segments[0],
                tuple(value.tensor for value in captured),
                tuple(positions[value] for value in nodes[0].inputs),
            )
        else:
            self.run = Replay(Graph(graph.inputs, nodes, graph.outputs), guarded)

    def _call_of(self, run: _Run, written: set[int], guarded: bool) -> Node:
        segment = Segment(
            Replay(Graph(run.inputs, run.nodes, run.outputs), guarded),
            [index for index, value in enumerate(run.inputs) if value.storage in written],
        )
        self.segments.append(segment)
        node = Node("call", segment, run.inputs)
        node.outputs, node.several = run.outputs, True
        return node

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        return self.run(*inputs)
