from collections.abc import Mapping
from typing import Any, final

from typing_extensions import disjoint_base

from pyautograd._C.graph.node import Node
from pyautograd._C.graph.tensor import Tensor

REGISTRY: dict[str, Op]

@disjoint_base
class Op:
    name: str
    node_name: str
    @property
    def traits(self) -> int: ...

class OperatorTable(dict[Op, Any]):
    def __init__(self, rows: Mapping[str, Any], default: Any = None) -> None: ...
    def __missing__(self, op: Op) -> Any: ...

@disjoint_base
class OpNode(Node):
    def __call__(self, *grads: Tensor | None, **keywords: Any) -> Any: ...

@final
class LiveCall(OpNode): ...

def node_type(name: str) -> type[OpNode]: ...
