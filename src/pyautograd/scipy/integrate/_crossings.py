"""Where a right-hand side or an integrand jumps at a time that moves with the parameters.

Differentiating under the integral misses such a jump. So the integral is cut there, and the cut
is differentiated as an event is: as the root of the comparison that decided the branch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise, product
from typing import Any, NamedTuple

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.scipy._fields import Field, jvp_rule, vanishing
from pyautograd.scipy.integrate._calls import offset

_WIDTH = 1e-12  # of the bracket around a crossing, relative to the time
_JUMP = 1e-7  # a smaller relative change across that bracket is a kink
_INWARD = 1e3 * _WIDTH * np.logspace(-5, 0, 6)  # relative steps away from a jump at an end
# Relative changes of the state and the parameters, and the times within which they move a jump.
_PARTINGS = (1e-9, 1e-7), (1e-9, 1e-5), (1e-11, 1e-9), (1e-13, 1e-7)
_MOST_KINKS = 32
_MOST_IN_A_STEP = 64
THIRD_ORDER = "Derivatives in times and in limits of integration stop at the second."
UNTIMED_JUMP = (
    "Its function has a jump that moves, and reads its time or its variable of integration as a "
    "plain float. Use the functions of pyautograd.numpy on it, in place of those of math."
)
ACROSS_KINKS = (
    f"There is no second derivative across more than {_MOST_KINKS} kinks, or across a kink of a "
    "function that reads its time or its variable of integration as a plain float."
)


class Crossing(NamedTuple):
    before: float
    after: float
    switches: tuple[int, ...]  # their positions in `Path.switch_values`; several may coincide
    sides: np.ndarray  # for each of those, a row of `t`, `y` and `p` before it, and one after it
    jumps: bool
    slides: bool  # whether the slope on one side leads back, so that the solution stays there


def _first_change(before: np.ndarray, after: np.ndarray) -> int | None:
    """Two paths have the same switches up to the first that differs."""
    size = min(len(before), len(after))
    changed = np.flatnonzero((before[:size] > 0) != (after[:size] > 0))
    return int(changed[0]) if len(changed) else None


def _brackets(
    switches: Callable[[float], np.ndarray], grid: Any, extent: float
) -> Iterator[tuple[float, float]]:
    samples = [(float(t), switches(t)) for t in grid]
    for (start, at_start), (stop, at_stop) in pairwise(samples):
        width = np.copysign(_WIDTH * max(abs(start), abs(stop), extent), stop - start)
        for _ in range(_MOST_IN_A_STEP):
            if (stop - start) / width <= 0 or _first_change(at_start, at_stop) is None:
                break
            low, high = start, stop
            while abs(high - low) > abs(width):
                middle = (low + high) / 2
                is_before = _first_change(at_start, switches(middle)) is None
                low, high = (middle, high) if is_before else (low, middle)
            start = high + width
            at_start = switches(start)
            if (low - grid[0]) / width > 2 and (grid[-1] - high) / width > 2:
                yield low - width, start


def _crossed(switches: Callable[[float], np.ndarray], before: float, after: float) -> int | None:
    """The switch that passes through zero in a bracket."""
    first, second = switches(before), switches(after)
    index = _first_change(first, second)
    if index is None or first[index] == 0:
        return None
    earlier = switches(before - 1e3 * (after - before))[index : index + 1]
    if np.all(abs(second[index] - first[index]) > 0.1 * abs(first[index] - earlier)):
        return None  # the switch itself jumps, at a time that is fixed
    return index


def _shaken(values: np.ndarray, start: int, size: float, at_zero: float) -> np.ndarray:
    """A change that is irregular, so that it parts what is equal."""
    pattern = np.sin(np.arange(start, start + len(values)) ** 2 + 1)
    return size * pattern * np.where(np.isfinite(values) & (values != 0), values, at_zero)


class _Course:
    """A field along `state(t) + shift`."""

    def __init__(self, field: Field, state: Any, shift: np.ndarray, p: Any, c: Any) -> None:
        self._value, self._switches = (f.bind(p, c, len(shift)) for f in (field, field.switches))
        self._state, self._shift, self._p = state, shift, p

    def value(self, t: float) -> np.ndarray:
        return self._value(t, self._state(t) + self._shift)

    def switches(self, t: float) -> np.ndarray:
        return self._switches(t, self._state(t) + self._shift)

    def side(self, t: float) -> np.ndarray:
        return np.concatenate([[t], self._state(t) + self._shift, self._p])


def _parted(
    field: Field,
    state: Callable[[float], np.ndarray],
    crossing: Crossing,
    extent: float,
    p: np.ndarray,
    c: np.ndarray,
) -> Crossing:
    """The crossing, split into the jumps that coincide in it, as those of equal lags do.

    Each jump moves in its own way, so its height is taken on a nearby course where they are apart.
    """
    bracket, y = crossing[:2], state(crossing.before)
    unit = np.copysign(max(abs(bracket[0]), extent), bracket[1] - bracket[0])
    course = _Course(field, state, np.zeros_like(y), p, c)
    signs, heights = ([f(t) for t in bracket] for f in (course.switches, course.value))
    slack = 1e-3 * np.abs(heights).max()
    for at_zero, (size, reach) in product((1, 0), _PARTINGS):
        shift, moved = _shaken(y, len(p), size, at_zero), p + _shaken(p, 0, size, at_zero)
        near = _Course(field, state, shift, moved, c)
        ends = bracket[0] - reach * unit, bracket[1] + reach * unit
        try:
            is_apart = any(
                _first_change(sign, near.switches(t)) is not None
                or (crossing.jumps and not np.allclose(near.value(t), height, 0, slack))
                for t, sign, height in zip(ends, signs, heights, strict=True)
            )
        except (AssertionError, IndexError, ValueError):  # the function checks its parameters
            continue
        pairs = [] if is_apart else list(_brackets(near.switches, ends, extent))
        kept = [(i, pair) for pair in pairs if (i := _crossed(near.switches, *pair)) is not None]
        if not kept:
            continue
        first, second = map(near.value, kept[0][1])
        is_whole = np.allclose(second - first, heights[1] - heights[0], _JUMP, _JUMP * slack)
        if len(kept) == 1 and (is_whole or not crossing.jumps):
            break
        sides = np.array([[near.side(t) for t in pair] for _, pair in kept])
        return crossing._replace(switches=tuple(index for index, _ in kept), sides=sides)
    return crossing


def side_of(row: Tensor, p: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`t`, `y` and `p` from a row of `Crossing.sides`. `p` has its derivatives."""
    split = len(row) - len(p)
    return row[0], row[1:split], p + (row[split:] - p.detach()).nan_to_num()


def all_sides(found: Sequence[Crossing], width: int) -> np.ndarray:
    return np.concatenate([np.zeros((0, 2, width)), *(each.sides for each in found)])


def find_crossings(
    field: Field,
    state: Callable[[float], np.ndarray],
    grid: np.ndarray,
    p: np.ndarray,
    c: np.ndarray,
    noise: float,
) -> tuple[list[Crossing], bool]:
    """The crossings along `state(t)`, and whether a kink is left out.

    A kink whose switch stays within `noise` of zero is the solver's error, and no kink.
    """
    if not field.callback.has_switches or len(grid) < 2:
        return [], False
    size = len(state(grid[0]))
    value, switch = field.bind(p, c, size), field.switches.bind(p, c, size)

    def switches(t: float) -> np.ndarray:
        return switch(t, state(t))

    def ahead(t: float, step: float) -> np.ndarray:
        return switch(t + step, state(t) + step * value(t, state(t)))

    found: list[Crossing] = []
    scale = np.nanmax([np.abs(value(t, state(t))) for t in grid], 0)
    extent = min(abs(grid[-1] - grid[0]), 1.0)
    for before, after in _brackets(switches, grid, extent):
        index = _crossed(switches, before, after)
        if index is None or found and _overlaps(found[-1], before):
            continue
        first, second = switches(before), switches(after)
        change = np.abs(value(after, state(after)) - value(before, state(before)))
        jumps = bool(np.any(change > _JUMP * scale))
        slope = abs((second[index] - first[index]) / (after - before))
        step, way = 1e3 * (after - before), second[index] - first[index]
        sides = (before, first[index]), (after, second[index])
        slides = jumps and size > 0 and any(way * (ahead(t, step)[index] - s) < 0 for t, s in sides)
        if jumps or slope * abs(grid[-1] - grid[0]) > 1e3 * noise:
            rows = np.array([[[t, *state(t), *p] for t in (before, after)]])
            found.append(Crossing(before, after, (index,), rows, jumps, slides))
            if slides:
                break
    kinks = sum(not each.jumps for each in found)
    skips_kinks = kinks > (0 if field.callback.reads_time else _MOST_KINKS)
    found = [each for each in found if each.jumps or not skips_kinks]
    return [_parted(field, state, each, extent, p, c) for each in found], skips_kinks


def _overlaps(crossing: Crossing, time: float) -> bool:
    return (time - crossing.after) * (crossing.after - crossing.before) <= 0


def inner_point(
    switches: Callable[[float, np.ndarray], np.ndarray],
    state: Callable[[float], np.ndarray],
    t: float,
    y: np.ndarray,
    piece: np.ndarray,
) -> tuple[float, np.ndarray]:
    """`t` and `y`, or the nearest point that is on the branch of the smooth `piece` of time.

    A piece often ends where its function jumps, and the end moves at the slope of the inner side.
    """
    gap = (piece[0] + piece[1]) / 2 - t
    scale = max(abs(t), min(abs(piece[1] - piece[0]), 1.0))
    nearby = t + np.sign(gap) * np.minimum(scale * _INWARD, abs(gap))
    inner = np.sign(switches(nearby[-1], state(nearby[-1])))
    points = chain([(t, y)], ((each, state(each)) for each in nearby))
    return next(at for at in points if np.array_equal(np.sign(switches(*at)), inner, True))


def advance(field: Field, t: Tensor, y: Tensor, delay: Tensor, p: Tensor, c: Tensor) -> Tensor:
    """The state a `delay` after `t`, for a delay that is zero but has derivatives."""
    step = delay[..., None]
    if field.callback.reads_time:
        return y + first_order(field, step) * field(t.detach(), y, p, c)
    middle = y + step / 2 * field(t.detach(), y, p, c)
    return y + (step + vanishing(step, 3, THIRD_ORDER)) * field(t + delay / 2, middle, p, c)


def first_order(field: Field, step: Tensor) -> Tensor:
    message = (
        f"{field.callback.user} has no second derivative in a time or a limit while its function "
        "reads that variable as a plain float. Use the functions of pyautograd.numpy on it."
    )
    return step + vanishing(step, 2, message)


def rate_of(condition: Field, t: Tensor, y: Tensor, slope: Tensor, p: Tensor, c: Tensor) -> Tensor:
    """How fast `condition` changes with time, as a constant, if `y` has that slope."""
    t, y, slope, p = (each.detach() for each in (t, y, slope, p))
    direction = [y, pa.ones_like(t)[..., None], slope, p.new_zeros((*t.shape, len(p)))]
    return condition.derive(jvp_rule, True, y.shape[-1])(t, pa.cat(direction, -1), p, c)


def delay_to_root(residual: Callable[[Tensor], Tensor], rate: Tensor) -> Tensor:
    """Zeros with the derivatives of the delay at which `residual(delay)` vanishes.

    Each of Newton's steps with a constant rate makes one more order of derivative exact.
    """
    delay = pa.zeros_like(rate)
    for _ in range(2):
        delay = delay - offset(residual(delay)) / rate
    return delay + vanishing(delay, 3, THIRD_ORDER)
