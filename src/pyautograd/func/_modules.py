"""Treat a module as a function of its parameters and buffers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pyautograd
from pyautograd import Tensor

if TYPE_CHECKING:
    from pyautograd.nn import Module

_ABSENT: Any = object()


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call ``module`` with the given tensors in place of its own.

    The module holds them for the length of the call, so threads must not share it meanwhile. If
    it assigns a new tensor to one of the names, that tensor is stored in the dict instead.

    Args:
        parameter_and_buffer_dicts: Tensors by dotted name, in one dict or in several.
        args: The tuple of positional arguments, or the only one.
        tie_weights: Whether a tensor that the module has under several names is replaced under all.
        strict: Whether the names must be exactly those of the module's parameters and buffers.
    """
    if not isinstance(module, pyautograd.nn.Module):
        raise TypeError(f"functional_call needs an nn.Module, but got {type(module).__name__}.")
    if not isinstance(args, tuple):
        args = () if args is None else (args,)
    with holding(module, parameter_and_buffer_dicts, tie_weights, strict):
        return module(*args, **(kwargs or {}))


@contextmanager
def holding(
    module: Module, dicts: object, tie_weights: bool = False, strict: bool = False
) -> Iterator[None]:
    """A block in which `module` has the given tensors in place of its own."""
    origins = _origins(dicts)
    given = {name: origin[name] for name, origin in origins.items()}
    values = _with_ties(module, given) if tie_weights else given
    if strict:
        _require_exact_names(module, values)
    slots = {name: _slot(module, name, value) for name, value in values.items()}
    originals = {name: store.get(key, _ABSENT) for name, (store, key) in slots.items()}
    try:
        for name, (store, key) in slots.items():
            store[key] = values[name]
        yield
    finally:
        last = {name: store.get(key, values[name]) for name, (store, key) in slots.items()}
        for name, (store, key) in slots.items():
            if originals[name] is _ABSENT:
                store.pop(key, None)
            else:
                store[key] = originals[name]
        for name, origin in origins.items():
            if last[name] is not given[name] and isinstance(origin, MutableMapping):
                origin[name] = last[name]


def _origins(dicts: object) -> dict[str, Mapping[str, Tensor]]:
    """Return, for each name, the dict that it is in."""
    origins: dict[str, Mapping[str, Tensor]] = {}
    for tensors in dicts if isinstance(dicts, (tuple, list)) else [dicts]:
        if not isinstance(tensors, Mapping):
            raise ValueError(
                "functional_call takes its tensors in a dict or a sequence of dicts, but got "
                f"{type(tensors).__name__}."
            )
        for name in tensors:
            if name in origins:
                raise ValueError(f"functional_call got {name!r} in more than one dict.")
            origins[name] = tensors
    return origins


def _named_tensors(module: Module, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    """Yield each parameter and buffer under every name that it has."""
    for store in (module._parameters, module._buffers):
        yield from ((prefix + key, tensor) for key, tensor in store.items() if tensor is not None)
    for key, child in module._modules.items():
        if child is not None:
            yield from _named_tensors(child, f"{prefix}{key}.")


def _with_ties(module: Module, given: dict[str, Tensor]) -> dict[str, Tensor]:
    identities = {name: id(tensor) for name, tensor in _named_tensors(module)}
    leaders: dict[int, str] = {}
    for name, identity in identities.items():
        if name in given and given[leaders.setdefault(identity, name)] is not given[name]:
            raise ValueError(
                f"functional_call got different tensors for {leaders[identity]!r} and {name!r}, "
                "which are tied in the module. Give one of them, or pass tie_weights=False."
            )
    tied = {name: given[leaders[key]] for name, key in identities.items() if key in leaders}
    return given | tied


def _require_exact_names(module: Module, values: dict[str, Tensor]) -> None:
    names = dict(_named_tensors(module)).keys()
    if names != values.keys():
        raise RuntimeError(
            f"functional_call with strict=True needs exactly the tensors of "
            f"{type(module).__name__}. Missing: {sorted(names - values.keys())}. "
            f"Unexpected: {sorted(values.keys() - names)}."
        )


def _slot(module: Module, name: str, value: object) -> tuple[dict[str, Any], str]:
    """Return the dict in which the module keeps ``name``, and the key."""
    if value is not None and not isinstance(value, Tensor):
        raise TypeError(f"functional_call got a {type(value).__name__} for {name!r}, not a tensor.")
    *path, key = name.split(".")
    for step in path:
        child = module._modules.get(step)
        if child is None:
            raise AttributeError(
                f"functional_call got {name!r}, but {type(module).__name__} has no submodule "
                f"{step!r}."
            )
        module = child
    for store in (module._parameters, module._buffers):
        if key in store:
            return store, key
    if not isinstance(getattr(module, key, None), (Tensor, type(None))):
        raise TypeError(f"functional_call cannot replace {name!r}: it is not a tensor.")
    return vars(module), key


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Stack the parameters, and the buffers, of like modules so that ``vmap`` can run them all.

    The stacked parameters are new leaves, with no link to the originals.
    """
    if len(models) == 0:
        raise RuntimeError("stack_module_state needs at least one module.")
    if not all(isinstance(model, pyautograd.nn.Module) for model in models):
        raise TypeError("stack_module_state takes a sequence of modules.")
    if len({(type(model), model.training) for model in models}) > 1:
        raise RuntimeError(
            "stack_module_state needs modules of one class, all in the same training mode."
        )
    return (
        _stack([dict(model.named_parameters()) for model in models]),
        _stack([dict(model.named_buffers()) for model in models]),
    )


def _stack(states: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    if any(state.keys() != states[0].keys() for state in states):
        raise RuntimeError("stack_module_state needs modules whose tensors have the same names.")
    stacked = {}
    for name, first in states[0].items():
        if any(state[name].requires_grad != first.requires_grad for state in states):
            raise RuntimeError(
                f"stack_module_state: {name!r} requires grad in some modules but not in others."
            )
        tensor = pyautograd.stack([state[name].detach() for state in states])
        stacked[name] = tensor.requires_grad_(first.requires_grad)
    return stacked
