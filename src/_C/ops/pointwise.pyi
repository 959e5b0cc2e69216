from collections.abc import Callable, Sequence
from typing import Any, final

from typing_extensions import Self, disjoint_base

from pyautograd._C.dispatch.op import Op
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.kernels.elementwise import Elementwise

@final
class Rule:
    def __new__(
        cls, formula: Callable[..., Tensor] | None = None, fused: Elementwise | None = None
    ) -> Self: ...

@disjoint_base
class Pointwise(Op):
    def __init__(
        self,
        name: str,
        arity: int,
        rules: Sequence[Any] = (),
        *,
        loops: Elementwise | str | None = None,
        node: str | None = None,
        accepts: str = "bifc",
        integers: str | None = None,
        integer_check: Callable[[Any], None] | None = None,
    ) -> None: ...
    @property
    def arity(self) -> int: ...
    @property
    def loops(self) -> Elementwise: ...
    def __call__(self, *operands: Any, params: Any = None) -> Tensor: ...

@final
class Extended(Pointwise):
    def __init__(self, *args: Any, otherwise: Callable[..., Any], **how: Any) -> None: ...

@final
class Conjugate(Op): ...

def zero_like(v: Tensor) -> Tensor: ...
