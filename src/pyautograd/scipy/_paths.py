"""One run of a callback, recorded as a pure function that holds while its branches go the same way.

    lambda t, y: -k * y if t < 1 else 0 * y         # k is closed over, and t is 0.5
    (t, y, k) -> guard(t < 1, True); mul(neg(k), y)

The recorder hears every tensor that an operator uses, however the callback got at it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.internals import raw_ndarray, wrapper_of
from pyautograd._C.dispatch.inplace import WrittenArrays
from pyautograd._C.graph.observer import Observer
from pyautograd._C.graph.state import ThreadState, blank_state, thread_state
from pyautograd._C.memory.layout import Layout
from pyautograd._C.program import access
from pyautograd._C.program.access import GuardFailure
from pyautograd._compiler.ir import Graph, Operation, Value
from pyautograd._compiler.recorder import Recorder
from pyautograd._compiler.replay import Replay

_STEPWISE_READS = frozenset({"bool", "int", "index"})


def _whole(a: Tensor) -> Tensor:
    return (math.pi * a).sin()


def _pairwise(a: Tensor) -> Tensor:
    return a.reshape(-1, 1) - a.reshape(-1)


# For each operator that jumps: a smooth function of its operands that changes sign where it does.
_SWITCHES: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(["lt", "le", "gt", "ge"], lambda a, b: a - b),
    **dict.fromkeys(["maximum", "minimum", "clamp_min", "clamp_max"], lambda a, b: a - b),
    **dict.fromkeys(["sign", "signbit", "abs", "relu"], lambda a: a + 0),
    **dict.fromkeys(["floor", "ceil", "trunc", "int"], _whole),
    **dict.fromkeys(["argmax", "argmin", "argsort", "amax", "amin"], _pairwise),
    **dict.fromkeys(["remainder", "fmod", "floor_divide"], lambda a, b: _whole(a / b)),
    "round": lambda a: _whole(a + 0.5),
    "copysign": lambda a, b: b + 0,
    "atan2": lambda y, x: y + 0,
    "atan": lambda a: 1 / a,  # at the pole of `atan(y / x)`
    "locate": lambda breaks, a: a.reshape(-1, 1) - breaks[1:-1],
    "searchsorted": lambda edges, a: a.reshape(-1, 1) - edges.reshape(-1),
}
# These jump where their first operand, if it is complex, crosses the negative real axis.
_BRANCH_CUTS = frozenset({"angle", "log", "log2", "log10", "log1p", "sqrt", "rsqrt", "pow"})


def _switch_of(name: Any, node: Operation) -> tuple[Callable[..., Tensor], Sequence[Value]] | None:
    """The switch of an operator that can jump, and the operands that move it."""
    if name in _BRANCH_CUTS and node.inputs[0].dtype.is_complex:
        return (lambda z, *_: z.imag + 0), node.inputs[:1]
    if name in _SWITCHES:
        return _SWITCHES[name], [v for v in node.inputs if v.dtype.is_floating_point]
    return None


_BLANK = blank_state()


def copy_of_state() -> ThreadState:
    copy = blank_state()
    copy.copy_from(thread_state())
    return copy


@contextmanager
def in_state(other: ThreadState | None = None) -> Iterator[ThreadState]:
    """Run in other modes: by default those of a new thread, with no transform or observer."""
    state, before = thread_state(), copy_of_state()
    state.copy_from(other or _BLANK)
    try:
        yield state
    finally:
        state.copy_from(before)


def layers(tensor: Tensor) -> list[Tensor]:
    """`tensor`, and what each of its transforms' wrappers holds."""
    found = [tensor]
    while wrapper := wrapper_of(found[-1]):
        found.append(wrapper[1])
    return found


def example(tensor: Tensor) -> np.ndarray:
    """A copy of the values of `tensor`; inside `vmap`, of the first of the batch."""
    values = raw_ndarray(tensor)
    return np.array(values[(0,) * (values.ndim - tensor.ndim)])


def _guard(expected: np.ndarray, how: str, tensor: Tensor) -> None:
    values = raw_ndarray(tensor)
    if not np.array_equal(values, expected, equal_nan=True):
        raise GuardFailure
    for observer in thread_state().observers:
        observer.read(layers(tensor)[-1], how)


def _guard_shape(shape: Sequence[int], tensor: Tensor) -> None:
    if tuple(tensor.shape) != tuple(shape):
        raise GuardFailure


def _guard_whole(expected: np.ndarray, tensor: Tensor) -> None:
    _guard(np.trunc(expected), "int", tensor.detach().trunc())


def _with_guards(nodes: Sequence[Operation]) -> list[Operation]:
    """The nodes, with checks that also work inside transforms."""
    result = []
    for node in nodes:
        if node.kind == "read":
            seen = raw_ndarray(node.subject)
            truncates = node.params == "int" and seen.dtype.kind == "f"
            check = partial(_guard_whole, seen) if truncates else partial(_guard, seen, node.params)
            result.append(Operation("call", check, node.inputs))
        elif node.kind not in ("requires_grad", "hook"):
            result.append(node)
            if node.is_dynamic():
                first = node.outputs[0]
                result.append(Operation("call", partial(_guard_shape, first.shape), [first]))
    return result


class ValueRead(Exception):
    """The callback took the values of something that depends on its traced time."""


class Tracing(Observer):
    """Beside a recorder: takes in the tensors of outer transforms, and steers the branches.

    `current(tensor)` gives the values to assume for a closed-over tensor, or None for its own.
    """

    adopts = intercepts = True
    hears_nodes = False

    def __init__(self, current: Callable[[Tensor], Tensor | None], traces_time: bool) -> None:
        self.recorder = Recorder()
        self.arguments: list[Tensor] = []
        self._current, self._traces_time = current, traces_time
        self._adopted: dict[int, tuple[Tensor, Tensor, Value]] = {}
        self._histories: dict[int, tuple[Tensor, Tensor]] = {}

    def enter(self, kind: str, subject: Any, inputs: tuple[Any, ...], params: Any) -> None:
        if kind == "write":
            base = inputs[0] if inputs[0]._base is None else inputs[0]._base
            if id(base) not in self._histories and not self.recorder.is_new(base):
                with in_state():
                    self._histories[id(base)] = base, base.clone()

    def restore_histories(self, written: WrittenArrays) -> None:
        """Leave each work array from outside with the history that it had, as a boundary value."""
        for base, before in self._histories.values():
            if base.grad_fn is None:
                continue
            written.forget(base)
            if before.requires_grad:
                values = example(base)
                base.copy_(before)
                raw_ndarray(base)[...] = values
        self._histories.clear()

    def closed_over(self) -> list[tuple[Tensor, Value]]:
        adopted = [(tensor, value) for tensor, _, value in self._adopted.values()]
        return adopted + [(value.tensor, value) for value in self.recorder.captured]

    def intercept(self, use: Any, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        tensors = tuple(map(self.adopt, tensors))
        return (self._read(tensors[0], use),) if isinstance(use, str) else tensors

    def adopt(self, tensor: Tensor) -> Tensor:
        """The stand-in for a tensor of a transform outside the callback. Others stay."""
        wrapper, level = wrapper_of(tensor), thread_state().level
        while wrapper and level is not None and level is not wrapper[0]:
            level = level.parent
        if not wrapper or level is not None:  # plain, or of a transform inside the callback
            return tensor
        if id(tensor) not in self._adopted:
            with in_state():
                stand_in = pa.tensor(example(tensor))
                stand_in.requires_grad_(stand_in.is_floating_point() or stand_in.is_complex())
                stand_in = stand_in.clone()  # not a leaf, since it may be a work array
            value = self.recorder.bind(stand_in, Value(stand_in, "captured"))
            self._adopted[id(tensor)] = tensor, stand_in, value
        return self._adopted[id(tensor)][1]

    def _read(self, tensor: Tensor, how: str) -> Tensor:
        if tensor.requires_grad and how not in _STEPWISE_READS:
            if self._traces_time:
                raise ValueRead
            if how in ("float", "complex") and pa.is_grad_enabled():
                raise TypeError(
                    f"{how}() of a value that is being differentiated would drop its derivative. "
                    "Use the functions of pyautograd.numpy in place of those of math."
                )
        if access.is_number(tensor) or wrapper_of(tensor):
            return tensor
        value, graph = self.recorder.value_of(tensor), self.recorder.graph
        moved = {v: new for t, v in self.closed_over() if (new := self._current(t)) is not None}
        if not moved:
            return tensor
        nodes = [node for node in graph.nodes if node.kind not in ("requires_grad", "hook")]
        with in_state(), pa.no_grad():
            so_far = Replay(Graph([*graph.inputs, *moved], nodes, [value]))
            steered = so_far(*self.arguments, *moved.values())[0].clone()
        self.recorder.bind(steered, value)
        return steered


class Adopting(Observer):
    """Gives the stand-ins of a `Tracing` to operators that its recorder must not hear."""

    adopts = intercepts = True
    hears_nodes = False

    def __init__(self, tracing: Tracing) -> None:
        self._tracing = tracing

    def intercept(self, use: Any, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return tuple(map(self._tracing.adopt, tensors))


def _frozen(params: Any) -> Any:
    """`params` as a key that compares by value, if it is made of plain data."""
    if type(params) in (tuple, list):
        return tuple(map(_frozen, params))
    if isinstance(params, Tensor):
        params = raw_ndarray(params)
    if isinstance(params, np.ndarray):
        return params.dtype.str, params.shape, params.tobytes()
    if params is None or type(params) in (int, bool, str, bytes, pa.dtype, Layout):
        return params
    if type(params) in (float, complex):
        return repr(params)
    raise TypeError


class Path:
    """A graph of `(t, x, *closed_over)`. `places` says where each closed-over value is packed."""

    def __init__(self, graph: Graph, places: Sequence[Any], time: float | None) -> None:
        self.places = places
        self.time = time  # the one time at which it holds, if the callback saw a plain float
        self._recorded = graph
        self._graph = replace(graph, nodes=_with_guards(graph.nodes))
        self._replay = Replay(self._graph)
        self._written = graph.written_storages()

    def _run(self, replay: Replay, t: Tensor, x: Tensor, p: Tensor, c: Tensor) -> list[Tensor]:
        given = [t, x, *(place.take(p, c) for place in self.places)]
        if self._written:  # into work arrays, of which each run needs its own
            pairs = zip(self._graph.inputs, given, strict=True)
            given = [
                each + x.new_zeros((), dtype=each.dtype) if v.storage in self._written else each
                for v, each in pairs
            ]
        return replay(*given)

    def __call__(self, t: Tensor, x: Tensor, p: Tensor, c: Tensor) -> Tensor:
        return self._run(self._replay, t, x, p, c)[0]

    @cached_property
    def switches(self) -> list[tuple[Callable[..., Tensor], Operation]]:
        """The operators that can jump at a time that moves with `x` or with a parameter."""
        jumps, steady = self._jumps
        return [(rule, node) for rule, node in jumps if self.time is not None or node not in steady]

    def compare_closed_over(self, packed: Callable[[], tuple[Tensor, Tensor]]) -> None:
        """Let a callback that encloses this one hear the switches of closed-over values alone.

        They are fixed here, but there they may move, as `x < k` does in an integral over `y`.
        """
        jumps, steady = self._jumps
        if rules := {node: rule for rule, node in jumps if node in steady}:
            replay = self._replay_of(rules, [n for n in self._recorded.nodes if n in steady])
            t, x = (pa.zeros(tuple(v.shape), dtype=pa.float64) for v in self._graph.inputs[:2])
            with suppress(GuardFailure):  # the path is that of other values
                for part in self._run(replay, t, x, *packed()):
                    part.gt(0)

    @cached_property
    def _jumps(self) -> tuple[list[Any], set[Operation]]:
        """The switches that have a derivative, and the nodes that use neither `t` nor `x`."""
        t, x, *rest = self._graph.inputs
        varying = {t.storage, x.storage}
        moving = {x.storage}
        moving |= {v.storage for v, at in zip(rest, self.places, strict=True) if at.is_parameter}
        found, steady = [], set()
        detached: set[Value] = set()  # They share the storage of what they were taken from.
        for node in self._recorded.nodes:
            used = {value.storage for value in node.inputs}
            moved = {value.storage for value in node.inputs if value not in detached}
            name = node.subject.name if node.kind == "op" else node.kind == "read" and node.params
            if name == "to" and node.outputs[0].dtype.numpy.kind in "iu":
                name = "trunc"
            if varying.isdisjoint(used):
                steady.add(node)
            switch = _switch_of(name, node) if node.inputs else None
            if switch and any(v.storage in moving and v not in detached for v in switch[1]):
                found.append((switch[0], node))
            results = node.inputs[:1] if node.kind == "write" else node.outputs
            if name == "detach" or node.kind == "op" and node.inputs and not moved:
                detached.update(results)
            for known, sources in ((varying, used), (moving, moved)):
                if not known.isdisjoint(sources):
                    known.update(value.storage for value in results)
        return found, steady

    @cached_property
    def _switch_replay(self) -> Replay:
        return self._replay_of({node: rule for rule, node in self.switches}, self._recorded.nodes)

    def _replay_of(self, rules: dict[Operation, Any], recorded: Sequence[Operation]) -> Replay:
        nodes, outputs = [], []
        for node in recorded:
            if node in rules:
                outputs.append(Value(None, "result"))
                nodes.append(Operation("call", rules[node], node.inputs, outputs=outputs[-1:]))
            nodes += _with_guards([node])
        return Replay(Graph(self._graph.inputs, nodes, outputs))

    def switch_values(self, t: Tensor, x: Tensor, p: Tensor, c: Tensor) -> Tensor:
        """A vector with a sign change wherever the result may jump or have a kink."""
        parts = self._run(self._switch_replay, t, x, p, c)
        return pa.cat([x[:0] * 0, *(part.reshape(-1).double() for part in parts)])

    @cached_property
    def key(self) -> Any:
        """Equal for two paths only if they are the same function."""
        graph = self._recorded
        numbers: dict[Value, Any] = {value: i for i, value in enumerate(graph.inputs)}
        key: list[Any] = [tuple(self.places), tuple(graph.inputs[1].shape)]

        def name(value: Value) -> Any:
            return numbers[value] if value in numbers else (value.origin, _frozen(value.tensor))

        try:
            for node in graph.nodes:
                subject = node.subject if node.kind == "op" else _frozen(node.subject)
                inputs = tuple(map(name, node.inputs))
                key.append((node.kind, subject, _frozen(node.params), node.grad_enabled, inputs))
                for value in node.outputs:
                    numbers[value] = len(numbers)
        except TypeError:
            return None
        return (*key, name(graph.outputs[0]))
