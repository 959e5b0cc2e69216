"""New arrays: those like a tensor, and those that NumPy hands over through `like=`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._ops._arguments import as_ints
from pyautograd.numpy._routines.conversion import (
    NUMPY_DTYPES,
    Operand,
    Shape,
    as_operand,
    as_tensor,
    cast,
    inexact,
    map_tensors,
    promoted,
    require_c_layout,
    values_of,
)
from pyautograd.numpy._routines.functions import find, implements, reads_values

reads_values("may_share_memory", "shares_memory", "array2string", "array_repr", "array_str")


# `subok` asks to keep a subclass of ndarray, so it means nothing for a tensor.
@implements("array")
def array(
    object: Tensor,
    dtype: pa.dtype | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Tensor:
    require_c_layout(order)
    result = object if dtype is None else object.to(dtype)
    result = result.contiguous() if order == "C" else result
    result = result.clone() if copy and result is object else result
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


@implements("asarray", "asanyarray")
def asarray(
    a: Tensor,
    dtype: pa.dtype | None = None,
    order: str | None = None,
    *,
    device: Any = None,
    copy: bool | None = None,
) -> Tensor:
    require_c_layout(device=device)
    return array(a, dtype, copy=copy, order=order)


@implements("copy")
def copy(a: Tensor, order: str | None = "K", subok: bool = False) -> Tensor:
    return array(a, order=order)


@implements("astype")
def astype(x: Tensor, dtype: pa.dtype | None, *, copy: bool = True, device: Any = None) -> Tensor:
    return asarray(x, dtype or pa.float64, device=device, copy=copy)


@implements("full")
def full(
    shape: Shape,
    fill_value: Tensor,
    dtype: pa.dtype | None = None,
    order: str = "C",
    *,
    device: Any = None,
) -> Tensor:
    return full_like(fill_value, fill_value, dtype, order, shape=shape, device=device)


@implements("full_like")
def full_like(
    a: Tensor,
    fill_value: Operand,
    dtype: pa.dtype | None = None,
    order: str | None = "K",
    subok: bool = True,
    shape: Shape | None = None,
    *,
    device: Any = None,
) -> Tensor:
    require_c_layout(order, device)
    # Made from `a`, so that it is batched wherever `a` is.
    result = a.new_empty(a.shape if shape is None else as_ints(shape), dtype=dtype)
    return result.copy_(cast(fill_value, result.dtype))


def _filled_like(value: int) -> Callable[..., Tensor]:
    def routine(
        a: Tensor,
        dtype: pa.dtype | None = None,
        order: str | None = "K",
        subok: bool = True,
        shape: Shape | None = None,
        *,
        device: Any = None,
    ) -> Tensor:
        require_c_layout(order, device)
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


with np.errstate(invalid="ignore"):  # NaN in NumPy 2.4, and inf in 2.6
    _JOINS_EQUAL_INFINITIES = np.isinf(np.linspace(np.inf, np.inf, 3)[1])


@implements("linspace")
def linspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: pa.dtype | None = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    require_c_layout(device=device)
    if operator.index(num) < 0:
        raise ValueError(f"The number of points cannot be {num}.")
    start, stop = pa.broadcast_tensors(*map(inexact, promoted(start, stop)))
    counts = cast(np.arange(num).reshape(num, *[1] * start.ndim), start.dtype)
    intervals = num - 1 if endpoint else num
    # In NumPy's own order of operations, since an integer dtype shows any other rounding.
    span = stop - start
    if _JOINS_EQUAL_INFINITIES:
        span = pa.where((start == stop) & start.isinf(), 0, span)
    step = span / max(intervals, 1)
    underflows = (step == 0).any()
    points = start + pa.where(underflows, counts / max(intervals, 1) * span, counts * step)
    if endpoint and num > 1:
        points = pa.cat([points[:-1], stop[None]])
    if dtype is not None:
        rounds_down = dtype is not pa.bool and not (dtype.is_floating_point or dtype.is_complex)
        points = (points.floor() if rounds_down else points).to(dtype)
    points = points.movedim(0, axis)
    return (points, step if intervals > 0 else as_tensor(np.nan)) if retstep else points


@implements("logspace")
def logspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    base: Operand = 10.0,
    dtype: pa.dtype | None = None,
    axis: int = 0,
) -> Tensor:
    start, stop = promoted(start, stop)
    base = as_operand(base)
    if isinstance(base, Tensor):
        start, stop, base = pa.broadcast_tensors(start, stop, base)
    points = pa.pow(*promoted(base, linspace(start, stop, num, endpoint)))
    return points.to(dtype or points.dtype).movedim(0, axis)


@implements("geomspace")
def geomspace(
    start: Tensor,
    stop: Tensor,
    num: int = 50,
    endpoint: bool = True,
    dtype: pa.dtype | None = None,
    axis: int = 0,
) -> Tensor:
    start, stop, _ = map(inexact, promoted(start, stop, pa.zeros(0, dtype=dtype or pa.float64)))
    start, stop = pa.broadcast_tensors(start, stop)
    direction = start.sgn()
    points = direction * logspace(
        (start / direction).log10(), (stop / direction).log10(), num, endpoint
    )
    points = pa.cat([start[None], points[1:]])[:num]
    if endpoint and num > 1:
        points = pa.cat([points[:-1], stop[None]])
    return points.to(dtype or points.dtype).movedim(0, axis)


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
