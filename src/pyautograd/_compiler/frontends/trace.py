"""The front end of `jit.trace` and `onnx.export`: what Python reads is frozen, with a warning."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Container, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from pyautograd._C.graph.state import thread_state
from pyautograd._C.graph.tensor import Tensor, has_handles
from pyautograd._compiler import trees
from pyautograd._compiler.arguments import ResultTemplate, is_constant, leaf_key, structure_key
from pyautograd._compiler.cache import Cache
from pyautograd._compiler.executor import TieredExecutor
from pyautograd._compiler.explain import name_of
from pyautograd._compiler.ir import Operation
from pyautograd._compiler.ndarrays import AddressRanges
from pyautograd._compiler.printer import Listing
from pyautograd._compiler.recorder import Policy, Recorder
from pyautograd._compiler.state.scan import Reach
from pyautograd._compiler.validate import obstacles
from pyautograd._handles import call_marked, on_marked
from pyautograd._inspection import warn_user
from pyautograd._ops._arguments import is_inexact
from pyautograd.autograd.grad_mode import enable_grad

_MOST_TRACES = 15  # besides the example's


class TracerWarning(Warning):
    """A trace may not do what its function would on other inputs."""


def warn(message: str) -> None:
    warn_user(message, TracerWarning)


def as_arguments(inputs: Any) -> tuple[Any, ...]:
    if inputs is None:
        return ()
    return tuple(inputs) if type(inputs) in (tuple, list) else (inputs,)


def _is_integer_slice(leaf: Any) -> bool:
    """Its bounds may be tensors, since an integer prints exactly, and so has an exact key."""
    return type(leaf) is slice and all(
        is_constant(bound) or (isinstance(bound, Tensor) and not is_inexact(bound))
        for bound in (leaf.start, leaf.stop, leaf.step)
    )


def check_leaves(leaves: list[Any], role: str, function: object) -> None:
    for leaf in leaves:
        if not (isinstance(leaf, Tensor) or is_constant(leaf) or _is_integer_slice(leaf)):
            raise TypeError(
                f"{name_of(function)} cannot be traced with {type(leaf).__name__} as {role}, whose "
                "contents the trace would freeze. Use tensors, numbers, strings and None, in "
                "tuples, lists and dicts."
            )


def _warn_of_read(how: str) -> None:
    warn(
        f"a traced tensor became a Python value, through {how}. The trace keeps this "
        "call's value as a constant, so it might not generalize to other inputs."
    )


POLICY = Policy(on_frozen_read=_warn_of_read, keeps_backward_calls=True, exports=True)


def _is_known_by_identity(leaf: Any) -> bool:
    """Whether a registry, such as Pyro's of its parameters, may expect this very tensor."""
    is_parameter = isinstance(leaf, Tensor) and leaf.requires_grad and leaf.is_leaf
    return is_parameter and weakref.getweakrefcount(leaf) > 0


def record(
    function: Callable[..., Any], leaves: list[Any], structure: Any, pinned: Container[int] = ()
) -> tuple[Recorder, Any]:
    """Call `function` with the flattened `(args, kwargs)`. Returns the recorder and the result.

    The graph holds only for the same tensors at the positions in `pinned`.
    """
    if not callable(function):
        raise TypeError(f"only a callable can be traced, but got {type(function).__name__}")
    if _is_in_transform():
        raise RuntimeError(
            "a function cannot be traced inside a func transform or a dual_level; trace it "
            "outside, and use the result inside"
        )
    check_leaves(leaves, "an argument", function)
    # A view each, to tell an argument from another use of the same tensor.
    leaves = [
        leaf.view_as(leaf) if isinstance(leaf, Tensor) and position not in pinned else leaf
        for position, leaf in enumerate(leaves)
    ]
    args, kwargs = trees.unflatten(structure, leaves)
    with Recorder(POLICY) as recorder:
        for tensor in _tensors(leaves):
            recorder.add_input(tensor)
        result = function(*args, **kwargs)
        outputs, _ = trees.flatten(result)
        check_leaves(outputs, "a result", function)
        for tensor in _tensors(outputs):
            recorder.add_output(tensor)
        after, new_structure = trees.flatten((args, kwargs))
        if new_structure != structure or list(map(id, after)) != list(map(id, leaves)):
            recorder.omit("it changes a list or a dict among its arguments")
    if recorder.contents.overwritten:
        outside = AddressRanges((each, None) for each in Reach([function]).ndarrays)
        if any(map(outside.around, recorder.contents.overwritten)):
            recorder.omit("it changes an outside ndarray that it has used")
    return recorder, result


def _is_in_transform() -> bool:
    return thread_state().level is not None or thread_state().dual is not None


def _tensors(leaves: list[Any]) -> list[Tensor]:
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


def _key(leaves: list[Any], structure: Any) -> object:
    parts = [(x.shape, x.dtype) if isinstance(x, Tensor) else leaf_key(x) for x in leaves]
    return structure_key(structure), *parts


def _modes(leaves: list[Any]) -> object:
    state = thread_state()
    return state.grad_enabled, state.inference, [each.requires_grad for each in _tensors(leaves)]


class _Members:
    """A guard: that some modules still hold their parameters, buffers, submodules and tensors."""

    def __init__(self, modules: Iterable[Any]) -> None:
        self._slots: list[tuple[dict[str, Any], str, Any]] = []
        self._sizes: list[tuple[dict[str, Any], int]] = []
        for module in modules:
            own = vars(module)
            self._slots += [(own, *item) for item in own.items() if isinstance(item[1], Tensor)]
            for table in (module._parameters, module._buffers, module._modules):
                self._slots += [(table, *item) for item in table.items()]
                self._sizes.append((table, len(table)))

    def are_unchanged(self) -> bool:
        for table, name, value in self._slots:
            if table.get(name) is not value:
                return False
        return all(len(table) == size for table, size in self._sizes)


class _Trace(NamedTuple):
    key: object
    modes: object  # the only grad modes that it serves, or None for all
    graph: Listing
    run: Callable[..., Sequence[Tensor]] | None  # None if the function itself must run
    template: ResultTemplate
    members: _Members
    pinned: dict[int, Tensor]  # the arguments that must be these very tensors, by position


class TracedFunction:
    """What `trace` returns. Other attributes, such as a module's, are those of the original."""

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
        self.__setstate__({"__wrapped__": function})
        if has_handles((args, kwargs)):
            self(*args, **kwargs)
        else:
            self._record(function, *trees.flatten((args, kwargs)))

    def __getstate__(self) -> dict[str, Any]:
        # A trace reads the original's tensors, so a copy of a module needs traces of its own.
        return {"__wrapped__": self.__wrapped__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__wrapped__ = state["__wrapped__"]
        self._cache = Cache(_MOST_TRACES, _MOST_TRACES, _MOST_TRACES)
        self._example: _Trace | None = None

    def __copy__(self) -> TracedFunction:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @property
    def graph(self) -> Listing:
        """The graph of the example call or, for a copy, of its first call."""
        if self._example is None:
            raise RuntimeError("a copy of a trace has no graph yet; call it once first")
        return self._example.graph

    def _record(self, function: Callable[..., Any], leaves: list[Any], structure: Any) -> Any:
        state, modes = thread_state(), _modes(leaves)
        # Each tensor once, since the recorder takes a tensor as one input only.
        known = {id(x): position for position, x in enumerate(leaves) if _is_known_by_identity(x)}
        pinned = {position: leaves[position] for position in known.values()}
        recorder, result = record(function, leaves, structure, pinned)
        graph, reasons = recorder.graph, dict.fromkeys(obstacles(recorder))
        if reasons:
            warn(
                f"the trace of {name_of(function)} cannot be replayed, because "
                f"{'; and '.join(reasons)}. Calls will run the function itself."
            )
        run: Callable[..., Sequence[Tensor]] | None = None
        # With gradients off, a `no_grad` block inside the function leaves no mark.
        general = state.grad_enabled and not state.inference and not recorder.runs_backward
        if not (
            reasons or any(map(Operation.is_dynamic, graph.nodes)) or graph.has_tensor_subscripts()
        ):
            run = TieredExecutor(graph)
            if not general and graph.enables_grad():
                run = enable_grad()(run)  # each node has the mode in which it was recorded
        trace = _Trace(
            _key(leaves, structure),
            None if general else modes,
            Listing(graph),
            run,
            ResultTemplate(*trees.flatten(result)),
            _Members(Reach([self.__wrapped__]).modules),
            pinned,
        )
        if self._example is None:
            self._example = trace
        else:
            self._cache.add(trace.key, trace)
        return result

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if has_handles((args, kwargs)):
            return call_marked(partial(self._call, on_marked(self.__wrapped__)), args, kwargs)
        return self._call(self.__wrapped__, *args, **kwargs)

    def _call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = trees.flatten((args, kwargs))
        check_leaves(leaves, "an argument", self.__wrapped__)
        key, trace = _key(leaves, structure), self._example

        def fits(trace: _Trace) -> bool:
            if trace.pinned and any(leaves[at] is not x for at, x in trace.pinned.items()):
                return False
            return trace.modes is None or trace.modes == _modes(leaves)

        if trace is None or trace.key != key or not fits(trace):
            trace = self._cache.find(key, fits)
        if trace is None and not _is_in_transform():
            return self._record(function, leaves, structure)
        if trace is None or trace.run is None or not trace.members.are_unchanged():
            return function(*args, **kwargs)
        return trace.template.fill(trace.run(*_tensors(leaves)))

    forward = __call__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__name__", "__qualname__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return f"<traced {name_of(self.__wrapped__)}>"
