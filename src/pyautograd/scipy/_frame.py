"""How a routine that is written for tensors becomes one of SciPy's functions.

    @differentiable("scipy.special")
    def softmax(x, axis=None): ...      # SciPy's signature; gets tensors where it was given arrays

The caller gets Tensors back if it gave a Tensor, and arrays otherwise. A routine that meets an
option without a derivative raises `NotCovered`: SciPy then runs the call on plain values, or the
error names the option.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.dunders import NotCovered as NotCovered
from pyautograd._C.api.internals import wrapper_of
from pyautograd._C.api.ndarray import call_with_tensors, has_derivative, ndarray, tensor_of
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd._C.graph.tensor import open_handles
from pyautograd.numpy import asarray
from pyautograd.numpy._routines.conversion import require_default as require_default
from pyautograd.scipy._mirror import call_plain, original

Routine = Callable[..., Any]


def holds_tensor(value: Any) -> bool:
    """Whether there is a Tensor, rather than an array, in `value` or its containers."""
    if isinstance(value, (list, tuple)):
        return any(map(holds_tensor, value))
    if type(value) is dict:
        return any(map(holds_tensor, value.values()))
    return isinstance(value, Tensor)


def varies(tensor: Tensor) -> bool:
    """Whether a derivative or a transform follows `tensor`, so that it is more than its values."""
    return has_derivative(tensor) or wrapper_of(tensor) is not None


def as_tensor(value: Any) -> Tensor:
    """A tensor of what `np.asarray` would make of `value`, with its history."""
    if isinstance(value, Tensor):
        return value
    if type(value) is float:
        return pa.tensor(value, dtype=pa.float64)
    if isinstance(value, np.ma.MaskedArray):
        raise NotCovered("a masked array")
    array = asarray(value)
    if type(array) is not ndarray:
        raise NotCovered(f"values of dtype {array.dtype}")
    return tensor_of(array)


def _in_result_type(values: tuple[Any, ...], *weak: float) -> list[Tensor]:
    operands = [x if type(x) in (int, float, complex) else as_tensor(x) for x in values]
    kinds = [x.dtype.numpy if isinstance(x, Tensor) else x for x in operands]
    dtype = getattr(pa, np.result_type(*kinds, *weak).name)
    return [as_tensor(x).to(dtype) for x in operands]


def promoted(*values: Any) -> list[Tensor]:
    """Tensors of one dtype, by NumPy's promotion."""
    return _in_result_type(values)


def inexact(*values: Any) -> list[Tensor]:
    """Tensors of one floating or complex dtype, by NumPy's promotion. Integers count as float64."""
    return _in_result_type(values, 1.0)


def as_double(value: Any) -> Tensor:
    """A float64 tensor of real values."""
    tensor = as_tensor(value)
    if tensor.dtype is pa.float64:
        return tensor
    if tensor.is_complex():
        raise NotCovered("complex values")
    return tensor.double()


def in_dialect(tensors: bool, routine: Routine, args: tuple, kwargs: dict[str, Any]) -> Any:
    """Call a routine of tensors. Its results, also in tuples, are arrays unless `tensors`."""
    if tensors:
        return routine(*open_handles(args), **open_handles(kwargs))
    return call_with_tensors(routine, args, kwargs)


def as_tensors(result: Any) -> Any:
    """What SciPy returned, with tensors for its ndarrays and NumPy scalars."""
    if type(result) in (tuple, list):
        return type(result)(map(as_tensors, result))
    is_numeric = type(result) is np.ndarray or isinstance(result, np.generic)
    return as_tensor(result) if is_numeric and result.dtype.kind in "biufc" else result


def restacked(results: list[Any], lead: tuple[int, ...]) -> Any:
    """One ndarray, or a tuple of them, from the result for each index of the shape `lead`."""
    if isinstance(results[0], tuple):
        return tuple(np.reshape(each, lead + each[0].shape) for each in zip(*results, strict=True))
    return np.reshape(results, lead + results[0].shape)


def differentiable(module: str, name: str | None = None) -> Callable[[Routine], Routine]:
    """Make a routine of tensors the function of its name in a module such as "scipy.linalg"."""

    def decorate(routine: Routine) -> Routine:
        path = f"{module}.{name or routine.__name__}"

        def attempt(*args: Any, **kwargs: Any) -> Any:
            try:
                return routine(*args, **kwargs)
            except NotCovered as error:
                user = f"{path} with {error.args[0]}" if error.args else path
            return as_tensors(call_plain(original(path), user, args, kwargs))

        @functools.wraps(routine)
        def function(*args: Any, **kwargs: Any) -> Any:
            return in_dialect(holds_tensor(args) or holds_tensor(kwargs), attempt, args, kwargs)

        function.__module__ = f"pyautograd.{module}"
        function.__name__ = function.__qualname__ = name or routine.__name__
        return function

    return decorate


class _Constant(Primitive):
    name = "scipy_call"
    differentiable = False

    def kernel(self, params: Routine, *inputs: np.ndarray) -> np.ndarray:
        return np.asarray(params(*inputs))


_CONSTANT = _Constant()


def piecewise_constant(function: Routine, *operands: Tensor) -> Tensor:
    """An elementwise function of ndarrays whose derivative is zero, fit for vmap and compile."""
    return _CONSTANT(*pa.broadcast_tensors(*operands), params=function)
