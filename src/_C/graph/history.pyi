from typing import Any, final

from pyautograd._C.graph.node import Node
from pyautograd._C.graph.tensor import Tensor

@final
class AccumulateGrad(Node):
    @property
    def variable(self) -> Tensor: ...
    def __call__(self, *grads: Tensor | None, **keywords: Any) -> Any: ...

@final
class WeakLink: ...
