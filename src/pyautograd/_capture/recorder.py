"""Building a graph from what a thread does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any
from weakref import ref

import numpy as np

from pyautograd._C.api.extension import Context
from pyautograd._C.api.internals import raw_ndarray, wrapper_of
from pyautograd._C.dispatch.op import REGISTRY
from pyautograd._C.graph.observer import Observer
from pyautograd._C.graph.state import thread_state
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.program import access
from pyautograd._capture.graph import FunctionCall, Graph, Node, Value


class Recorder(Observer):
    """Records into `graph` inside a `with` block. It keeps no computed tensor alive.

    Declare the inputs with `add_input` first, and the outputs with `add_output` last. A backward
    pass that runs meanwhile is recorded as the operators that its rules call.
    """

    def __init__(self) -> None:
        self.graph = Graph()  # inside a Function's forward, its subgraph
        self.captured: list[Value] = []
        self.ndarrays: dict[Value, np.ndarray] = {}  # the captured values that are ndarrays
        self._state = thread_state()
        self._in_inference = self._state.inference
        self._start = access.next_serial()
        self._known: dict[int, tuple[ref[Tensor], Value]] = {}
        self._saved: dict[int, tuple[ref[Any], Value | None]] = {}
        self._owners: dict[int, Value] = {}  # the first value seen in each storage
        self._busy = 0  # what happens inside an operator or a write is their own business
        self._reshaped: Tensor | None = None
        self._calls: list[tuple[Node, tuple[Any, ...]]] = []

    def __enter__(self) -> Recorder:
        self.attach()
        return self

    def __exit__(self, *error: object) -> None:
        self.detach()

    def bind(self, tensor: Tensor, value: Value) -> Value:
        """From now on, `tensor` stands for `value`."""
        self._known[id(tensor)] = ref(tensor), value
        self._owners.setdefault(value.storage, value)
        return value

    def add_input(self, example: object) -> Value:
        """Declare the next input, a tensor or any other object."""
        value = Value(example, "input")
        self.graph.inputs.append(value)
        return self.bind(example, value) if isinstance(example, Tensor) else value

    def add_output(self, tensor: Tensor) -> Value:
        """Declare the next output."""
        value = self.value_of(access.without_ended_levels(tensor))
        self.graph.outputs.append(value)
        return value

    def add_call(self, function: Callable[..., Any], inputs: Sequence[Value], result: Any) -> Node:
        """Add a call that gave `result`, which is a tuple if it has several outputs."""
        node = Node("call", function, inputs, None, self._state.grad_enabled)
        self._add(node, result)
        return node

    def omit(self, what: str) -> None:
        """Note that the code did something that the graph does not reproduce."""
        if what not in self.graph.omissions:
            self.graph.omissions.append(what)

    def find(self, tensor: Tensor) -> Value | None:
        """The value that `tensor` stands for, if it has been seen."""
        entry = self._known.get(id(tensor))
        return entry[1] if entry is not None and entry[0]() is tensor else None

    def is_new(self, tensor: Tensor) -> bool:
        """Whether `tensor` was made since the recording began."""
        return self._is_recent(access.header_serial(tensor))

    def value_of(self, tensor: Tensor) -> Value:
        """The value that `tensor` stands for. One not seen before is a constant, or captured."""
        entry = self._known.get(id(tensor))
        if entry is not None and entry[0]() is tensor:
            return entry[1]
        if access.is_number(tensor):
            return self.bind(tensor, Value(tensor, "number"))
        if access.is_borrowed(tensor) or not self.is_new(tensor):
            return self._capture(tensor)
        _, _, requires_grad, _, storage, _ = access.describe(tensor)
        if requires_grad or storage in self._owners or not self._is_recent(storage):
            self.omit("it uses a tensor that no operator returned, such as a subclass's instance")
        return self._constant(tensor)

    def _records(self) -> bool:
        if self._state.inference:
            return False
        if self._in_inference:
            self.omit("it leaves inference mode")
        return self._state.grad_enabled

    def _is_recent(self, serial: int) -> bool:
        return (serial - self._start) % 2**32 <= (access.next_serial() - self._start) % 2**32

    def _capture(self, tensor: Tensor, ndarray: np.ndarray | None = None) -> Value:
        value = self.bind(tensor, Value(tensor, "captured"))
        self.captured.append(value)
        if ndarray is None and access.is_borrowed(tensor):
            ndarray = access.foreign_owner(tensor)
        if ndarray is not None:
            self.ndarrays[value] = ndarray
        return value

    def _constant(self, tensor: Tensor) -> Value:
        node = Node("constant", access.snapshot(tensor), ())
        self._add(node, tensor)
        return node.outputs[0]

    def _add(self, node: Node, result: Any) -> None:
        node.several = isinstance(result, tuple)
        outputs = node.outputs = []
        for each in result if node.several else (result,):
            value = Value(each, "result", node)
            outputs.append(value if value.dtype is None else self.bind(each, value))
        self.graph.nodes.append(node)

    def enter(self, kind: str, subject: Any, inputs: tuple[Any, ...], params: Any) -> Any:
        if kind == "op" or kind == "write":
            if self._busy:
                self._busy += 1
                return kind
            values = [self.value_of(each) for each in inputs]
            node = Node(kind, subject, values, params, self._records())
            if kind == "op":
                node.doomed = access.doomed_operands(subject, inputs)
            if self._state.dual is not None:
                self.omit("it uses forward-mode AD")
            self._busy = 1
            return node
        if kind == "function" and not self._busy:
            return self._enter_function(subject, inputs)
        return None

    def exit(self, token: Any, result: Any, error: BaseException | None) -> None:
        if token is None:
            return
        if type(token) is Graph:
            self._exit_function(token, result)
        else:
            self._busy -= 1
        if error is not None:
            self.omit("it catches an operator's error")
        elif type(token) is Node and token.kind == "op":
            self._add(token, result)
        elif type(token) is Node:
            self.graph.nodes.append(token)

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
        node = Node("function", call, inputs, None, self._records())
        self._calls.append((node, tensors))
        outer, self.graph = self.graph, call.subgraph
        return outer

    def _exit_function(self, outer: Graph, result: Any) -> None:
        node, _ = self._calls.pop()
        inner = self.graph
        for each in result if isinstance(result, tuple) else (result,):
            inner.outputs.append(self._returned_by_forward(each, node))
        self.graph = outer
        self._add(node, result)

    def _returned_by_forward(self, output: Any, call: Node) -> Value:
        if not isinstance(output, Tensor):
            return Value(output, "captured")
        value = self.find(output)
        if value is not None:
            return value
        # `apply` hands out an alias of a tensor that others hold.
        place = access.describe(output)[3:]
        made = [value for node in self.graph.nodes for value in node.outputs]
        for value in (*reversed(made), *call.inputs, *self.captured):
            if (value.layout, value.storage, value.offset) == place:
                return value
        self.omit("it returns a tensor that no operator returned")
        return self._constant(output)

    def before_write(self, tensor: Tensor) -> None:
        if self._busy or tensor is self._reshaped:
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
        if self._busy:
            return
        if not isinstance(source, np.ndarray) or not access.is_shareable(source):
            self._constant(tensor)
        elif np.may_share_memory(np.asarray(source), raw_ndarray(tensor)):
            # The caller may set flags on its tensor, so the graph keeps one of its own.
            self.bind(tensor, self._capture(access.alias(tensor), source))
        else:
            original = self._capture(access.share(source, True), source)
            self._add(Node("op", REGISTRY["to"], [original], access.dtype_code(tensor)), tensor)

    def read(self, tensor: Tensor, how: str) -> None:
        if not self._busy and not access.is_number(tensor):
            self.graph.nodes.append(
                Node("read", access.snapshot(tensor), [self.value_of(tensor)], how)
            )

    def saved(self, saved: Any, tensor: Tensor) -> None:
        if self._state.save_hooks:
            self.omit("it saves tensors under saved-tensor hooks")
        # An operator saves its result before the result has a value.
        self._saved[id(saved)] = ref(saved), self.find(tensor)

    def unpacked(self, saved: Any, tensor: Tensor) -> None:
        entry = self._saved.get(id(saved))
        if entry is None or entry[0]() is not saved or self.find(tensor) is not None:
            return
        if wrapper_of(tensor):
            return
        value = entry[1] or self._owners.get(access.describe(tensor)[4])
        if value is None:
            self.omit("it differentiates through an in-place operator or an ndarray operand")
        else:
            self.bind(tensor, value)

    def accessed(self, subject: Any, what: str, detail: Any) -> None:
        if self._busy or what == "NumPy scalar":
            return
        if isinstance(subject, Tensor) and wrapper_of(subject):
            if what != "requires_grad":
                self.omit(f"it uses {what} inside a func transform")
        elif what == "register_hook":
            self.graph.nodes.append(Node("hook", detail, [self.value_of(subject)]))
        elif what == "requires_grad":
            self.graph.nodes.append(Node(what, None, [self.value_of(subject)], detail))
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
