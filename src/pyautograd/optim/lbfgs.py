"""Limited-memory BFGS."""

from __future__ import annotations

from typing import Any

import pyautograd
from pyautograd import Tensor, enable_grad, no_grad
from pyautograd._C.ops.pointwise.precision import widened
from pyautograd.optim._line_search import Trial, strong_wolfe
from pyautograd.optim._support import as_real, require_non_negative, wide_state_dtype
from pyautograd.optim.optimizer import Closure, Group, Optimizer, Params, check_options, state_dtype

__all__ = ["LBFGS"]

_LEAST_CURVATURE = 1e-10  # a step that shows less would make the Hessian estimate indefinite


def _dot(a: Tensor, b: Tensor) -> float:
    return float(a.dot(b))


def _largest(vector: Tensor) -> float:
    return float(vector.abs().max())


class _Objective:
    """The closure as a function of all the parameters, laid end to end in one real vector."""

    def __init__(self, params: list[Tensor], closure: Closure) -> None:
        self._params = params
        self._closure = closure
        self.evaluations = 0

    def evaluate(self) -> tuple[Any, float, Tensor]:
        """Return what the closure returns, that loss as a float, and the gradient."""
        with enable_grad():
            result = self._closure()
        self.evaluations += 1
        grads = [pyautograd.zeros_like(p) if p.grad is None else p.grad for p in self._params]
        flat = pyautograd.cat([as_real(grad).reshape(-1) for grad in grads])
        return result, float(result), widened(flat)

    def move(self, direction: Tensor, step: float) -> None:
        params = [as_real(param) for param in self._params]
        pieces = direction.split([param.numel() for param in params])
        for param, piece in zip(params, pieces, strict=True):
            param.add_(piece.view(param.shape), alpha=step)

    def search(
        self, direction: Tensor, start: Trial, step: float, budget: int, insist: bool
    ) -> Trial:
        """Run the line search, and leave the parameters where they were."""
        origin = [param.clone() for param in self._params]

        def try_step(step: float) -> Trial:
            try:
                self.move(direction, step)
                _, loss, grad = self.evaluate()
            finally:
                for param, value in zip(self._params, origin, strict=True):
                    param.copy_(value)
            return Trial(step, loss, grad, _dot(grad, direction))

        return strong_wolfe(try_step, start, step, _largest(direction), budget, insist)


def _remember(state: dict[str, Any], grad: Tensor, history_size: int) -> None:
    """Add the last move, and the change of gradient that it caused, to the history."""
    change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
    curvature = _dot(change, move)
    if curvature > _LEAST_CURVATURE:
        for key, item in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
            state[key] = [*state[key], item][-history_size:]
        state["H_diag"] = curvature / _dot(change, change)


def _descent_direction(state: dict[str, Any], grad: Tensor) -> Tensor:
    """Multiply -grad by the inverse Hessian that the history implies: the two-loop recursion."""
    history = list(zip(state["old_dirs"], state["old_stps"], state["ro"], strict=True))
    direction, weights = -grad, []
    for change, move, inverse_curvature in reversed(history):
        weights.append(_dot(move, direction) * inverse_curvature)
        direction.sub_(change, alpha=weights[-1])
    direction.mul_(state["H_diag"])
    for change, move, inverse_curvature in history:
        direction.add_(move, alpha=weights.pop() - _dot(change, direction) * inverse_curvature)
    return direction


class LBFGS(Optimizer):
    """A quasi-Newton method for smooth losses without noise. It takes one group of parameters.

    One `step` runs up to `max_iter` iterations and about `max_eval` evaluations. It stops early
    once the gradient is within `tolerance_grad`, or the loss or the parameters change by less than
    `tolerance_change`. Without `line_search_fn="strong_wolfe"`, every move has length `lr`.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: Group) -> None:
        """Add the one group of parameters."""
        if self.param_groups:
            raise ValueError("LBFGS moves all parameters as one vector, so it takes one group.")
        super().add_param_group(param_group)

    @no_grad()
    def step(self, closure: Closure | None = None) -> Any:
        """Iterate, and return the loss from before the first move.

        `closure` clears the gradients, computes the loss, calls `backward` and returns the loss.
        """
        if closure is None:
            raise TypeError("LBFGS.step needs a closure, since it evaluates the loss many times.")
        (group,) = self.param_groups
        state = self.state[group["params"][0]]
        if not state:
            state.update(func_evals=0, n_iter=0, old_dirs=[], old_stps=[], ro=[], H_diag=1.0)
        objective = _Objective(group["params"], closure)
        first_result, loss, grad = objective.evaluate()
        if not _largest(grad) <= group["tolerance_grad"]:
            _iterate(objective, loss, grad, group, state)
        state["func_evals"] += objective.evaluations
        return first_result


state_dtype.register(LBFGS, wide_state_dtype)


@check_options.register
def _check_options(optimizer: LBFGS, group: Group) -> None:
    require_non_negative(group, "lr")
    if group["history_size"] < 1:
        raise ValueError(f"history_size must be positive, but got {group['history_size']}.")
    if group["line_search_fn"] not in (None, "strong_wolfe"):
        raise RuntimeError(
            f"line_search_fn must be None or 'strong_wolfe', not {group['line_search_fn']!r}."
        )


def _iterate(
    objective: _Objective, loss: float, grad: Tensor, group: Group, state: dict[str, Any]
) -> None:
    tolerance = group["tolerance_change"]
    for iteration in range(1, group["max_iter"] + 1):
        step, was_stuck = float(group["lr"]), state.get("t") == 0
        if state["n_iter"]:
            _remember(state, grad, group["history_size"])
        else:  # Nothing is known of the problem's scale yet.
            step *= min(1.0, 1 / float(grad.abs().sum()))
        direction = _descent_direction(state, grad)
        state.update(n_iter=state["n_iter"] + 1, d=direction, t=step, prev_flat_grad=grad)
        start = Trial(0.0, loss, grad, _dot(grad, direction))
        if start.slope > -tolerance:
            return

        if group["line_search_fn"] is None:
            objective.move(direction, step)
            if iteration == group["max_iter"]:
                return
            _, loss, grad = objective.evaluate()
        else:
            budget = group["max_eval"] - objective.evaluations
            # A search that ends where it began would be repeated for ever.
            insist = was_stuck or budget <= 0
            step, loss, grad, _ = objective.search(direction, start, step, budget, insist)
            objective.move(direction, step)
            state["t"] = step

        if (
            objective.evaluations >= group["max_eval"]
            or _largest(grad) <= group["tolerance_grad"]
            or _largest(direction) * step <= tolerance
            or abs(loss - start.loss) < tolerance
        ):
            return
