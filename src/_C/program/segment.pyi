from collections.abc import Iterable
from typing import Any, final

from pyautograd._C.graph.node import Node
from pyautograd._C.graph.tensor import Tensor

@final
class Segment:
    def __new__(cls, replay: Any, overwritten: Iterable[int] = ()) -> Segment: ...
    def instruction_counts(self) -> list[tuple[int, int]]: ...
    def __call__(self, *arguments: Tensor) -> tuple[Tensor, ...]: ...

@final
class BoundSegment:
    def __new__(
        cls, segment: Segment, extra: tuple[Tensor, ...], positions: tuple[int, ...]
    ) -> BoundSegment: ...
    def __call__(self, *arguments: Tensor) -> tuple[Tensor, ...]: ...

@final
class CompiledBackward(Node): ...
