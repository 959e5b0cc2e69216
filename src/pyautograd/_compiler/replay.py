"""Running a graph again through normal dispatch, so that it is differentiable in every way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pyautograd._C.function.apply import apply_function
from pyautograd._C.graph.state import thread_state
from pyautograd._C.program import access
from pyautograd._C.program.access import GuardFailure
from pyautograd._compiler.collector import without_full_collections
from pyautograd._compiler.ir import Graph, Operation, Value
from pyautograd._compiler.progress import progress


def run_node(node: Operation, inputs: Sequence[Any]) -> Any:
    """What `node` returns for these inputs, in the thread's present modes."""
    kind, subject = node.kind, node.subject
    if kind == "op":
        if node.inplace_target and thread_state().grad_enabled:
            inputs = [x.clone() if i in node.inplace_target else x for i, x in enumerate(inputs)]
        result = access.apply(subject, tuple(inputs), node.params)
        if node.results_overwritten and thread_state().grad_enabled:
            return tuple(each.clone() for each in result) if node.several else result.clone()
        return result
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
        if not hasattr(subject.cls, "_backward_cls"):  # it is written in Cython
            return subject.cls.apply(*arguments)
        return apply_function(subject.cls, tuple(arguments), subject.keywords)
    if kind == "write":
        access.write(inputs[0], inputs[1], node.params)
    elif kind == "hook" and inputs[0].requires_grad:
        inputs[0].register_hook(subject)
    elif kind == "requires_grad" and inputs[0].is_leaf:
        inputs[0].requires_grad_(node.params)
    return None


def _check(node: Operation, inputs: Sequence[Any], result: Any) -> None:
    if node.kind == "read":
        if not access.same_values(inputs[0], node.subject):
            raise GuardFailure
        for observer in thread_state().observers:
            observer.read(inputs[0], node.params)
        return
    found = [Value(each, "result") for each in (result if isinstance(result, tuple) else (result,))]
    if [(v.shape, v.dtype) for v in found] != [(v.shape, v.dtype) for v in node.outputs]:
        raise GuardFailure(node.subject.name) if node.kind == "function" else GuardFailure()


class Replay:
    """A callable that takes a graph's inputs and returns a list of its outputs.

    A value is dropped after its last use. A node recorded with gradients off runs so, and the
    others follow the caller. If `guarded`, a read or a shape that differs raises `GuardFailure`,
    with the name of the Function that returned it, if one did.
    """

    def __init__(self, graph: Graph, guarded: bool = False) -> None:
        self.graph = graph
        self._steps: list[tuple[Operation, bool, list[Value]]] = []
        needed = set(graph.outputs)
        for node in reversed(graph.nodes):
            last = [value for value in {*node.inputs, *node.outputs} if value not in needed]
            needed.update(node.inputs)
            self._steps.append(
                (node, guarded and (node.kind == "function" or node.is_guard()), last)
            )
        self._steps.reverse()
        self._tape = next((node.subject.tape for node in graph.nodes if node.kind == "block"), None)
        self.outside = {v: v.tensor for v in needed if v.origin in ("number", "captured")}

    def __call__(self, *inputs: Any) -> list[Any]:
        return self._run(inputs, True)

    @contextmanager
    def building(self) -> Iterator[None]:
        """For the time in which a program is built from it."""
        with without_full_collections(), progress(self.graph.size()):
            yield

    def again(self, *inputs: Any) -> list[Any]:
        """Run without guards, on inputs that passed them in a program that rounds differently."""
        return self._run(inputs, False)

    def _run(self, inputs: Sequence[Any], checks: bool) -> list[Any]:
        values = self.outside.copy()
        values.update(zip(self.graph.inputs, inputs, strict=True))
        state = thread_state()
        outside = state.grad_enabled
        registers = None if self._tape is None else self._tape.new_registers()
        try:
            for node, guarded, last in self._steps:
                state.grad_enabled = outside and node.grad_enabled
                operands = [values[value] for value in node.inputs]
                if node.kind == "block":
                    result = node.subject.run(registers, operands)
                else:
                    result = run_node(node, operands)
                if guarded and checks:
                    _check(node, operands, result)
                if node.several:
                    values.update(zip(node.outputs, result, strict=True))
                elif node.outputs:
                    values[node.outputs[0]] = result
                for value in last:
                    del values[value]
        finally:
            state.grad_enabled = outside
        return [values[value] for value in self.graph.outputs]
