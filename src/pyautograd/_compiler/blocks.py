"""Recording plain operators on a tape, in blocks. See Note [The tape].

A graph keeps its blocks only if it is one segment, which nothing needs to look into. Any other is
expanded to a node for each operator.
"""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import replace
from itertools import takewhile
from typing import Any

from pyautograd._C.api.internals import wrapper_of
from pyautograd._C.dispatch.op import REGISTRY
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.program import access
from pyautograd._C.program.access import Block, Tape, Taping
from pyautograd._compiler.ir import Graph, Operation, Value
from pyautograd._compiler.recorder import SAVES_OVERWRITTEN, Policy, Recorder
from pyautograd._ops.manipulation import REPEATED_INDICES

MOST_OPERATORS = 2_000_000


def _value_at(tape: Tape, slot: int, node: Operation) -> Value:
    value = Value(None, "result", node)
    facts = tape.describe(slot)
    value.shape, value.dtype, value.requires_grad, value.layout, value.storage, value.offset = facts
    return value


class TapeRecorder(Taping, Recorder):
    """A `Recorder` whose graph has blocks. Call `finish` after the last `add_output`."""

    def __init__(self, policy: Policy) -> None:
        Recorder.__init__(self, policy)
        untaped: set[Any] = {REGISTRY["as_strided"], REPEATED_INDICES}
        if policy.pure:
            untaped.add(None)  # writes, whose targets must be checked
        self.start_tape(untaped, MOST_OPERATORS)
        self._overwritten = self.tape.overwritten
        self._blocks: list[Operation] = []

    def _add_block(self, block: Block) -> Operation:
        self._records()  # which notices if inference mode has been left
        node = Operation("block", block, [], grad_enabled=False, outputs=[], several=True)
        self._blocks.append(node)
        self.graph.nodes.append(node)
        return node

    def _too_long(self) -> None:
        self.omit(
            f"it runs more than {MOST_OPERATORS:,} operators; write its long loops with func.scan, "
            "whose body is compiled once"
        )

    def _value_in(self, slot: int) -> Value:
        if slot not in self.tape.values:
            after = bisect_right(self._blocks, slot, key=lambda node: node.subject.first_slot)
            node = self._blocks[after - 1]
            value = self.tape.values[slot] = _value_at(self.tape, slot, node)
            self.slot_of[value] = slot
            node.subject.add_output(slot)
            node.outputs.append(value)  # type: ignore[attr-defined]
        return self.tape.values[slot]

    def _value_for(self, binding: Any) -> Value:
        return self._value_in(binding) if type(binding) is int else binding

    def find(self, tensor: Tensor) -> Value | None:
        return self._value_for(super().find(tensor))

    def _has_seen(self, storage: int) -> bool:
        return super()._has_seen(storage) or self.slot_with_header(storage) >= 0

    def unpacked(self, saved: Any, tensor: Tensor) -> None:
        if super().find(tensor) is not None or wrapper_of(tensor) or access.is_number(tensor):
            return
        super().unpacked(saved, tensor)
        self.unpacked_array(tensor)

    def unpacked_array(self, tensor: Tensor) -> None:
        if access.is_number(tensor):
            return
        if super().find(tensor) is None and self.is_new(tensor) and not access.is_borrowed(tensor):
            slot = self.slot_with_header(access.header_serial(tensor))
            if slot < 0:
                self.omit(SAVES_OVERWRITTEN)
            else:
                self.bind(tensor, self._value_in(slot))

    def finish(self) -> None:
        """Expand the blocks, unless the graph is one segment."""
        if not self.graph.omissions and not is_one_segment(self.graph):
            self.graph.nodes = expanded(self.graph, for_good=True).nodes


def leading_calls(graph: Graph) -> list[Operation]:
    """The nodes that prepare a graph's arguments, such as views of an ndarray."""
    return list(takewhile(lambda node: node.kind == "call", graph.nodes))


def _stays_inside(node: Operation) -> bool:
    if node.kind == "op":
        return (
            not node.subject.traits & access.RANDOM and node.subject is not REGISTRY["as_strided"]
        )
    return node.kind in ("block", "constant", "read", "write")


def is_one_segment(graph: Graph) -> bool:
    """Whether `graph` has blocks, and no reason for a cut after its leading calls."""
    calls = leading_calls(graph)
    nodes = graph.nodes[len(calls) :]
    if not any(node.kind == "block" for node in nodes) or not all(map(_stays_inside, nodes)):
        return False
    used = [*graph.outputs, *(value for node in nodes for value in node.inputs)]
    outside = {value.storage for value in used if value.origin != "result"}
    outside.update(value.storage for node in calls for value in node.outputs)
    written, results = graph.written_storages(), {value.storage for value in graph.outputs}
    if len(results) < len(graph.outputs) or not outside.isdisjoint(written | results):
        return False
    if not all(access.is_dense(value.layout) for value in graph.outputs):
        return False
    hookable = {v.storage for v in graph.outputs if v.requires_grad or v.storage in written}
    return len(hookable) < 2 or not any(_computes_from(node, hookable) for node in reversed(nodes))


def _computes_from(node: Operation, storages: set[int]) -> bool:
    """`Block.computes_from`, for any node. See `Partition._export_results_used_by` for why."""
    if node.kind == "block":
        return node.subject.computes_from(storages)
    storages.difference_update(node.written_storages())
    passes = node.kind == "write" or any(value.requires_grad for value in node.outputs)
    return passes and not node.is_view() and any(v.storage in storages for v in node.inputs)


def expanded(graph: Graph, for_good: bool = False) -> Graph:
    """`graph` with a node for each operator. `for_good` points its values at the new nodes."""
    nodes: list[Operation] = []
    values: dict[int, Value] = {}
    for outer in graph.nodes:
        if outer.kind != "block":
            nodes.append(outer)
            continue
        block, tape = outer.subject, outer.subject.tape
        values.update(zip(block.input_slots, outer.inputs, strict=True))
        for op, params, operands, results, grad_enabled, *rest in block.records():
            inputs = [values[x] if type(x) is int else Value(x, "number") for x in operands]
            outputs: list[Value] = []
            kind = "write" if op is None else "op"
            node = Operation(kind, op, inputs, params, grad_enabled, outputs, *rest)
            for slot in results:
                value = values[slot] = tape.values.get(slot) or _value_at(tape, slot, node)
                if for_good:
                    value.node = node
                outputs.append(value)
            nodes.append(node)
    return replace(graph, nodes=nodes)
