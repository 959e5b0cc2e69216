"""A search along a descent direction for a step that meets the strong Wolfe conditions.

It lengthens the step until an acceptable one is bracketed, then narrows the bracket by cubic
interpolation. The constants are PyTorch's, so that both take the same steps.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from pyautograd import Tensor

_PATIENCE = 25  # trials that a search may take, whatever its budget, to find any decrease
_MARGIN = 0.1  # of a bracket's width; trials that stay this near its ends make slow progress


class Trial(NamedTuple):
    """The objective at one step length."""

    step: float
    loss: float
    grad: Tensor
    slope: float  # along the direction


def strong_wolfe(
    evaluate: Callable[[float], Trial],
    start: Trial,
    step: float,
    reach: float,
    budget: int,
    insist: bool,
    sufficient_decrease: float = 1e-4,
    curvature: float = 0.9,
    shortest_move: float = 1e-9,
) -> Trial:
    """Return an acceptable trial, or the best one after `budget` trials beyond the first.

    `step` is the first length to try, and `reach` the largest element of the direction. With
    `insist`, the budget gives way while no trial is better than `start`.
    """

    def decreases(trial: Trial) -> bool:
        # False for NaN, so the search backs away from where the objective is undefined.
        return trial.loss <= start.loss + sufficient_decrease * trial.step * start.slope

    def is_flat(trial: Trial) -> bool:
        return abs(trial.slope) <= -curvature * start.slope

    previous, trial = start, evaluate(step)
    spent = 0
    while spent < budget:
        if not decreases(trial) or (spent > 1 and trial.loss >= previous.loss):
            break
        if is_flat(trial):
            return trial
        if trial.slope >= 0:
            break
        shortest = trial.step + 0.01 * (trial.step - previous.step)
        previous, trial = (
            trial,
            evaluate(cubic_minimum(previous, trial, shortest, 10 * trial.step)),
        )
        spent += 1
    else:
        previous = start

    best, other = _by_loss(previous, trial)
    was_near_an_end = False
    for count in range(spent, max(budget, _PATIENCE)):
        if count >= budget and not (insist and best is start):
            break
        left, right = sorted((best.step, other.step))
        if (right - left) * reach < shortest_move:
            break
        step = cubic_minimum(best, other, left, right)
        margin = _MARGIN * (right - left)
        is_near_an_end = min(step - left, right - step) < margin
        if is_near_an_end and (was_near_an_end or step in (left, right)):
            step = min(max(step, left + margin), right - margin)
            is_near_an_end = False
        was_near_an_end = is_near_an_end

        trial = evaluate(step)
        if not decreases(trial) or trial.loss >= best.loss:
            best, other = _by_loss(best, trial)
        elif is_flat(trial):
            return trial
        else:
            passed_minimum = trial.slope * (other.step - best.step) >= 0
            best, other = trial, best if passed_minimum else other
    return best


def _by_loss(first: Trial, second: Trial) -> tuple[Trial, Trial]:
    return (second, first) if second.loss < first.loss else (first, second)


def cubic_minimum(a: Trial, b: Trial, low: float, high: float) -> float:
    """Minimise over [low, high] the cubic with both trials' losses and slopes, or else bisect."""
    if a.step > b.step:
        a, b = b, a
    try:
        bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step)
        root = math.sqrt(bend * bend - a.slope * b.slope)
        fraction = (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):  # The cubic has no minimum.
        fraction = math.nan
    if math.isnan(fraction):
        return (low + high) / 2
    return min(max(b.step - (b.step - a.step) * fraction, low), high)
