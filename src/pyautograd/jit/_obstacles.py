"""Whether replaying a graph does what its function would."""

from __future__ import annotations

from pyautograd import _pytree
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.program import access
from pyautograd._capture import Graph, Node, Value


def is_dynamic(node: Node) -> bool:
    """Whether values decide the shape of the node's result."""
    if node.kind != "op":
        return False
    name = node.subject.name
    # These two refuse a batch themselves, or take one when told the size, so they lack the trait.
    unmarked = name == "nonzero" or (name == "repeat_interleave" and node.params is None)
    return unmarked or bool(node.subject.traits & access.DYNAMIC)


def has_dynamic_shapes(graph: Graph) -> bool:
    return any(map(is_dynamic, graph.nodes))


def _function_obstacle(node: Node, outer: set[Value]) -> str | None:
    call = node.subject
    if call.cls is None:
        return f"{call.name} is not a Function that can be applied again"
    if any(isinstance(leaf, Tensor) for leaf in _pytree.flatten(call.arguments)[0]):
        return f"{call.name} takes tensors inside a container"
    used = {value for inner in call.subgraph.walk() for value in inner.inputs}
    if not outer.isdisjoint(used.difference(node.inputs)):
        return f"{call.name} closes over a traced tensor"
    return None


def obstacles(graph: Graph) -> list[str]:
    """Why `graph` cannot be replayed, if it cannot."""
    reasons = list(graph.omissions)
    defined = set(graph.inputs)
    for node in graph.nodes:
        if node.kind == "function":
            reasons.append(_function_obstacle(node, defined) or "")
        defined.update(node.outputs)
    used = [*(value for node in graph.nodes for value in node.inputs), *graph.outputs]
    if any(value.origin == "result" and value not in defined for value in used):
        reasons.append("it uses a tensor that a Function's forward made but did not return")
    return list(dict.fromkeys(filter(None, reasons)))
