"""One eager call under a recorder, and the decision whether its graph can stand in for others."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pyautograd._C.dispatch.op import OpNode
from pyautograd._C.function.pynode import SKIPS_IF_UNREACHED
from pyautograd._C.graph.history import AccumulateGrad
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.memory.dtypes import dtype
from pyautograd._C.memory.layout import Size
from pyautograd._C.program.access import same_values, snapshot
from pyautograd._capture import Node, Recorder, Value
from pyautograd._capture.members import Members
from pyautograd._capture.plan import written_storages
from pyautograd._compile.arguments import Arguments, NotCaptured
from pyautograd._compile.entry import Entry
from pyautograd._compile.ndarrays import (
    Ndarrays,
    Watch,
    Watched,
    WatchedArguments,
    plain,
    unchanged,
)
from pyautograd._compile.reach import Reach
from pyautograd._pytree import flatten, map_leaves
from pyautograd.autograd._derived_rules import Delegate

_IMMUTABLE = (type(None), bool, int, float, complex, str, bytes, np.generic, dtype, Size)


class _Recorder(Recorder):
    saw_numpy_scalars = False
    differentiates = (
        False  # it runs a backward pass over the graph that the caller's tensors are in
    )

    def enter(self, kind: str, subject: Any, inputs: tuple[Any, ...], params: Any) -> Any:
        if kind != "backward":
            return super().enter(kind, subject, inputs, params)
        if isinstance(subject, AccumulateGrad):
            self.omit("it calls backward(), which changes .grad; call that outside, or use grad()")
        elif not isinstance(subject, OpNode):
            self.omit("it runs the backward of a custom Function")
        self.differentiates |= self._state.level is None
        return None

    def accessed(self, subject: Any, what: str, detail: Any) -> None:
        self.saw_numpy_scalars |= what == "NumPy scalar"
        super().accessed(subject, what, detail)


# A segment is one node, so a pass reaches all its inputs even if it needs only some. A hook or a
# Function that it would not have reached eagerly then gets None, and must have no effect.
def _unless_undefined(hook: Callable[[Tensor], Any], grad: Tensor | None) -> Any:
    return None if grad is None else hook(grad)


def _silence_if_unreached(*outputs: Any) -> None:
    for output in outputs:
        if output is not None and output.grad_fn is not None:
            output.grad_fn.metadata[SKIPS_IF_UNREACHED] = True


def _with_functions_silenced(nodes: list[Node]) -> list[Node]:
    result = []
    for node in nodes:
        result.append(node)
        if node.kind == "function" and node.grad_enabled:
            result.append(Node("call", _silence_if_unreached, node.outputs))
    return result


class Recording:
    """Calls the function. `result` is what it returned."""

    def __init__(self, function: Callable[..., Any], arguments: Arguments) -> None:
        self._arguments = arguments
        self._recorder = recorder = _Recorder()
        self._graph = recorder.graph
        self._watches = [
            Watch(position, source)
            for position, source in enumerate(arguments.sources)
            if isinstance(source, np.ndarray)
        ]
        for tensor in arguments.tensors:
            recorder.add_input(tensor)
        given = WatchedArguments(arguments, self._watches)
        try:
            with recorder:
                result = function(*given.args, **given.kwargs)
        finally:
            if given.pass_changes_on():
                recorder.omit("it changes a list or a dict among its arguments")
        self.result = map_leaves(
            lambda leaf: plain(leaf) if isinstance(leaf, Watched) else leaf, result
        )
        others = [leaf for leaf in arguments.leaves if not isinstance(leaf, (Tensor, np.ndarray))]
        self._reach = Reach([function, *others])
        self.stores_tensors = any(
            recorder.is_new(tensor) and recorder.find(tensor) for tensor in self._reach.tensors
        )

    def entry(self) -> Entry:
        """What later calls run. Raises `NotCaptured` if that might differ from the function."""
        recorder, graph = self._recorder, self._graph
        leaves, structure = flatten(self.result)
        for leaf in leaves:
            self._add_output(leaf)
        if graph.omissions:
            raise NotCaptured(graph.omissions[0])
        if self.stores_tensors:
            raise NotCaptured("it stores the tensors that it computes outside itself")
        self._check_nodes()
        captured = tuple(v.tensor for v in recorder.captured if not recorder.is_new(v.tensor))
        ndarrays = Ndarrays(
            graph,
            [value for value in recorder.captured if recorder.is_new(value.tensor)],
            self._watches,
            self._reach.ndarrays,
        )
        written = {storage for node in graph.nodes for storage in written_storages(node)}
        if ndarrays.temporaries & (written | {value.storage for value in graph.outputs}):
            raise NotCaptured("it changes or returns the memory of an ndarray that it made")

        graph.nodes = _with_functions_silenced(graph.nodes)
        constants = [None if isinstance(leaf, Tensor) else (leaf,) for leaf in leaves]
        entry = Entry(graph, structure, constants, captured, written)
        self._add_guards(entry, ndarrays)
        return entry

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

    def _add_guards(self, entry: Entry, ndarrays: Ndarrays) -> None:
        sources = self._arguments.sources
        watches, others = ndarrays.read_by_numpy(self._recorder.saw_numpy_scalars)
        if any(watch.contents != watch.ndarray.tobytes() for watch in watches):
            raise NotCaptured("it changes an ndarray argument with NumPy")
        if ndarrays.pinned:
            raise NotCaptured("it also closes over the memory of an ndarray argument")
        reachable = set(map(id, self._reach.tensors))
        entry.pins = [(i, source) for i, source in enumerate(sources) if id(source) in reachable]
        if watches:
            given = [(w.position, snapshot(self._arguments.tensors[w.position])) for w in watches]
            entry.conditions.append(lambda ts: all(same_values(ts[i], old) for i, old in given))
        entry.conditions += map(unchanged, others)
        if self._reach.modules:
            modes = [(module, module.training) for module in self._reach.modules]
            entry.conditions.append(lambda _: all(m.training == mode for m, mode in modes))
            members = Members(self._reach.modules)
            entry.conditions.append(lambda _: members.are_unchanged())
        if self._recorder.differentiates:
            captured = entry.captured
            if not _are_bare_leaves(self._arguments.tensors + captured):
                raise NotCaptured("it calls grad(), and uses tensors that have a history or hooks")
            entry.conditions.append(lambda tensors: _are_bare_leaves(tensors + captured))

    def _check_nodes(self) -> None:
        defined = set(self._graph.inputs)
        irreversible = None
        for node in self._graph.nodes:
            if irreversible and node.is_guard():
                raise NotCaptured(
                    f"what it does depends on a tensor's values after {irreversible}, which "
                    "cannot be undone if they change"
                )
            if node.kind == "read" and node.params not in _SCALAR_READS:
                raise NotCaptured(f"it hands a tensor's memory to NumPy, by {node.params}()")
            if node.kind == "op" and node.subject.name == "as_strided":
                _check_window(node)
            elif node.kind == "function":
                self._check_function(node)
                irreversible = f"its call of {node.subject.name}"
            elif node.kind == "hook":
                if self._recorder.differentiates:
                    raise NotCaptured("it registers a hook and calls grad()")
                self._check_closure("a hook", node.subject)
                node.subject = functools.partial(_unless_undefined, node.subject)
                if node.inputs[0].origin != "result":
                    irreversible = "it registers a hook on an outside tensor"
            _check_defined(node.inputs, defined)
            defined.update(node.outputs)
        _check_defined(self._graph.outputs, defined)

    def _check_function(self, node: Node) -> None:
        call = node.subject
        if call.cls is None or issubclass(call.cls, Delegate):
            raise NotCaptured(f"it calls {call.name}, a legacy Function or one under a transform")
        self._check_closure(f"the Function {call.name}", (call.cls, call.arguments))
        if node.returns_objects():
            raise NotCaptured(f"the Function {call.name} returns more than tensors")

    def _check_closure(self, owner: str, subject: Any) -> None:
        reach = Reach([subject])
        recorder = self._recorder
        arguments = set(map(id, self._arguments.sources)) - set(map(id, self._reach.tensors))
        if any(
            recorder.is_new(tensor) or id(tensor) in arguments for tensor in reach.tensors
        ) or any(
            np.may_share_memory(np.asarray(each), watch.ndarray)
            for each in reach.ndarrays
            for watch in self._watches
        ):
            raise NotCaptured(f"{owner} holds a tensor or an ndarray that belongs to one call")


_SCALAR_READS = frozenset({"item", "bool", "float", "int", "complex", "index", "format", "tolist"})


def _are_bare_leaves(tensors: tuple[Tensor, ...]) -> bool:
    return all(tensor.is_leaf and not tensor._backward_hooks for tensor in tensors)


def _check_defined(values: Any, defined: set[Value]) -> None:
    for value in values:
        if value.origin == "result" and value not in defined:
            raise NotCaptured("it uses a tensor that a Function made and did not return")


def _check_window(node: Node) -> None:
    value = node.inputs[0]
    while value.node is not None and value.node.is_view():
        value = value.node.inputs[0]
    if value.node is None or value.node.kind not in ("op", "constant"):
        raise NotCaptured("it uses as_strided, which sees memory around a tensor from outside")
