"""New arrays, of a given shape or like another."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.api.ndarray import array_of, has_derivative, ndarray, tensor_of
from pyautograd.numpy._bridge import serves
from pyautograd.numpy._creation import (
    TENSOR_DTYPES,
    array,
    asarray,
    check_device,
    is_fortran_order,
    read_dtype,
)
from pyautograd.numpy._dispatch import counterpart, is_foreign
from pyautograd.numpy._plain import call_on_values, on_values, read

serves(np.array)(array)
serves(np.asarray)(asarray)
for _real in (np.eye, np.identity, np.tri):
    serves(_real)(on_values(_real, f"numpy.{_real.__name__}", reads=True))  # `like` may be anything


def _new(make: Callable[..., Any], shape: Any, dtype: Any, order: Any, device: Any) -> Any:
    """The array that `make(sizes, dtype=...)` fills, or None if arrays cannot have the dtype."""
    found = pa.float64 if dtype is None else TENSOR_DTYPES.get(read_dtype(dtype))
    if found is None:
        return None
    check_device(device)
    is_sequence = type(shape) is tuple or type(shape) is not int and np.iterable(shape)
    sizes = tuple(map(operator.index, shape if is_sequence else (shape,)))
    if sizes and min(sizes) < 0:
        raise ValueError("negative dimensions are not allowed")
    if order != "C" and is_fortran_order(order):
        return array_of(make(sizes[::-1], dtype=found)).T
    return array_of(make(sizes, dtype=found))


def _filled(real: Any, make: Callable[..., Any]) -> Callable[..., Any]:
    def function(
        shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
    ) -> Any:
        result = _new(make, shape, dtype, order, device)
        return real(shape, dtype, order) if result is None else result

    function.__name__ = function.__qualname__ = real.__name__
    function.__doc__ = real.__doc__
    return serves(real)(function)


def _filled_like(real: Any, value: int) -> Callable[..., Any]:
    def function(
        a: Any,
        dtype: Any = None,
        order: Any = "K",
        subok: bool = True,
        shape: Any = None,
        *,
        device: Any = None,
    ) -> Any:
        model = a if is_foreign(a) else asarray(a)
        result = None
        if type(model) is ndarray:
            result = _new(
                # Made from `a`, so that it is batched wherever `a` is.
                lambda sizes, dtype: tensor_of(model).new_full(sizes, value, dtype=dtype),
                model.shape if shape is None else shape,
                model.dtype if dtype is None else dtype,
                "F" if is_fortran_order(order, model) else "C",
                device,
            )
        if result is None:
            return call_on_values(real, (model, dtype, order, subok, shape), {})
        return result

    function.__name__ = function.__qualname__ = real.__name__
    function.__doc__ = real.__doc__
    return serves(real)(function)


zeros = _filled(np.zeros, pa.zeros)
ones = _filled(np.ones, pa.ones)
empty = _filled(np.empty, pa.zeros)  # Leftover NaN would reach the gradient of a product.
zeros_like = _filled_like(np.zeros_like, 0)
ones_like = _filled_like(np.ones_like, 1)
empty_like = _filled_like(np.empty_like, 0)


@serves(np.full)
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Any:
    """An array of this shape, filled with a value that may have a derivative."""
    value = asarray(fill_value, dtype)
    return full_like(value, value, None, order, shape=shape, device=device)


@serves(np.full_like)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    """An array like `a`, filled with a value that may have a derivative."""
    result = empty_like(a, dtype, order, subok, shape, device=device)
    result[...] = fill_value
    return result


@serves(np.arange)
def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = 1,
    dtype: Any = None,
    *,
    device: Any = None,
    like: Any = None,
) -> Any:
    """Evenly spaced values. They have the derivatives of `start` and `step`."""
    check_device(device)
    if start is None or stop is None:
        start, stop = 0, start if stop is None else stop
        if stop is None:
            raise TypeError("arange() requires stop to be specified.")
        # A start of 0 would be no date, and would widen a small dtype.
        values = call_on_values(np.arange, (stop,), {"step": step, "dtype": dtype})
    else:
        values = call_on_values(np.arange, (start, stop, step, dtype), {})
    if not (has_derivative(start) or has_derivative(step)) or values.dtype.kind not in "fc":
        return values
    shift = (start - read(start)) + (step - read(step)) * np.arange(len(values))
    return (values + shift).astype(values.dtype, copy=False)


@serves(np.asanyarray)
def asanyarray(a: Any, dtype: Any = None, order: Any = None, **options: Any) -> Any:
    """`asarray`, which keeps a subclass of the real ndarray."""
    if isinstance(a, np.ndarray) and type(a) is not np.ndarray:
        return np.asanyarray(a, dtype, order, **options)
    return asarray(a, dtype, order, **options)


@serves(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    """An array in C order, of at least one dimension."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


@serves(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    """An array in Fortran order, of at least one dimension."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


@serves(np.asarray_chkfinite)
def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Any:
    """`asarray`, which refuses infinities and NaN."""
    a = asarray(a, dtype, order)
    if a.dtype.kind in "fc" and not np.isfinite(a).all():
        raise ValueError("array must not contain infs or NaNs")
    return a


@serves(np.require)
def require(a: Any, dtype: Any = None, requirements: Any = None, *, like: Any = None) -> Any:
    """An array of this dtype with these flags, which is a copy only if it must be."""
    np.require(0, None, requirements)  # NumPy checks the names.
    letters = {name[0].upper() for name in requirements or ()}
    a = asarray(a, dtype, "F" if "F" in letters else "C" if "C" in letters else None)
    return a if all(a.flags[letter] for letter in letters & {"W", "O", "A"}) else a.copy("A")


@serves(np.frombuffer)
def frombuffer(buffer: Any, *args: Any, like: Any = None, **kwargs: Any) -> Any:
    """An array over the memory of a buffer."""
    return asarray(np.frombuffer(buffer, *args, **kwargs))


@serves(np.copy)
def copy(a: Any, order: Any = "K", subok: bool = False) -> Any:
    """A copy, with the same derivative."""
    return array(a, order=order, subok=subok)


@serves(np.fromiter)
def fromiter(iter: Iterable[Any], dtype: Any, count: int = -1, *, like: Any = None) -> Any:
    """An array of the items of an iterable, with their derivatives."""
    items = list(iter if count < 0 else islice(iter, count))
    if len(items) < count or np.dtype(dtype) not in TENSOR_DTYPES:
        return call_on_values(np.fromiter, (map(np.asarray, items), dtype, count), {})
    result = array(items, dtype)
    if result.ndim > 1:
        raise ValueError("setting an array element with a sequence.")
    return result


@serves(np.fromfunction)
def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Any = float, like: Any = None, **kwargs: Any
) -> Any:
    """Call `function` on arrays of the coordinates."""
    return function(*counterpart(np.indices)(shape, dtype), **kwargs)


@serves(np.from_dlpack)
def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Any:
    """An array over the memory of another library's."""
    check_device(device)
    return asarray(x if type(x) is ndarray else np.from_dlpack(x), copy=copy or None)
