"""Recording one call of a function."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar
from weakref import ref

import numpy as np

import pyautograd
from pyautograd import _pytree
from pyautograd._C.function.pynode import PyNode
from pyautograd._C.function.stepper import call_backward
from pyautograd._C.graph.history import AccumulateGrad
from pyautograd._C.graph.state import thread_state
from pyautograd._C.graph.tensor import Tensor
from pyautograd._capture import Graph, Node, Recorder, Value

_CONSTANTS = (
    *(int, float, complex, str, bytes, type(None), slice, type(...), np.generic),
    *(pyautograd.dtype, pyautograd.device, pyautograd.Size),
)


class TracerWarning(Warning):
    """A trace may not do what its function would on other inputs."""


def warn(message: str) -> None:
    """Warn at the innermost line that is not this package's."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "pyautograd":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TracerWarning, stacklevel=level)


def name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def as_arguments(inputs: Any) -> tuple[Any, ...]:
    if inputs is None:
        return ()
    return tuple(inputs) if type(inputs) in (tuple, list) else (inputs,)


def check_leaves(leaves: list[Any], role: str, function: object) -> None:
    for leaf in leaves:
        if not isinstance(leaf, (Tensor, *_CONSTANTS)):
            raise TypeError(
                f"{name_of(function)} cannot be traced with {type(leaf).__name__} as {role}, whose "
                "contents the trace would freeze. Use tensors, numbers, strings and None, in "
                "tuples, lists and dicts."
            )


@dataclass(frozen=True)
class GradFn:
    """Finds the ctx of a Function that has just been applied."""

    kind: ClassVar[str] = "prim::GradFn"

    def __call__(self, output: Tensor) -> Any:
        return output.grad_fn


@dataclass(frozen=True)
class Backward:
    """Calls the backward of a Function that is not traceable."""

    kind: ClassVar[str] = "prim::PythonOpBackward"
    names: tuple[str]
    given: tuple[bool, ...]  # which of its gradients are not None
    returned: tuple[bool, ...]

    def __call__(self, ctx: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
        supply = iter(tensors)
        grads = tuple(next(supply) if is_given else None for is_given in self.given)
        results = call_backward(ctx, grads, b"\x01" * len(self.returned))
        if tuple(each is not None for each in results) != self.returned:
            raise RuntimeError(
                f"{self.names[0]} returned None for other gradients than it did while it was "
                "traced; return zeros instead, or call the function without tracing it"
            )
        return tuple(each for each in results if each is not None)


class Tracer(Recorder):
    """Warns when values leave for Python, and keeps a Function's backward a call."""

    def __init__(self) -> None:
        super().__init__()
        self.differentiates = False
        self._applied: dict[int, tuple[ref[Any], Node]] = {}  # by the id of the ctx

    def enter(self, kind: str, subject: Any, inputs: tuple[Any, ...], params: Any) -> Any:
        if kind == "backward" and not self._busy:
            return self._enter_backward(subject, inputs)
        token = super().enter(kind, subject, inputs, params)
        if kind == "function" and token is not None and hasattr(subject, "__weakref__"):
            self._applied[id(subject)] = ref(subject), self._calls[-1][0]
        return token

    def _enter_backward(self, node: Any, grads: tuple[Tensor | None, ...]) -> Any:
        self.differentiates = True
        if isinstance(node, AccumulateGrad):
            self.omit("it accumulates gradients into .grad, where autograd.grad could be traced")
        if not isinstance(node, PyNode):
            return None
        if getattr(getattr(node, "_forward_cls", None), "is_traceable", False):
            return None
        ctx = self._find_ctx(node)
        if ctx is None:
            self.omit(f"it runs {node.name()}, which is not traceable and has no ctx to call")
            return None
        inputs = [ctx, *(self.value_of(grad) for grad in grads if grad is not None)]
        self._busy = 1
        return node.name(), tuple(grad is not None for grad in grads), inputs

    def _find_ctx(self, ctx: Any) -> Value | None:
        reference, applied = self._applied.get(id(ctx), (None, None))
        if reference is None or reference() is not ctx or applied not in self.graph.nodes:
            return None
        # An output that was changed in place may have become a view's history instead.
        outputs = [value for value in applied.outputs if value.requires_grad]
        if not outputs or applied.subject.dirty:
            return None
        node = Node("call", GradFn(), outputs[:1])
        node.outputs = [Value(ctx, "result", node)]
        self.graph.nodes.insert(self.graph.nodes.index(applied) + 1, node)
        return node.outputs[0]

    def exit(self, token: Any, result: Any, error: BaseException | None) -> None:
        if type(token) is not tuple:
            super().exit(token, result, error)
            return
        self._busy = 0
        if error is not None:
            self.omit("it catches the error of a backward")
            return
        name, given, inputs = token
        step = Backward((name,), given, tuple(each is not None for each in result))
        self.add_call(step, inputs, tuple(each for each in result if each is not None))

    def read(self, tensor: Tensor, how: str) -> None:
        count = len(self.graph.nodes)
        super().read(tensor, how)
        if len(self.graph.nodes) > count and not self._calls and how != "index":
            warn(
                f"a traced tensor became a Python value, through {how}. The trace keeps this "
                "call's value as a constant, so it might not generalize to other inputs."
            )


@dataclass(frozen=True)
class Trace:
    """A graph, and how its outputs make up the function's result."""

    graph: Graph
    structure: Any
    constants: list[Any]  # for each leaf of the result; `Tensor` stands for the next output
    differentiates: bool  # whether the function ran a backward pass

    def assemble(self, outputs: Sequence[Tensor]) -> Any:
        supply = iter(outputs)
        leaves = [next(supply) if leaf is Tensor else leaf for leaf in self.constants]
        return _pytree.unflatten(self.structure, leaves)


def record(function: Callable[..., Any], leaves: list[Any], structure: Any) -> tuple[Trace, Any]:
    """Call `function` with the flattened `(args, kwargs)`. Returns its trace and its result."""
    if not callable(function):
        raise TypeError(f"only a callable can be traced, but got {type(function).__name__}")
    state = thread_state()
    if state.level is not None or state.dual is not None:
        raise RuntimeError(
            "a function cannot be traced inside a func transform or a dual_level; trace it "
            "outside, and use the result inside"
        )
    check_leaves(leaves, "an argument", function)
    # A view each, to tell an argument from another use of the same tensor.
    leaves = [leaf.view_as(leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    args, kwargs = _pytree.unflatten(structure, leaves)
    tracer = Tracer()
    with tracer:
        for leaf in leaves:
            if isinstance(leaf, Tensor):
                tracer.add_input(leaf)
        result = function(*args, **kwargs)
        outputs, result_structure = _pytree.flatten(result)
        check_leaves(outputs, "a result", function)
        for output in outputs:
            if isinstance(output, Tensor):
                tracer.add_output(output)
        after, new_structure = _pytree.flatten((args, kwargs))
        if new_structure != structure or list(map(id, after)) != list(map(id, leaves)):
            tracer.omit("it changes a list or a dict among its arguments")
    constants = [Tensor if isinstance(output, Tensor) else output for output in outputs]
    return Trace(tracer.graph, result_structure, constants, tracer.differentiates), result
