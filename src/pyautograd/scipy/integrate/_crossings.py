"""Where a right-hand side or an integrand jumps at a time that moves with the parameters.

Differentiating under the integral misses such a jump. So the integral is cut there, and the cut
is differentiated as an event is: as the root of the comparison that decided the branch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.scipy._fields import Field, jvp_rule, vanishing
from pyautograd.scipy.integrate._calls import offset

_WIDTH = 1e-12  # of the bracket around a crossing, relative to the time
_JUMP = 1e-7  # a smaller relative change across that bracket is a kink
_INWARD = 1e3 * _WIDTH * np.logspace(-5, 0, 6)  # relative steps away from a jump at an end
_MOST_KINKS = 32
_MOST_IN_A_STEP = 64
THIRD_ORDER = "Derivatives in times and in limits of integration stop at the second."
ACROSS_KINKS = (
    f"There is no second derivative across more than {_MOST_KINKS} kinks, or across a kink of a "
    "function that reads its time or its variable of integration as a plain float."
)


class Crossing(NamedTuple):
    before: float
    after: float
    switch: int  # its position in `Path.switch_values`
    jumps: bool
    slides: bool  # whether the slope on one side leads back, so that the solution stays there


def _first_change(before: np.ndarray, after: np.ndarray) -> int | None:
    """Two paths have the same switches up to the first that differs."""
    size = min(len(before), len(after))
    changed = np.flatnonzero((before[:size] > 0) != (after[:size] > 0))
    return int(changed[0]) if len(changed) else None


def _brackets(
    switches: Callable[[float], np.ndarray], grid: np.ndarray
) -> Iterator[tuple[float, float]]:
    samples = [(float(t), switches(t)) for t in grid]
    extent = min(abs(grid[-1] - grid[0]), 1.0)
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
    for before, after in _brackets(switches, grid):
        first, second = switches(before), switches(after)
        index = _first_change(first, second)
        if index is None or first[index] == 0 or found and _overlaps(found[-1], before):
            continue
        earlier = switches(before - 1e3 * (after - before))[index : index + 1]
        if np.all(abs(second[index] - first[index]) > 0.1 * abs(first[index] - earlier)):
            continue  # the switch itself jumps, at a time that is fixed
        change = np.abs(value(after, state(after)) - value(before, state(before)))
        jumps = bool(np.any(change > _JUMP * scale))
        slope = abs((second[index] - first[index]) / (after - before))
        step, way = 1e3 * (after - before), second[index] - first[index]
        sides = (before, first[index]), (after, second[index])
        slides = jumps and size > 0 and any(way * (ahead(t, step)[index] - s) < 0 for t, s in sides)
        if jumps or slope * abs(grid[-1] - grid[0]) > 1e3 * noise:
            found.append(Crossing(before, after, index, jumps, slides))
            if slides:
                break
    kinks = sum(not each.jumps for each in found)
    if kinks > (0 if field.callback.reads_time else _MOST_KINKS):
        return [each for each in found if each.jumps], True
    return found, False


def _overlaps(crossing: Crossing, time: float) -> bool:
    return (time - crossing.after) * (crossing.after - crossing.before) <= 0


def inner_point(
    switches: Callable[[float, np.ndarray], np.ndarray],
    state: Callable[[float], np.ndarray],
    t: float,
    y: np.ndarray,
    piece: Sequence[float],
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
