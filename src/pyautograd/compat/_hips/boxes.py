"""Arrays as HIPS autograd's boxes: only what is being differentiated is one of ours."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyautograd import Tensor
from pyautograd._C.api.internals import raw_ndarray, wrapper_of
from pyautograd._C.api.ndarray import has_derivative, is_scalar, ndarray, tensor_of, values_of
from pyautograd._C.graph.state import thread_state
from pyautograd._pytree import flatten, map_leaves
from pyautograd.derivatives._values import as_array

_CONTAINERS = (list, tuple, dict)


def holds_array(values: Any) -> bool:
    """Whether an array of ours is among `values`, or in a container there."""
    for value in values:
        if type(value) is ndarray or (
            isinstance(value, _CONTAINERS)
            and holds_array(value.values() if isinstance(value, dict) else value)
        ):
            return True
    return False


def is_batched(tensor: Tensor) -> bool:
    while (wrapper := wrapper_of(tensor)) is not None:
        level, tensor = wrapper
        if level.batches:
            return True
    return False


def as_real(tensor: Tensor, scalar: bool) -> Any:
    """A real ndarray of its own, or one of NumPy's scalars."""
    values = raw_ndarray(tensor)
    return values[()] if scalar and not values.ndim else values.copy()


def as_box_or_real(tensor: Tensor, scalar: bool) -> Any:
    is_box = has_derivative(tensor) or is_batched(tensor)
    return (as_array if is_box else as_real)(tensor, scalar)


def _value(leaf: Any) -> Any:
    if type(leaf) is not ndarray:
        return leaf
    # This read is deliberate, so the audit of a backward that is being recorded must not hear it.
    if thread_state().task is None or is_batched(tensor_of(leaf)):
        values_of(leaf)  # tells observers, and refuses a batch
    return as_real(tensor_of(leaf), is_scalar(leaf))


def getval(x: Any) -> Any:
    """The plain values of `x`, which are constant to every derivative."""
    return map_leaves(_value, x) if holds_array((x,)) else x


def isbox(x: Any) -> bool:
    """Whether `x`, or something in it, is being differentiated."""
    return any(map(has_derivative, flatten(x)[0]))


def type_of(x: Any) -> type:
    """`type`, which sees an array as the value that it stands for."""
    if type(x) is not ndarray:
        return type(x)
    return x.dtype.type if is_scalar(x) else np.ndarray


def is_instance(x: Any, kinds: Any) -> bool:
    """`isinstance`, which sees an array as the value that it stands for."""
    return issubclass(type_of(x), kinds) if type(x) is ndarray else isinstance(x, kinds)


def conjugate(tensor: Tensor) -> Tensor:
    """Convert a gradient between our convention and HIPS autograd's."""
    return tensor.conj() if tensor.is_complex() else tensor
