"""Finding out whether a result depends on values that escaped from the graph.

`math.exp(x[0]) * x[1]` has lost a term of its gradient, while `print(float(loss))` and a detached
mask have lost nothing. To tell them apart, the computation is repeated with the escaping values
moved a little and everything else as it was. Only a result that uses them smoothly moves too.
"""

from __future__ import annotations

import linecache
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from traceback import walk_stack
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import pyautograd
from pyautograd import Tensor
from pyautograd._C.api.internals import gradient_edge, wrapper_of
from pyautograd._inspection import is_ours, user_frame

Values = Sequence[NDArray[Any] | None]

# By the bits of a real number: the relative step, and the relative change that is only rounding.
_STEP = {16: 5e-2, 32: 4e-3, 64: 1e-4}
_ROUNDING = {16: 2e-3, 32: 4e-6, 64: 3e-14}
_MOST_LINES = 4  # that an error quotes for one site


class Site(NamedTuple):
    """Through what a value escaped, and the lines of foreign code that led there, innermost first.

    The innermost may be a library's, such as `copy`, so its callers are named too.
    """

    how: str
    lines: tuple[tuple[str, int], ...]

    @classmethod
    def here(cls, how: str) -> Site:
        frames = takewhile(lambda each: not is_ours(each[0]), walk_stack(user_frame()))
        return cls(how, tuple((frame.f_code.co_filename, line) for frame, line in frames))

    def __str__(self) -> str:
        lines = list(dict.fromkeys(self.lines))
        del lines[1 : 1 - _MOST_LINES]
        return f"{self.how} in " + ", called from ".join(_quote(*line) for line in lines)


def _quote(file: str, line: int) -> str:
    source = linecache.getline(file, line).strip()
    return f'"{file}", line {line}' + f" (`{source}`)" * bool(source)


def irregular(shape: Sequence[int], start: int = 0) -> NDArray[np.float64]:
    """Fixed numbers in [0.5, 1) with no pattern, so that no ordinary sum of them cancels."""
    positions = np.arange(start + 1, start + 1 + int(np.prod(shape)), dtype=np.float64)
    turns = positions * np.sqrt(positions + np.pi)
    return np.asarray(0.5 + (turns - np.floor(turns)) / 2).reshape(shape)


class Shift:
    """Moves each value `v` that it is given by about `steps` steps of `abs(v) + floor`."""

    def __init__(self, steps: float, floor: float = 1.0) -> None:
        self._steps, self._floor = steps, floor
        self._count = 0
        # The same memory moves the same way each time. Keeping the tensor keeps its address taken.
        self._starts: dict[tuple[int, int], tuple[int, Tensor]] = {}

    def __call__(self, tensor: Tensor) -> Tensor:
        values = tensor.detach()
        size = values.abs().nan_to_num(posinf=0.0) + self._floor
        step = self._steps * _STEP[8 * size.element_size()]
        key = values.data_ptr(), values.numel()
        start, _ = self._starts.setdefault(key, (self._count, values))
        weights = pyautograd.from_numpy(irregular(tuple(values.shape), start))
        self._count += values.numel()
        move = size * weights.to(size.dtype) * step
        return tensor + (move * (1 + 0.7j) if values.is_complex() else move)


def _differs(first: NDArray[Any] | None, second: NDArray[Any] | None) -> NDArray[np.bool_]:
    """Which elements differ by more than rounding."""
    if first is None or second is None or first.shape != second.shape:
        return np.array(first is not second)
    if first.dtype.kind not in "fc":
        return np.array(first != second)
    scale = np.abs(first[np.isfinite(first)]).max(initial=0)
    tolerance = _ROUNDING[np.finfo(first.dtype).bits] * float(scale)
    with np.errstate(all="ignore"):
        return np.array(~np.isclose(first, second, rtol=0, atol=tolerance, equal_nan=True))


def changed(first: Values, second: Values) -> set[int]:
    """The positions at which two runs' results differ by more than rounding."""
    pairs = enumerate(zip(first, second, strict=True))
    return {position for position, pair in pairs if _differs(*pair).any()}


def moved_smoothly(run: Callable[[Shift], Values]) -> set[int]:
    """The positions of the results that keep moving as the shift grows, in both directions.

    A mask or a sign moves at most once, however near its threshold the value is.
    """
    found = set()
    for floor in (1.0, 0.0):  # Without a floor, for values whose scale is far below 1.
        runs = [run(Shift(steps, floor)) for steps in (1, 2, -1, -2)]
        for position, (up, further_up, down, further_down) in enumerate(zip(*runs, strict=True)):
            if (_differs(up, further_up) & _differs(down, further_down)).any():
                found.add(position)
    return found


class Escape(NamedTuple):
    """One conversion of a tracked tensor."""

    site: Site
    node: Any  # where the tensor's gradient would have gone; None for a tangent or in a transform


class Conversions:
    """Lists the tracked tensors that become Python numbers or copies, in place of any warning.

    The values that escape at `sites` pass through `shift`.
    """

    def __init__(
        self, shift: Callable[[Tensor], Tensor] | None = None, sites: Collection[Site] = ()
    ) -> None:
        self.escapes: list[Escape] = []
        self._shift, self._sites = shift, sites

    def note(self, tensor: Tensor, how: str) -> Tensor:
        """Return the tensor whose values are to escape in place of those of `tensor`."""
        site, edge = Site.here(f"{how}()"), None if wrapper_of(tensor) else gradient_edge(tensor)
        self.escapes.append(Escape(site, edge and edge[0]))
        if self._shift is None or site not in self._sites:
            return tensor
        return self._shift(tensor.detach())

    @contextmanager
    def listening(self) -> Iterator[None]:
        token = conversions.set(self)
        try:
            yield
        finally:
            conversions.reset(token)


conversions: ContextVar[Conversions | None] = ContextVar("conversions", default=None)


def values_to_copy(tensor: Tensor, how: str) -> Tensor:
    """`tensor` without its history, for a copy or a pickle that will be a new leaf."""
    listener = conversions.get()
    if listener is not None and tensor.requires_grad and pyautograd.is_grad_enabled():
        tensor = listener.note(tensor, how)
    return tensor.detach()
