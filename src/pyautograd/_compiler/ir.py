"""The graph IR: a record of what a piece of Python did to tensors.

A graph is imperative, like the code that it came from: a view's value shares memory with its
source, and a write changes every value that shares the target's `storage`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.program.access import DYNAMIC, describe
from pyautograd._ops.manipulation import REPEATED_INDICES

_NO_TENSOR: tuple[Any, Any, bool, Any, int, int] = (None, None, False, None, -1, 0)


class Value:
    """A tensor as it was when first seen, or, with no `dtype`, any other object.

    | origin | what it is |
    | --- | --- |
    | "input" | one of the graph's inputs |
    | "result" | an output of `node` |
    | "number" | a Python number, as the operand `tensor` |
    | "captured" | `tensor`, which comes from outside and is read anew by each run |
    """

    __slots__ = "dtype layout node offset origin requires_grad shape storage tensor".split()

    def __init__(self, example: object, origin: str, node: Operation | None = None) -> None:
        self.origin = origin
        self.node = node
        self.tensor: Any = example if origin in ("number", "captured") else None
        facts = describe(example) if isinstance(example, Tensor) else _NO_TENSOR
        self.shape, self.dtype, self.requires_grad, self.layout, self.storage, self.offset = facts

    def __repr__(self) -> str:
        return "object" if self.dtype is None else f"{self.dtype}{list(self.shape)}"


@dataclass(eq=False, repr=False, slots=True)
class Operation:
    """One node of a graph.

    | kind | subject | params | inputs | outputs |
    | --- | --- | --- | --- | --- |
    | "op" | the `Op` | its params | operands | results |
    | "write" | | whether the target may take the source's node | target, source | |
    | "constant" | a tensor, of which each run gets a copy | | | the copy |
    | "read" | a copy of the values that Python saw | the method, such as "item" | tensor | |
    | "function" | a `FunctionCall` | | tensor arguments | one for each returned object |
    | "hook" | the hook | | tensor | |
    | "requires_grad" | | the new setting | tensor | |
    | "block" | a `Block` of operators and writes | | what it uses | what others use |
    | "call" | any callable | its printed kind, and backward nodes' names | arguments | results |

    `inplace_target` has the positions of the operands that an in-place operator is about to
    overwrite. `results_overwritten` says that an array later overwrites a result (see
    Note [Snapshots]). `several` says whether an operator or a call returns a tuple.
    """

    kind: str
    subject: Any
    inputs: Sequence[Value]
    params: Any = None
    grad_enabled: bool = True
    outputs: Sequence[Value] = ()
    inplace_target: tuple[int, ...] = ()
    results_overwritten: bool = False
    several: bool = False

    def is_view(self) -> bool:
        """Whether this is an operator whose results share the memory of its first operand."""
        return (
            self.kind == "op"
            and len(self.inputs) == 1
            and len(self.outputs) > 0
            and self.outputs[0].storage == self.inputs[0].storage
        )

    def is_dynamic(self) -> bool:
        """Whether this is an operator whose result has a shape that the values decide."""
        if self.kind != "op":
            return False
        # repeat_interleave lacks the trait, since vmap can batch it when it is told the size.
        unsized = self.subject is REPEATED_INDICES and self.params is None
        return unsized or bool(self.subject.traits & DYNAMIC)

    def written_storages(self) -> list[int]:
        """The storages that running it changes."""
        if self.kind == "write":
            return [self.inputs[0].storage]
        if self.kind == "block":
            return list(self.subject.written)
        if self.kind != "function":
            return []
        dirty = [self.inputs[position].storage for position in self.subject.dirty]
        return [*self.subject.subgraph.written_storages(), *dirty]

    def is_guard(self) -> bool:
        """Whether the nodes after this one hold only for some values of its operand."""
        return self.kind == "read" or self.is_dynamic()

    def returns_objects(self) -> bool:
        """Whether this is a Function that returned something other than tensors and None."""
        return self.kind == "function" and any(
            value.dtype is None and value.tensor is not None
            for value in self.subject.subgraph.outputs
        )

    def __repr__(self) -> str:
        return f"<{self.subject.name if self.kind == 'op' else self.kind} node>"


@dataclass(eq=False)
class FunctionCall:
    """One application of a custom Function."""

    cls: Any  # None for a Function that has no class to apply again, such as a legacy one
    name: str
    arguments: tuple[Any, ...]  # with None in place of each tensor
    tensor_positions: tuple[int, ...]
    keywords: tuple[str, ...] | None  # the names of the last arguments
    # What forward did. It uses the outer graph's values directly, and has no inputs of its own.
    subgraph: Graph
    dirty: tuple[int, ...] = ()  # the positions among the node's inputs of those marked dirty


@dataclass(eq=False, repr=False)
class Graph:
    """Nodes in the order in which they ran."""

    inputs: list[Value] = field(default_factory=list)
    nodes: list[Operation] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    omissions: list[str] = field(default_factory=list)  # what the nodes do not reproduce

    def walk(self) -> Iterator[Operation]:
        """Every node, followed by those of its subgraph."""
        for node in self.nodes:
            yield node
            if node.kind == "function":
                yield from node.subject.subgraph.walk()

    def size(self) -> int:
        """The number of nodes, counting each operator of a block."""
        return sum(len(node.subject) if node.kind == "block" else 1 for node in self.nodes)

    def written_storages(self) -> set[int]:
        """The storages that running it changes."""
        return {storage for node in self.nodes for storage in node.written_storages()}

    def has_tensor_subscripts(self) -> bool:
        """Whether a tensor served as a Python index, as `i` does in `x[:i]` and `range(i)`."""
        return any(node.kind == "read" and node.params == "index" for node in self.nodes)

    def enables_grad(self) -> bool:
        """Whether any operator, write or Function was recorded with gradients on."""
        kinds = ("op", "write", "function", "block")
        return any(node.grad_enabled and node.kind in kinds for node in self.nodes)
