from typing import Any

from typing_extensions import disjoint_base

from pyautograd._C.graph.node import Node

@disjoint_base
class Context(Node):
    def apply(self, *grads: Any) -> Any: ...
    def apply_jvp(self, *tangents: Any) -> Any: ...

@disjoint_base
class Function:
    @classmethod
    def apply(cls, *args: Any) -> Any: ...

def refuse_second_derivative(name: str) -> None: ...
