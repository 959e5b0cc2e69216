"""Checks on the tensors that the functions of this package are given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyautograd import Tensor
from pyautograd._ops._arguments import as_number, as_operand


def operand(function: str, value: object, role: str = "input") -> Tensor:
    """Return `value` as a tensor. An ndarray is copied, since backward may read it."""
    return value if isinstance(value, Tensor) else as_operand(value, f"{function}, for {role},")


def setting(function: str, role: str, value: Any) -> float:
    """Return a real number that has no derivative."""
    if type(value) is float:
        return value
    if isinstance(value, Tensor) and value.requires_grad:
        raise TypeError(f"{function} has no gradient for {role}, so it needs a plain number.")
    return float(as_number(value, f"{function}, for {role},"))


def floating(function: str, value: object, role: str = "input") -> Tensor:
    """Return `value` as a tensor, which must be real and floating."""
    tensor = value if isinstance(value, Tensor) else operand(function, value, role)
    if not tensor.is_floating_point():
        raise NotImplementedError(f"{function} needs a floating {role}, but got {tensor.dtype}.")
    return tensor


def matching(
    function: str, value: object, role: str, input: Tensor, shape: Sequence[int] | None = None
) -> Tensor:
    """Return `value` as a tensor, which must have the input's dtype and, if given, `shape`."""
    tensor = value if isinstance(value, Tensor) else operand(function, value, role)
    if tensor.dtype is not input.dtype:
        raise RuntimeError(
            f"{function} got {role} of {tensor.dtype} for input of {input.dtype}. "
            "Convert one of them with .to()."
        )
    if shape is not None and tensor.shape != tuple(shape):
        raise RuntimeError(
            f"{function} needs {role} of shape {tuple(shape)}, but got {tuple(tensor.shape)}."
        )
    return tensor
