"""Running a graph again through normal dispatch, so that it is differentiable in every way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyautograd._C.function.calling import apply_function
from pyautograd._C.graph.state import thread_state
from pyautograd._C.program import access
from pyautograd._capture.graph import Graph, Node, Value


class GuardFailure(Exception):
    """A run has met a value that differs from the one that Python saw while recording."""


def run_node(node: Node, inputs: Sequence[Any]) -> Any:
    """What `node` returns for these inputs, in the thread's present modes."""
    kind, subject = node.kind, node.subject
    if kind == "op":
        if node.doomed and thread_state().grad_enabled:
            inputs = [each.clone() if i in node.doomed else each for i, each in enumerate(inputs)]
        return access.apply(subject, tuple(inputs), node.params)
    if kind == "call":
        return subject(*inputs)
    if kind == "constant":
        return access.fresh_copy(subject)
    if kind == "function":
        if subject.cls is None:
            raise NotImplementedError(f"the Function {subject.name} cannot be applied again")
        arguments = list(subject.arguments)
        for position, tensor in zip(subject.tensor_positions, inputs, strict=True):
            arguments[position] = tensor
        return apply_function(subject.cls, tuple(arguments), subject.keywords)
    if kind == "write":
        access.write(*inputs)
    elif kind == "hook" and inputs[0].requires_grad:
        inputs[0].register_hook(subject)
    elif kind == "requires_grad" and inputs[0].is_leaf:
        inputs[0].requires_grad_(node.params)
    return None


def _check_read(node: Node, tensor: Any) -> None:
    if not access.same_values(tensor, node.subject):
        raise GuardFailure


class Replay:
    """A callable that takes a graph's inputs and returns a list of its outputs.

    A value is dropped after its last use. A node recorded with gradients off runs so, and the
    others follow the caller. If `guarded`, a read that differs raises `GuardFailure`.
    """

    def __init__(self, graph: Graph, guarded: bool = False) -> None:
        self.graph = graph
        self._guarded = guarded
        self._steps: list[tuple[Node, list[Value]]] = []
        needed = set(graph.outputs)
        for node in reversed(graph.nodes):
            last = [value for value in {*node.inputs, *node.outputs} if value not in needed]
            needed.update(node.inputs)
            self._steps.append((node, last))
        self._steps.reverse()
        self._given = {v: v.tensor for v in needed if v.origin in ("number", "captured")}

    def __call__(self, *inputs: Any) -> list[Any]:
        values = self._given.copy()
        values.update(zip(self.graph.inputs, inputs, strict=True))
        state = thread_state()
        outside = state.grad_enabled
        try:
            for node, last in self._steps:
                state.grad_enabled = outside and node.grad_enabled
                result = run_node(node, [values[value] for value in node.inputs])
                if node.several:
                    values.update(zip(node.outputs, result, strict=True))
                elif node.outputs:
                    values[node.outputs[0]] = result
                elif node.kind == "read" and self._guarded:
                    _check_read(node, values[node.inputs[0]])
                for value in last:
                    del values[value]
        finally:
            state.grad_enabled = outside
        return [values[value] for value in self.graph.outputs]
