"""Operators along a short dimension, as operators on its slices, which lowering has steps for.

Each takes the operand and the operator's params. It gives the result's elements in any shape, or
None if the kernel is the faster. Only values come from here: the operator keeps its own rules.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from typing import Any

from pyautograd._C.dispatch.op import OperatorTable
from pyautograd._C.ops.manipulation import stack

_FEW = 16  # elements that are values of the trace, and slices that a loop takes
_MANY_ROWS = 48


def _slices(x: Any, dim: int | None) -> list[Any]:
    """The slices along `dim`, if they are few, and either small or long."""
    if dim is None or not 0 < x.shape[dim] <= _FEW or _FEW < x.numel() < _MANY_ROWS * x.shape[dim]:
        return []
    return [x.narrow(dim, index, 1) for index in range(x.shape[dim])]


def _reduced_slices(x: Any, masks: int) -> list[Any]:
    dims = [-1 - bit for bit in range(x.ndim) if masks >> bit & 1]
    if len(dims) == x.ndim and x.numel() <= _FEW:
        return _slices(x.reshape(-1), -1)
    return _slices(x, dims[0] if len(dims) == 1 else None)


def _is_real(x: Any) -> bool:
    return bool(x.is_floating_point() and x.element_size() >= 4 and x.ndim)


def _largest_and_rest(slices: list[Any], shift: Callable[[Any], Any]) -> tuple[Any, Any]:
    """The largest term is left out of the sum, so that log1p keeps the digits of the others."""
    largest, others = slices[0], []
    for each in slices[1:]:
        others.append(largest.minimum(each))
        largest = largest.maximum(each)
    by = shift(largest)
    return largest, reduce(operator.add, [(each - by).exp() for each in others])


def _logsumexp(x: Any, masks: int) -> Any:
    slices = _reduced_slices(x, masks) if x.numel() > _FEW and _is_real(x) else []
    if len(slices) < 2:
        return None
    largest, rest = _largest_and_rest(slices, lambda top: top.where(top.isfinite(), 0))
    return largest + rest.log1p()


def _log_softmax(x: Any, dim: int) -> Any:
    slices = _slices(x, dim) if _is_real(x) else []
    if len(slices) < 2:
        return None
    largest, rest = _largest_and_rest(slices, lambda top: top)
    return x - largest - (rest.log1p() + (largest - largest))  # an infinite term gives NaN


def _softmax(x: Any, dim: int) -> Any:
    slices = _slices(x, dim) if _is_real(x) else []
    if not slices:
        return None
    terms = (x - reduce(type(x).maximum, slices)).exp()
    return terms / terms.sum(dim, True)


def _extreme(method: str, x: Any, masks: int) -> Any:
    slices = _reduced_slices(x, masks) if _is_real(x) else []
    return reduce(getattr(type(x), method), slices) if slices else None


def _logical(combine: Callable[[Any, Any], Any], x: Any, masks: int) -> Any:
    slices = _reduced_slices(x, masks) if x.numel() <= _FEW else []
    return reduce(combine, [each.bool() for each in slices]) if slices else None


def _cumsum(x: Any, params: tuple[int, bool]) -> Any:
    dim, reverse = params
    if not (_is_real(x) and 0 < x.numel() <= _FEW):
        return None
    order = slice(None, None, -1 if reverse else 1)
    slices = [each.squeeze(dim) for each in _slices(x.double(), dim)]
    return stack(list(accumulate(slices[order]))[order], dim).to(x.dtype)


DECOMPOSITIONS = OperatorTable(
    {
        "logsumexp": _logsumexp,
        "log_softmax": _log_softmax,
        "softmax": _softmax,
        "amax": partial(_extreme, "maximum"),
        "amin": partial(_extreme, "minimum"),
        "all": partial(_logical, operator.and_),
        "any": partial(_logical, operator.or_),
        "cumsum": _cumsum,
    }
)
