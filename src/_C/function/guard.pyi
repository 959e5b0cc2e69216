# The rest of this file is written by tools/make_stubs.py.
from collections.abc import Callable
from typing import final

from pyautograd._C.dispatch.op import Op
from pyautograd._C.graph.tensor import Tensor

@final
class Guard(Op): ...

@final
class WitnessGuard(Op): ...

def guard_witnesses(
    value: Tensor, witnesses: tuple[Tensor, ...], alarm: Callable[[], object], drops_tangents: bool
) -> Tensor: ...
def has_guard(value: Tensor) -> bool: ...
def is_tracked(tensor: Tensor, grad: bool, forward: bool) -> bool: ...
