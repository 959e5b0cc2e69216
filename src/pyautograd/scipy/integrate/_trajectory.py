"""A solution that SciPy has found, given the derivatives of its states, times and events."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.ndarray import has_derivative
from pyautograd.scipy._fields import Field
from pyautograd.scipy._mirror import original
from pyautograd.scipy.integrate._calls import Primal, constant, offset, refusal
from pyautograd.scipy.integrate._crossings import (
    ACROSS_KINKS,
    UNTIMED_JUMP,
    advance,
    all_sides,
    delay_to_root,
    find_crossings,
    inner_point,
    rate_of,
    side_of,
)
from pyautograd.scipy.integrate._flow import FLOW, Solver, System

_SLIDES = "The solution slides along a jump of the right-hand side. End the solve at an event."


class Event(NamedTuple):
    field: Field
    terminal: Any
    direction: Any


class Outline(NamedTuple):
    failure: str | None
    last_event: int | None = None  # the one that ended the solve
    switches: tuple[tuple[int, ...], ...] = ()  # of the crossings
    skips_kinks: bool = False


class Solve(Primal):
    """Of `(span, t_eval, y0, p, c)`, and `(p, c)` of each event.

    Its results are the times, the states, the time of the end, the times on both sides of each
    crossing, `all_sides`, and the times and the states of each event.
    """

    def __init__(
        self, solver: Solver, events: Sequence[Event] | None, has_t_eval: bool, is_dense: bool
    ) -> None:
        super().__init__(solver.field.callback.user)
        self.solver, self.events = solver, events
        self.has_t_eval, self.is_dense = has_t_eval, is_dense
        self._dense: Any = None  # of the last run, if it looked for crossings

    def slope(self, t: float, y0: np.ndarray, p: np.ndarray, c: np.ndarray) -> Callable[..., Any]:
        slope = self.solver.field.bind(p, c, len(y0))
        first = slope(t, y0)
        if len(first) != len(y0):
            raise ValueError(f"The right-hand side gave {len(first)} values for {len(y0)} states.")
        if np.isnan(first).any():  # from which SciPy's step control does not end
            raise RuntimeError(f"{self.user} failed: the right-hand side is NaN at the start.")
        return slope

    def run(self, dense: bool, span: Any, t_eval: Any, *vectors: np.ndarray) -> Any:
        y0, p, c, *packs = vectors
        solver, events = self.solver, []
        for event, its_p, its_c in zip(self.events or (), packs[::2], packs[1::2], strict=True):
            bound = event.field.bind(its_p, its_c, len(y0))
            function: Any = lambda t, y, bound=bound: bound(t, y).item()  # noqa: E731
            function.terminal, function.direction = event.terminal, event.direction
            events.append(function)
        return original("scipy.integrate.solve_ivp")(
            self.slope(span[0], y0, p, c),
            span,
            y0,
            solver.method,
            t_eval if self.has_t_eval else None,
            dense,
            None if self.events is None else events,
            **solver.first_options(p, c),
        )

    def crossings(self, dense: Any, p: np.ndarray, c: np.ndarray) -> tuple[Any, ...]:
        """The times and the sides of the crossings, and their part of the outline."""
        field, n = self.solver.field, self.solver.size
        found: Any = []
        skips_kinks, self._dense = False, dense
        if dense is not None:
            noise = self.solver.atol.max()
            found, skips_kinks = find_crossings(field, dense, dense.ts, p, c, noise)
        times = np.reshape([each[:2] for each in found], (-1, 2))
        failure = _SLIDES if any(each.slides for each in found) else None
        if found and field.callback.reads_time:
            failure = UNTIMED_JUMP
        switches = tuple(each.switches for each in found)
        return (
            times,
            all_sides(found, 1 + n + len(p)),
            Outline(failure, None, switches, skips_kinks),
        )

    def inner_points(self, times: np.ndarray, states: np.ndarray, *vectors: np.ndarray) -> Any:
        """The `inner_point` of each time, for the piece whose derivatives its state gets."""
        (_, _, end, cuts, *_), _ = self.remembered(*vectors)
        span, _, y0, p, c = vectors[:5]
        pieces = np.reshape([span[0], *cuts.flat, end], (-1, 2))
        switches = self.solver.field.switches.bind(p, c, len(y0))
        times, states = times.copy(), states.reshape(len(times), len(y0)).copy()
        for i, t in enumerate(() if self._dense is None else times):
            piece = pieces[np.count_nonzero((t - pieces[1:, 0]) * (end - span[0]) >= 0)]
            times[i], states[i] = inner_point(switches, self._dense, t, states[i], piece)
        return times, states

    def compute(self, *vectors: np.ndarray) -> Any:
        span, _, y0, p, c = vectors[:5]
        callback, n = self.solver.field.callback, len(y0)
        self.slope(span[0], y0, p, c)
        result = self.run(self.is_dense or callback.has_switches, *vectors)
        if callback.has_switches and result.sol is None:
            result = self.run(True, *vectors)
        *cuts, outline = self.crossings(result.sol if result.success else None, p, c)
        end, last_event, events = span[1], None, []
        for times, states in zip(result.t_events or (), result.y_events or (), strict=True):
            events += [times, np.reshape(states, (-1, n))]
        if result.status == 1:
            ends = [abs(t[-1] - span[0]) if len(t) else -1 for t in result.t_events]
            pairs = zip(ends, self.events or (), strict=True)
            last_event = int(np.argmax([at if event.terminal else -1 for at, event in pairs]))
            end = result.t_events[last_event][-1]
        failure = outline.failure if result.success else result.message
        results = np.asarray(result.t), np.reshape(result.y, (n, -1)).T, np.array(end)
        outline = outline._replace(failure=failure, last_event=last_event)
        return (*results, *cuts, *events), outline, result


class _Stretch(NamedTuple):
    """A part of the solution on which the right-hand side is smooth."""

    span: Tensor
    start: Tensor
    system: System


class Trajectory:
    """`times` and `states` are the solver's outputs, and `events` has a pair for each event."""

    def __init__(self, solve: Solve, span: Tensor, t_eval: Tensor, y0: Tensor, packs: list) -> None:
        self._solve, self._field, self._pack = solve, solve.solver.field, packs[0]
        self._span = span
        self._vectors = [span, t_eval, y0, *(each for pack in packs for each in pack)]
        times, states, end, cut_times, sides, *events = solve(*self._vectors)
        self._outline: Outline = solve.outline[0]
        self._stretches: list[_Stretch] = []
        pairs = list(zip(events[::2], events[1::2], strict=True))
        if self._outline.failure is not None:
            self.times, self.states = times, self._states(times, states)
            self.events = [(t + self._refusal(), self._states(t, y)) for t, y in pairs]
            return
        self._cut(y0, end, cut_times, sides)
        self.events = [
            self._event(event.field, *pair, *pack)
            for event, pair, pack in zip(solve.events or (), pairs, packs[1:], strict=True)
        ]
        if solve.has_t_eval:
            times = t_eval[: len(times)]
        elif len(times) > 1:
            index = self._outline.last_event
            last = span[1:] if index is None else self.events[index][0][-1:]
            times = pa.cat([span[:1], times[1:-1], last])
        self.times, self.states = times, self._states(times, states)

    def _refusal(self) -> Tensor:
        failure, user = self._outline.failure, self._solve.user
        if failure is None:
            return refusal(2, ACROSS_KINKS, *self._vectors)
        return refusal(1, f"{user} failed, so it has no derivative: {failure}", *self._vectors)

    def _cut(self, y: Tensor, end: Tensor, times: Tensor, sides: Tensor) -> None:
        field, pack, solver = self._field, self._pack, self._solve.solver
        start, n = self._span[0], solver.size
        if has_derivative(start):
            y = self._advance(start[None], y[None], -offset(start)[None])[0]
        pairs = iter(sides)
        for number, switches in enumerate([*self._outline.switches, None]):
            stop = end if switches is None else times[number, 0]
            system = System(solver, field, np.zeros(n), np.arange(n), len(pack[0]))
            self._stretches.append(_Stretch(pa.stack([start.detach(), stop]), y, system))
            if switches is None:
                return
            y = self._flow(self._stretches[-1], stop[None], pa.zeros_like(y)[None])
            for switch in switches:
                (before, y_before, p), (after, y_after, _) = (
                    side_of(row, pack[0]) for row in next(pairs)
                )
                near = p, pack[1]
                y = y_before + offset(y)
                delay, y = self._root(field.switches, switch, before[None], y, near, near)
                y = advance(field, after + delay, y_after + offset(y), -delay, *near)
            start, y = times[number, 1], y[0]

    def _inward(self, t: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Times and states with the same derivatives, away from any jump that they lie on."""
        if not self._field.callback.has_switches:
            return t, y
        times, states = constant(self._solve.inner_points, t, y.reshape(-1), *self._vectors)
        return times + offset(t), states + offset(y)

    def _advance(self, t: Tensor, y: Tensor, delay: Tensor) -> Tensor:
        """The states `y`, with the derivatives that they have a `delay` later."""
        return y.detach() + offset(advance(self._field, *self._inward(t, y), delay, *self._pack))

    def _flow(self, stretch: _Stretch, times: Tensor, known: Tensor) -> Tensor:
        operands = stretch.span, times, stretch.start, *self._pack, known.reshape(-1)
        return FLOW(*operands, params=stretch.system).reshape(known.shape)

    def _states(self, times: Tensor, known: Tensor) -> Tensor:
        """The `known` states, with their derivatives."""
        if self._outline.failure is not None:
            return known + self._refusal()
        fixed, states = times.detach(), known
        way = (self._span[1] - self._span[0]).detach()
        for number, stretch in enumerate(self._stretches):
            if len(self._stretches) == 1:
                states = self._flow(stretch, fixed, known)
                break
            start, stop = stretch.span
            is_after = ((fixed - start) * way >= 0) | (number == 0)
            is_past = ((fixed - stop) * way > 0) & (stretch is not self._stretches[-1])
            inside = pa.where(is_after, pa.where(is_past, stop, fixed), start)
            states = pa.where(is_after[:, None], self._flow(stretch, inside, known), states)
        if has_derivative(times) and len(times):
            states = self._advance(fixed, states, offset(times))
        return states + self._refusal() if self._outline.skips_kinks else states

    def _root(
        self, condition: Field, index: int, t: Tensor, y: Tensor, pack: Any, its_pack: Any
    ) -> tuple[Tensor, Tensor]:
        """The delay from `t` to the root of an element of `condition`, and the state there."""
        field, (p, c) = self._field, its_pack

        def residual(delay: Tensor) -> Tensor:
            return condition(t + delay, advance(field, t, y, delay, *pack), p, c)[..., index]

        slope = field(t, y.detach(), pack[0].detach(), pack[1])
        delay = delay_to_root(residual, rate_of(condition, t, y, slope, p, c)[..., index])
        return delay, advance(field, t, y, delay, *pack)

    def _event(self, condition: Field, t: Tensor, y: Tensor, *pack: Tensor) -> Any:
        if not len(t):
            return t, y.reshape(0)
        inner = self._inward(t, self._states(t, y))
        delay, moved = self._root(condition, 0, *inner, self._pack, pack)
        return t + delay, y + offset(moved)

    def at(self, times: Tensor) -> Tensor:
        """The dense output, with a row for each time."""
        solve, n = self._solve, self._solve.solver.size

        def interpolate(times: np.ndarray, *vectors: np.ndarray) -> np.ndarray:
            return solve.remembered(*vectors)[1].sol(times).T if len(times) else np.zeros((0, n))

        return self._states(times, constant(interpolate, times, *self._vectors))
