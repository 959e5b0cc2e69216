"""The classes of the built-in nodes, by name, and two Functions for testing a backward."""

from __future__ import annotations

from typing import Any, NoReturn

from pyautograd._C import callbacks
from pyautograd._C.dispatch.op import REGISTRY, node_type
from pyautograd._C.graph.history import AccumulateGrad
from pyautograd._C.graph.tensor import Tensor

__all__ = ["AccumulateGrad", "DelayedError", "UndefinedGrad"]


def __getattr__(name: str) -> type:
    if not any(op.node_name == name for op in REGISTRY.values()):
        raise AttributeError(f"no built-in node is named {name!r}")
    return node_type(name)


class _UndefinedGrad(callbacks.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return tensor.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> None:
        return None


class UndefinedGrad:
    """Calling an instance copies a tensor, and gives that tensor None as its gradient."""

    def __call__(self, tensor: Tensor) -> Tensor:
        return _UndefinedGrad.apply(tensor)


class _DelayedError(callbacks.Function):
    @staticmethod
    def forward(ctx: Any, message: str, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.message = message
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> NoReturn:
        raise RuntimeError(ctx.message)


class DelayedError:
    """Calling an instance passes tensors through; backward raises `RuntimeError(message)`."""

    def __init__(self, message: str | bytes, num_inputs: int) -> None:
        self.message = message.decode() if isinstance(message, bytes) else message
        self.num_inputs = num_inputs

    def __call__(self, *tensors: Tensor) -> Any:
        if len(tensors) != self.num_inputs:
            raise TypeError(f"expected {self.num_inputs} arguments, got {len(tensors)}")
        outputs = _DelayedError.apply(self.message, *tensors)
        return outputs[0] if len(outputs) == 1 else outputs
