"""Saving and loading a module's state, by the steps that PyTorch lets a subclass or a hook change.

Each module of the tree saves and loads its own members under its prefix. A load checks everything
before it writes anything, unless a step of the user's must see the values that were loaded so far.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from pyautograd import Tensor, no_grad
from pyautograd.nn.parameter import Parameter

State = dict[str, Any]

_EXTRA = "_extra_state"
_WRITES = "deferred_writes"  # in the metadata of a load, the list that takes its writes


class IncompatibleKeys(NamedTuple):
    """The names that only the module has, and those that only the loaded state has."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"


IncompatibleKeys.__module__ = "pyautograd.nn.modules.module"


def _overrides(module: Any, method: str) -> bool:
    return sum(method in vars(base) for base in type(module).__mro__) > 1


def _own_tensors(module: Any) -> Iterator[tuple[str, Tensor]]:
    for name, tensor in (module._parameters | module._buffers).items():
        if tensor is not None and name not in module._non_persistent_buffers_set:
            yield name, tensor


def save_own(module: Any, destination: State, prefix: str, keep_vars: bool) -> None:
    for name, tensor in _own_tensors(module):
        destination[prefix + name] = tensor if keep_vars else tensor.detach()
    if _overrides(module, "get_extra_state"):
        destination[prefix + _EXTRA] = module.get_extra_state()


def save_tree(module: Any, destination: State | None, prefix: str, keep_vars: bool) -> State:
    if destination is None:
        destination = OrderedDict()
    metadata = {"version": module._version}
    if module._version != 1 and isinstance(destination, OrderedDict):  # a load assumes 1
        vars(destination).setdefault("_metadata", OrderedDict())[prefix[:-1]] = metadata
    for hook in module._state_dict_pre_hooks.values():
        hook.function(module, prefix, keep_vars)
    module._save_to_state_dict(destination, prefix, keep_vars)
    for name, child in module._modules.items():
        if child is not None:
            child.state_dict(
                destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars
            )
    for hook in module._state_dict_hooks.values():
        changed = hook.function(module, destination, prefix, metadata)
        destination = destination if changed is None else changed
    return destination


def _write(module: Any, name: str, old: Tensor, new: Tensor, assign: bool) -> None:
    if not assign:
        with no_grad():
            old.copy_(new)
    elif not isinstance(old, Parameter):
        setattr(module, name, new)
    elif isinstance(new, Parameter):
        setattr(module, name, new.requires_grad_(old.requires_grad))
    else:
        setattr(module, name, Parameter(new, old.requires_grad))


def load_own(
    module: Any,
    state_dict: State,
    prefix: str,
    local_metadata: dict[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    for hook in list(module._load_state_dict_pre_hooks.values()):
        given = *[module] * hook.with_module, state_dict, prefix, local_metadata, strict
        hook.function(*given, missing_keys, unexpected_keys, error_msgs)
    own = dict(_own_tensors(module))
    assign = local_metadata.get("assign_to_params_buffers", False)
    writes: list[Callable[[], None]] = []
    for name, old in own.items():
        key = prefix + name
        if key not in state_dict:
            missing_keys += [key] * strict
        elif not isinstance(new := state_dict[key], Tensor):
            error_msgs.append(f"{key!r} is a {type(new).__name__}, not a tensor")
        elif new.shape != old.shape:
            error_msgs.append(f"{key!r} has shape {tuple(new.shape)}, not {tuple(old.shape)}")
        elif new.is_meta != old.is_meta and not assign:
            error_msgs.append(f"{key!r} is on {new.device}, not {old.device}; try assign=True")
        else:
            writes.append(partial(_write, module, name, old, new, assign))
    known = {*own}
    if _overrides(module, "set_extra_state"):
        known.add(_EXTRA)
        if prefix + _EXTRA in state_dict:
            writes.append(partial(module.set_extra_state, state_dict[prefix + _EXTRA]))
        else:
            missing_keys += [prefix + _EXTRA] * strict
    for key in state_dict if strict else ():
        if key.startswith(prefix):
            name, dot, _ = key[len(prefix) :].partition(".")
            if module._modules.get(name) is None if dot else name not in known:
                unexpected_keys.append(key)
    if _WRITES in local_metadata:
        local_metadata[_WRITES] += writes
    else:
        for write in writes:
            write()


def load_tree(root: Any, given: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    if not isinstance(given, Mapping):
        raise TypeError(f"state_dict must be a mapping, not {type(given).__name__}.")
    keys = IncompatibleKeys([], [name for name in given if not isinstance(name, str)])
    faults: list[str] = []
    writes: list[Callable[[], None]] = []
    options: dict[str, Any] = {"assign_to_params_buffers": assign}
    if not any(
        each._load_state_dict_post_hooks or _overrides(each, "_load_from_state_dict")
        for each in root.modules()
    ):
        options[_WRITES] = writes
    saved = getattr(given, "_metadata", {})

    def load(module: Any, state: State, prefix: str) -> None:
        metadata = {"version": 1, **saved.get(prefix[:-1], {}), **options}
        module._load_from_state_dict(state, prefix, metadata, True, *keys, faults)
        parts: dict[str, State] = {}
        for key, value in state.items():
            name, dot, _ = key[len(prefix) :].partition(".")
            if dot and key.startswith(prefix):
                parts.setdefault(name, {})[key] = value
        for name, child in module._modules.items():
            if child is not None:
                load(child, parts.get(name, {}), f"{prefix}{name}.")
        for hook in module._load_state_dict_post_hooks.values():
            hook.function(module, keys)

    load(root, {name: value for name, value in given.items() if isinstance(name, str)}, "")
    if strict:
        faults[:0] = [
            *(f"{name!r} is missing" for name in keys.missing_keys),
            *(f"{name!r} is unexpected" for name in keys.unexpected_keys),
        ]
    if faults:
        raise RuntimeError(f"The state does not fit {type(root).__name__}: {'; '.join(faults)}.")
    for write in writes:
        write()
    return keys
