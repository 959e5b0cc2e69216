"""Gradient descent with momentum."""

from __future__ import annotations

from typing import Any

from pyautograd import Tensor
from pyautograd._C.ops.optim import SGDUpdate
from pyautograd.optim._first_order import check_common_options, step_each
from pyautograd.optim._support import require_non_negative
from pyautograd.optim.optimizer import Closure, Group, Optimizer, Params, check_options

__all__ = ["SGD"]


class SGD(Optimizer):
    """Stochastic gradient descent, with optional heavy-ball or Nesterov momentum.

    `foreach` and `fused` choose between equivalent implementations in PyTorch; there is one here.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def step(self, closure: Closure | None = None) -> Any:
        """Update the parameters once. If `closure` is given, call it first and return its loss."""
        return step_each(self, closure, SGDUpdate(), _update)


@check_options.register
def _check_options(optimizer: SGD, group: Group) -> None:
    check_common_options(optimizer, group)
    require_non_negative(group, "momentum")
    if group["nesterov"] and (not group["momentum"] or group["dampening"]):
        raise ValueError("nesterov needs a positive momentum and no dampening.")


def _update(optimizer: Optimizer, param: Tensor, grad: Tensor, group: Group) -> None:
    if group["weight_decay"]:
        grad = grad.add(param, alpha=group["weight_decay"])
    if momentum := group["momentum"]:
        state = optimizer.state[param]
        velocity = state.get("momentum_buffer")
        if velocity is None:
            velocity = state["momentum_buffer"] = grad.detach().clone()
        else:
            velocity.mul_(momentum).add_(grad, alpha=1 - group["dampening"])
        grad = grad.add(velocity, alpha=momentum) if group["nesterov"] else velocity
    param.sub_(grad, alpha=float(group["lr"]))
