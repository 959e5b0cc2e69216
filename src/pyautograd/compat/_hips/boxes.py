"""Arrays as HIPS autograd's boxes: only what is being differentiated is one of ours."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pyautograd import Tensor
from pyautograd._C.api.internals import raw_ndarray, wrapper_of
from pyautograd._C.api.ndarray import has_derivative, is_scalar, ndarray, tensor_of, values_of
from pyautograd._C.graph.state import thread_state
from pyautograd._pytree import flatten, map_leaves
from pyautograd.derivatives._calls import RUNNING, Call
from pyautograd.derivatives._values import as_array

_CONTAINERS = (list, tuple, dict)


_AUGMENTED = "add sub mul truediv floordiv mod pow matmul".split()


class BoxCall(Call):
    """A call by one of HIPS autograd's operators."""

    def __init__(self, fun: Callable[..., Any], x: Any, has_aux: bool = False) -> None:
        super().__init__(fun, (x,), {}, 0, has_aux)
        self.unfollowed = as_real


def _rebinding(in_place: Callable[..., Any], binary: Callable[..., Any]) -> Callable[..., Any]:
    def augment(self: Any, other: Any) -> Any:
        is_box = type(RUNNING.get()) is BoxCall and (has_derivative(self) or has_derivative(other))
        return (binary if is_box else in_place)(self, other)

    return augment


def give_arrays_box_members() -> None:
    """A box has a `_value`, and is immutable: in a `BoxCall`, `x += y` is `x = x + y`."""
    ndarray._value = property(getval)  # type: ignore[attr-defined]
    for name in _AUGMENTED:
        in_place, binary = getattr(ndarray, f"__i{name}__"), getattr(operator, name)
        setattr(ndarray, f"__i{name}__", _rebinding(in_place, binary))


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
