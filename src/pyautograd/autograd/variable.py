"""`Variable`, the old name for a tensor that takes part in a graph."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from pyautograd._C import callbacks
from pyautograd._C.graph.tensor import Tensor
from pyautograd.autograd.engine import queue_callback


class _VariableMeta(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor)


class Variable(metaclass=_VariableMeta):
    """`Variable(data, requires_grad)` is a new leaf over the memory of the tensor `data`."""

    _execution_engine = SimpleNamespace(
        queue_callback=queue_callback,
        is_checkpoint_valid=lambda: callbacks.introspection._is_checkpoint_valid(),
    )

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = False) -> Any:
        if data is None:
            data = Tensor()
        if not isinstance(data, Tensor):
            raise TypeError(f"Variable data has to be a tensor, but got {type(data).__name__}")
        return data.detach().requires_grad_(requires_grad)


def reinforce(self: Tensor, reward: Any) -> None:
    """Give the reward for this sample to the `legacy.StochasticFunction` that drew it."""
    anchor = getattr(self, "_stochastic_anchor", None)
    if anchor is None:
        raise RuntimeError(
            "reinforce() can be called only on the recorded output of a legacy.StochasticFunction"
        )
    anchor.grad_fn._reinforce(reward)


# The members that `pyautograd.legacy` gives meaning to.
Tensor.reinforce = reinforce  # type: ignore[method-assign]
Tensor.volatile = False
