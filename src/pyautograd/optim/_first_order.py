"""The step of an optimiser that updates each parameter from its own gradient alone."""

from __future__ import annotations

from typing import Any

from pyautograd import Tensor, enable_grad, no_grad
from pyautograd.optim._support import require_non_negative
from pyautograd.optim.optimizer import Closure, Group, Optimizer


class FirstOrder(Optimizer):
    """Calls `_update` for each parameter that has a gradient."""

    def _check_options(self, group: Group) -> None:
        require_non_negative(group, "lr", "weight_decay")
        for option in ("differentiable", "capturable"):
            if group.get(option):
                raise NotImplementedError(f"{type(self).__name__} does not support {option}=True.")

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        raise NotImplementedError

    def step(self, closure: Closure | None = None) -> Any:
        """Update the parameters once. If `closure` is given, call it first and return its loss."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        with no_grad():
            for group in self.param_groups:
                for param in group["params"]:
                    grad = param.grad
                    if grad is not None:
                        self._update(param, -grad if group["maximize"] else grad, group)
        return loss
