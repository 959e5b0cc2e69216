from typing import final

from pyautograd._C.dispatch.op import Op
from pyautograd._C.graph.tensor import Tensor

def standardise(input: Tensor, eps: float) -> Tensor: ...

@final
class Standardise(Op): ...
