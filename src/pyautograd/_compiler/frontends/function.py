"""The front end of `compile`: record a call, guard its graph, and cache it."""

from __future__ import annotations

import sys
import types
import warnings
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from typing import Any

import numpy as np

from pyautograd._C.function.pynode import SKIPS_IF_UNREACHED
from pyautograd._C.graph.tensor import Tensor, has_handles
from pyautograd._C.memory.dtypes import dtype
from pyautograd._C.memory.layout import Size
from pyautograd._C.program.access import has_active_modes, same_values, snapshot, split_flat
from pyautograd._compiler.arguments import Arguments, ResultTemplate
from pyautograd._compiler.blocks import TapeRecorder
from pyautograd._compiler.cache import Cache
from pyautograd._compiler.closure_scan import ClosureScan
from pyautograd._compiler.guards import MISS, GuardedGraph, Members
from pyautograd._compiler.ir import Operation
from pyautograd._compiler.ndarrays import (
    Ndarrays,
    Watch,
    Watched,
    WatchedArguments,
    plain,
    unchanged,
)
from pyautograd._compiler.recorder import Policy
from pyautograd._compiler.validate import NotCaptured, obstacles
from pyautograd._handles import call_marked, on_marked
from pyautograd._pytree import flatten, map_leaves

_IMMUTABLE = (type(None), bool, int, float, complex, str, bytes, np.generic, dtype, Size)

_MOST_KEYS = 64
_MOST_PER_KEY = 8  # few, since a recording whose guard fails has already run up to that guard
# Recording costs about as much as this many calls save. It stops when it no longer pays.
_HITS_PER_RECORDING = 20
_MOST_CREDIT = _MOST_KEYS * _HITS_PER_RECORDING
_POLICY = Policy(guarded=True)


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


class _RecordedCall:
    """Calls the function. `result` is what it returned."""

    def __init__(self, function: Callable[..., Any], arguments: Arguments) -> None:
        self._arguments = arguments
        self._recorder = recorder = TapeRecorder(_POLICY)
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
        self._scan = ClosureScan([function, *others])
        self.stores_tensors = any(
            recorder.is_new(tensor) and recorder.find(tensor) for tensor in self._scan.tensors
        )

    def entry(self) -> GuardedGraph:
        """What later calls run. Raises `NotCaptured` if that might differ from the function."""
        recorder, graph = self._recorder, self._graph
        leaves, structure = flatten(self.result)
        for leaf in leaves:
            self._add_output(leaf)
        if self.stores_tensors:
            recorder.omit("it stores the tensors that it computes outside itself")
        recorder.finish()
        for reason in obstacles(recorder, self._belongs_to_call):
            raise NotCaptured(reason)
        captured = tuple(v.tensor for v in recorder.captured if not recorder.is_new(v.tensor))
        ndarrays = Ndarrays(
            graph,
            [value for value in recorder.captured if recorder.is_new(value.tensor)],
            self._watches,
            self._scan.ndarrays,
        )
        written = graph.written_storages()
        if ndarrays.temporaries & (written | {value.storage for value in graph.outputs}):
            raise NotCaptured("it changes or returns the memory of an ndarray that it made")

        graph.nodes = _silenced_if_unreached(graph.nodes)
        entry = GuardedGraph(graph, ResultTemplate(leaves, structure), captured, written)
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

    def _add_guards(self, entry: GuardedGraph, ndarrays: Ndarrays) -> None:
        sources = self._arguments.sources
        watches, others = ndarrays.read_by_numpy(self._recorder.saw_numpy_scalars)
        if any(watch.contents != watch.ndarray.tobytes() for watch in watches):
            raise NotCaptured("it changes an ndarray argument with NumPy")
        if ndarrays.pinned:
            raise NotCaptured("it also closes over the memory of an ndarray argument")
        reachable = set(map(id, self._scan.tensors))
        entry.pins = [(i, source) for i, source in enumerate(sources) if id(source) in reachable]
        if watches:
            given = [(w.position, snapshot(self._arguments.tensors[w.position])) for w in watches]
            entry.conditions.append(lambda ts: all(same_values(ts[i], old) for i, old in given))
        entry.conditions += map(unchanged, others)
        if self._scan.modules:
            modes = [(module, module.training) for module in self._scan.modules]
            entry.conditions.append(lambda _: all(m.training == mode for m, mode in modes))
            members = Members(self._scan.modules)
            entry.conditions.append(lambda _: members.are_unchanged())
        if self._recorder.runs_backward_outside_transforms:
            captured = entry.captured
            if not _are_bare_leaves(self._arguments.tensors + captured):
                raise NotCaptured("it calls grad(), and uses tensors that have a history or hooks")
            entry.conditions.append(lambda tensors: _are_bare_leaves(tensors + captured))

    def _belongs_to_call(self, subject: Any) -> bool:
        scan = ClosureScan([subject])
        arguments = set(map(id, self._arguments.sources)) - set(map(id, self._scan.tensors))
        return any(self._recorder.is_new(t) or id(t) in arguments for t in scan.tensors) or any(
            np.may_share_memory(np.asarray(each), watch.ndarray)
            for each in scan.ndarrays
            for watch in self._watches
        )


def _are_bare_leaves(tensors: tuple[Tensor, ...]) -> bool:
    return all(tensor.is_leaf and not tensor._backward_hooks for tensor in tensors)


class CompiledFunction:
    """What `compile` returns. Attributes that it lacks are those of the function."""

    def __init__(self, function: Callable[..., Any], fullgraph: bool, check: bool) -> None:
        update_wrapper(self, function, updated=())
        self._function = function
        self._fullgraph = fullgraph
        self._check = check
        self._cache = Cache(_MOST_KEYS, _MOST_PER_KEY, _MOST_KEYS * _MOST_PER_KEY)
        self._credit = _MOST_CREDIT
        self._warned = False

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or not isinstance(self._function, types.FunctionType):
            return self
        return types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._function, name)

    def __reduce__(self) -> Any:
        if "<" not in getattr(self, "__qualname__", "<") and _is_global(self):
            return self.__qualname__
        return CompiledFunction, (self._function, self._fullgraph, self._check)

    @cached_property
    def _for_arrays(self) -> CompiledFunction:
        return CompiledFunction(on_marked(self._function), self._fullgraph, self._check)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if has_active_modes():  # a transform or an observer must see each operator
            return self._function(*args, **kwargs)
        split = None if kwargs else split_flat(args)
        if split is None:
            if has_handles((args, kwargs)):
                return call_marked(self._for_arrays, args, kwargs)
            try:
                arguments = Arguments(args, kwargs)
            except NotCaptured as refusal:
                self._refuse(str(refusal))
                return self._function(*args, **kwargs)
            split = arguments.key, arguments.tensors
        key, tensors = split
        known = self._cache.get(key)
        if known is not None:
            for entry in known.entries:
                if self._check:
                    result = entry.check(tensors, partial(self._function, *args, **kwargs))
                else:
                    result = entry.run(tensors)
                if result is not MISS:
                    self._credit += 1
                    if entry is not known.entries[0] or len(self._cache) > 1:
                        known.use(entry)
                    return result
        return self._miss(key, Arguments(args, kwargs))

    def _miss(self, key: Any, arguments: Arguments) -> Any:
        known = self._cache.add(key)
        refusal = known.refusal or next((e.refusal for e in known.entries if e.refusal), None)
        if refusal is None and self._credit < _HITS_PER_RECORDING:
            refusal = (
                "it has been recorded many times, because its shapes, its non-tensor arguments or "
                "the values that Python reads keep changing"
            )
        if refusal is not None:
            self._refuse(refusal, depth=4)
            return self._function(*arguments.args, **arguments.kwargs)

        self._credit = min(self._credit, _MOST_CREDIT) - _HITS_PER_RECORDING
        recording = _RecordedCall(self._function, arguments)
        if recording.stores_tensors and not known.warmed_up:
            known.warmed_up = True  # it may only have filled a cache or made its parameters
            return recording.result
        try:
            entry = recording.entry()
        except NotCaptured as reason:
            known.refusal = str(reason)
            self._refuse(known.refusal, depth=4)
        else:
            if not any(older.unpin_beside(entry) for older in known.entries):
                self._cache.add(key, entry)
        return recording.result

    def _refuse(self, reason: str, depth: int = 3) -> None:
        name = getattr(self._function, "__name__", type(self._function).__name__)
        if self._fullgraph:
            raise RuntimeError(f"compile(fullgraph=True) cannot capture {name}: {reason}")
        if not self._warned:
            self._warned = True
            warnings.warn(f"compile runs {name} eagerly: {reason}", UserWarning, stacklevel=depth)


def _is_global(function: CompiledFunction) -> bool:
    found: Any = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is function
