"""Forward mode with the work that does not depend on the tangents done once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pyautograd import Tensor
from pyautograd._C.api.internals import counter_key
from pyautograd._C.graph.observer import Observer
from pyautograd._C.graph.state import thread_state
from pyautograd._C.program.access import is_number
from pyautograd._capture import Graph, Node, Recorder, Replay, Value
from pyautograd._pytree import unflatten
from pyautograd.func._arguments import ALL, Call, matching_tensors
from pyautograd.func._forward import push


def linearize(func: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[..., Any]]:
    """Return ``func(*primals)`` and a function that multiplies its Jacobian there with tangents.

    That function takes a tangent for each primal, and runs only the operators that depend on them.
    It calls ``func`` again instead if ``linearize`` ran inside a transform, a dual level or a
    tracer, or if a custom ``jvp`` reads or changes a tangent's memory or gives it to a Function.
    """
    call = Call("linearize", func, primals, {}, ALL)
    point = [primal.clone() for primal in call.primals]
    seeds = [primal.new_zeros(primal.shape) for primal in point]
    tape = _Tape(seeds)
    tape.attach()
    try:
        outputs, pushed, structure, _ = push(call, seeds, has_aux=False)
    finally:
        tape.detach()
    replay, layout = tape.replay(pushed), call.structure

    def multiply(*tangents: Any) -> Any:
        leaves = matching_tensors("linearize", "tangent", tangents, point, layout)
        for position, (leaf, primal) in enumerate(zip(leaves, point, strict=True)):
            if leaf.dtype != primal.dtype:
                raise RuntimeError(
                    f"linearize: tangent {position} must have dtype {primal.dtype}, like its "
                    f"primal, but has {leaf.dtype}."
                )
        if replay is not None:
            return unflatten(structure, replay(*[leaf.contiguous() for leaf in leaves]))
        args = unflatten(layout, [primal.clone() for primal in point])
        again = Call("linearize", func, args, {}, ALL)
        return unflatten(structure, push(again, leaves, has_aux=False)[1])

    return unflatten(structure, outputs), multiply


class _Tape(Observer):
    """Records the operators that depend on some tensors, with copies of their other operands."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self._state = state = thread_state()
        is_traced = any(isinstance(each, (Recorder, _Tape)) for each in state.observers)
        self._complete = state.level is None and state.dual is None and not is_traced
        # Each entry holds its tensor, so that the id in its key stays taken.
        self._values: dict[object, tuple[Tensor, Value]] = {}
        self._storages: set[int] = set()
        self._graph = Graph([self._follow(tensor, "input") for tensor in inputs])

    def replay(self, outputs: Sequence[Tensor]) -> Callable[..., list[Tensor]] | None:
        """Return what computes ``outputs`` from the inputs, or None if the record has gaps."""
        values = self._graph.outputs = [self._value(output) for output in outputs]
        if not self._complete:
            return None
        run = Replay(self._graph)
        return lambda *inputs: [
            result.clone() if value.origin == "captured" else result
            for result, value in zip(run(*inputs), values, strict=True)
        ]

    def _follow(self, tensor: Tensor, origin: str) -> Value:
        value = Value(tensor, origin)
        self._values[id(tensor)] = tensor, value
        self._storages.add(counter_key(tensor))
        return value

    def _depends(self, value: object) -> bool:
        return isinstance(value, Tensor) and counter_key(value) in self._storages

    def _value(self, tensor: Tensor) -> Value:
        if id(tensor) in self._values:
            return self._values[id(tensor)][1]
        if is_number(tensor):
            return Value(tensor, "number")
        self._complete &= not self._depends(tensor)
        version = object() if tensor.is_inference() else tensor._version
        key = id(tensor), version, self._state.grad_enabled
        if key not in self._values:
            self._values[key] = tensor, Value(tensor.clone(), "captured")
        return self._values[key][1]

    def enter(self, kind: str, subject: Any, inputs: tuple[Any, ...], params: Any) -> Node | None:
        if not (self._complete and any(map(self._depends, inputs))):
            return None
        if kind != "op":
            self._complete = False
            return None
        operands = [self._value(tensor) for tensor in inputs]
        return Node(kind, subject, operands, params, self._state.grad_enabled)

    def exit(self, token: Node | None, result: Any, error: BaseException | None) -> None:
        if token is not None and error is None:
            token.several = isinstance(result, tuple)
            results = result if token.several else (result,)
            token.outputs = [self._follow(tensor, "result") for tensor in results]
            self._graph.nodes.append(token)

    def read(self, tensor: Tensor, how: str) -> None:
        self._complete &= not self._depends(tensor)
