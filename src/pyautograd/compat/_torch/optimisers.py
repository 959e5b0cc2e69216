"""PyTorch's less common optimisers, which libraries wrap or list by name."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import pyautograd
from pyautograd import Tensor
from pyautograd._C.ops.pointwise.precision import widened
from pyautograd.optim._first_order import check_common_options, step_each
from pyautograd.optim._support import as_real, require_non_negative, wide_state_dtype
from pyautograd.optim.optimizer import Closure, Group, Optimizer, Params, check_options, state_dtype

_State = dict[str, Any]
_SWITCHES = {"foreach": None, "maximize": False, "differentiable": False, "capturable": False}


class _Elementwise(Optimizer):
    """A subclass lists its options in order, gives `_parts` or `_start`, and defines `_move`."""

    _options: ClassVar[Group]
    _parts: ClassVar[tuple[str, ...]]  # of the state, if all start at zero

    def __init__(self, params: Params, *values: Any, **named: Any) -> None:
        given = dict(zip(self._options, values, strict=False))
        known = _SWITCHES | self._options
        if len(values) > len(given) or not named.keys() <= known.keys() - given.keys():
            raise TypeError(f"{type(self).__name__} takes the options {', '.join(known)}.")
        super().__init__(params, known | given | named)

    def step(self, closure: Closure | None = None) -> Any:
        """Update the parameters once. If `closure` is given, call it first and return its loss."""
        return step_each(self, closure, None, _update)

    def _start(self, group: Group) -> dict[str, float]:
        """The first value of each part of the state that has the parameter's shape."""
        return dict.fromkeys(self._parts, 0)

    def _move(self, x: Tensor, g: Tensor, t: float, o: Group, s: _State, state: _State) -> None:
        """Take step `t` from `x` with gradient `g`, options `o` and those parts `s` of `state`."""
        raise NotImplementedError


def _update(optimizer: _Elementwise, param: Tensor, grad: Tensor, group: Group) -> None:
    state, lr, decay = optimizer.state[param], float(group["lr"]), group.get("weight_decay")
    grad = widened(grad)
    if "step" not in state:
        state["step"] = pyautograd.zeros((), dtype=pyautograd.float64, device="cpu")
        for name, value in optimizer._start(group).items():
            state[name] = pyautograd.empty_like(grad)
            as_real(state[name]).fill_(value)
    if decay and group.get("decoupled_weight_decay"):
        param.mul_(1 - lr * decay)
    elif decay:
        grad = grad.add(param, alpha=decay)
    parts = {name: as_real(state[name]) for name in optimizer._start(group)}
    count = state["step"].add_(1).item()
    optimizer._move(as_real(param), as_real(grad), count, group | {"lr": lr}, parts, state)


state_dtype.register(_Elementwise, wide_state_dtype)


@check_options.register
def _check_options(optimizer: _Elementwise, group: Group) -> None:
    check_common_options(optimizer, {"weight_decay": 0} | group)
    sizes = "eps lr_decay initial_accumulator_value momentum_decay".split()
    require_non_negative(group, *(name for name in sizes if name in group))
    if not all(0 <= beta < 1 for beta in group.get("betas", ())):
        raise ValueError(f"betas must be in [0, 1), but got {group['betas']}.")
    if not 0 <= group.get("rho", 0) <= 1:
        raise ValueError(f"rho must be in [0, 1], but got {group['rho']}.")
    if "etas" in group and not 0 < group["etas"][0] < 1 < group["etas"][1]:
        raise ValueError(f"etas must be positive and enclose 1, but got {group['etas']}.")


class Adagrad(_Elementwise):
    """Steps along the gradient over the root of the sum of its squares so far."""

    _options = {
        "lr": 1e-2,
        "lr_decay": 0,
        "weight_decay": 0,
        "initial_accumulator_value": 0,
        "eps": 1e-10,
    }

    def _start(self, group: Group) -> dict[str, float]:
        return {"sum": group["initial_accumulator_value"]}

    def _move(self, x: Tensor, g: Tensor, t: float, o: Group, s: _State, state: _State) -> None:
        rate = o["lr"] / (1 + (t - 1) * o["lr_decay"])
        x.sub_(g / (s["sum"].add_(g * g).sqrt() + o["eps"]), alpha=rate)


class Adadelta(_Elementwise):
    """Scales the gradient by the running size of the steps over that of the gradients."""

    _options = {"lr": 1.0, "rho": 0.9, "eps": 1e-6, "weight_decay": 0}
    _parts = ("square_avg", "acc_delta")

    def _move(self, x: Tensor, g: Tensor, t: float, o: Group, s: _State, state: _State) -> None:
        s["square_avg"].lerp_(g * g, 1 - o["rho"])
        change = g * ((s["acc_delta"] + o["eps"]) / (s["square_avg"] + o["eps"])).sqrt()
        s["acc_delta"].lerp_(change * change, 1 - o["rho"])
        x.sub_(change, alpha=o["lr"])


class Adamax(_Elementwise):
    """Adam with a decaying maximum in place of the root mean square."""

    _options = {"lr": 2e-3, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0}
    _parts = ("exp_avg", "exp_inf")

    def _move(self, x: Tensor, g: Tensor, t: float, o: Group, s: _State, state: _State) -> None:
        first, second = o["betas"]
        s["exp_inf"].mul_(second).clamp_(min=g.abs() + o["eps"])
        x.sub_(s["exp_avg"].lerp_(g, 1 - first) / s["exp_inf"], alpha=o["lr"] / (1 - first**t))


class NAdam(_Elementwise):
    """Adam with Nesterov's momentum, which grows on Dozat's schedule."""

    _options = Adamax._options | {"momentum_decay": 4e-3, "decoupled_weight_decay": False}
    _parts = ("exp_avg", "exp_avg_sq")

    def _move(self, x: Tensor, g: Tensor, t: float, o: Group, s: _State, state: _State) -> None:
        first, second = o["betas"]
        now, later = (first * (1 - 0.96 ** (n * o["momentum_decay"]) / 2) for n in (t, t + 1))
        product = state["mu_product"] = float(state.get("mu_product", 1)) * now
        ahead = s["exp_avg"].lerp_(g, 1 - first) * (later / (1 - product * later))
        spread = (s["exp_avg_sq"].lerp_(g * g, 1 - second) / (1 - second**t)).sqrt() + o["eps"]
        x.sub_(ahead.add_(g, alpha=(1 - now) / (1 - product)) / spread, alpha=o["lr"])


class RAdam(_Elementwise):
    """Adam that adapts its steps only as far as the variance of that estimate allows."""

    _options = Adamax._options | {"lr": 1e-3, "decoupled_weight_decay": False}
    _parts = ("exp_avg", "exp_avg_sq")

    def _move(self, x: Tensor, g: Tensor, t: float, o: Group, s: _State, state: _State) -> None:
        first, second = o["betas"]
        change = s["exp_avg"].lerp_(g, 1 - first) / (1 - first**t)
        s["exp_avg_sq"].lerp_(g * g, 1 - second)
        longest = 2 / (1 - second) - 1
        length = longest - 2 * t * second**t / (1 - second**t)
        if length > 5:
            trust = (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)
            change *= math.sqrt(trust * (1 - second**t)) / (s["exp_avg_sq"].sqrt() + o["eps"])
        x.sub_(change, alpha=o["lr"])


class Rprop(_Elementwise):
    """Steps by the gradient's sign, further while that holds and less far when it turns."""

    _options = {"lr": 1e-2, "etas": (0.5, 1.2), "step_sizes": (1e-6, 50)}

    def _start(self, group: Group) -> dict[str, float]:
        return {"prev": 0, "step_size": float(group["lr"])}

    def _move(self, x: Tensor, g: Tensor, t: float, o: Group, s: _State, state: _State) -> None:
        trend, sizes = g * s["prev"], s["step_size"]
        factors = pyautograd.ones_like(g).masked_fill_(trend < 0, o["etas"][0])
        sizes.mul_(factors.masked_fill_(trend > 0, o["etas"][1])).clamp_(*o["step_sizes"])
        x.sub_(s["prev"].copy_(g).masked_fill_(trend < 0, 0).sign() * sizes)


NAMES = {"optim": {cls.__name__: cls for cls in _Elementwise.__subclasses__()}}
for _class in NAMES["optim"].values():
    _class.__module__ = "torch.optim"  # by which pickles name it
