"""The geometry of a window that slides over the last dimensions, for convolution and pooling."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from pyautograd import Tensor
from pyautograd._C.ops.nn import are_constants, window_view
from pyautograd.nn.functional._padding import pad_constant

Sizes = int | Sequence[int]
FEW = 4096  # the most elements for which a table is worth the memory that remembering it takes
_Plan = TypeVar("_Plan")


def planned(make: Callable[..., _Plan]) -> Callable[..., _Plan]:
    """Remember what `make` gives for recent shapes and settings, unless those could change."""
    recent = functools.lru_cache(maxsize=256, typed=True)(make)

    def plan(*settings: Any) -> _Plan:
        return recent(*settings) if are_constants(settings) else make(*settings)

    return plan


def per_dim(function: str, role: str, value: Sizes, dims: int, least: int = 1) -> tuple[int, ...]:
    """Return one int for each sliding dimension, from one for all or one for each."""
    if type(value) is int and value >= least:
        return (value,) * dims
    try:
        sizes = tuple(map(operator.index, value if isinstance(value, Sequence) else [value]))
    except TypeError:
        raise TypeError(f"{function} needs ints for {role}, but got {value!r}.") from None
    if len(sizes) not in (1, dims) or min(sizes) < least:
        raise RuntimeError(
            f"{function} needs {role} to be one int or {dims}, each at least {least}, "
            f"but got {value!r}."
        )
    return sizes * (dims // len(sizes))


class Slide(NamedTuple):
    """How a window moves along one dimension."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int  # padding
    after: int
    ceil_mode: bool = False  # whether the last window may hang over the padding's end

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def starts(self) -> range:
        """Where each window begins, counted from the first element of the unpadded input."""
        stop = self.size + self.after - self.span + 1
        if self.ceil_mode:
            stop = min(stop + self.stride - 1, self.size)
        return range(-self.before, stop, self.stride)


def check_fit(function: str, slides: Sequence[Slide]) -> None:
    """Refuse a geometry that has no window at all."""
    for slide in slides:
        if not slide.size or not slide.taps or not slide.starts:
            raise RuntimeError(
                f"{function} cannot fit a window of {slide.span} into a size of {slide.size} "
                f"with padding {slide.before}."
            )


class Windows:
    """Gives a tensor's zero-padded windows, with shape (..., *taps, *window counts).

    In this order, every copy and gradient runs along rows.
    """

    def __init__(self, slides: Sequence[Slide]) -> None:
        sides = [(s.before, max(s.starts[-1] + s.span - s.size, 0)) for s in reversed(slides)]
        self._sides = sides if any(map(any, sides)) else None
        self._steps = tuple((s.taps, s.dilation, len(s.starts), s.stride) for s in slides)

    def of(self, input: Tensor) -> Tensor:
        padded = input if self._sides is None else pad_constant(input, self._sides)
        return window_view(padded, self._steps)
