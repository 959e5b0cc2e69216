"""Small operations on parameters and options that several optimisers need."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from pyautograd import Tensor, dtype, float16, float32, view_as_real


def as_real(tensor: Tensor) -> Tensor:
    """Return a view in which a complex number is two independent real ones."""
    return view_as_real(tensor) if tensor.is_complex() else tensor


def wide_state_dtype(optimizer: object, param: Tensor | None) -> dtype | None:
    """The `state_dtype` of an optimiser whose state is `widened`."""
    if param is None or not param.is_floating_point():
        return None
    return float32 if param.dtype is float16 else param.dtype


def clear_gradients(tensors: Iterable[Tensor], set_to_none: bool) -> None:
    """Drop each tensor's gradient, or cut it from its graph and fill it with zeros."""
    for tensor in tensors:
        if set_to_none:
            tensor.grad = None
        elif tensor.grad is not None:
            if tensor.grad.requires_grad:
                tensor.grad = tensor.grad.detach()
            tensor.grad.zero_()


def require_non_negative(group: Mapping[str, Any], *options: str) -> None:
    """Refuse a group in which one of these options is negative or NaN."""
    for option in options:
        if not group[option] >= 0:
            raise ValueError(f"{option} must be zero or more, but got {group[option]}.")
