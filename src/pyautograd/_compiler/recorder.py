"""Building a graph from what a thread does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any
from weakref import ref

import numpy as np

from pyautograd._C.api.extension import Context
from pyautograd._C.api.internals import raw_ndarray, wrapper_of
from pyautograd._C.dispatch.op import REGISTRY, OpNode
from pyautograd._C.engine.compiled_driver import call_backward
from pyautograd._C.function.pynode import PyNode
from pyautograd._C.graph.history import AccumulateGrad
from pyautograd._C.graph.observer import Observer
from pyautograd._C.graph.saved import keeps_saves
from pyautograd._C.graph.state import thread_state
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.program import access
from pyautograd._compiler.contents import Contents
from pyautograd._compiler.ir import FunctionCall, Graph, Operation, Value

SAVES_OVERWRITTEN = "it differentiates through an in-place operator"


@dataclass(frozen=True)
class Policy:
    """How a front end wants a function recorded."""

    # Each run checks the values that Python read, where otherwise they are frozen.
    guarded: bool = False
    # Hears how a value was read, such as "item", if that value is frozen.
    on_frozen_read: Callable[[str], None] | None = None
    # The backward of a Function that is not traceable stays a call.
    keeps_backward_calls: bool = False
    # Raise `Untraceable` before any side effect or read, since the graph has yet to run.
    pure: bool = False
    # Record only the operators that depend on the inputs, with copies of their other operands.
    dependents_only: bool = False
    # The graph may be exported, so it has compositions in place of kernels such as convolution's.
    exports: bool = False


class Untraceable(Exception):
    """A `pure` recording has met something that it must not do."""


def _repeat_backward(
    name: str, given: list[bool], returned: list[bool], ctx: Any, *tensors: Tensor
) -> tuple[Tensor, ...]:
    """Call a Function's backward. The flags say which gradients are not None."""
    supply = iter(tensors)
    grads = tuple(next(supply) if is_given else None for is_given in given)
    results = call_backward(ctx, grads, b"\x01" * len(returned))
    if [each is not None for each in results] != returned:
        raise RuntimeError(
            f"{name} returned None for other gradients than it did while it was traced; return "
            "zeros instead, or call the function without tracing it"
        )
    return tuple(each for each in results if each is not None)


class Recorder(Observer):
    """Records into `graph` inside a `with` block. It keeps no computed tensor alive.

    Declare the inputs with `add_input` first, and the outputs with `add_output` last. A backward
    pass that runs meanwhile is recorded as the operators that its rules call.
    """

    def __init__(self, policy: Policy | None = None) -> None:
        self.policy = policy or Policy()
        self.exports = self.policy.exports
        self.graph = Graph()  # inside a Function's forward, its subgraph
        self.captured: list[Value] = []
        self.contents = Contents()
        self.saw_numpy_scalars = False
        self.runs_backward = False
        self.runs_backward_outside_transforms = False  # so over the graph of the caller's tensors
        self._state = thread_state()
        self._in_inference = self._state.inference
        self._start = access.next_serial()
        self._known: dict[int, tuple[ref[Tensor], Value]] = {}
        self._saved: dict[int, tuple[ref[Any], Value | None]] = {}
        self._saved_copies: dict[int, tuple[ref[Any], Any]] = {}  # with the originals' bindings
        self._copied_late: set[int] = set()  # storages, which must then never be written
        self._owners: dict[int, Value] = {}  # the first value seen in each storage
        self._overwritten: set[int] = set()  # the storages that arrays write to
        self._busy = 0  # the depth of operators and writes, whose insides are not recorded
        self._reshaped: Tensor | None = None
        self._calls: list[tuple[Operation, tuple[Any, ...]]] = []
        self._applied: dict[int, Any] = {}  # by id: a reference to a ctx, its node and its graph
        self._ctx_nodes: dict[Operation, list[Operation]] = {}  # to go after their Functions
        self._copies: dict[object, tuple[Tensor, Value]] = {}  # the tensor keeps its id taken

    def __enter__(self) -> Recorder:
        self.attach()
        return self

    def __exit__(self, *error: object) -> None:
        self.detach()
        self._place_ctx_nodes()
        if self._overwritten:
            self._doom_overwritten()
        if self._copied_late and not self._copied_late.isdisjoint(self._foreign_writes()):
            self.graph.omissions.append(SAVES_OVERWRITTEN)
        if not self.contents.settle(self.graph):
            self.graph.omissions.append("NumPy changes an ndarray whose memory a tensor shares")
        if self.contents.overwritten:
            self.captured = [v for v in self.captured if not self._is_frozen(v)]

    def _foreign_writes(self) -> set[int]:
        """The storages that a write may reach. Those from outside may all be the same memory."""
        written = self.graph.written_storages()
        outside = {value.storage for value in (*self.graph.inputs, *self.captured)}
        return written if written.isdisjoint(outside) else written | outside

    def _place_ctx_nodes(self) -> None:
        if self._ctx_nodes:
            self.graph.nodes[:] = [
                each for node in self.graph.nodes for each in (node, *self._ctx_nodes.pop(node, ()))
            ]

    def _is_frozen(self, value: Value) -> bool:
        return access.describe(value.tensor)[4] != value.storage

    def is_in_function(self) -> bool:
        """Whether a custom Function's forward is running."""
        return bool(self._calls)

    def _doom_overwritten(self) -> None:
        """A replay has no arrays to take snapshots, so its operators must save copies."""
        for node in self.graph.nodes:
            if node.kind == "op" and not node.is_view():
                later = [i for i, x in enumerate(node.inputs) if x.storage in self._overwritten]
                node.inplace_target = tuple({*node.inplace_target, *later})
                node.results_overwritten = any(x.storage in self._overwritten for x in node.outputs)

    def bind(self, tensor: Tensor, value: Value) -> Value:
        """From now on, `tensor` stands for `value`."""
        self._known[id(tensor)] = ref(tensor), value
        self._owners.setdefault(value.storage, value)
        return value

    def add_input(self, tensor: Tensor) -> None:
        """Declare the next input."""
        self.graph.inputs.append(self.bind(tensor, Value(tensor, "input")))

    def add_output(self, tensor: Tensor) -> Value:
        """Declare the next output."""
        value = self.value_of(access.without_ended_levels(tensor))
        self.graph.outputs.append(value)
        return value

    def omit(self, what: str) -> None:
        """Note that the code did something that the graph does not reproduce."""
        if what not in self.graph.omissions:
            self.graph.omissions.append(what)
        if self.policy.pure:
            raise Untraceable(what)

    def find(self, tensor: Tensor) -> Value | None:
        """The value that `tensor` stands for, if it has been seen."""
        entry = self._known.get(id(tensor))
        return entry[1] if entry is not None and entry[0]() is tensor else None

    def is_new(self, tensor: Tensor) -> bool:
        """Whether `tensor` was made since the recording began."""
        return self._is_recent(access.header_serial(tensor))

    def value_of(self, tensor: Tensor) -> Value:
        """The value that `tensor` stands for. One not seen before is a constant, or captured."""
        if (value := self.find(tensor)) is not None:
            return value
        if self.policy.dependents_only:
            return self._copy(tensor)
        if access.is_number(tensor):
            return self.bind(tensor, Value(tensor, "number"))
        if access.is_borrowed(tensor) or not self.is_new(tensor):
            return self._capture(tensor)
        _, _, requires_grad, _, storage, _ = access.describe(tensor)
        if requires_grad or self._has_seen(storage) or not self._is_recent(storage):
            self.omit("it uses a tensor that no operator returned, such as a subclass's instance")
        return self._constant(tensor)

    def _has_seen(self, storage: int) -> bool:
        return storage in self._owners

    def _records(self) -> bool:
        if self._state.inference:
            return False
        if self._in_inference:
            self.omit("it leaves inference mode")
        return self._state.grad_enabled

    def _is_recent(self, serial: int) -> bool:
        return (serial - self._start) % 2**32 <= (access.next_serial() - self._start) % 2**32

    def _ignores_events(self) -> bool:
        """Whether events other than operators and reads are of no interest."""
        return self._busy > 0 or self.policy.dependents_only

    def _is_dependent(self, subject: object) -> bool:
        return isinstance(subject, Tensor) and access.describe(subject)[4] in self._owners

    def _copy(self, tensor: Tensor) -> Value:
        if access.is_number(tensor):
            return Value(tensor, "number")
        if self._is_dependent(tensor):
            self.omit("it uses an input's memory through a tensor that no operator returned")
            return Value(tensor, "captured")
        version = object() if tensor.is_inference() else tensor._version
        key = id(tensor), version, self._state.grad_enabled
        if key not in self._copies:
            self._copies[key] = tensor, Value(tensor.clone(), "captured")
        return self._copies[key][1]

    def _capture(self, tensor: Tensor) -> Value:
        self.captured.append(self.bind(tensor, Value(tensor, "captured")))
        if not self._calls or access.is_borrowed(tensor):  # a Function may fill what it shares
            self.contents.note(self.captured[-1])
        return self.captured[-1]

    def _constant(self, tensor: Tensor) -> Value:
        node = Operation("constant", access.snapshot(tensor), ())
        self._add(node, tensor)
        return node.outputs[0]

    def _add(self, node: Operation, result: Any) -> None:
        node.several = isinstance(result, tuple)
        outputs = node.outputs = []
        for each in result if node.several else (result,):
            value = Value(each, "result", node)
            outputs.append(value if value.dtype is None else self.bind(each, value))
        self.graph.nodes.append(node)

    def enter(self, kind: str, subject: Any, inputs: tuple[Any, ...], params: Any) -> Any:
        if self.policy.pure and not self._is_pure(kind, subject, inputs, params):
            self.omit("it has a side effect")
        if self.policy.dependents_only and not self._busy:
            if self.graph.omissions or not any(map(self._is_dependent, inputs)):
                return None
            if kind != "op":
                self.omit("it changes an input's memory, or gives it to a Function")
                return None
        if kind == "op" or kind == "write":
            if self._busy:
                self._busy += 1
                return kind
            values = [self.value_of(each) for each in inputs]
            node = Operation(kind, subject, values, params, self._records())
            if kind == "op":
                node.inplace_target = access.doomed_operands(subject, inputs)
            elif keeps_saves(inputs[0]):
                self._overwritten.add(values[0].storage)
            if self._state.dual is not None and not self.policy.dependents_only:
                self.omit("it uses forward-mode AD")
            self._busy = 1
            return node
        if kind == "function" and not self._busy:
            return self._enter_function(subject, inputs)
        if kind == "backward" and not self._busy:
            return self._enter_backward(subject, inputs)
        return None

    def _is_pure(self, kind: str, subject: Any, inputs: tuple[Any, ...], params: Any) -> bool:
        if kind == "op":
            is_dynamic = Operation(kind, subject, (), params).is_dynamic()
            return not (is_dynamic or subject.traits & access.RANDOM)
        return (
            kind == "write"
            and self._is_recent(access.describe(inputs[0])[4])
            and access.foreign_owner(inputs[0]) is None
        )

    def exit(self, token: Any, result: Any, error: BaseException | None) -> None:
        if token is None:
            return
        if type(token) is Graph:
            self._exit_function(token, result)
        else:
            self._busy -= 1
        if error is not None:
            self.omit("it catches an operator's error")
        elif type(token) is Operation and token.kind == "op":
            self._add(token, result)
        elif type(token) is Operation:
            self.graph.nodes.append(token)
        elif type(token) is tuple:
            name, given, inputs = token
            label = "prim::PythonOpBackward", [name]
            step = partial(_repeat_backward, name, given, [each is not None for each in result])
            node = Operation("call", step, inputs, label, self._state.grad_enabled)
            self._add(node, tuple(each for each in result if each is not None))

    def _enter_backward(self, node: Any, grads: tuple[Tensor | None, ...]) -> Any:
        self.runs_backward = True
        self.runs_backward_outside_transforms |= self._state.level is None
        if isinstance(node, AccumulateGrad):
            self.omit("it calls backward(), which changes .grad; call that outside, or use grad()")
        elif self.policy.guarded and not isinstance(node, OpNode):
            self.omit("it runs the backward of a custom Function")
        if not (self.policy.keeps_backward_calls and isinstance(node, PyNode)):
            return None
        if getattr(getattr(node, "_forward_cls", None), "is_traceable", False):
            return None
        ctx = self._find_ctx(node)
        if ctx is None:
            self.omit(f"it runs {node.name()}, which is not traceable and has no ctx to call")
            return None
        inputs = [ctx, *(self.value_of(grad) for grad in grads if grad is not None)]
        self._busy = 1
        return node.name(), [grad is not None for grad in grads], inputs

    def _find_ctx(self, ctx: Any) -> Value | None:
        reference, applied, graph = self._applied.get(id(ctx), (None, None, None))
        if reference is None or reference() is not ctx or graph is not self.graph:
            return None
        # An output that was changed in place may have become a view's history instead.
        outputs = [value for value in applied.outputs if value.requires_grad]
        if not outputs or applied.subject.dirty:
            return None
        node = Operation("call", attrgetter("grad_fn"), outputs[:1], ("prim::GradFn", []))
        node.outputs = [Value(ctx, "result", node)]
        self._ctx_nodes.setdefault(applied, []).append(node)
        return node.outputs[0]

    def _enter_function(self, ctx: Any, args: tuple[Any, ...]) -> Graph:
        positions = tuple(i for i, arg in enumerate(args) if isinstance(arg, Tensor))
        tensors = tuple(access.without_ended_levels(args[i]) for i in positions)
        cls = getattr(ctx, "_forward_cls", None)
        applies = isinstance(ctx, Context) or getattr(cls, "_backward_cls", None) is type(ctx)
        call = FunctionCall(
            cls if applies and isinstance(cls, type) else None,
            getattr(cls, "__name__", type(ctx).__name__),
            tuple(None if isinstance(arg, Tensor) else arg for arg in args),
            positions,
            access.keywords_of(ctx),
            Graph(),
        )
        inputs = [self.value_of(tensor) for tensor in tensors]
        node = Operation("function", call, inputs, None, self._records())
        self._calls.append((node, tensors))
        if hasattr(ctx, "__weakref__"):
            self._applied[id(ctx)] = ref(ctx), node, self.graph
        outer, self.graph = self.graph, call.subgraph
        return outer

    def _exit_function(self, outer: Graph, result: Any) -> None:
        node, _ = self._calls.pop()
        inner = self.graph
        for each in result if isinstance(result, tuple) else (result,):
            inner.outputs.append(self._returned_by_forward(each, node))
        self._place_ctx_nodes()
        self.graph = outer
        self._add(node, result)

    def _returned_by_forward(self, output: Any, call: Operation) -> Value:
        if not isinstance(output, Tensor):
            return Value(output, "captured")
        value = self.find(output)
        if value is not None:
            return value
        # `apply` hands out an alias of a tensor that others hold.
        place = access.describe(output)[3:]
        made = [value for node in self.graph.nodes for value in node.outputs]
        for value in chain(reversed(made), call.inputs, reversed(self.captured)):
            if (value.layout, value.storage, value.offset) == place:
                return value
        self.omit("it returns a tensor that no operator returned")
        return self._constant(output)

    def before_write(self, tensor: Tensor) -> None:
        if self._ignores_events() or tensor is self._reshaped:
            self._reshaped = None
            return
        if self._calls:
            node, tensors = self._calls[-1]
            dirty = tuple(i for i, each in enumerate(tensors) if each is tensor)
            if dirty:
                node.subject.dirty += dirty
                return
        self.omit("it changes a tensor's memory outside of any operator")

    def created(self, tensor: Tensor, source: object) -> None:
        if self._ignores_events():
            return
        if not isinstance(source, np.ndarray) or not access.is_shareable(source):
            self._constant(tensor)
        elif np.may_share_memory(np.asarray(source), raw_ndarray(tensor)):
            # The caller may set flags on its tensor, so the graph keeps one of its own.
            self.bind(tensor, self._capture(access.alias(tensor)))
        else:
            original = self._capture(access.share(source, True))
            self._add(
                Operation("op", REGISTRY["to"], [original], access.dtype_code(tensor)), tensor
            )

    def read(self, tensor: Tensor, how: str) -> None:
        policy = self.policy
        if policy.pure or policy.dependents_only:
            if policy.pure or self._is_dependent(tensor):
                self.omit(f"it reads a tensor's values, by {how}")
        elif not self._busy and not access.is_number(tensor):
            inputs = [self.value_of(tensor)]
            self.graph.nodes.append(Operation("read", access.snapshot(tensor), inputs, how))
            if policy.on_frozen_read and not self._calls and how != "index":
                policy.on_frozen_read(how)

    def saved(self, saved: Any, tensor: Tensor) -> None:
        if self.policy.dependents_only:
            return
        if self._state.save_hooks:
            self.omit("it saves tensors under saved-tensor hooks")
        # An operator saves its result before the result has a value.
        self._saved[id(saved)] = ref(saved), self.find(tensor)

    def saved_copy(self, saved: Any, operand: Tensor) -> None:
        entry = self._known.get(id(operand))
        if entry is not None and entry[0]() is operand and not self.policy.dependents_only:
            self._saved_copies[id(saved)] = ref(saved), entry[1]

    def _value_for(self, binding: Any) -> Value:
        return binding

    def _copy_late(self, saved: Any, tensor: Tensor) -> bool:
        """Record a saved copy only now that a rule reads it, since most are never read."""
        reference, binding = self._saved_copies.get(id(saved), (None, None))
        if reference is None or reference() is not saved or self.find(tensor) is not None:
            return False
        original = self._value_for(binding)
        self._copied_late.add(original.storage)
        code = access.dtype_code(tensor)
        self._add(Operation("op", REGISTRY["to"], [original], code, tensor.requires_grad), tensor)
        return True

    def unpacked(self, saved: Any, tensor: Tensor) -> None:
        if self._copy_late(saved, tensor):
            return
        entry = self._saved.get(id(saved))
        if entry is None or entry[0]() is not saved or self.find(tensor) is not None:
            return
        if wrapper_of(tensor):
            return
        value = entry[1] or self._owners.get(access.describe(tensor)[4])
        if value is None:
            self.omit(SAVES_OVERWRITTEN)
        else:
            self.bind(tensor, value)

    def accessed(self, subject: Any, what: str, detail: Any) -> None:
        self.saw_numpy_scalars |= what == "NumPy scalar"
        if self.policy.pure and what not in ("NumPy scalar", "reshape"):
            self.omit(f"it uses {what}")
        if self._ignores_events() or what == "NumPy scalar":
            return
        if isinstance(subject, Tensor) and wrapper_of(subject):
            if what != "requires_grad":
                self.omit(f"it uses {what} inside a func transform")
        elif what == "register_hook":
            self.graph.nodes.append(Operation("hook", detail, [self.value_of(subject)]))
        elif what == "requires_grad":
            self.graph.nodes.append(Operation(what, None, [self.value_of(subject)], detail))
        elif what == "reshape":
            self._reshape(subject, detail)
        else:
            self.omit(f"it uses {what}")

    def _reshape(self, tensor: Tensor, view: Tensor | None) -> None:
        if self.value_of(tensor).origin != "result":
            self.omit("it changes the shape of an outside tensor in place")
        if view is None:  # resized for `out=`, to memory of its own
            del self._known[id(tensor)]
        else:
            self.bind(tensor, self.value_of(view))
            self._reshaped = tensor
