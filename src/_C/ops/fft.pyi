from typing import final

from pyautograd._C.dispatch.op import Op
from pyautograd._C.graph.tensor import Tensor

OPPOSITE_NORM: dict[str, str]

@final
class Fourier(Op):
    def converted(self, x: Tensor) -> Tensor: ...
    def along(self, x: Tensor, n: int | None, dim: int, norm: str | None) -> Tensor: ...

TRANSFORMS: tuple[Fourier, Fourier, Fourier, Fourier]

def find_loops(ufuncs: object) -> int: ...
