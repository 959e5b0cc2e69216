"""The calls with which a program reaches its backward pass, the program's one input.

Note [Stretches]
The engine evaluates each node that runs the user's code. Between those, a stretch of nodes is
plain operators: a `Fetch` gives them their gradients and saved tensors, and a `Deliver` hands the
results back. The user's code may do anything, such as add a hook to a later node or return None
for a gradient, so each `Fetch` first checks what its operators assume. If that no longer holds,
the engine finishes the pass.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from pyautograd._C.function.stepper import Stepper
from pyautograd._C.graph.tensor import Tensor
from pyautograd._compiler.frontends.backward.ctx import CtxGuard

Buffers = tuple[tuple[int, Any], ...]  # the number of a gradient in the pass, and its Layout


class Diverged(BaseException):
    """The rest of the program does not fit the pass. No compiler should mistake it for an error."""


@dataclass(frozen=True, slots=True)
class Fetch:
    """Gives gradients, then saved tensors, then what traced Functions read from their ctx."""

    kind: ClassVar[str] = "autograd::Fetch"
    names: tuple[str, ...]
    traced: tuple[int, ...]
    sinks: tuple[int, ...]
    buffers: Buffers
    guards: tuple[CtxGuard, ...]

    def __call__(self, stepper: Stepper) -> tuple[Tensor, ...]:
        attributes: list[Tensor] = []
        for guard in self.guards:
            tensors = guard.inputs(stepper)
            if tensors is None:
                raise Diverged
            attributes += tensors
        values = stepper.fetch(self.traced, self.sinks, self.buffers)
        if values is None:
            raise Diverged
        return (*values, *attributes)


@dataclass(frozen=True, slots=True)
class Deliver:
    """Hands gradients to the nodes that follow."""

    kind: ClassVar[str] = "autograd::Deliver"
    buffers: Buffers

    def __call__(self, stepper: Stepper, *grads: Tensor) -> None:
        stepper.deliver(self.buffers, grads)


@dataclass(frozen=True, slots=True)
class Evaluate:
    """Has the engine run one node, with its live hooks and ctx."""

    kind: ClassVar[str] = "autograd::Evaluate"
    names: tuple[str]
    position: int

    def __call__(self, stepper: Stepper) -> None:
        stepper.evaluate(self.position)
