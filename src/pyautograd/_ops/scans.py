"""Running extremes, and the running logarithm of a sum of exponentials."""

from __future__ import annotations

import pyautograd as pa
from pyautograd import return_types
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.ops.pointwise.precision import HALF, in_single
from pyautograd._C.ops.sorting import running_extreme
from pyautograd._ops._arguments import from_right, require_inexact, require_real, wrap_dim

_MOST_BY_DOUBLING = 4096  # elements, up to which fewer operators matter more than less work


def _by_pairs(rows: Tensor) -> Tensor:
    """Scan the totals of neighbouring rows, then fill in between: two additions for each row."""
    count, is_odd = divmod(len(rows), 2)
    pairs, last = rows.split([2 * count, is_odd])
    left, right = pairs.unflatten(0, (count, 2)).unbind(1)
    totals = logcumsumexp(pa.logaddexp(left, right), 0)
    first, others = (pa.cat([left, last]) if is_odd else left).split([1, count - 1 + is_odd])
    between = pa.cat([first, pa.logaddexp(totals[: len(others)], others)])
    if not is_odd:
        return pa.stack([between, totals], 1).flatten(0, 1)
    between, last = between.split([count, 1])
    return pa.cat([pa.stack([between, totals], 1).flatten(0, 1), last])


@export(method=True)
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """The running `logsumexp` along `dim`."""
    require_inexact("logcumsumexp", input)
    if input.dtype is HALF:
        return in_single(logcumsumexp, input, dim)
    dim = wrap_dim(dim, input.ndim, "logcumsumexp")
    if input.numel() > _MOST_BY_DOUBLING and input.shape[dim] > 3:
        return _by_pairs(input.movedim(dim, 0).contiguous()).movedim(0, dim).contiguous()
    size, reach, result = input.shape[dim] if input.ndim else 1, 1, input.clone()
    # Each round doubles the number of elements that a result covers.
    while reach < size:
        earlier, later = (result.narrow(dim, start, size - reach) for start in (0, reach))
        result = pa.cat([result.narrow(dim, 0, reach), pa.logaddexp(earlier, later)], dim)
        reach *= 2
    return result


def _running(name: str, input: Tensor, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    require_real(name, input)
    along = from_right(dim, input.ndim, name)
    indices = running_extreme(pa.atleast_1d(input), along, largest).view(input.shape)
    return input.gather(dim, indices), indices


@export(method=True)
def cummax(input: Tensor, dim: int) -> return_types.cummax:
    """The running maximum along `dim`, and its position."""
    return return_types.cummax(*_running("cummax", input, dim, True))


@export(method=True)
def cummin(input: Tensor, dim: int) -> return_types.cummin:
    """The running minimum along `dim`, and its position."""
    return return_types.cummin(*_running("cummin", input, dim, False))
