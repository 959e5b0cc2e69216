"""The checkpoint that is one node, whose backward records the function and runs that graph."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pyautograd._C.api.internals import raw_ndarray
from pyautograd._C.dispatch.meta import get_default_device
from pyautograd._C.graph.state import is_grad_enabled
from pyautograd._C.graph.tensor import Tensor
from pyautograd._escapes import irregular
from pyautograd.autograd import Function, backward
from pyautograd.autograd._introspection import _is_checkpoint_valid
from pyautograd.autograd.grad_mode import enable_grad
from pyautograd.utils._bindings import Bindings
from pyautograd.utils._replay import (
    OTHER_VALUES_ADVICE,
    CheckpointError,
    RandomState,
    watch_tensors_in,
)

_ROUNDINGS = 4  # the tolerance, in units of a result's norm times its dtype's precision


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


class _Fingerprint(NamedTuple):
    """A summary of a tensor's values that tolerates rounding.

    Only the second call is recorded, so the two may take different kernels.
    """

    projection: complex
    tolerance: float

    @classmethod
    def of(cls, tensor: Tensor) -> _Fingerprint:
        values = raw_ndarray(tensor).reshape(-1)
        rounding = _ROUNDINGS * float(np.finfo(values.dtype).eps)
        values = np.where(np.isfinite(values), values, 0).astype(np.result_type(values, np.float64))
        with np.errstate(all="ignore"):
            projection = values @ (irregular(values.shape) - 0.75)
            return cls(complex(projection), rounding * float(np.linalg.norm(values)))

    def matches(self, other: _Fingerprint) -> bool:
        return not abs(self.projection - other.projection) > other.tolerance


def _fingerprints(result: Any) -> dict[int, _Fingerprint]:
    return {
        position: _Fingerprint.of(x)
        for position, x in enumerate(_as_tuple(result))
        if isinstance(x, Tensor) and (x.is_floating_point() or x.is_complex()) and x.is_cpu
    }


def _recompute(ctx: Any, function: Callable[..., Any], leaves: tuple[Any, ...]) -> Any:
    """Record a call, which must give what the first one gave."""
    with ctx.random_state.restored(), ctx.device, enable_grad():
        result = function(*[ctx.others.get(i, leaf) for i, leaf in enumerate(leaves)])
    if _describe(result) != ctx.returned:
        raise CheckpointError(
            f"a checkpointed function returned [{ctx.returned}] in its first call, but "
            f"[{_describe(result)}] in its second. It must do the same thing both times."
        )
    for position, fingerprint in _fingerprints(result).items():
        if not (fingerprint.matches(ctx.fingerprints[position]) or ctx.random_state.draws_afresh):
            raise CheckpointError(
                f"result {position} of a checkpointed function has other values in its second "
                f"call than in its first. It must do the same thing both times. "
                + OTHER_VALUES_ADVICE
            )
    return result


class CheckpointFunction(Function):
    """`apply(function, preserve_rng_state, *args)` is a reentrant checkpoint."""

    @staticmethod
    def forward(
        ctx: Any, function: Callable[..., Any], preserve_rng_state: bool, *args: Any
    ) -> Any:
        ctx.function, ctx.random_state = function, RandomState(preserve_rng_state)
        ctx.others = {i: arg for i, arg in enumerate(args) if not isinstance(arg, Tensor)}
        ctx.device = get_default_device()
        ctx.watched = watch_tensors_in(ctx.others)
        ctx.save_for_backward(*[arg if isinstance(arg, Tensor) else None for arg in args])
        ctx.set_materialize_grads(False)
        # Tensors are saved when forward returns, too late to notice what the function changed.
        arguments = watch_tensors_in(args, depth=1) if any(ctx.needs_input_grad) else []
        ctx.bindings = Bindings(function)
        with ctx.random_state.recording():
            result = function(*args)
        ctx.bindings.forget_rebound()
        for argument in arguments:
            argument.get()
        ctx.returned, ctx.fingerprints = _describe(result), _fingerprints(result)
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
        result = _recompute(ctx, ctx.function, leaves)
        if (original := ctx.bindings.as_first_called()) is not None:
            # Equal results, as at zero, do not show that the rebinding left the derivative alone.
            result = _recompute(ctx, original, leaves)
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
