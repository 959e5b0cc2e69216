"""Adam, and its variant with decoupled weight decay."""

from __future__ import annotations

import math
from typing import Any

import pyautograd
from pyautograd import Tensor
from pyautograd._C.ops.optim import AdamUpdate
from pyautograd._C.ops.pointwise.precision import widened
from pyautograd.optim._first_order import check_common_options, step_each
from pyautograd.optim._support import as_real, require_non_negative, wide_state_dtype
from pyautograd.optim.optimizer import Closure, Group, Optimizer, Params, check_options, state_dtype

__all__ = ["Adam", "AdamW"]


class Adam(Optimizer):
    """Steps along the gradient's running mean, scaled by its running root mean square.

    `amsgrad` scales by the largest mean square so far. `foreach` and `fused` choose between
    equivalent implementations in PyTorch; there is one here.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def step(self, closure: Closure | None = None) -> Any:
        """Update the parameters once. If `closure` is given, call it first and return its loss."""
        return step_each(self, closure, AdamUpdate(), _update)


class AdamW(Adam):
    """Adam in which `weight_decay` shrinks the parameters directly, outside the running means."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )


state_dtype.register(Adam, wide_state_dtype)


@check_options.register
def _check_options(optimizer: Adam, group: Group) -> None:
    check_common_options(optimizer, group)
    require_non_negative(group, "eps")
    if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
        raise ValueError(f"betas must be two numbers in [0, 1), but got {group['betas']}.")


def _update(optimizer: Optimizer, param: Tensor, grad: Tensor, group: Group) -> None:
    state, grad = optimizer.state[param], widened(grad)
    if not state:
        state["step"] = pyautograd.zeros((), dtype=pyautograd.float64, device="cpu")
        for moment in ["exp_avg", "exp_avg_sq"] + ["max_exp_avg_sq"] * group["amsgrad"]:
            state[moment] = pyautograd.zeros_like(param, dtype=grad.dtype)
    step = state["step"].add_(1).item()
    lr, (beta1, beta2) = float(group["lr"]), map(float, group["betas"])
    if decay := group["weight_decay"]:
        if group["decoupled_weight_decay"]:
            param.mul_(1 - lr * decay)
        else:
            grad = grad.add(param, alpha=decay)

    grad = as_real(grad)
    mean = as_real(state["exp_avg"]).mul_(beta1).add_(grad, alpha=1 - beta1)
    mean_square = as_real(state["exp_avg_sq"]).mul_(beta2).add_(grad * (1 - beta2) * grad)
    if group["amsgrad"]:
        largest = as_real(state["max_exp_avg_sq"])
        mean_square = largest.copy_(largest.maximum(mean_square))
    scale = mean_square.sqrt().div_(math.sqrt(1 - beta2**step)).add_(group["eps"])
    as_real(param).sub_(mean / scale, alpha=lr / (1 - beta1**step))
