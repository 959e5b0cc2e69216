"""Arrays from data. What our dtypes cannot hold stays a real ndarray."""

from __future__ import annotations

import operator
import warnings
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.ndarray import array_of, is_scalar, ndarray, tensor_of
from pyautograd._C.memory.dtypes import BY_NAME
from pyautograd._C.memory.foreign import check_convertible

TENSOR_DTYPES = {dtype.numpy: dtype for dtype in BY_NAME.values()}
_MAX_DIMS = 32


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
        depth < _MAX_DIMS
        and not kinds <= {float, int}
        and any(_holds_array(item, depth + 1) for item in data)
    )


def _stacked(items: list[Any] | tuple[Any, ...], dtype: np.dtype[Any] | None) -> Any:
    parts = [item if type(item) is ndarray else array(item, dtype, copy=None) for item in items]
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


def array(object: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0) -> Any:
    """An array of numbers, arrays, tensors, or nested lists of them, with their derivatives."""
    if dtype is not None:
        dtype = np.dtype(getattr(dtype, "numpy", dtype))
        if dtype not in TENSOR_DTYPES:
            return np.array(object, dtype, ndmin=ndmin)
    check_convertible(object)
    if isinstance(object, Tensor):
        object = array_of(object)
    elif isinstance(object, np.ndarray) and not copy and object.dtype in TENSOR_DTYPES:
        object = array_of(pa.from_numpy(np.asarray(object)))

    if (
        type(object) is ndarray
        and (dtype is None or dtype == object.dtype)
        and not (copy or is_scalar(object))
    ):
        result = object
    elif copy is False:
        raise ValueError("Unable to avoid a copy while creating an array; use copy=None.")
    elif type(object) is ndarray:
        tensor = tensor_of(object)
        result = array_of(
            tensor.clone() if dtype is None or dtype == object.dtype else cast(tensor, dtype)
        )
    elif _holds_array(object):
        result = _stacked(object, dtype)
    else:
        result = from_real(np.asarray(object, dtype))
        if result is object and copy:
            result = result.copy()
    return result[(None,) * (ndmin - result.ndim)] if result.ndim < ndmin else result


def asarray(a: Any, dtype: Any = None, *, copy: bool | None = None) -> Any:
    """`array`, which shares the memory and the history of an array, a tensor or an ndarray."""
    if type(a) is ndarray and dtype is None and not copy and not is_scalar(a):
        return a
    return array(a, dtype, copy=copy)


def zeros(shape: Any, dtype: Any = float) -> Any:
    """An array of zeros, into which values that are being differentiated may be written."""
    dtype = np.dtype(dtype)
    if dtype not in TENSOR_DTYPES:
        return np.zeros(shape, dtype)
    sizes = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    if min(sizes, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    return array_of(pa.zeros(sizes, dtype=TENSOR_DTYPES[dtype]))
