"""Tools on the recorded graph: its nodes and edges, and hooks on what it saves and computes."""

from __future__ import annotations

from collections.abc import Iterable

from pyautograd._C.api import internals
from pyautograd._C.graph.edge import GradientEdge
from pyautograd._C.graph.node import Node
from pyautograd._C.graph.tensor import Tensor
from pyautograd._public import publish
from pyautograd.autograd._multi_grad_hooks import register_multi_grad_hook
from pyautograd.autograd._saved_hooks import (
    allow_mutation_on_saved_tensors,
    disable_saved_tensors_hooks,
    save_on_cpu,
    saved_tensors_hooks,
)

__all__ = [
    "GradientEdge",
    "Node",
    "allow_mutation_on_saved_tensors",
    "disable_saved_tensors_hooks",
    "get_gradient_edge",
    "increment_version",
    "register_multi_grad_hook",
    "save_on_cpu",
    "saved_tensors_hooks",
]
publish(__name__)


def get_gradient_edge(tensor: Tensor) -> GradientEdge:
    """Where the gradient of the tensor's present value arrives, for `grad` and `backward`."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"get_gradient_edge takes a Tensor, but got {type(tensor).__name__}")
    edge = internals.gradient_edge(tensor)
    if edge is None:
        raise RuntimeError("a tensor that does not require grad has no gradient edge")
    return GradientEdge(*edge)


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Report a change that autograd could not see, such as one made through NumPy."""
    several = isinstance(tensor, Iterable) and not isinstance(tensor, Tensor)
    tensors = list(tensor) if several else [tensor]
    for position, each in enumerate(tensors):
        if not isinstance(each, Tensor):
            raise RuntimeError(
                f"increment_version takes a tensor or an iterable of them, but item {position} is "
                f"of type {type(each).__name__}"
            )
    for each in tensors:
        internals.increment_version(each)
