"""RMSprop."""

from __future__ import annotations

from typing import Any

import pyautograd
from pyautograd import Tensor
from pyautograd._C.ops.optim import RMSpropUpdate
from pyautograd._C.ops.pointwise.precision import widened
from pyautograd.optim._first_order import check_common_options, step_each
from pyautograd.optim._support import as_real, require_non_negative, wide_state_dtype
from pyautograd.optim.optimizer import Closure, Group, Optimizer, Params, check_options, state_dtype

__all__ = ["RMSprop"]


class RMSprop(Optimizer):
    """Steps along the gradient over its running root mean square or, if `centered`, deviation."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "centered": centered,
            "weight_decay": weight_decay,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def step(self, closure: Closure | None = None) -> Any:
        """Update the parameters once. If `closure` is given, call it first and return its loss."""
        return step_each(self, closure, RMSpropUpdate(), _update)


state_dtype.register(RMSprop, wide_state_dtype)


@check_options.register
def _check_options(optimizer: RMSprop, group: Group) -> None:
    check_common_options(optimizer, group)
    require_non_negative(group, "alpha", "eps", "momentum")


def _update(optimizer: Optimizer, param: Tensor, grad: Tensor, group: Group) -> None:
    state, grad, alpha = optimizer.state[param], widened(grad), group["alpha"]
    dtype = grad.dtype

    def running(name: str) -> Tensor:
        if name not in state:
            state[name] = pyautograd.zeros_like(param, dtype=dtype)
        return as_real(state[name])

    if "step" not in state:
        state["step"] = pyautograd.zeros((), dtype=pyautograd.float64, device="cpu")
    state["step"] += 1
    if group["weight_decay"]:
        grad = grad.add(param, alpha=group["weight_decay"])
    grad = as_real(grad)
    spread = running("square_avg").mul_(alpha).add_(grad * (1 - alpha) * grad)
    if group["centered"]:
        mean = running("grad_avg").mul_(alpha).add_(grad, alpha=1 - alpha)
        spread = (spread - mean * mean).clamp_(min=0)  # rounding can take it below zero
    change = grad / spread.sqrt().add_(group["eps"])
    if group["momentum"]:
        change = running("momentum_buffer").mul_(group["momentum"]).add_(change)
    as_real(param).sub_(change, alpha=float(group["lr"]))
