"""Calling a module that has hooks."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from pyautograd import Tensor, is_grad_enabled
from pyautograd._C.graph.hooks import RemovableHandle
from pyautograd.autograd import Function

_Grads = tuple[Tensor | None, ...]


class Hook(NamedTuple):
    function: Callable[..., Any]
    with_kwargs: bool = False
    always_call: bool = False
    with_module: bool = False


def add_hook(module: Any, table: str, hook: Hook, prepend: bool = False) -> RemovableHandle:
    if not callable(hook.function):
        raise TypeError(f"A hook must be callable, but got {type(hook.function).__name__}.")
    hooks = vars(module).setdefault(table, OrderedDict())
    handle = RemovableHandle(hooks)
    while handle.id in hooks:  # an unpickled module has the ids of another process
        handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    hooks.move_to_end(handle.id, last=not prepend)
    return handle


class _Watch(Function):
    """The identity, whose gradients all pass through `on_backward` together."""

    generate_vmap_rule = True

    @staticmethod
    def forward(on_backward: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(tensor.clone() for tensor in tensors)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.on_backward = inputs[0]
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> _Grads:
        return None, *ctx.on_backward(grads)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> _Grads:
        return tangents


def _tracked(values: tuple[Any, ...]) -> list[int]:
    return [
        i for i, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad
    ]


def _watched(values: tuple[Any, ...], on_backward: Callable[[_Grads], _Grads]) -> tuple[Any, ...]:
    """`on_backward` gets, and gives, a gradient or None for each of `values`."""
    positions, count = _tracked(values), len(values)
    if not positions:
        return values

    def spread(grads: _Grads) -> _Grads:
        changed = on_backward(
            tuple(map(dict(zip(positions, grads, strict=True)).get, range(count)))
        )
        return tuple(changed[i] for i in positions)

    tensors = dict(
        zip(positions, _Watch.apply(spread, *[values[i] for i in positions]), strict=True)
    )
    return tuple(tensors.get(i, value) for i, value in enumerate(values))


def _through(hooks: list[Hook], module: Any, grads: _Grads, *context: _Grads) -> _Grads:
    for hook in hooks:
        changed = hook.function(module, grads, *context)
        if changed is not None:
            if not isinstance(changed, (tuple, list)) or len(changed) != len(grads):
                raise RuntimeError(
                    f"A backward hook of {type(module).__name__} must return None or a tuple of "
                    f"{len(grads)} gradients."
                )
            grads = tuple(changed)
    return grads


def _forward_watched(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`forward`, arranged so that the module's backward hooks will run."""
    before, after = list(module._backward_pre_hooks.values()), list(module._backward_hooks.values())
    if not ((before or after) and is_grad_enabled()):
        return module.forward(*args, **kwargs)
    count, has_tracked_inputs = len(args), bool(_tracked(args))
    arrived: list[_Grads] = []

    def at_inputs(grads: _Grads) -> _Grads:
        # A second derivative can reach the inputs without passing the outputs.
        return _through(after, module, grads, arrived.pop()) if arrived else grads

    def at_outputs(grads: _Grads) -> _Grads:
        arrived[:] = [grads := _through(before, module, grads)]
        if not has_tracked_inputs:
            at_inputs((None,) * count)
        return grads

    result = module.forward(*_watched(args, at_inputs), **kwargs)
    if isinstance(result, Tensor):
        return _watched((result,), at_outputs)[0]
    if not isinstance(result, tuple):
        raise TypeError(
            f"{type(module).__name__} has backward hooks, so it must return a tensor or a tuple, "
            f"not {type(result).__name__}."
        )
    return getattr(type(result), "_make", tuple)(_watched(result, at_outputs))


def call_with_hooks(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    pending, result = list(module._forward_hooks.values()), None

    def after(hook: Hook) -> Any:
        return hook.function(module, args, *[kwargs] * hook.with_kwargs, result)

    try:
        for hook in list(module._forward_pre_hooks.values()):
            changed = hook.function(module, args, *[kwargs] * hook.with_kwargs)
            if changed is not None and hook.with_kwargs:
                args, kwargs = changed
            elif changed is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        result = _forward_watched(module, args, kwargs)
        while pending:
            changed = after(pending.pop(0))
            result = result if changed is None else changed
    except Exception:
        for hook in pending:
            if hook.always_call:
                with suppress(Exception):  # the first error is the one to report
                    after(hook)
        raise
    return result
