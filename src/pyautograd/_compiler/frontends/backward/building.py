"""Turning a backward pass into a graph, without running it. See Note [Stretches]."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import pyautograd
from pyautograd._C.function.signature import Part
from pyautograd._C.function.stepper import Stepper, call_backward
from pyautograd._C.graph.tensor import Tensor
from pyautograd._compiler.frontends.backward.ctx import Attributes, CtxGuard, is_lifted
from pyautograd._compiler.frontends.backward.steps import Deliver, Evaluate, Fetch
from pyautograd._compiler.ir import Graph, Operation, Value
from pyautograd._compiler.recorder import Policy, Recorder

Buffer = tuple[int, Any]
_POLICY = Policy(pure=True)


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
        read: list[Tensor] = []
        values: list[Value] = []

        def declare(tensor: Tensor) -> None:
            values.append(recorder.bind(tensor, Value(tensor, "result")))

        def declare_read(tensor: Tensor) -> None:
            read.append(tensor)
            declare(tensor)

        for tensor in saved:
            declare(tensor)
        attributes = None
        if self.stepper.parts[position] == Part.FUNCTION:
            attributes = Attributes(self.stepper.node(position), declare_read, recorder.omit)
        try:
            ctx_type = None if attributes is None else attributes.ctx_type()
            stand_in = self.stepper.stand_in(position, saved, ctx_type)
            with recorder:
                pulled = call_backward(stand_in, grads, bytes(map(bool, targets)))
                sums = self._add_up(recorder, pulled, targets)
            if attributes is not None:
                attributes.check_unchanged(read)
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

    def fetch(self) -> Fetch:
        buffers = [(n, layout if n in self.filled else None) for n, layout in self.layouts.items()]
        return Fetch((*self.names,), (*self.traced,), (*self.sinks,), (*buffers,), (*self.guards,))

    def deliver(self) -> Deliver:
        return Deliver(tuple((buffer, self.layouts[buffer]) for buffer in self.live))


class _Builder:
    def __init__(self, stepper: Stepper) -> None:
        self.stepper = stepper
        self.graph = Graph([Value(stepper, "input")])
        self.guards: list[CtxGuard] = []
        self.filled = stepper.filled()
        self.stretch = _Stretch(stepper, self.filled)
        self.functions = set(stepper.functions)

    def add(self, position: int, part: int) -> None:
        if part == Part.SINK:
            self.stretch.sinks.append(position)
        elif (
            part == Part.CALLED
            or (part == Part.FUNCTION and is_lifted(self.stepper.node(position)))
            or not self.stretch.trace(position)
        ):
            self.end_stretch()
            self._evaluate(position)

    def end_stretch(self) -> None:
        stretch = self.stretch
        if stretch.traced:
            fetch = self._call(stretch.fetch())
            fetch.outputs = [*stretch.gradients, *stretch.saved, *stretch.attributes]
            fetch.several = True
            for value in fetch.outputs:
                value.node = fetch
            self.graph.nodes += stretch.nodes
            self._call(stretch.deliver(), *[value for _, value in stretch.live.values()])
            self.guards += stretch.guards
            self.filled.difference_update(stretch.layouts)
            self.filled.update(stretch.live)
        for position in stretch.sinks:
            self._evaluate(position)
        self.stretch = _Stretch(self.stepper, self.filled)

    def _evaluate(self, position: int) -> None:
        name, sources, targets = self.stepper.wiring(position)
        self._call(Evaluate((name,), position))
        if position in self.functions or any(buffer in self.filled for buffer, _ in sources):
            self.filled.update(n for n, layout in filter(None, targets) if layout is not None)

    def _call(self, step: Callable[..., Any], *inputs: Value) -> Operation:
        node = Operation("call", step, [*self.graph.inputs, *inputs])
        self.graph.nodes.append(node)
        return node


def build(stepper: Stepper) -> tuple[Graph, list[CtxGuard]]:
    """The program for a pass, and what it assumes beyond the pass's key."""
    builder = _Builder(stepper)
    for position, part in enumerate(stepper.parts):
        builder.add(position, part)
    builder.end_stretch()
    return builder.graph, builder.guards
