"""Formulas that hold at some elements only, without a NaN from the others in any derivative.

`where(ok, log(x), 0)` is not enough: backward sends a zero through `log`, and `0 / 0` reaches `x`.
`shield` puts a second `where` before the formula, whose backward discards that.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.ndarray import has_derivative
from pyautograd._C.graph.state import thread_state


def _holds(condition: Tensor | bool) -> bool | None:
    """Whether every element is true, or None under vmap. `compile` guards on the answer."""
    if not isinstance(condition, Tensor):
        return condition
    try:
        return bool(condition.all() if condition.ndim else condition)
    except RuntimeError:  # a batched tensor has no one truth value
        return None


def surely(condition: Tensor | bool) -> bool:
    """Whether `condition` is known to hold everywhere, so that masking can be skipped."""
    return _holds(condition) is True


def violated(condition: Tensor | bool) -> bool:
    """Whether `condition` is known to fail somewhere."""
    return _holds(condition) is False


def shield(keep: Tensor, *operands: Any) -> list[Any]:
    """The same values, through which derivatives pass only where `keep` is true."""
    recording = bool(thread_state().observers)  # a replay may differentiate what this run does not
    return [
        pa.where(keep, x, x.detach())
        if has_derivative(x) or recording and isinstance(x, Tensor)
        else x
        for x in operands
    ]


def piecewise(
    condition: Tensor, chosen: Callable[..., Any], otherwise: Callable[..., Any], *operands: Any
) -> Tensor:
    """`chosen(*operands)` where `condition` holds, and `otherwise(*operands)` elsewhere."""
    return pa.where(
        condition, chosen(*shield(condition, *operands)), otherwise(*shield(~condition, *operands))
    )
