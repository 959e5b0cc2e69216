from collections.abc import Callable, Iterable
from typing import Any, final

from typing_extensions import Self, disjoint_base

from pyautograd._C.dispatch.op import Op
from pyautograd._C.graph.node import Node
from pyautograd._C.graph.observer import Observer
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.program.access import StateGuards

@final
class Segment:
    def __new__(cls, replay: Any, overwritten: Iterable[int] = (), repeatable: bool = False) -> Segment: ...
    def listing(self, *arguments: Tensor) -> list[str]: ...
    def kernel_calls(self) -> list[str]: ...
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

@final
class Program: ...

@disjoint_base
class Lowering:
    def __new__(cls, ir: Any) -> Self: ...
    def enter(self, kind: str, subject: Any, inputs: tuple[Any, ...], params: Any) -> Any: ...
    def exit(self, token: Any, result: Any, error: BaseException | None) -> None: ...
    def read(self, tensor: Tensor, how: str) -> None: ...
    def saved(self, saved: Any, tensor: Tensor) -> None: ...
    def unpacked(self, saved: Any, tensor: Tensor) -> None: ...

class LoweringObserver(Lowering, Observer): ...

@final
class LoopProgram:
    def __new__(
        cls,
        replay: Any,
        run_eagerly: Any,
        arguments: tuple[Tensor, ...],
        results: tuple[Tensor, ...],
        carries: int,
        sequences: int,
    ) -> LoopProgram: ...
    @property
    def carries(self) -> int: ...
    @property
    def sequences(self) -> int: ...

@final
class ScanLoop(Op): ...

SCAN: ScanLoop

def swap_modes(modes: tuple[Any, ...] | None = None) -> tuple[Any, ...]: ...
@final
class GuardedSegment:
    def __new__(
        cls,
        bound: BoundSegment,
        guards: StateGuards,
        examples: tuple[Tensor, ...],
        captured: tuple[Tensor, ...],
    ) -> GuardedSegment: ...
    def run(self, arguments: tuple[Any, ...]) -> tuple[Tensor, ...] | None: ...

@final
class Pattern:
    may_copy: bool
    def __new__(
        cls, example: Any, position: int | None = None, children: tuple[Pattern, ...] | None = None
    ) -> Pattern: ...

@final
class CompiledShortcut: ...

def shortcut_to(
    bound: BoundSegment,
    tensors: tuple[Tensor, ...],
    arguments: Pattern,
    make_result: Callable[[list[int]], Pattern],
    differentiates: bool,
    guards: StateGuards,
    roots: tuple[Any, ...],
    conditions: list[Any],
) -> CompiledShortcut | None: ...
@disjoint_base
class CompiledShortcuts:
    _has_warned: bool
    def _set_shortcuts(self, shortcuts: tuple[CompiledShortcut, ...], unless: Any) -> None: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
