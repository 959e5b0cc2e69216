"""One hook on the gradients of several tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal
from weakref import WeakKeyDictionary, WeakSet, ref

from pyautograd._C.api.internals import gradient_edge
from pyautograd._C.engine.task import GraphTask, current_task
from pyautograd._C.graph.hooks import RemovableHandle
from pyautograd._C.graph.tensor import Tensor

# The ids of the nodes that each pass reaches. The pass keeps those nodes alive.
_reached: WeakKeyDictionary[GraphTask, frozenset[int]] = WeakKeyDictionary()


def _this_pass() -> GraphTask:
    task = current_task()
    if task is None:
        raise RuntimeError("a multi-grad hook can run only during a backward pass")
    return task


class _Place:
    """Where a gradient arrives. Held weakly, since that place owns the hook that owns this."""

    def __init__(self, tensor: Tensor, hook: Callable[..., None]) -> None:
        self._leaf = ref(tensor) if tensor.is_leaf else None
        # A node takes no weak references, but it lives as long as its hook does.
        self._node_id, self._hook = id(tensor.grad_fn), ref(hook)

    def is_reached_by(self, task: GraphTask) -> bool:
        if self._hook() is None:
            return False
        if self._leaf is None:
            if task not in _reached:
                _reached[task] = frozenset(map(id, task.nodes()))
            return self._node_id in _reached[task]
        leaf = self._leaf()
        edge = None if leaf is None else gradient_edge(leaf)
        return edge is not None and task.will_execute(edge[0])


class _All:
    """Collects the gradients of each pass, and calls `fn` when no more are to come."""

    def __init__(self, fn: Callable[[Any], object]) -> None:
        self._fn = fn
        self._places: list[_Place] = []
        self._passes: WeakKeyDictionary[GraphTask, tuple[set[int], list[Tensor | None]]]
        self._passes = WeakKeyDictionary()

    def watch(self, tensor: Tensor) -> RemovableHandle:
        hook = partial(self._arrive, len(self._places))
        self._places.append(_Place(tensor, hook))
        return tensor.register_hook(hook)

    def _arrive(self, position: int, grad: Tensor | None) -> None:
        task = _this_pass()
        if task not in self._passes:
            coming = {i for i, place in enumerate(self._places) if place.is_reached_by(task)}
            self._passes[task] = coming, [None] * len(self._places)
        coming, grads = self._passes[task]
        if position in coming:
            coming.remove(position)
            grads[position] = grad
            if not coming:
                self._passes[task] = coming, []
                self._fn(grads)


class _First:
    """Calls `fn` with the first gradient of each pass."""

    def __init__(self, fn: Callable[[Any], object]) -> None:
        self._fn = fn
        self._served: WeakSet[GraphTask] = WeakSet()

    def watch(self, tensor: Tensor) -> RemovableHandle:
        return tensor.register_hook(self._arrive)

    def _arrive(self, grad: Tensor | None) -> None:
        task = _this_pass()
        if grad is not None and task not in self._served:
            self._served.add(task)
            self._fn(grad)


class _Handles:
    """Removes several hooks, on `remove()` or at the end of a `with` block."""

    def __init__(self, handles: list[RemovableHandle]) -> None:
        self.handles = tuple(handles)

    def remove(self) -> None:
        for handle in self.handles:
            handle.remove()

    def __enter__(self) -> _Handles:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


def register_multi_grad_hook(
    tensors: Sequence[Tensor], fn: Callable[[Any], object], *, mode: Literal["all", "any"] = "all"
) -> _Handles:
    """Call `fn` once in each backward pass that reaches any of `tensors`. Returns a handle.

    In mode "all" it gets a list of their gradients, with None for those that the pass does not
    reach, as soon as they are known. In mode "any" it gets the first gradient to arrive.
    """
    if mode not in ("all", "any"):
        raise ValueError(f"Expects mode to be one of ('all', 'any') but got {mode}")
    if not callable(fn):
        raise TypeError(f"a hook must be callable, but got {type(fn).__name__}")
    tensors = list(tensors)
    for position, tensor in enumerate(tensors):
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"register_multi_grad_hook takes tensors, but item {position} is of type "
                f"{type(tensor).__name__}"
            )
        if mode == "all" and not tensor.requires_grad:
            raise RuntimeError(f"register_multi_grad_hook: tensor {position} does not require grad")
    hook = _All(fn) if mode == "all" else _First(fn)
    return _Handles([hook.watch(tensor) for tensor in tensors if tensor.requires_grad])
