"""The baseline's graph, its backward pass and its custom Functions."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Sequence
from typing import Any

_clock = itertools.count()


class Node:
    """One recorded step. The base class is a leaf, which collects its gradient."""

    __slots__ = ("grad", "hooks", "parents", "priority", "shape")

    def __init__(self, parents: Sequence[Node | None], shape: tuple[int, ...]) -> None:
        self.parents = parents
        self.shape = shape
        self.priority = -next(_clock)  # the latest node runs first
        self.hooks: tuple[Callable[[Any], Any], ...] = ()
        self.grad: Any = None

    def pull(self, grad: Any, wrap: type[Variable], create_graph: bool) -> Sequence[Any]:
        """Give each parent's gradient: tensors if `create_graph`, and bare arrays otherwise."""
        self.grad = grad if self.grad is None else self.grad + grad
        return ()


class Variable:
    """An array and the node that made it. `Tensor` adds the operators."""

    __slots__ = ("data", "node")

    def __init__(self, data: Any, node: Node | None = None) -> None:
        self.data = data
        self.node = node

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def grad(self) -> Any:
        return self.node and self.node.grad

    @grad.setter
    def grad(self, value: Any) -> None:
        self._recorded().grad = value

    def requires_grad_(self) -> Variable:
        self.node = Node((), self.shape)
        return self

    def register_hook(self, hook: Callable[[Any], Any]) -> None:
        self._recorded().hooks += (hook,)

    def backward(self) -> None:
        _run(self, create_graph=False)

    def _recorded(self) -> Node:
        if self.node is None:
            raise RuntimeError("this tensor does not require grad")
        return self.node


def grad(output: Variable, input: Variable, create_graph: bool = False) -> tuple[Any]:
    """The gradient of a scalar with respect to one tensor."""
    return (_run(output, create_graph, target=input.node),)


def _run(output: Variable, create_graph: bool, target: Node | None = None) -> Any:
    wrap, root = type(output), output._recorded()
    seed = output.data.dtype.type(1)
    pending = {root: wrap(seed) if create_graph else seed}
    queue = [(root.priority, root)]
    while queue:
        node = heapq.heappop(queue)[1]
        total = pending.pop(node)
        for hook in node.hooks:
            replacement = hook(total if create_graph else wrap(total))
            if replacement is not None:
                total = replacement if create_graph else replacement.data
        if node is target:
            return total
        if target is not None and not node.parents:
            continue
        for parent, part in zip(node.parents, node.pull(total, wrap, create_graph), strict=True):
            if parent is None:
                continue
            if part.shape != parent.shape:
                part = _unbroadcast(part, parent.shape)
            if parent in pending:
                pending[parent] = pending[parent] + part
            else:
                pending[parent] = part
                heapq.heappush(queue, (parent.priority, parent))
    return None


def _unbroadcast(grad: Any, shape: tuple[int, ...]) -> Any:
    padded = (1,) * (len(grad.shape) - len(shape)) + shape
    return grad.sum(tuple(axis for axis, size in enumerate(padded) if size == 1)).reshape(shape)


class Context(Node):
    """The node of a custom Function, which is also its `ctx`."""

    function: type[Function]

    def save_for_backward(self, *tensors: Variable) -> None:
        self.saved_tensors = tensors

    def pull(self, grad: Any, wrap: type[Variable], create_graph: bool) -> Sequence[Any]:
        if create_graph:
            raise NotImplementedError("the baseline differentiates a Function only once")
        parts = self.function.backward(self, wrap(grad))
        return [part.data for part in parts] if type(parts) is tuple else [parts.data]


class Function:
    """A custom operator from tensors to one tensor, with static `forward` and `backward`."""

    forward: Callable[..., Variable]
    backward: Callable[..., Any]

    @classmethod
    def apply(cls, *inputs: Variable) -> Variable:
        ctx = Context([x.node for x in inputs], ())
        ctx.function = cls
        output = cls.forward(ctx, *[type(x)(x.data) for x in inputs])
        ctx.shape = output.shape
        return type(output)(output.data, ctx if any(ctx.parents) else None)
