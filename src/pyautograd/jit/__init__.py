"""Record what a function does to example tensors, to inspect it and to run it again."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from pyautograd import _pytree, testing
from pyautograd._C.graph.state import thread_state
from pyautograd._C.graph.tensor import Tensor
from pyautograd._capture.listing import Listing
from pyautograd._capture.members import Members, is_module, standing_in_for
from pyautograd.autograd.grad_mode import enable_grad
from pyautograd.jit._obstacles import has_dynamic_shapes, has_tensor_subscripts, obstacles
from pyautograd.jit._tracer import (
    Trace,
    Tracer,
    TracerWarning,
    as_arguments,
    check_leaves,
    name_of,
    record,
    warn,
)

__all__ = ["TracedFunction", "TracerWarning", "is_tracing", "trace"]

_MAX_TRACES = 16


class _Entry(NamedTuple):
    signature: object
    modes: object  # the only grad modes that it serves, or None for all
    trace: Trace
    graph: Listing
    replays: bool
    members: Members


def _signature(leaves: list[Any], structure: object) -> object:
    return structure, [
        (leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else (type(leaf), repr(leaf))
        for leaf in leaves
    ]


def _modes(leaves: list[Any]) -> object:
    state = thread_state()
    flags = [isinstance(leaf, Tensor) and leaf.requires_grad for leaf in leaves]
    return state.grad_enabled, state.inference, flags


class TracedFunction:
    """What `trace` returns. Other attributes, such as a module's, are those of the original."""

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
        self.__wrapped__ = function
        self._entries: list[_Entry] = []
        self._lock = threading.Lock()
        self._first, _ = self._record(*_pytree.flatten((args, kwargs)))

    @property
    def graph(self) -> Listing:
        """The graph of the example call."""
        return self._first.graph

    def _record(self, leaves: list[Any], structure: Any) -> tuple[_Entry, Any]:
        state = thread_state()
        signature, modes = _signature(leaves, structure), _modes(leaves)
        traced, result = record(self.__wrapped__, leaves, structure)
        reasons = obstacles(traced.graph)
        if reasons:
            warn(
                f"the trace of {name_of(self.__wrapped__)} cannot be replayed, because "
                f"{'; and '.join(reasons)}. Calls will run the function itself."
            )
        # With gradients off, a `no_grad` block inside the function leaves no mark.
        general = state.grad_enabled and not state.inference and not traced.differentiates
        replays = not (
            reasons or has_dynamic_shapes(traced.graph) or has_tensor_subscripts(traced.graph)
        )
        function: Any = self.__wrapped__
        members = Members(function.modules() if is_module(function) else ())
        entry = _Entry(
            signature, None if general else modes, traced, Listing(traced.graph), replays, members
        )
        with self._lock:  # the example's stays
            self._entries = [*self._entries[:1], entry, *self._entries[1 : _MAX_TRACES - 1]]
        return entry, result

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = _pytree.flatten((args, kwargs))
        check_leaves(leaves, "an argument", self.__wrapped__)
        signature = _signature(leaves, structure)
        for entry in self._entries:
            if entry.signature == signature and (
                entry.modes is None or entry.modes == _modes(leaves)
            ):
                if not (entry.replays and entry.members.are_unchanged()):
                    return self.__wrapped__(*args, **kwargs)
                tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
                if entry.modes is None:
                    return entry.trace.assemble(entry.graph(*tensors))
                with enable_grad():  # each node has the mode in which it was recorded
                    return entry.trace.assemble(entry.graph(*tensors))
        state = thread_state()
        if state.level is not None or state.dual is not None:
            return self.__wrapped__(*args, **kwargs)
        return self._record(leaves, structure)[1]

    forward = __call__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__name__", "__qualname__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return f"<traced {name_of(self.__wrapped__)}>"


def trace(
    func: Callable[..., Any],
    example_inputs: Any = None,
    *,
    check_trace: bool = True,
    check_inputs: Iterable[Any] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = False,
    example_kwarg_inputs: Mapping[str, Any] | None = None,
) -> TracedFunction:
    """Call `func` once, and return a differentiable callable that replays what it did.

    `example_inputs` is a tensor or a tuple of arguments. Arguments of other shapes or dtypes get a
    trace of their own. With `check_trace`, each of `check_inputs` goes through both the trace and
    `func`, and a difference beyond `check_tolerance` gives a `TracerWarning`. With `strict`, a
    dict in the result is an error.
    """
    if example_inputs is None and example_kwarg_inputs is None:
        raise TypeError("trace needs example_inputs; pass () for a function of no arguments")
    traced = TracedFunction(func, as_arguments(example_inputs), dict(example_kwarg_inputs or {}))
    if strict and _has_dict(traced._first.trace.structure):
        raise RuntimeError(f"{name_of(func)} returns a dict, which needs strict=False")
    for number, inputs in enumerate(check_inputs if check_trace and check_inputs else ()):
        by_keyword = example_inputs is None
        call = ((), dict(inputs)) if by_keyword else (as_arguments(inputs), {})
        try:
            testing.assert_close(
                _tensors_from_copies(traced, call),
                _tensors_from_copies(func, call),
                rtol=check_tolerance,
                atol=check_tolerance,
                equal_nan=True,
            )
        except AssertionError as error:
            message = f"the trace of {name_of(func)} differs from it on check_inputs[{number}]"
            warnings.warn(f"{message}: {error}", TracerWarning, stacklevel=2)
    return standing_in_for(func, traced)


def _has_dict(structure: _pytree.Structure) -> bool:
    return structure is not None and (structure[1] is not None or any(map(_has_dict, structure[3])))


def _tensors_from_copies(function: Callable[..., Any], call: Any) -> list[Tensor]:
    args, kwargs = _pytree.map_leaves(lambda x: x.clone() if isinstance(x, Tensor) else x, call)
    leaves, _ = _pytree.flatten(function(*args, **kwargs))
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


def is_tracing() -> bool:
    """Whether this thread is inside the function that `trace` or `onnx.export` is recording."""
    return any(isinstance(observer, Tracer) for observer in thread_state().observers)
