"""Callers' values on their way to tensors, and results on their way back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyautograd import Tensor, from_numpy
from pyautograd._C.api.ndarray import array_of, is_scalar, ndarray, tensor_of
from pyautograd.derivatives._trees import Tree, map_matching
from pyautograd.numpy import asarray

OURS = (ndarray, Tensor)
_NUMBERS = (float, int, complex, np.generic)
_FLOAT64 = np.dtype(np.float64)


def is_number(value: Any) -> bool:
    return isinstance(value, _NUMBERS) or is_scalar(value)


def inexact_tensor(value: Any, role: str) -> Tensor:
    """`value` as a real or complex tensor, which may share its memory."""
    if type(value) is float:
        return from_numpy(np.array(value))
    if type(value) is np.ndarray and value.dtype is _FLOAT64 and value.flags.carray:
        return from_numpy(value)
    array = value if type(value) is ndarray else asarray(value)
    if type(array) is not ndarray or (array.dtype.kind == "b" and role == "argument"):
        remedy = (
            "Pass it in an argument that argnums does not name."
            if role == "argument"
            else "Only numbers and arrays of numbers have derivatives."
        )
        raise TypeError(
            f"Cannot differentiate: the {role} holds a {type(value).__name__} of dtype "
            f"{array.dtype}. {remedy}"
        )
    return tensor_of(array if array.dtype.kind in "fc" else array.astype(float))


def directions(given: Any, tree: Tree, partners: Sequence[Tensor], role: str) -> list[Tensor]:
    """Tangents or cotangents, each with the shape and the dtype of its partner in `tree`."""
    tensors = []
    for leaf, partner in zip(tree.align(given, role), partners, strict=True):
        tensor = inexact_tensor(leaf, role)
        if tensor.shape != partner.shape:
            raise ValueError(
                f"The {role} must have shape {tuple(partner.shape)}, not {tuple(tensor.shape)}."
            )
        if tensor.is_complex() and not partner.is_complex():
            raise TypeError(f"The {role} of a real value must be real, but is complex.")
        tensors.append(tensor.to(partner.dtype, copy=True))
    return tensors


def as_plain(tensor: Tensor, scalar: bool) -> Any:
    """A Python number if `scalar` and there are no dimensions, or else an ndarray of its own."""
    values = tensor.numpy(force=True)
    return values.item() if scalar and not values.ndim else values.copy()


def as_array(tensor: Tensor, scalar: bool) -> Any:
    """An array of its own, with the history."""
    return array_of(tensor.clone(), scalar)


def as_constant(tensor: Tensor, scalar: bool) -> Any:
    """An array of its own, without the history."""
    return array_of(tensor.detach().clone(), scalar)


def opened(value: Any) -> Tensor:
    """The tensor of an array, or the tensor itself."""
    return tensor_of(value) if type(value) is ndarray else value


def stop_gradient(x: Any) -> Any:
    """A copy of `x`, or of the arrays and tensors in it, that is constant to every derivative."""

    def constant(leaf: Any) -> Any:
        if type(leaf) is ndarray:
            return as_constant(tensor_of(leaf), is_scalar(leaf))
        return leaf.detach().clone()

    return map_matching(constant, OURS, x)
