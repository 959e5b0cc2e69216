"""Checks of arguments that several families of operators share."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.graph.tensor import Tensor

Number = bool | int | float | complex
Dims = int | Sequence[int]


def as_operand(value: Any, name: str) -> Tensor:
    """`value` as a tensor. An ndarray is copied, so changing it later changes no gradient."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, np.ndarray):
        return pa.tensor(value)
    raise TypeError(f"{name} expected a tensor, but got {type(value).__name__}.")


def any_known(faults: Tensor) -> bool:
    """Whether a check of values found a fault. On the meta device, none can be found."""
    return not faults.is_meta and bool(faults.any())


def as_operands(values: Sequence[Any], name: str) -> list[Tensor]:
    """The tensors of a list or tuple."""
    if not isinstance(values, (list, tuple)):
        raise TypeError(f"{name} expected a list of tensors, but got {type(values).__name__}.")
    return [as_operand(value, name) for value in values]


def as_number(value: Any, name: str) -> Any:
    """A Python number from a number, a NumPy scalar or a tensor of no dimensions."""
    if isinstance(value, (Tensor, np.generic, np.ndarray)) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, (int, float, complex)):
        raise TypeError(f"{name} expected a number, but got {type(value).__name__}.")
    return value


def as_ints(values: Any) -> tuple[int, ...]:
    """One integer or a sequence of them, as a tuple."""
    if isinstance(values, (list, tuple)) or getattr(values, "ndim", 0) > 0:
        return tuple(map(operator.index, values))
    return (operator.index(values),)


def read_dtype(dtype: Any) -> pa.dtype:
    """The dtype that a `dtype=` argument names. The core decides what it may be."""
    return dtype if isinstance(dtype, pa.dtype) else pa.promote_types(dtype, dtype)


def wrap_dim(dim: int, ndim: int, name: str) -> int:
    """`dim` counted from the left. A tensor of no dimensions answers to 0 and -1."""
    dim, ndim = operator.index(dim), ndim or 1
    if not -ndim <= dim < ndim:
        raise IndexError(f"{name}: dim {dim} is out of range; it must be in [{-ndim}, {ndim - 1}].")
    return dim % ndim


def from_right(dim: int, ndim: int, name: str) -> int:
    """`dim` as a negative number, which still holds when vmap adds leading dimensions."""
    return wrap_dim(dim, ndim, name) - (ndim or 1)


def wrap_dims(dims: Dims, ndim: int, name: str) -> tuple[int, ...]:
    """Distinct dimensions, each counted from the left."""
    wrapped = tuple(wrap_dim(dim, ndim, name) for dim in as_ints(dims))
    if len(set(wrapped)) != len(wrapped):
        raise RuntimeError(f"{name}: {dims} names a dimension more than once.")
    return wrapped


def is_inexact(tensor: Tensor) -> bool:
    """Whether the dtype is floating or complex."""
    return tensor.dtype.is_floating_point or tensor.dtype.is_complex


def as_inexact(tensor: Tensor) -> Tensor:
    """Integers and booleans in the default dtype, and anything else unchanged."""
    return tensor if is_inexact(tensor) else tensor.to(pa.get_default_dtype())


def require_real(name: str, *tensors: Tensor) -> None:
    """Refuse complex operands."""
    for tensor in tensors:
        if tensor.dtype.is_complex:
            raise RuntimeError(f"{name} is not defined for {tensor.dtype}; pass real values.")


def require_floating(name: str, tensor: Tensor) -> None:
    """Refuse all but real floating operands."""
    if not tensor.dtype.is_floating_point:
        raise RuntimeError(f"{name} needs a floating dtype, but got {tensor.dtype}.")


def require_inexact(name: str, tensor: Tensor) -> None:
    """Refuse integers and booleans."""
    if not is_inexact(tensor):
        raise RuntimeError(f"{name} needs a floating or complex dtype, but got {tensor.dtype}.")


def require_same_dtype(name: str, first: Tensor, *others: Tensor) -> None:
    """Refuse a mix of dtypes."""
    for other in others:
        if other.dtype is not first.dtype:
            raise RuntimeError(
                f"{name} needs operands of one dtype, but got {first.dtype} and {other.dtype}."
            )


def require_ndim(name: str, tensor: Tensor, least: int, most: int | None = None) -> None:
    """Refuse an operand with too few or too many dimensions."""
    if tensor.ndim < least or (most is not None and tensor.ndim > most):
        wanted = f"at least {least}" if most is None else f"{least} to {most}"
        raise RuntimeError(
            f"{name} needs a tensor of {least if least == most else wanted} dimensions, "
            f"but got shape {tuple(tensor.shape)}."
        )


def private_copies(*operands: Any, of_tracked: bool = True) -> tuple[Any, ...]:
    """Operands for an operator that saves them, cloned so that the caller may overwrite its own."""
    for operand in operands:
        if isinstance(operand, Tensor) and operand.requires_grad and pa.is_grad_enabled():
            break
    else:
        return operands
    copies = []
    for x in operands:
        copies.append(
            x.clone() if isinstance(x, Tensor) and (of_tracked or not x.requires_grad) else x
        )
    return tuple(copies)
