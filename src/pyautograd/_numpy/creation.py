"""New arrays: those like a tensor, and those that NumPy hands over through `like=`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._numpy.conversion import (
    NUMPY_DTYPES,
    Shape,
    as_tensor,
    cast,
    inexact,
    map_tensors,
    promoted,
    require_default,
    values_of,
)
from pyautograd._numpy.functions import find, implements, reads_values
from pyautograd._operators._arguments import as_ints

reads_values("may_share_memory", "shares_memory", "array2string", "array_repr", "array_str")


@implements("array")
def array(
    object: Tensor, dtype: pa.dtype | None = None, *, copy: bool | None = True, ndmin: int = 0
) -> Tensor:
    result = object if dtype is None else object.to(dtype)
    result = result.clone() if copy and result is object else result
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


@implements("asarray", "asanyarray")
def asarray(a: Tensor, dtype: pa.dtype | None = None, *, copy: bool | None = None) -> Tensor:
    return array(a, dtype, copy=copy)


@implements("copy")
def copy(a: Tensor) -> Tensor:
    return a.clone()


@implements("astype")
def astype(x: Tensor, dtype: pa.dtype | None, *, copy: bool = True) -> Tensor:
    return array(x, dtype or pa.float64, copy=copy)


@implements("full")
def full(
    shape: Shape,
    fill_value: Tensor,
    dtype: pa.dtype | None = None,
    order: str = "C",
    *,
    device: Any = None,
) -> Tensor:
    require_default(order=(order, "C"))
    return fill_value.new_empty(as_ints(shape), dtype=dtype, device=device).copy_(fill_value)


@implements("full_like")
def full_like(
    a: Tensor, fill_value: Any, dtype: pa.dtype | None = None, *, shape: Shape | None = None
) -> Tensor:
    # Made from `a`, so that it is batched wherever `a` is.
    result = a.new_empty(a.shape if shape is None else as_ints(shape), dtype=dtype)
    return result.copy_(cast(fill_value, result.dtype))


def _filled_like(value: int) -> Callable[..., Tensor]:
    def routine(a: Tensor, dtype: pa.dtype | None = None, *, shape: Shape | None = None) -> Tensor:
        return a.new_full(a.shape if shape is None else as_ints(shape), value, dtype=dtype)

    return routine


implements("zeros_like", "empty_like")(_filled_like(0))
implements("ones_like")(_filled_like(1))


def _made_by_numpy(function: Callable[..., np.ndarray]) -> Callable[..., Tensor]:
    def routine(*args: Any, dtype: pa.dtype | None = None, **kwargs: Any) -> Tensor:
        if dtype is not None:
            kwargs["dtype"] = NUMPY_DTYPES[dtype]
        return as_tensor(function(*map_tensors(values_of, args), **kwargs))

    return routine


for _name in ("arange", "empty", "eye", "identity", "ones", "tri", "zeros"):
    implements(_name)(_made_by_numpy(find(_name)))


@implements("linspace")
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: pa.dtype | None = None,
    axis: int = 0,
) -> Any:
    start, stop = pa.broadcast_tensors(*map(inexact, promoted(start, stop)))
    fractions, step = np.linspace(0, 1, num, endpoint, retstep=True)
    weights = cast(fractions.reshape(-1, *[1] * start.ndim), start.dtype)
    points = pa.lerp(start, stop, weights).movedim(0, axis)
    if dtype is not None:
        points = (points if dtype.is_floating_point or dtype.is_complex else points.floor()).to(
            dtype
        )
    return (points, (stop - start) * float(step)) if retstep else points


@implements("logspace")
def logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0, *, axis: int = 0
) -> Tensor:
    start, stop, base = pa.broadcast_tensors(*map(inexact, promoted(start, stop, base)))
    return (base ** linspace(start, stop, num, endpoint)).movedim(0, axis)


@implements("geomspace")
def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, axis: int = 0
) -> Tensor:
    start, stop = map(inexact, promoted(start, stop))
    return (start * logspace(0, 1, num, endpoint, stop / start)).movedim(0, axis)


@implements("vander")
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    return pa.vander(x, N, increasing)


def _on_dtypes(function: Callable[..., Any]) -> Callable[..., Any]:
    def routine(*args: Any, **kwargs: Any) -> Any:
        def stand_in(tensor: Tensor) -> np.ndarray:
            return np.broadcast_to(np.zeros((), NUMPY_DTYPES[tensor.dtype]), tensor.shape)

        return function(*map_tensors(stand_in, args), **map_tensors(stand_in, kwargs))

    return routine


for _name in (
    *("can_cast", "common_type", "iscomplexobj", "isrealobj", "result_type", "einsum_path"),
    *("diag_indices_from", "tril_indices_from", "triu_indices_from"),
):
    implements(_name)(_on_dtypes(find(_name)))
