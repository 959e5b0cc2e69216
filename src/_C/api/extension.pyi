from typing import Any

from pyautograd._C.graph.node import Node

class Context(Node):
    def apply(self, *grads: Any) -> Any: ...
    def apply_jvp(self, *tangents: Any) -> Any: ...

class Function:
    @classmethod
    def apply(cls, *args: Any) -> Any: ...
