"""Arrays from data. What our dtypes cannot hold stays a real ndarray."""

from __future__ import annotations

import contextlib
import warnings
from array import ArrayType
from collections import deque
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.ndarray import Shortcut, array_of, is_scalar, ndarray, tensor_of
from pyautograd._C.memory.foreign import check_convertible
from pyautograd.numpy._routines.conversion import TENSOR_DTYPES as TENSOR_DTYPES

MAX_DIMS = 32
_FLOAT64 = np.dtype(float)
_DTYPE_META: Any = type(np.dtype)
_BUFFERS = (memoryview, bytearray, ArrayType)
_NEEDS_COPY = "Unable to avoid a copy while creating an array; use copy=None."
_IF_NEEDED: Any = None if np.lib.NumpyVersion(np.__version__) >= "2.0.0" else False


def cast(tensor: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """`tensor` in one of our dtypes, by NumPy's unsafe casting."""
    if tensor.dtype.is_complex and dtype.kind not in "bc":
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=3)
        tensor = tensor.real
    return tensor.to(TENSOR_DTYPES[dtype])


def from_real(values: np.ndarray, scalar: bool = False) -> Any:
    """An array with a copy of `values`, or `values` itself if arrays cannot hold it."""
    dtype = values.dtype if values.dtype.isnative else values.dtype.newbyteorder("=")
    if dtype not in TENSOR_DTYPES:
        return values
    return array_of(pa.tensor(values, dtype=TENSOR_DTYPES[dtype]), scalar)


def _holds_array(data: Any, depth: int = 0) -> bool:
    if not isinstance(data, (list, tuple)):
        return isinstance(data, (ndarray, Tensor))
    kinds = set(map(type, data))
    return ndarray in kinds or (
        depth < MAX_DIMS
        and not kinds <= {float, int}
        and any(_holds_array(item, depth + 1) for item in data)
    )


def _part(item: Any, dtype: Any) -> Any:
    if dtype is None and type(item) is list and ndarray in map(type, item):
        return _stacked(item)
    return array(item, dtype, copy=None)


def _stacked_generally(items: list[Any] | tuple[Any, ...], dtype: Any = None) -> Any:
    parts = [item if type(item) is ndarray else _part(item, dtype) for item in items]
    if dtype is None and all(type(part) is ndarray and part.dtype is _FLOAT64 for part in parts):
        with contextlib.suppress(RuntimeError):  # The shapes differ, which is reported below.
            return array_of(pa.stack(list(map(tensor_of, parts))))
    if not all(type(part) is ndarray for part in parts):
        return np.array(items, dtype)
    if len({part.shape for part in parts}) > 1:
        raise ValueError(
            "setting an array element with a sequence: the items have the inhomogeneous shapes "
            f"{sorted({part.shape for part in parts})}"
        )
    if dtype is None:
        dtype = np.result_type(*{part.dtype for part in parts})
    tensors = [tensor_of(p) if p.dtype == dtype else cast(tensor_of(p), dtype) for p in parts]
    return array_of(pa.stack(tensors))


_stacked = Shortcut(_stacked_generally, pa.stack, "e", 1, False)


def check_device(device: Any) -> None:
    if device is not None and device != "cpu":
        raise ValueError(f'Device not understood. Only "cpu" is allowed, but received: {device}')


def is_fortran_order(order: str | None, like: ndarray | None = None) -> bool:
    """Whether `order` asks for Fortran's layout. "A" and "K" ask for that of `like`."""
    letter = "K" if order is None else str(order).upper()
    if letter not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    if letter in "CF" or like is None or like.ndim < 2:
        return letter == "F"
    return not tensor_of(like).is_contiguous() and tensor_of(like.T).is_contiguous()


def _in_order(a: ndarray, order: str) -> ndarray:
    """`a` if it has this layout, or else a copy that has."""
    if is_fortran_order(order) and a.ndim > 1:
        return a if tensor_of(a.T).is_contiguous() else array_of(tensor_of(a.T).clone()).T
    is_laid_out = order.upper() in "AK" or tensor_of(a).is_contiguous()
    return a if is_laid_out else array_of(tensor_of(a).clone())


def read_dtype(value: Any) -> np.dtype[Any]:
    """`np.dtype(value)`, but also of a tensor's dtype, and of a dtype's class."""
    return np.dtype(
        value.type if isinstance(value, _DTYPE_META) else getattr(value, "numpy", value)
    )


def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: Any = None,
) -> Any:
    """An array of numbers, arrays, tensors, or nested lists of them, with their derivatives."""
    if dtype is not None:
        dtype = read_dtype(dtype)
    if (dtype is not None and dtype not in TENSOR_DTYPES) or (
        subok and isinstance(object, np.ndarray) and type(object) is not np.ndarray
    ):
        options: dict[str, Any] = {"order": order, "subok": subok, "ndmin": ndmin}
        return np.array(object, dtype, copy=bool(copy) or _IF_NEEDED, **options)
    if type(object) not in (ndarray, list, tuple):
        check_convertible(object)
        if isinstance(object, Tensor):
            object = array_of(object)
        elif isinstance(object, np.ndarray) and not copy and object.dtype in TENSOR_DTYPES:
            object = array_of(pa.from_numpy(np.asarray(object)))
        elif hasattr(type(object), "_as_array"):  # our `flatiter` and `poly1d`
            object = object._as_array()
        elif isinstance(object, deque):
            object = list(object)
        elif copy is False and isinstance(object, _BUFFERS):
            return array(np.asarray(object), dtype, copy=False, order=order, ndmin=ndmin)

    if (
        type(object) is ndarray
        and (dtype is None or dtype == object.dtype)
        and not (copy or is_scalar(object))
    ):
        result: Any = object
    elif copy is False:
        raise ValueError(_NEEDS_COPY)
    elif type(object) is ndarray:
        tensor = tensor_of(object)
        result = array_of(
            tensor.clone() if dtype is None or dtype == object.dtype else cast(tensor, dtype)
        )
    elif _holds_array(object):
        result = _stacked(object) if dtype is None else _stacked(object, dtype)
    else:
        result = from_real(np.asarray(object, dtype))
        if result is object and copy:
            result = result.copy()
    if order not in ("K", None) and type(result) is ndarray:
        result = _in_order(result, str(order))
        if copy is False and result is not object:
            raise ValueError(_NEEDS_COPY)
    elif order not in ("K", None):
        layout: Any = order
        result = np.asarray(result, order=layout)
    return result[(None,) * (ndmin - result.ndim)] if result.ndim < ndmin else result


def asarray(
    a: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    like: Any = None,
) -> Any:
    """`array`, which shares the memory and the history of an array, a tensor or an ndarray."""
    if device is not None:
        check_device(device)
    if type(a) is ndarray and dtype is None and not (copy or order or is_scalar(a)):
        return a
    return array(a, dtype, copy=copy, order=order)
