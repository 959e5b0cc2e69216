"""The checkpoint that is one node, whose backward records the function and runs that graph."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from typing import Any

from pyautograd._C.graph.state import is_grad_enabled
from pyautograd._C.graph.tensor import Tensor
from pyautograd.autograd import Function, backward
from pyautograd.autograd._introspection import _is_checkpoint_valid
from pyautograd.autograd.grad_mode import enable_grad
from pyautograd.utils._replay import CheckpointError, RandomState, watch_tensors_in


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """`inputs` with each tensor replaced by a leaf that requires grad if that tensor does."""
    if not isinstance(inputs, tuple):
        raise RuntimeError(f"detach_variable takes a tuple, but got {type(inputs).__name__}")
    return tuple(
        x.detach().requires_grad_(x.requires_grad) if isinstance(x, Tensor) else x for x in inputs
    )


def check_backward_validity(inputs: Iterable[Any]) -> None:
    """Warn if a reentrant checkpoint of these arguments would record nothing."""
    if is_grad_enabled() and not any(isinstance(x, Tensor) and x.requires_grad for x in inputs):
        warnings.warn(
            "None of the inputs have requires_grad=True, so no gradient will pass through this "
            "checkpoint, even to the tensors that it captures. Pass use_reentrant=False.",
            stacklevel=3,
        )


def _as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _describe(result: Any) -> str:
    return ", ".join(
        f"{x.dtype} {tuple(x.shape)}" if isinstance(x, Tensor) else "no tensor"
        for x in _as_tuple(result)
    )


class CheckpointFunction(Function):
    """`apply(function, preserve_rng_state, *args)` is a reentrant checkpoint."""

    @staticmethod
    def forward(
        ctx: Any, function: Callable[..., Any], preserve_rng_state: bool, *args: Any
    ) -> Any:
        ctx.function, ctx.random_state = function, RandomState(preserve_rng_state)
        ctx.others = {i: arg for i, arg in enumerate(args) if not isinstance(arg, Tensor)}
        ctx.watched = watch_tensors_in(ctx.others)
        ctx.save_for_backward(*[arg if isinstance(arg, Tensor) else None for arg in args])
        ctx.set_materialize_grads(False)
        # Tensors are saved when forward returns, too late to notice what the function changed.
        arguments = watch_tensors_in(args, depth=1) if any(ctx.needs_input_grad) else []
        result = function(*args)
        for argument in arguments:
            argument.get()
        ctx.returned = _describe(result)
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        if not _is_checkpoint_valid() or is_grad_enabled():
            raise RuntimeError(
                "When use_reentrant=True, checkpoint is incompatible with .grad(), with `inputs` "
                "and with create_graph: it serves only a plain backward(). Pass "
                "use_reentrant=False."
            )
        for watched in ctx.watched:
            watched.get()
        leaves = detach_variable(ctx.saved_tensors)
        with ctx.random_state.restored(), enable_grad():
            result = ctx.function(*[ctx.others.get(i, leaf) for i, leaf in enumerate(leaves)])
        if _describe(result) != ctx.returned:
            raise CheckpointError(
                f"a checkpointed function returned [{ctx.returned}] in its first call, but "
                f"[{_describe(result)}] in its second. It must do the same thing both times."
            )
        pairs = [
            (output, grad)
            for output, grad in zip(_as_tuple(result), grads, strict=True)
            if isinstance(output, Tensor) and output.requires_grad
        ]
        if not pairs:
            raise RuntimeError(
                "none of the outputs of a checkpointed function has requires_grad=True, so that "
                "checkpoint is not needed"
            )
        pairs = [(output, grad) for output, grad in pairs if grad is not None]
        backward([output for output, _ in pairs], [grad for _, grad in pairs])
        return None, None, *[None if leaf is None else leaf.grad for leaf in leaves]
