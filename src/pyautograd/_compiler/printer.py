"""Both IRs as users see them: a graph that can be walked and printed, and its programs' steps."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from functools import cached_property, partial
from itertools import count
from typing import Any, TypeVar

from pyautograd._C.api.internals import raw_ndarray
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.program.program import Segment
from pyautograd._compiler.executor import Executor
from pyautograd._compiler.ir import FunctionCall, Graph, Operation, Value
from pyautograd._compiler.params import named_params
from pyautograd._compiler.replay import Replay

_T = TypeVar("_T")
_KINDS = {
    "write": "aten::copy_",
    "requires_grad": "aten::requires_grad_",
    "hook": "prim::RegisterHook",
}


class Items(list[_T]):
    """A list that also answers to `next`, like the iterators of PyTorch's graphs."""

    def __next__(self) -> _T:
        if not self:
            raise StopIteration
        return self.pop(0)


class ListedValue:
    """A tensor with a `shape` and a `dtype`, or another object, for which both are None."""

    def __init__(self, name: str, value: Value | None, node: ListedNode | None) -> None:
        self._name, self._node = name, node
        self.shape = None if value is None else value.shape
        self.dtype = None if value is None else value.dtype

    def debugName(self) -> str:
        """Its name in the printed graph, without the `%`."""
        return self._name

    def node(self) -> ListedNode | None:
        """The node that gives it, or None for an input."""
        return self._node

    def __repr__(self) -> str:
        if self.dtype is None or self.shape is None:
            return f"%{self._name} : object"
        return f"%{self._name} : {self.dtype.numpy.name}({', '.join(map(str, self.shape))})"


def _names(values: Sequence[ListedValue]) -> str:
    return ", ".join(f"%{value.debugName()}" for value in values)


def _show(attribute: object) -> str:
    if isinstance(attribute, Tensor):
        return "<Tensor>" if attribute.ndim else repr(raw_ndarray(attribute).item())
    return repr(attribute)


class ListedNode:
    """One step. `node[name]` is an attribute, as are `s(name)`, `i(name)` and `g(name)`."""

    def __init__(self, kind: str, inputs: list[ListedValue], attributes: dict[str, Any]) -> None:
        self._kind, self._inputs, self._attributes = kind, inputs, attributes
        self._outputs: list[ListedValue] = []

    def kind(self) -> str:
        """What it does, such as "aten::mul" or "prim::PythonOp"."""
        return self._kind

    def inputs(self) -> Items[ListedValue]:
        """The values that it takes."""
        return Items(self._inputs)

    def outputs(self) -> Items[ListedValue]:
        """The values that it gives."""
        return Items(self._outputs)

    def output(self) -> ListedValue:
        """Its one output."""
        if len(self._outputs) != 1:
            raise RuntimeError(f"{self._kind} has {len(self._outputs)} outputs; use outputs()")
        return self._outputs[0]

    def attributeNames(self) -> list[str]:
        """The names of its attributes."""
        return list(self._attributes)

    def hasAttribute(self, name: str) -> bool:
        """Whether it has this attribute."""
        return name in self._attributes

    def __getitem__(self, name: str) -> Any:
        return self._attributes[name]

    s = i = g = __getitem__

    def _call_text(self) -> str:
        hidden = ("Subgraph", "params") if len(self._attributes) > 1 else ()  # params, once named
        shown = [f"{k}={_show(v)}" for k, v in self._attributes.items() if k not in hidden]
        return f"{self._kind}[{', '.join(shown)}]" if shown else self._kind

    def __repr__(self) -> str:
        results = f"{', '.join(map(repr, self._outputs))} = " if self._outputs else ""
        text = f"{results}{self._call_text()}({_names(self._inputs)})"
        if "Subgraph" in self._attributes:
            text += "".join(f"\n  {line}" for line in str(self["Subgraph"]).splitlines())
        return text


class PythonOp(ListedNode):
    """A custom Function. Its attributes are `module`, `inplace`, `is_traceable` and `Subgraph`."""

    def __init__(self, call: FunctionCall, inputs: list[ListedValue], subgraph: Listing) -> None:
        attributes = {
            "module": getattr(call.cls, "__module__", ""),
            "inplace": int(bool(call.dirty)),
            "is_traceable": int(getattr(call.cls, "is_traceable", False)),
            "Subgraph": subgraph,
        }
        super().__init__("prim::PythonOp", inputs, attributes)
        self._call = call

    def pyobj(self) -> Any:
        """The Function's class."""
        return self._call.cls

    def pyname(self) -> str:
        """The name of the Function's class."""
        return self._call.name

    def cconv(self) -> str:
        """A letter for each argument: "d" for a tensor, and "c" for a constant."""
        positions = range(len(self._call.arguments))
        return "".join("d" if each in self._call.tensor_positions else "c" for each in positions)

    def scalar_args(self) -> list[Any]:
        """The constant arguments."""
        pairs = zip(self._call.arguments, self.cconv(), strict=True)
        return [argument for argument, letter in pairs if letter == "c"]

    def _call_text(self) -> str:
        constants = ", ".join(map(repr, self.scalar_args()))
        return f"{super()._call_text()} ^{self.pyname()}({constants})"


def _kind_and_attributes(node: Operation) -> tuple[str, dict[str, Any]]:
    if node.kind == "constant":
        return "prim::Constant", {"value": node.subject}
    if node.kind == "call":
        kind, names = node.params
        return kind, {"nodes": list(names)} if names else {}
    attributes = {} if node.params is None else {"params": node.params}
    if node.kind != "op":
        return _KINDS[node.kind], attributes
    for name, field in named_params(node).items():
        if field is not None:
            is_one_dim = name == "dim" and isinstance(field, tuple) and len(field) == 1
            attributes[name] = field[0] if is_one_dim else field
    return f"aten::{node.subject.name}", attributes


class _Lister:
    """The inputs, nodes and outputs of a graph, with its values numbered."""

    def __init__(
        self, graph: Graph, known: MutableMapping[Value, ListedValue], numbers: Iterator[int]
    ) -> None:
        self.known, self.numbers = known, numbers
        self.nodes: list[ListedNode] = []
        self.inputs = [self.define(value, None) for value in graph.inputs]
        for node in graph.nodes:
            if node.kind != "read":
                self.add(node)
        self.outputs = [self.use(value) for value in graph.outputs]

    def define(self, value: Value | None, node: ListedNode | None) -> ListedValue:
        listed = ListedValue(str(next(self.numbers)), value, node)
        if value is not None:
            self.known[value] = listed
        return listed

    def append(self, node: ListedNode, outputs: Sequence[Value | None]) -> None:
        node._outputs = [self.define(value, node) for value in outputs]
        self.nodes.append(node)

    def use(self, value: Value) -> ListedValue:
        if value not in self.known:
            kind = "prim::Constant" if value.origin == "number" else "prim::Captured"
            attributes = {} if value.tensor is None else {"value": value.tensor}
            self.append(ListedNode(kind, [], attributes), [value])
        return self.known[value]

    def add(self, node: Operation) -> None:
        inputs = [self.use(value) for value in node.inputs]
        if node.kind != "function":
            kind, attributes = _kind_and_attributes(node)
            self.append(ListedNode(kind, inputs, attributes), node.outputs)
            return
        body = node.subject.subgraph
        subgraph = Listing(Graph(list(node.inputs), body.nodes, body.outputs))
        subgraph._contents = _Lister(subgraph._graph, ChainMap({}, self.known), self.numbers)
        call = PythonOp(node.subject, inputs, subgraph)
        self.append(call, [None] if node.several else node.outputs)
        if node.several:
            self.append(ListedNode("prim::TupleUnpack", call.outputs(), {}), node.outputs)


class Listing:
    """A recorded graph. Calling it with its inputs runs it, and gives its outputs."""

    def __init__(self, graph: Graph, executor: Callable[[Graph], Any] = Replay) -> None:
        self._graph, self._executor = graph, executor

    @cached_property
    def _contents(self) -> _Lister:
        return _Lister(self._graph, {}, count())

    @cached_property
    def _run(self) -> Callable[..., Sequence[Any]]:
        return self._executor(self._graph)

    def inputs(self) -> Items[ListedValue]:
        """The values that it takes."""
        return Items(self._contents.inputs)

    def nodes(self) -> Items[ListedNode]:
        """Its nodes, in the order in which they run."""
        return Items(self._contents.nodes)

    def outputs(self) -> Items[ListedValue]:
        """The values that it returns."""
        return Items(self._contents.outputs)

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        return self._run(*inputs)

    def __repr__(self) -> str:
        body = [line for node in self.nodes() for line in repr(node).splitlines()]
        body.append(f"return ({_names(self.outputs())})")
        return f"graph({', '.join(map(repr, self.inputs()))}):\n  " + "\n  ".join(body)


def format_programs(listing: Listing, *inputs: Any) -> str:
    """Run a graph on `inputs`, and give the optimised steps of each of its segments."""
    lines: list[str] = []

    def run(segment: Segment, *arguments: Tensor) -> Sequence[Tensor]:
        lines.extend(segment.listing(*arguments))
        return segment(*arguments)

    graph = Executor(listing._graph).graph
    for node in graph.nodes:
        if isinstance(node.subject, Segment):
            node.subject = partial(run, node.subject)
    Replay(graph)(*inputs)
    return "\n".join(lines)
