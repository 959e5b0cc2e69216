"""Running extremes, and the running logarithm of a sum of exponentials."""

from __future__ import annotations

from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import return_types
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.ops.pointwise.precision import HALF, in_single
from pyautograd._ops._arguments import from_right, require_inexact, require_real, wrap_dim


@export(method=True)
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """The running `logsumexp` along `dim`."""
    require_inexact("logcumsumexp", input)
    if input.dtype is HALF:
        return in_single(logcumsumexp, input, dim)
    dim = wrap_dim(dim, input.ndim, "logcumsumexp")
    size, reach, result = input.shape[dim] if input.ndim else 1, 1, input.clone()
    # Each round doubles the number of elements that a result covers.
    while reach < size:
        earlier, later = (result.narrow(dim, start, size - reach) for start in (0, reach))
        result = pa.cat([result.narrow(dim, 0, reach), pa.logaddexp(earlier, later)], dim)
        reach *= 2
    return result


class _RunningExtreme(Primitive):
    """The last position, up to each one, of the largest or the smallest value."""

    name = "running_extreme"
    differentiable = False

    def shape_rule(self, params: Any, values: Tensor) -> Any:
        return values.shape, pa.int64

    def kernel(self, params: tuple[int, bool], values: np.ndarray) -> np.ndarray:
        dim, largest = params
        running = (np.maximum if largest else np.minimum).accumulate(values, dim)
        positions = np.arange(values.shape[dim], dtype=np.int64).reshape(-1, *[1] * (-dim - 1))
        is_record = (values == running) | (values != values)
        return np.maximum.accumulate(positions * is_record, dim)


RUNNING_EXTREME = _RunningExtreme()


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
