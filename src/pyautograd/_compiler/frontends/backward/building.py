"""Turning a backward pass into a graph, without running it. The pass is the graph's one input.

Note [Stretches]
The engine evaluates each node that runs the user's code. Between those, a stretch of nodes is
plain operators: a `Fetch` gives them their gradients and saved tensors, and a `Deliver` hands the
results back. The user's code may do anything, such as add a hook to a later node or return None
for a gradient, so each `Fetch` first checks what its operators assume. If that no longer holds,
the engine finishes the pass.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import pyautograd
from pyautograd._C.engine.compiled_driver import Part, Stepper, call_backward
from pyautograd._C.graph.tensor import Tensor
from pyautograd._compiler.frontends.backward.ctx import Attributes, CtxGuard, is_lifted
from pyautograd._compiler.ir import Graph, Operation, Value
from pyautograd._compiler.recorder import Policy, Recorder

Buffer = tuple[int, Any]  # the number of a gradient in the pass, and its Layout
_POLICY = Policy(pure=True)


class Diverged(BaseException):
    """The rest of the program does not fit the pass. No compiler should mistake it for an error."""


def _fetch(guards: list[CtxGuard], wanted: tuple[Any, ...], stepper: Stepper) -> tuple[Tensor, ...]:
    """Gives gradients, then saved tensors, then what traced Functions read from their ctx."""
    attributes: list[Any] = [guard.inputs(stepper) for guard in guards]
    values = None if any(each is None for each in attributes) else stepper.fetch(*wanted)
    if values is None:
        raise Diverged
    return (*values, *(tensor for each in attributes for tensor in each))


def _deliver(buffers: tuple[Buffer, ...], stepper: Stepper, *grads: Tensor) -> None:
    stepper.deliver(buffers, grads)


class _Stretch:
    """Consecutive nodes that are traced. Their gradients are placeholders, of any values."""

    def __init__(self, stepper: Stepper, filled: set[int]) -> None:
        self.stepper = stepper
        self.filled = filled  # the buffers that are expected to hold a gradient at its start
        self.names: list[str] = []
        self.traced: list[int] = []
        self.sinks: list[int] = []
        self.guards: list[CtxGuard] = []
        self.nodes: list[Operation] = []
        self.layouts: dict[int, Any] = {}  # of every buffer that it uses
        self.live: dict[int, tuple[Tensor, Value]] = {}
        self.gradients: list[Value] = []
        self.saved: list[Value] = []
        self.attributes: list[Value] = []

    def _use(self, buffer: int, layout: Any) -> None:
        if buffer not in self.layouts:
            self.layouts[buffer] = layout
            if buffer in self.filled:
                example = pyautograd.ones(layout.shape, dtype=layout.dtype)
                self.gradients.append(Value(example, "result"))
                self.live[buffer] = example, self.gradients[-1]

    def trace(self, position: int) -> bool:
        """Add the operators of a node, or say that it has to be called."""
        name, sources, targets = self.stepper.wiring(position)
        recorder = Recorder(_POLICY)
        for buffer, layout in (*sources, *filter(None, targets)):
            self._use(buffer, layout)
            if buffer in self.live:
                recorder.bind(*self.live[buffer])
        grads = tuple(self.live[each][0] if each in self.live else None for each, _ in sources)
        saved = self.stepper.saved(position)
        values: list[Value] = []

        def declare(tensor: Tensor) -> None:
            values.append(recorder.bind(tensor, Value(tensor, "result")))

        for tensor in saved:
            declare(tensor)
        attributes = None
        if self.stepper.parts[position] == Part.FUNCTION:
            attributes = Attributes(self.stepper.node(position), declare, recorder.omit)
        try:
            ctx_type = None if attributes is None else attributes.ctx_type()
            stand_in = self.stepper.stand_in(position, saved, ctx_type)
            with recorder:
                pulled = call_backward(stand_in, grads, bytes(map(bool, targets)))
                sums = self._add_up(recorder, pulled, targets)
            if attributes is not None:
                attributes.check_unchanged()
            expected = {} if attributes is None else attributes.read
        except Exception:
            return False  # if the error is real, the call will raise it at the right time
        finally:
            if attributes is not None:
                attributes.close()
        if recorder.graph.omissions:  # the backward caught `Untraceable`
            return False
        for buffer, _ in sources:
            self.live.pop(buffer, None)
        self.live.update(sums)
        self.names.append(name)
        self.traced.append(position)
        self.nodes += recorder.graph.nodes
        self.saved += values[: len(saved)]
        self.attributes += values[len(saved) :]
        if expected:
            self.guards.append(CtxGuard(position, expected))
        return True

    def _add_up(
        self, recorder: Recorder, grads: Sequence[Tensor | None], targets: list[Buffer | None]
    ) -> dict[int, tuple[Tensor, Value]]:
        """What the targets' buffers hold once `grads` have arrived."""
        sums: dict[int, tuple[Tensor, Value]] = {}
        for grad, target in zip(grads, targets, strict=True):
            if grad is not None and target is not None:
                earlier = sums.get(target[0]) or self.live.get(target[0])
                total = grad if earlier is None else earlier[0] + grad
                sums[target[0]] = total, recorder.value_of(total)
        return sums


class PassBuilder:
    """`graph` is the program for a pass, and `guards` what it assumes beyond the pass's key."""

    def __init__(self, stepper: Stepper) -> None:
        self.stepper = stepper
        self.graph = Graph([Value(stepper, "input")])
        self.guards: list[CtxGuard] = []
        self.filled = stepper.filled()
        self.stretch = _Stretch(stepper, self.filled)
        self.functions = set(stepper.functions)
        for position, part in enumerate(stepper.parts):
            if part == Part.SINK:
                self.stretch.sinks.append(position)
            elif (
                part == Part.CALLED
                or (part == Part.FUNCTION and is_lifted(stepper.node(position)))
                or not self.stretch.trace(position)
            ):
                self._end_stretch()
                self._evaluate(position)
        self._end_stretch()

    def _end_stretch(self) -> None:
        stretch = self.stretch
        if stretch.traced:
            buffers = [(n, x if n in self.filled else None) for n, x in stretch.layouts.items()]
            wanted = tuple(stretch.traced), tuple(stretch.sinks), tuple(buffers)
            fetch = self._call("Fetch", stretch.names, partial(_fetch, stretch.guards, wanted))
            fetch.outputs = [*stretch.gradients, *stretch.saved, *stretch.attributes]
            fetch.several = True
            for value in fetch.outputs:
                value.node = fetch
            self.graph.nodes += stretch.nodes
            deliver = partial(_deliver, tuple((n, stretch.layouts[n]) for n in stretch.live))
            self._call("Deliver", [], deliver, *[value for _, value in stretch.live.values()])
            self.guards += stretch.guards
            self.filled.difference_update(stretch.layouts)
            self.filled.update(stretch.live)
        for position in stretch.sinks:
            self._evaluate(position)
        self.stretch = _Stretch(self.stepper, self.filled)

    def _evaluate(self, position: int) -> None:
        name, sources, targets = self.stepper.wiring(position)
        self._call("Evaluate", [name], methodcaller("evaluate", position))
        if position in self.functions or any(buffer in self.filled for buffer, _ in sources):
            self.filled.update(n for n, layout in filter(None, targets) if layout is not None)

    def _call(self, kind: str, names: list[str], step: Any, *inputs: Value) -> Operation:
        node = Operation("call", step, [*self.graph.inputs, *inputs], (f"autograd::{kind}", names))
        self.graph.nodes.append(node)
        return node
