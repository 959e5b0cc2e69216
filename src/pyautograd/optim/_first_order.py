"""The step of an optimiser that updates each parameter from its own gradient alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyautograd import Tensor, enable_grad, no_grad
from pyautograd._C.ops.optim import Update
from pyautograd.optim._support import require_non_negative
from pyautograd.optim.optimizer import Closure, Group, Optimizer


def check_common_options(optimizer: Optimizer, group: Group) -> None:
    """Refuse a group whose options no such optimiser can use."""
    require_non_negative(group, "lr", "weight_decay")
    for option in ("differentiable", "capturable"):
        if group.get(option):
            raise NotImplementedError(f"{type(optimizer).__name__} does not support {option}=True.")


def step_each(
    optimizer: Optimizer,
    closure: Closure | None,
    fused: Update | None,
    update: Callable[[Any, Tensor, Tensor, Group], None],
) -> Any:
    """Update each parameter that has a gradient: by `fused` if it can, and else by `update`."""
    loss = None
    if closure is not None:
        with enable_grad():
            loss = closure()
    with no_grad():
        for group in optimizer.param_groups:
            params = group["params"] if fused is None else fused.remaining(group, optimizer.state)
            for param in params:
                grad = param.grad
                if grad is not None:
                    update(optimizer, param, -grad if group["maximize"] else grad, group)
    return loss
