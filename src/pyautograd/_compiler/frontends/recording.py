"""Recording one call for `compile`, and making a guarded graph of it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pyautograd._C.function.pynode import SKIPS_IF_UNREACHED
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.memory.dtypes import dtype
from pyautograd._C.memory.layout import Size
from pyautograd._C.program.access import same_values, share, snapshot
from pyautograd._compiler.arguments import Arguments, ResultTemplate
from pyautograd._compiler.blocks import TapeRecorder
from pyautograd._compiler.collector import without_full_collections
from pyautograd._compiler.guards import GuardedGraph
from pyautograd._compiler.ir import Operation
from pyautograd._compiler.ndarrays import AddressRanges, Ndarrays
from pyautograd._compiler.recorder import Policy
from pyautograd._compiler.state.monitor import Monitor
from pyautograd._compiler.state.scan import Reach
from pyautograd._compiler.state.snapshot import Snapshot
from pyautograd._compiler.trees import flatten, map_leaves
from pyautograd._compiler.validate import NotCaptured, obstacles
from pyautograd._compiler.watching import Watch, Watched, WatchedArguments, plain

_IMMUTABLE = (type(None), bool, int, float, complex, str, bytes, np.generic, dtype, Size)
_POLICY = Policy(guarded=True)
_STORES_TENSORS = "it stores the tensors that it computes outside itself"


class Unsettled(NotCaptured):
    """The call may only have filled a cache or made its parameters, so the next may be captured."""


# A segment is one node, so a pass reaches all its inputs even if it needs only some. A hook or a
# Function that it would not have reached eagerly then gets None, and must have no effect.
def _unless_undefined(hook: Callable[[Tensor], Any], grad: Tensor | None) -> Any:
    return None if grad is None else hook(grad)


def _silence_if_unreached(*outputs: Any) -> None:
    for output in outputs:
        if output is not None and output.grad_fn is not None:
            output.grad_fn.metadata[SKIPS_IF_UNREACHED] = True


def _silenced_if_unreached(nodes: list[Operation]) -> list[Operation]:
    result = []
    for node in nodes:
        result.append(node)
        if node.kind == "hook":
            node.subject = partial(_unless_undefined, node.subject)
        elif node.kind == "function" and node.grad_enabled:
            result.append(Operation("call", _silence_if_unreached, node.outputs))
    return result


class RecordedCall:
    """Calls the function. `result` is what it returned.

    With `lifts`, the tensors and ndarrays of its Python state become inputs after the arguments.
    """

    def __init__(self, function: Callable[..., Any], arguments: Arguments, lifts: bool) -> None:
        self._function, self._arguments, self._lifts = function, arguments, lifts
        self._recorder = recorder = TapeRecorder(_POLICY)
        self._graph = recorder.graph
        self._inputs = list(arguments.tensors)
        self._watches = [
            Watch(position, source)
            for position, source in enumerate(arguments.sources)
            if isinstance(source, np.ndarray)
        ]
        for tensor in arguments.tensors:
            recorder.add_input(tensor)
        given = WatchedArguments(arguments, self._watches)
        self._state = Snapshot(self._lift, set(map(id, arguments.sources)))
        self._state.strings.update(leaf for leaf in arguments.leaves if type(leaf) is str)
        self._monitor = Monitor(self._state, recorder.is_in_function)
        roots = {f"<{type(x).__name__} {i}>": x for i, x in enumerate(arguments.objects, 1)}
        try:
            with without_full_collections(), recorder:
                result = self._monitor.call(function, given.args, given.kwargs, roots)
        finally:
            self._state.lift = lambda _: None  # whose cycle would keep the arguments alive
            if given.pass_changes_on():
                recorder.omit("it changes a list or a dict among its arguments")
        self.result = map_leaves(
            lambda leaf: plain(leaf) if isinstance(leaf, Watched) else leaf, result
        )

    def _lift(self, source: Tensor | np.ndarray) -> int | None:
        if not self._lifts or isinstance(source, Tensor) and self._recorder.find(source):
            return None
        self._inputs.append(source if isinstance(source, Tensor) else share(source, True))
        self._recorder.add_input(self._inputs[-1])
        return len(self._inputs) - 1

    def ran_only_operators(self) -> bool:
        """Whether all of the call was heard, and it used no custom Function."""
        return not self._graph.omissions and all(n.kind != "function" for n in self._graph.nodes)

    def entry(self) -> GuardedGraph:
        """What later calls run. Raises `NotCaptured` if that might differ from the function."""
        recorder, graph, state = self._recorder, self._graph, self._state
        self._check_effects()
        leaves, structure = flatten(self.result)
        for leaf in leaves:
            self._add_output(leaf)
        recorder.finish()
        held = self._held_by_graph()
        for reason in obstacles(recorder):
            raise NotCaptured(reason)
        captured = tuple(v.tensor for v in recorder.captured if not recorder.is_new(v.tensor))
        ndarrays = Ndarrays(
            graph,
            [value for value in recorder.captured if recorder.is_new(value.tensor)],
            self._watches + state.watches(),
            [each.array for each in state.ndarrays.values() if each.watch is None],
            recorder.saw_numpy_scalars
            or bool(recorder.contents.overwritten)
            or self._monitor.may_have_read_ndarrays(),
        )
        live = ndarrays.live
        for watch in live:
            watch.contents = b""  # the graph keeps the watch, and has no use for this copy
        guards = state.guards(live, held, set(map(id, captured)))
        if (path := guards.changed(self._arguments.objects)) is not None:
            self._refuse_change(path)
        written = graph.written_storages()
        if ndarrays.temporaries & (written | {value.storage for value in graph.outputs}):
            raise NotCaptured("it changes or returns the memory of an ndarray that it made")
        if ndarrays.pinned:
            raise NotCaptured("it also closes over the memory of an ndarray argument")

        graph.nodes = _silenced_if_unreached(graph.nodes)
        entry = GuardedGraph(graph, ResultTemplate(leaves, structure), captured, written, guards)
        entry.named = {
            id(each) for each in (*captured, *self._inputs[len(self._arguments.tensors) :])
        }
        self._add_conditions(entry, [watch for watch in self._watches if watch not in live])
        return entry

    def _check_effects(self) -> None:
        monitor = self._monitor
        values, culprit = self._state.written()
        if monitor.obstacle is not None:
            may_be_setup = monitor.may_be_setup or self._state.has_changed(self._arguments.objects)
            raise (Unsettled if may_be_setup else NotCaptured)(monitor.obstacle)
        if values and self._holds_new_tensors(Reach(values)):
            raise Unsettled(_STORES_TENSORS)
        if culprit is not None:
            self._refuse_change(culprit)

    def _holds_new_tensors(self, reach: Reach) -> bool:
        return any(self._recorder.is_new(t) and self._recorder.find(t) for t in reach.tensors)

    def _refuse_change(self, path: str) -> None:
        if self._holds_new_tensors(Reach([self._function, *self._arguments.objects])):
            raise Unsettled(_STORES_TENSORS)
        raise Unsettled(f"it changes `{path}`, which it also reads")

    def _add_output(self, leaf: Any) -> None:
        if isinstance(leaf, Tensor):
            value = self._recorder.add_output(leaf)
            if value.origin == "result" and leaf.requires_grad and leaf.is_leaf:
                raise NotCaptured("it returns a new leaf that requires grad")
        elif not isinstance(leaf, _IMMUTABLE):
            raise NotCaptured(
                f"it returns a {type(leaf).__name__}; return tensors and numbers, in tuples, lists "
                "or dicts"
            )

    def _held_by_graph(self) -> set[int]:
        """The ids of the objects that later calls would hand to hooks and Functions."""
        holders: dict[str, list[Any]] = {}
        for node in self._graph.nodes:
            if node.kind == "hook":
                holders.setdefault("a hook", []).append(node.subject)
            elif node.kind == "function":
                call = node.subject
                holders.setdefault(f"the Function {call.name}", []).extend(
                    (call.cls, call.arguments)
                )
        held: set[int] = set()
        for name, subjects in holders.items():
            reach = Reach(subjects)
            if self._belongs_to_call(reach):
                raise NotCaptured(f"{name} holds a tensor or an ndarray that belongs to one call")
            watches = [each.watch for each in reach.ndarrays if isinstance(each, Watched)]
            held.update(reach.seen, [id(watch.ndarray) for watch in watches if watch])
            if reach.ndarrays:  # which may be views of any of them
                held.update(id(each.array) for each in self._state.ndarrays.values())
        return held

    def _belongs_to_call(self, reach: Reach) -> bool:
        arguments = set(map(id, self._arguments.sources)) - self._state.seen.keys()
        ranges = AddressRanges((watch.ndarray, watch) for watch in self._watches)
        return any(self._recorder.is_new(t) or id(t) in arguments for t in reach.tensors) or any(
            map(ranges.around, reach.ndarrays)
        )

    def _add_conditions(self, entry: GuardedGraph, read: list[Watch]) -> None:
        if any(watch.contents != watch.ndarray.tobytes() for watch in read):
            raise NotCaptured("it changes an ndarray argument with NumPy")
        entry.pins = [
            (position, source)
            for position, source in enumerate(self._arguments.sources)
            if isinstance(source, Tensor) and id(source) in self._state.seen
        ]
        if read:
            given = [(watch.position, snapshot(self._inputs[watch.position])) for watch in read]
            entry.conditions.append(lambda ts: all(same_values(ts[i], old) for i, old in given))
            entry.read_arguments = len(read)
        if self._recorder.runs_backward_outside_transforms:
            captured = entry.captured
            if not _are_bare_leaves((*self._inputs, *captured)):
                raise NotCaptured("it calls grad(), and uses tensors that have a history or hooks")
            entry.conditions.append(lambda tensors: _are_bare_leaves(tensors + captured))


def _are_bare_leaves(tensors: tuple[Tensor, ...]) -> bool:
    return all(tensor.is_leaf and not tensor._backward_hooks for tensor in tensors)
