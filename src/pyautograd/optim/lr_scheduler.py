"""Schedules that change an optimiser's learning rates. Call `step` after the optimiser's.

Most multiply the rate that they find, so they compose with each other and with changes by hand.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any

from pyautograd.optim.optimizer import Optimizer

__all__ = """
    ChainedScheduler ConstantLR CosineAnnealingLR CosineAnnealingWarmRestarts CyclicLR
    ExponentialLR LambdaLR LinearLR LRScheduler MultiplicativeLR MultiStepLR OneCycleLR PolynomialLR
    ReduceLROnPlateau SequentialLR StepLR
""".split()

_Factor = Callable[[int], float]
_CODE = (FunctionType, type)  # callables that have no state to save


class LRScheduler:
    """Base class of schedules. A subclass defines `get_lr`, from `last_epoch` and `base_lrs`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"A scheduler needs an Optimizer, not {type(optimizer).__name__}.")
        groups = optimizer.param_groups
        if last_epoch != -1 and not all("initial_lr" in group for group in groups):
            raise KeyError("To resume at last_epoch, each parameter group needs an 'initial_lr'.")
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self.base_lrs = [group.setdefault("initial_lr", float(group["lr"])) for group in groups]
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def get_lr(self) -> list[float]:
        """Compute each group's rate for `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} defines no get_lr.")

    def get_last_lr(self) -> list[float]:
        """Return the rates that the last step set."""
        return self._last_lr

    def step(self) -> None:
        """Move on by one epoch."""
        self._step_count += 1
        self.last_epoch += 1
        _set_rates(self, self.get_lr())

    def state_dict(self) -> dict[str, Any]:
        """Return all that `load_state_dict` needs, without the optimiser and without functions."""
        return {key: _saved(value) for key, value in vars(self).items() if key != "optimizer"}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from what `state_dict` returned."""
        for key, value in state_dict.items():
            setattr(self, key, _restored(vars(self).get(key), value))

    _last_lr: list[float]


_LRScheduler = LRScheduler  # the name that older programs subclass


def _saved(value: Any) -> Any:
    if isinstance(value, LRScheduler):
        return value.state_dict()
    if isinstance(value, (list, tuple)):
        return list(map(_saved, value))
    if callable(value):
        return None if isinstance(value, _CODE) else dict(getattr(value, "__dict__", {}))
    return dict(value) if isinstance(value, Counter) else value


def _restored(present: Any, saved: Any) -> Any:
    """Undo `_saved`. Schedulers and callables were not saved whole, so the `present` ones stay."""
    if isinstance(present, LRScheduler):
        present.load_state_dict(saved)
        return present
    if callable(present) and not callable(saved):
        if saved:
            vars(present).update(saved)
        return present
    if isinstance(present, (list, tuple)) and isinstance(saved, list):
        if len(present) == len(saved):
            saved = list(map(_restored, present, saved))
        elif any(callable(each) or isinstance(each, LRScheduler) for each in present):
            raise ValueError(
                f"The state is of {len(saved)} schedulers or functions, not of {len(present)}."
            )
        return getattr(type(present), "_make", type(present))(saved)
    return Counter(saved) if isinstance(present, Counter) else saved


def _rates(scheduler: LRScheduler) -> list[float]:
    return [float(group["lr"]) for group in scheduler.optimizer.param_groups]


def _set_rates(scheduler: LRScheduler, rates: Iterable[float]) -> None:
    scheduler._last_lr = list(rates)
    for group, rate in zip(scheduler.optimizer.param_groups, scheduler._last_lr, strict=True):
        group["lr"] = rate


def _scaled(scheduler: LRScheduler, factor: float) -> list[float]:
    """The present rates times `factor`. A resumed optimiser's rates already include it."""
    is_resumed = scheduler._is_initial and scheduler.last_epoch > 0
    return [rate * (1 if is_resumed else factor) for rate in _rates(scheduler)]


def _following(scheduler: LRScheduler, total: _Factor) -> list[float]:
    """The next rates of a schedule whose factor on the initial rate is `total(epoch)`."""
    epoch = scheduler.last_epoch
    before = total(epoch - 1) if epoch else 1
    return _scaled(scheduler, total(epoch) / before if before else 1)


def _per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    count = len(optimizer.param_groups)
    values = list(value) if isinstance(value, (list, tuple)) else [value] * count
    if len(values) != count:
        raise ValueError(f"{name} needs one value or {count}, but got {len(values)}.")
    return values


def _cosine(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2


class LambdaLR(LRScheduler):
    """The initial rate times `lr_lambda(epoch)`."""

    def __init__(
        self, optimizer: Optimizer, lr_lambda: _Factor | Sequence[_Factor], last_epoch: int = -1
    ) -> None:
        self.lr_lambdas = _per_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [rate * factor(self.last_epoch) for rate, factor in pairs]


class MultiplicativeLR(LambdaLR):
    """Multiplies the rate by `lr_lambda(epoch)` at each step."""

    def get_lr(self) -> list[float]:
        pairs = zip(_rates(self), self.lr_lambdas, strict=True)
        return [r if self._is_initial else r * factor(self.last_epoch) for r, factor in pairs]


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        is_due = self.last_epoch and not self.last_epoch % self.step_size
        return _scaled(self, self.gamma if is_due else 1)


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return _scaled(self, self.gamma ** self.milestones[self.last_epoch])


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` at each step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return _scaled(self, self.gamma if self.last_epoch else 1)


class ConstantLR(LRScheduler):
    """`factor` times the rate for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 < factor <= 1:
            raise ValueError(f"factor must be in (0, 1], but got {factor}.")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return _following(self, lambda epoch: self.factor if epoch < self.total_iters else 1)


class LinearLR(LRScheduler):
    """A factor that goes linearly from `start_factor` to `end_factor` in `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError("start_factor must be in (0, 1], and end_factor in [0, 1].")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        start, length = self.start_factor, self.total_iters
        slope = (self.end_factor - start) / max(length, 1)
        return _following(self, lambda epoch: start + slope * min(epoch, length))


class PolynomialLR(LRScheduler):
    """A factor of `(1 - epoch / total_iters) ** power`, down to zero."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return _following(self, lambda epoch: max(1 - epoch / self.total_iters, 0) ** self.power)


class CosineAnnealingLR(LRScheduler):
    """Half a cosine from the initial rate down to `eta_min` in `T_max` epochs, and then back."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        epoch, low = self.last_epoch, self.eta_min
        if self._is_initial or not epoch:
            return _rates(self)
        now, before = (_cosine(1, 0, each / self.T_max) for each in (epoch, epoch - 1))
        if (epoch - 1) % (2 * self.T_max) == self.T_max:  # the rate is `eta_min`: nothing to scale
            pairs = zip(_rates(self), self.base_lrs, strict=True)
            return [rate + (base - low) * now for rate, base in pairs]
        return [low + (rate - low) * now / before for rate in _rates(self)]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half cosines down to `eta_min`, the first of `T_0` epochs and each `T_mult` times longer."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        if not (isinstance(T_0, int) and isinstance(T_mult, int) and min(T_0, T_mult) >= 1):
            raise ValueError(f"T_0 and T_mult must be positive ints, but got {T_0} and {T_mult}.")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [_cosine(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Move on by one epoch, or to `epoch`, which may be a fraction."""
        elapsed = self.last_epoch + 1 if epoch is None else epoch
        self.last_epoch, self.T_i = math.floor(elapsed), self.T_0
        while self.T_mult > 1 and elapsed >= self.T_i:
            elapsed, self.T_i = elapsed - self.T_i, self.T_i * self.T_mult
        self.T_cur = elapsed % self.T_i
        _set_rates(self, self.get_lr())


def _require_momentum(optimizer: Optimizer) -> None:
    if not {"momentum", "betas"} & set(optimizer.defaults):
        raise ValueError("This optimiser has no momentum; pass cycle_momentum=False.")


def _set_momentum(group: dict[str, Any], momentum: float) -> None:
    if "betas" in group:
        group["betas"] = (momentum, *group["betas"][1:])
    else:
        group["momentum"] = momentum


class CyclicLR(LRScheduler):
    """A triangular wave from `base_lr` up to `max_lr`, while the momentum does the opposite.

    Its height is scaled by `scale_fn` of the cycle or the iteration, or else as `mode` says:
    "triangular2" halves it each cycle, and "exp_range" multiplies it by `gamma` each step.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | Sequence[float],
        max_lr: float | Sequence[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: _Factor | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.8,
        max_momentum: float | Sequence[float] = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None and mode not in ("triangular", "triangular2", "exp_range"):
            raise ValueError('Give a scale_fn, or mode "triangular", "triangular2" or "exp_range".')
        if scale_mode not in ("cycle", "iterations"):
            raise ValueError(f'scale_mode must be "cycle" or "iterations", not {scale_mode!r}.')
        self.step_size_up = step_size_up
        self.step_size_down = step_size_up if step_size_down is None else step_size_down
        if step_size_up <= 0 or self.step_size_down < 0:
            raise ValueError("step_size_up must be positive, and step_size_down not negative.")
        if cycle_momentum:
            _require_momentum(optimizer)
        self.mode, self.gamma, self.scale_fn, self.scale_mode = mode, gamma, scale_fn, scale_mode
        self.cycle_momentum = cycle_momentum
        self.max_lrs = _per_group(optimizer, "max_lr", max_lr)
        self.base_momentums = _per_group(optimizer, "base_momentum", base_momentum)
        self.max_momentums = _per_group(optimizer, "max_momentum", max_momentum)
        rates = _per_group(optimizer, "base_lr", base_lr)
        if last_epoch == -1:
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["initial_lr"] = rate
        super().__init__(optimizer, last_epoch)

    def _height(self) -> float:
        epoch, up, down = self.last_epoch, self.step_size_up, self.step_size_down
        done, step = divmod(epoch, up + down)
        wave = step / up if step <= up else 1 - (step - up) / down
        if self.scale_fn is not None:
            return wave * self.scale_fn(done + 1 if self.scale_mode == "cycle" else epoch)
        if self.mode == "exp_range":
            return wave * self.gamma**epoch
        return wave * 0.5**done if self.mode == "triangular2" else wave

    def get_lr(self) -> list[float]:
        height, groups = self._height(), self.optimizer.param_groups
        if self.cycle_momentum:
            for group, low, high in zip(
                groups, self.base_momentums, self.max_momentums, strict=True
            ):
                _set_momentum(group, high - (high - low) * height)
        pairs = zip(self.base_lrs, self.max_lrs, strict=True)
        return [low + (high - low) * height for low, high in pairs]


class OneCycleLR(LRScheduler):
    """Rises to `max_lr` and falls far below the start, while the momentum does the opposite."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.total_steps = total_steps or (epochs or 0) * (steps_per_epoch or 0)
        if self.total_steps < 1:
            raise ValueError("OneCycleLR needs total_steps, or both epochs and steps_per_epoch.")
        if anneal_strategy not in ("cos", "linear") or not 0 <= pct_start <= 1:
            raise ValueError('anneal_strategy must be "cos" or "linear", and pct_start in [0, 1].')
        if cycle_momentum:
            _require_momentum(optimizer)
        self.anneal_strategy, self.cycle_momentum = anneal_strategy, cycle_momentum
        rise = pct_start * self.total_steps - 1
        self.ends = [0, rise, *[2 * rise] * three_phase, self.total_steps - 1]
        options = {"max_lr": max_lr, "base_momentum": base_momentum, "max_momentum": max_momentum}
        columns = [_per_group(optimizer, name, value) for name, value in options.items()]
        if last_epoch == -1:
            for group, *values in zip(optimizer.param_groups, *columns, strict=True):
                group.update(zip(options, values, strict=True), initial_lr=values[0] / div_factor)
                group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step, ends = self.last_epoch, self.ends
        if step > self.total_steps:
            raise ValueError(f"OneCycleLR was stepped {step} times, but has {self.total_steps}.")
        phase = sum(step > end for end in ends[1:-1])
        share = (step - ends[phase]) / ((ends[phase + 1] - ends[phase]) or 1)

        def between(group: dict[str, Any], names: list[str]) -> float:
            start, end = group[names[phase]], group[names[phase + 1]]
            is_cosine = self.anneal_strategy == "cos"
            return _cosine(start, end, share) if is_cosine else start + (end - start) * share

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            names = ["max_momentum", "base_momentum", *["max_momentum"] * 2]
            _set_momentum(group, between(group, names))
        rates = ["initial_lr", "max_lr", *["initial_lr"] * (len(ends) - 3), "min_lr"]
        return [between(group, rates) for group in self.optimizer.param_groups]


def _require_one_optimizer(optimizer: Optimizer, schedulers: Sequence[LRScheduler]) -> None:
    if any(s.optimizer is not optimizer or isinstance(s, ReduceLROnPlateau) for s in schedulers):
        raise ValueError("The schedulers must share one optimiser, and step without a metric.")


class ChainedScheduler(LRScheduler):
    """Steps each of several schedules in turn."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        self.optimizer, self._schedulers = optimizer or schedulers[0].optimizer, list(schedulers)
        _require_one_optimizer(self.optimizer, schedulers)
        self._last_lr = _rates(self)

    def step(self) -> None:
        """Move on by one epoch."""
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = _rates(self)


class SequentialLR(LRScheduler):
    """Hands over to the next schedule at each milestone. Each starts from the initial rate."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        _require_one_optimizer(optimizer, schedulers)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(f"{len(schedulers)} schedulers need one milestone fewer than that.")
        self.optimizer, self._schedulers = optimizer, list(schedulers)
        self._milestones, self.last_epoch = list(milestones), -1
        for _ in range(last_epoch + 2):
            self.step()

    def step(self) -> None:
        """Move on by one epoch."""
        self.last_epoch += 1
        scheduler = self._schedulers[bisect_right(self._milestones, self.last_epoch)]
        if not self.last_epoch or self.last_epoch in self._milestones:
            _set_rates(self, [group["initial_lr"] for group in self.optimizer.param_groups])
            _rewind(scheduler)
        scheduler.step()
        self._last_lr = _rates(self)


def _rewind(scheduler: LRScheduler) -> None:
    scheduler.last_epoch = -1
    for each in getattr(scheduler, "_schedulers", ()):
        _rewind(each)


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        if factor >= 1 or mode not in ("min", "max") or threshold_mode not in ("rel", "abs"):
            raise ValueError('Give factor < 1, mode "min" or "max", threshold_mode "rel" or "abs".')
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.cooldown, self.eps = cooldown, eps
        self.min_lrs = _per_group(optimizer, "min_lr", min_lr)
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = _rates(self)

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        """Take note of this epoch's metric."""
        value = float(metrics.item() if hasattr(metrics, "item") else metrics)
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if value < bar if self.mode == "min" else value > bar:
            self.best, self.num_bad_epochs = value, 0
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = _rates(self)
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            # One floor for all serves a group that was added since, too.
            floors = self.min_lrs[0] if len(set(self.min_lrs)) == 1 else self.min_lrs
            for i, floor in enumerate(_per_group(self.optimizer, "min_lr", floors)):
                lower = max(rates[i] * self.factor, floor)
                rates[i] = lower if rates[i] - lower > self.eps else rates[i]
        _set_rates(self, rates)
