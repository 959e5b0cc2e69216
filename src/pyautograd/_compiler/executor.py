"""Running a graph with its segments as flat programs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from pyautograd._C.graph.state import thread_state
from pyautograd._C.program.access import has_active_modes
from pyautograd._C.program.program import BoundSegment, Segment
from pyautograd._compiler.ir import Graph, Operation
from pyautograd._compiler.partition import SegmentGraph, partition
from pyautograd._compiler.replay import Replay
from pyautograd._compiler.validate import is_lowerable

_SHORTEST_SEGMENT = 3  # among other nodes; a shorter one is faster through dispatch
_REPLAYS_BEFORE_LOWERING = 3  # lowering costs several replays, so a graph used once must not pay


class Executor:
    """A callable like `Replay(graph, guarded)`, and faster from its second call on."""

    def __init__(self, graph: Graph, guarded: bool = False, repeatable: bool = False) -> None:
        steps = partition(graph, guarded)
        written = Graph(nodes=[s for s in steps if isinstance(s, Operation)]).written_storages()
        self.segments: list[Segment] = []
        self.joins_results = False  # whether several results share a node of the backward graph
        nodes: list[Operation] = []
        for step in steps:
            if not isinstance(step, SegmentGraph):
                nodes.append(step)
            elif step.size() < _SHORTEST_SEGMENT and len(steps) > 1:
                nodes += step.nodes
            else:
                overwritten = [i for i, value in enumerate(step.inputs) if value.storage in written]
                self.segments.append(Segment(Replay(step, guarded), overwritten, repeatable))
                self.joins_results |= len(step.outputs) > 1
                call = Operation("call", self.segments[-1], step.inputs, several=True)
                call.outputs = step.outputs
                nodes.append(call)
        self.graph = Graph(graph.inputs, nodes, graph.outputs)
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
            self.run = Replay(self.graph, guarded)

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        return self.run(*inputs)


class TieredExecutor:
    """Replays a graph at first, then runs it as programs wherever gradients flow as they would."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._replay = graph, Replay(graph)
        self._calls = 0

    @cached_property
    def _lowered(self) -> Executor | None:
        return Executor(self._graph, repeatable=True) if is_lowerable(self._graph) else None

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        self._calls += 1
        lowered = (
            self._calls > _REPLAYS_BEFORE_LOWERING and not has_active_modes() and self._lowered
        )
        if not lowered or lowered.joins_results and self._records_gradients(inputs):
            return self._replay(*inputs)
        return lowered.run(*inputs)

    def _records_gradients(self, inputs: Sequence[Any]) -> bool:
        tensors = (*inputs, *self._replay.outside.values())
        return thread_state().grad_enabled and any(each.requires_grad for each in tensors)
