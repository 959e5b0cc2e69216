"""The statistics of rank.

Each finds positions and then gathers, so `gather` supplies all the derivatives.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import return_types
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd._C.graph.tensor import Tensor
from pyautograd._operators._arguments import (
    from_right,
    require_floating,
    require_real,
    require_same_dtype,
)


class _RunningExtreme(Primitive):
    """The last position, up to each one, of the largest or the smallest value."""

    name = "running_extreme"
    differentiable = False

    def kernel(self, params: tuple[int, bool], values: np.ndarray) -> np.ndarray:
        dim, largest = params
        running = (np.maximum if largest else np.minimum).accumulate(values, dim)
        positions = np.arange(values.shape[dim], dtype=np.int64).reshape(-1, *[1] * (-dim - 1))
        is_record = (values == running) | (values != values)
        return np.maximum.accumulate(positions * is_record, dim)


RUNNING_EXTREME = _RunningExtreme()


@export(method=True)
def msort(input: Tensor) -> Tensor:
    """The values sorted along the first dimension."""
    return input.sort(0).values


def _require_values(name: str, input: Tensor, dim: int) -> int:
    """The size of a dimension that a value is to be picked from."""
    dim = from_right(dim, input.ndim, name)
    size = input.shape[dim] if input.ndim else 1
    if size == 0:
        raise IndexError(f"{name} has no value to pick along dim {dim}, whose size is 0.")
    return size


def _picked(input: Tensor, dim: int, indices: Tensor, keepdim: bool) -> tuple[Tensor, Tensor]:
    if keepdim:
        return input.gather(dim, indices), indices
    return input.gather(dim, indices).squeeze(dim).clone(), indices.squeeze(dim)


@export(method=True)
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> return_types.kthvalue:
    """The `k`-th smallest value along `dim`, counting from 1, and its position."""
    require_real("kthvalue", input)
    _require_values("kthvalue", input, dim)
    if operator.index(k) < 1:
        raise RuntimeError(f"kthvalue counts from 1, but got k={k}.")
    order = input.topk(k, dim, largest=False).indices
    indices = order.narrow(dim, k - 1, 1).clone() if input.ndim else order
    return return_types.kthvalue(*_picked(input, dim, indices, keepdim))


def _quantile(
    name: str, input: Tensor, q: Any, dim: int | None, keepdim: bool, interpolation: str
) -> Tensor:
    require_floating(name, input)
    levels = q if isinstance(q, Tensor) else pa.tensor(q, dtype=input.dtype)
    require_same_dtype(name, input, levels)
    if levels.ndim > 1 or not input.numel():
        raise RuntimeError(f"{name} needs some values, and q as a number or a vector.")
    if not ((levels >= 0) & (levels <= 1)).all():
        raise RuntimeError(f"{name} needs q between 0 and 1.")
    reduced = range(input.ndim) if dim is None else [from_right(dim, input.ndim, name) + input.ndim]
    shape = [
        1 if d in reduced else n for d, n in enumerate(input.shape) if keepdim or d not in reduced
    ]
    rows = input.flatten() if dim is None or not input.ndim else input.movedim(dim, -1)
    ordered = rows.sort().values
    last, numbers = rows.shape[-1] - 1, (~rows.isnan()).sum(-1, keepdim=True)
    rank = levels.flatten() * (numbers - 1).clamp(min=0)
    if name == "quantile":
        rank = pa.where(numbers <= last, last, rank)  # NaN sorts last.

    def at(whole: Tensor) -> Tensor:
        return ordered.gather(-1, whole.long().clamp(max=last))

    rounding = {"lower": pa.floor, "higher": pa.ceil, "nearest": pa.round}
    if interpolation in rounding:
        result = at(rounding[interpolation](rank))
    elif interpolation in ("linear", "midpoint"):
        result = at(rank).lerp(at(rank.ceil()), rank.frac() if interpolation == "linear" else 0.5)
    else:
        raise RuntimeError(f"{name} does not know the interpolation {interpolation!r}.")
    return result.movedim(-1, 0).reshape((*levels.shape, *shape)).clone()


@export(method=True)
def quantile(
    input: Tensor,
    q: Tensor | float,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """The values below which the fractions `q` of the elements lie."""
    return _quantile("quantile", input, q, dim, keepdim, interpolation)


@export(method=True)
def nanquantile(
    input: Tensor,
    q: Tensor | float,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """`quantile`, ignoring NaN."""
    return _quantile("nanquantile", input, q, dim, keepdim, interpolation)


def _running(name: str, input: Tensor, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    require_real(name, input)
    params = from_right(dim, input.ndim, name), largest
    indices = RUNNING_EXTREME(pa.atleast_1d(input), params=params).view(input.shape)
    return input.gather(dim, indices), indices


@export(method=True)
def cummax(input: Tensor, dim: int) -> return_types.cummax:
    """The running maximum along `dim`, and its position."""
    return return_types.cummax(*_running("cummax", input, dim, True))


@export(method=True)
def cummin(input: Tensor, dim: int) -> return_types.cummin:
    """The running minimum along `dim`, and its position."""
    return return_types.cummin(*_running("cummin", input, dim, False))
