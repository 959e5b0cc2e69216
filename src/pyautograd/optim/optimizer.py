"""What all optimisers share: groups of parameters, their options, and saved state."""

from __future__ import annotations

import copy
import functools
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pyautograd import Tensor, dtype
from pyautograd.optim._support import clear_gradients

__all__ = ["Optimizer"]

Group = dict[str, Any]
Params = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Group]
Closure = Callable[[], Any]


class _Required:
    """The default of an option that each group must give."""

    def __reduce__(self) -> str:
        return "required"


required = _Required()


def _ordered(params: Any) -> list[Any]:
    if isinstance(params, set | frozenset):
        raise TypeError("Parameters need an order that is the same in every run; a set has none.")
    return list(params)


class Optimizer:
    """Base class of optimisers. A subclass passes its `defaults` here and defines `step`.

    `params` holds leaf tensors, (name, tensor) pairs, or dicts that each have "params" and the
    options that differ from `defaults`. The options in `param_groups` may be changed between steps.
    """

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("An optimiser takes a list of tensors, not one tensor. Pass [tensor].")
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[Group] = []
        items = _ordered(params)
        if not items:
            raise ValueError("The optimiser was given an empty list of parameters.")
        for group in items if isinstance(items[0], dict) else [{"params": items}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        """Add parameters, with options of their own."""
        if not isinstance(param_group, dict):
            raise TypeError(f"A parameter group is a dict, not {type(param_group).__name__}.")
        given = param_group["params"]
        params = [given] if isinstance(given, Tensor) else _ordered(given)
        group = self.defaults | param_group
        if params and all(isinstance(item, tuple) for item in params):
            group["param_names"] = [name for name, _ in params]
            params = [tensor for _, tensor in params]
        for position, param in enumerate(params):
            if not isinstance(param, Tensor):
                raise TypeError(f"Parameter {position} is a {type(param).__name__}, not a tensor.")
            if not (param.is_leaf or param.retains_grad):
                raise ValueError(
                    f"Parameter {position} is not a leaf, so backward gives it no .grad. "
                    "Make it with .detach().requires_grad_()."
                )
        if not set(params).isdisjoint(_params_of(self)):
            raise ValueError("A parameter cannot be in more than one group.")
        if len(set(params)) < len(params):
            warnings.warn("A group lists a parameter twice, so it moves twice.", stacklevel=3)
        for option, value in group.items():
            if value is required:
                raise ValueError(f"The optimiser has no default for {option}; give it a value.")
        check_options(self, group)
        param_group.update(group, params=params)
        self.param_groups.append(param_group)

    def step(self, closure: Closure | None = None) -> Any:
        """Update the parameters once. `closure` recomputes the loss and its gradients."""
        raise NotImplementedError(f"{type(self).__name__} defines no step.")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or fill them with zeros."""
        clear_gradients(_params_of(self), set_to_none)

    def state_dict(self) -> dict[str, Any]:
        """Return the options and the running state, with parameters replaced by their positions.

        The state is shared with the optimiser; `copy.deepcopy` makes a snapshot of it.
        """
        positions = {param: position for position, param in enumerate(_params_of(self))}
        return {
            "state": {positions.get(key, key): value for key, value in self.state.items()},
            "param_groups": [
                group | {"params": [positions[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a copy of what `state_dict` returned."""
        saved = copy.deepcopy(state_dict["param_groups"])
        sizes, own_sizes = (
            [len(g["params"]) for g in groups] for groups in (saved, self.param_groups)
        )
        if sizes != own_sizes:
            raise ValueError(f"The saved groups have {sizes} parameters, but these {own_sizes}.")
        groups = [
            own | loaded | {"params": own["params"]}
            for own, loaded in zip(self.param_groups, saved, strict=True)
        ]
        for group in groups:
            check_options(self, group)
        keys = (key for group in saved for key in group["params"])
        params = dict(zip(keys, _params_of(self), strict=True))
        state: defaultdict[Tensor, Any] = defaultdict(dict)
        for key, value in state_dict["state"].items():
            state[params.get(key, key)] = _copy_state(value, state_dtype(self, params.get(key)))
        self.state, self.param_groups = state, groups

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)  # Subclasses call this, and then add the options that are new.

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines += [""] * bool(number) + [f"Parameter Group {number}"]
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])


# Helpers are functions, so that a subclass may use any name that PyTorch leaves free.


@functools.singledispatch
def check_options(optimizer: Optimizer, group: Group) -> None:
    """Refuse a group whose options the algorithm cannot use. Each algorithm registers its own."""


@functools.singledispatch
def state_dtype(optimizer: Optimizer, param: Tensor | None) -> dtype | None:
    """The dtype in which the floating state of `param` is kept, or None for any."""
    return param.dtype if param is not None and param.is_floating_point() else None


def _params_of(optimizer: Optimizer) -> list[Tensor]:
    return [param for group in optimizer.param_groups for param in group["params"]]


def _copy_state(value: Any, precision: dtype | None) -> Any:
    """Copy running state, giving its floating tensors that precision."""
    if isinstance(value, dict):
        # A step count is no function of the parameter, and float16 could not hold it.
        return {k: _copy_state(v, None if k == "step" else precision) for k, v in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_copy_state(item, precision) for item in value)
    if not isinstance(value, Tensor):
        return copy.deepcopy(value)
    if precision is not None and value.is_floating_point():
        value = value.to(precision)
    return value.detach().clone()
