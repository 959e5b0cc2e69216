"""Half precision in operators that are composed of several steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.memory.dtypes import BY_NAME

HALF, _SINGLE = BY_NAME["float16"], BY_NAME["float32"]


def all_half(*values: Any) -> bool:
    """Whether there are tensors among `values`, and all of them are float16."""
    return {value.dtype for value in values if isinstance(value, Tensor)} == {HALF}


def widened(value: Any) -> Any:
    """A float16 tensor as float32, in which the steps of a formula neither overflow nor drift."""
    return value.to(_SINGLE) if isinstance(value, Tensor) and value.dtype is HALF else value


def in_single(function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
    """Call `function` with float32 in place of float16, so that only its result is rounded.

    A step in float16 overflows at 65,504, and a total stops growing at 2,048 times its terms.
    """
    keywords = {name: widened(value) for name, value in kwargs.items()}
    result = function(*map(widened, args), **keywords)
    return result.to(HALF) if result.dtype is _SINGLE else result
