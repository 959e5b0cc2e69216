"""Whether replaying a graph does what its function would."""

from __future__ import annotations

from pyautograd import _pytree
from pyautograd._C.graph.tensor import Tensor
from pyautograd._capture import Graph, Node, Value


def has_dynamic_shapes(graph: Graph) -> bool:
    return any(map(Node.is_dynamic, graph.nodes))


def has_tensor_subscripts(graph: Graph) -> bool:
    """Whether a tensor served as a Python index, as `i` does in `x[i]`, `x[:i]` and `range(i)`."""
    return any(node.kind == "read" and node.params == "index" for node in graph.nodes)


def _function_obstacle(node: Node, outer: set[Value]) -> str | None:
    call = node.subject
    if call.cls is None:
        return f"{call.name} is not a Function that can be applied again"
    if any(isinstance(leaf, Tensor) for leaf in _pytree.flatten(call.arguments)[0]):
        return f"{call.name} takes tensors inside a container"
    if node.returns_objects() and any(each.kind == "read" for each in call.subgraph.walk()):
        return f"{call.name} returns more than tensors"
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
