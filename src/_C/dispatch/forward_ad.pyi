from typing import final

from pyautograd._C.graph.state import Level
from pyautograd._C.graph.tensor import Tensor

@final
class DualLevel(Level):
    def open(self) -> None: ...
    def close(self) -> None: ...

def fitted_tangent(primal: Tensor, tangent: Tensor) -> Tensor: ...
