"""Whether running a recorded graph does what its function would."""

from __future__ import annotations

from collections.abc import Iterator

from pyautograd._C.dispatch.op import REGISTRY
from pyautograd._C.graph.tensor import Tensor
from pyautograd._compiler.ir import Graph, Operation, Value
from pyautograd._compiler.recorder import Recorder
from pyautograd._compiler.trees import flatten
from pyautograd.autograd._derived_rules import Delegate

_GUARDED_READS = {"item", "bool", "float", "int", "complex", "index", "format", "tolist", "values"}
_MOST_LOWERED = 100_000  # nodes; beyond it, lowering would stall a call for many seconds


class NotCaptured(Exception):
    """The function must run eagerly. The message says why, calling the function "it"."""


def _sees_outside_memory(node: Operation) -> bool:
    """Whether it is `as_strided` on a tensor that the graph did not make."""
    if node.subject is not REGISTRY["as_strided"]:
        return False
    value = node.inputs[0]
    while value.node is not None and value.node.is_view():
        value = value.node.inputs[0]
    return value.node is None or value.node.kind not in ("op", "constant")


def _function_obstacles(node: Operation, defined: set[Value], guarded: bool) -> Iterator[str]:
    call = node.subject
    if call.cls is None or guarded and issubclass(call.cls, Delegate):
        yield f"it calls {call.name}, a legacy Function or one under a transform"
    if node.returns_objects() and (guarded or any(n.kind == "read" for n in call.subgraph.walk())):
        yield f"the Function {call.name} returns more than tensors"
    if guarded:  # whose front end looks at what the Function can reach
        return
    if any(isinstance(leaf, Tensor) for leaf in flatten(call.arguments)[0]):
        yield f"the Function {call.name} takes tensors inside a container"
    used = {value for inner in call.subgraph.walk() for value in inner.inputs}
    if not defined.isdisjoint(used.difference(node.inputs)):
        yield f"the Function {call.name} closes over a traced tensor"


def _guard_obstacles(recorder: Recorder) -> Iterator[str]:
    """What keeps a graph from being run as programs, and undone if a guard fails."""
    irreversible = None
    for node in recorder.graph.nodes:
        if irreversible and node.is_guard():
            yield (
                f"what it does depends on a tensor's values after {irreversible}, which "
                "cannot be undone if they change"
            )
        if node.kind == "read" and node.params not in _GUARDED_READS:
            yield f"it hands a tensor's memory to NumPy, by {node.params}()"
        elif _sees_outside_memory(node):
            yield "it uses as_strided, which sees memory around a tensor from outside"
        elif node.kind == "function":
            irreversible = f"its call of {node.subject.name}"
        elif node.kind == "hook":
            if recorder.runs_backward_outside_transforms:
                yield "it registers a hook and calls grad()"
            if node.inputs[0].origin != "result":
                irreversible = "it registers a hook on an outside tensor"


def obstacles(recorder: Recorder) -> Iterator[str]:
    """Why the recorded graph cannot stand in for its function, if it cannot."""
    graph, guarded = recorder.graph, recorder.policy.guarded
    yield from graph.omissions
    defined = set(graph.inputs)
    for node in graph.nodes:
        if node.kind == "function":
            yield from _function_obstacles(node, defined, guarded)
        defined.update(node.outputs)
    if guarded:
        yield from _guard_obstacles(recorder)
    used = [*(value for node in graph.nodes for value in node.inputs), *graph.outputs]
    if any(value.origin == "result" and value not in defined for value in used):
        yield "it uses a tensor that a Function made and did not return"


def is_lowerable(graph: Graph) -> bool:
    """Whether programs do what an unguarded replay does, for inputs of any strides and flags."""
    outside = {v.storage for node in graph.nodes for v in node.inputs if v.origin != "result"}
    return (
        len(graph.nodes) <= _MOST_LOWERED
        and all(node.kind in ("op", "write", "constant", "read") for node in graph.nodes)
        and not any(node.is_dynamic() or _sees_outside_memory(node) for node in graph.nodes)
        and outside.isdisjoint(graph.written_storages())
    )
