"""`solve_ivp` and `odeint`: their arguments and their results."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.scipy._closures import Callback, as_now, is_recorded, settle
from pyautograd.scipy._fields import Field
from pyautograd.scipy._frame import as_double
from pyautograd.scipy._mirror import original
from pyautograd.scipy.integrate._calls import Call, any_varies, public, setting
from pyautograd.scipy.integrate._flow import Solver
from pyautograd.scipy.integrate._trajectory import Event, Solve, Trajectory

_ODEINT_TOLERANCE = 1.49012e-8
_ODEINT_SUCCESSES = ("Integration successful.", "Nothing was done; the integration time was 0.")


class DenseOutput:
    """The solution at any time. Its other members are those of SciPy's `OdeSolution`."""

    def __init__(self, call: Call, solution: Any, trajectory: Any) -> None:
        self._call, self._solution, self._given = call, solution, trajectory

    @cached_property
    def _trajectory(self) -> Trajectory:
        """A solve in which nothing varied is recorded only when a time does."""
        if isinstance(self._given, Trajectory):
            return self._given
        return self._given()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._solution, name)

    def __call__(self, t: Any) -> Any:
        call = self._call
        if not (isinstance(self._given, Trajectory) or any_varies(t) or is_recorded()):
            return call.result(self._solution(call.plain(t)))
        times = as_double(t)
        if times.ndim > 1:
            raise ValueError("`t` must be a scalar or have one dimension.")
        states = self._trajectory.at(times.reshape(-1))
        states = states.T if times.ndim else states[0]
        return states if isinstance(t, Tensor) else call.result(states)


def _initial_state(y0: Any) -> Tensor:
    y0 = as_double(y0)
    if y0.ndim != 1:
        raise ValueError("`y0` must be 1-dimensional.")
    return y0.clone()  # the caller may overwrite its own


def _trajectory(
    call: Call, first: Solve, span: Tensor, times: Tensor, y0: Tensor
) -> tuple[Trajectory, Any]:
    """The solution, and SciPy's report."""
    fields = [first.solver.field, *(event.field for event in first.events or ())]
    callbacks = [field.callback for field in fields]
    solves: dict[tuple[int, ...], Solve] = {}  # a recorder hears the last one a second time

    def run(packs: list[Any]) -> tuple[Trajectory, Any]:
        sizes = tuple(len(each) for pack in packs for each in pack)
        chosen = solves.setdefault(sizes, copy(first))
        return Trajectory(chosen, span, times, y0, packs), chosen.report

    found = settle(callbacks, run)
    call.returns_tensors |= any(callback.returns_tensors for callback in callbacks)
    return found


@public
def solve_ivp(
    fun: Callable[..., Any],
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    **options: Any,
) -> Any:
    """Solve `y' = fun(t, y, *args)`, with derivatives in all that the solution depends on."""
    try:
        args = () if args is None else tuple(args)
    except TypeError:
        raise TypeError(f"`args` must be a tuple, such as `args=({args},)`.") from None
    call = Call("solve_ivp", t_span, y0, t_eval, args)
    events = [events] if callable(events) else events
    jac, options = options.pop("jac", None), setting(options)
    marks = [
        {"terminal": getattr(each, "terminal", False), "direction": getattr(each, "direction", 0)}
        for each in events or ()
    ]

    def by_scipy() -> Any:
        conditions = [call.for_scipy(each, args) for each in events or ()]
        for condition, mark in zip(conditions, marks, strict=True):
            vars(condition).update(mark)
        given = options if jac is None else {**options, "jac": call.for_scipy(jac, args)}
        span, start, times = call.plain((t_span, y0, t_eval))
        result = original(call.user)(
            *(call.for_scipy(fun, args), span, start, method, times, dense_output),
            *(None if events is None else conditions, vectorized),
            **given,
        )
        if result.sol is not None:
            later = as_now(lambda: solved(span, np.array(start), times)[0], {})
            result.sol = DenseOutput(call, result.sol, later)
        return result

    def field_of(function: Callable[..., Any]) -> Field:
        def with_args(t: Any, y: Any) -> Any:
            return function(t, y, *args)

        return Field(Callback(with_args, call.user, call.tensors))

    def solved(t_span: Any, y0: Any, t_eval: Any) -> tuple[Trajectory, Any]:
        span, start = as_double(t_span).clone(), _initial_state(y0)
        times = as_double([] if t_eval is None else t_eval).clone()
        if tuple(span.shape) != (2,) or times.ndim != 1:
            raise ValueError("`t_span` must have two elements, and `t_eval` one dimension.")

        field = field_of((lambda t, y, *rest: fun(t, y[:, None], *rest)) if vectorized else fun)
        pairs = zip(events or (), marks, strict=True)
        found = [Event(field_of(each), **mark) for each, mark in pairs]
        solver = Solver(field, len(start), method, options)
        solve = Solve(solver, None if events is None else found, t_eval is not None, dense_output)
        return _trajectory(call, solve, span, times, start)

    def recorded() -> Any:
        trajectory, report = solved(t_span, y0, t_eval)
        result = type(report)(report, t=trajectory.times.clone(), y=trajectory.states.T.clone())
        has_dense = dense_output and report.sol is not None
        result.sol = DenseOutput(call, report.sol, trajectory) if has_dense else None
        if events is not None:
            result.t_events = [times for times, _ in trajectory.events]
            result.y_events = [states for _, states in trajectory.events]
        return result

    result = call.run(by_scipy, recorded)
    result.t, result.y = call.result(result.t), call.result(result.y)
    if events is not None:
        result.t_events = list(map(call.result, result.t_events))
        result.y_events = list(map(call.result, result.y_events))
    return result


class _Odeint(Solve):
    """`odeint` gives the values. Their derivatives come from the same LSODA in `solve_ivp`."""

    def __init__(self, solver: Solver, options: dict[str, Any]) -> None:
        super().__init__(solver, None, True, False)
        self._options = options

    def compute(self, *vectors: np.ndarray) -> Any:
        span, times, y0, p, c = vectors
        solver, options = self.solver, dict(self._options)
        if not solver.is_structured:
            options.update(ml=None, mu=None, Dfun=solver.jacobian(solver.field, p, c, len(y0)))
        states, report = original(self.user)(
            self.slope(span[0], y0, p, c), y0, times, tfirst=True, full_output=True, **options
        )
        failure = None if report["message"] in _ODEINT_SUCCESSES else report["message"]
        dense = None
        if solver.field.callback.has_switches and failure is None:
            result = self.run(True, span, None, y0, p, c)
            dense, failure = result.sol, None if result.success else result.message
        *cuts, outline = self.crossings(None if failure else dense, p, c)
        outline = outline._replace(failure=failure or outline.failure)
        return (times, states, np.array(span[1]), *cuts), outline, report


@public
def odeint(
    func: Callable[..., Any],
    y0: Any,
    t: Any,
    args: tuple[Any, ...] = (),
    Dfun: Any = None,
    col_deriv: Any = 0,
    full_output: Any = 0,
    ml: int | None = None,
    mu: int | None = None,
    rtol: Any = None,
    atol: Any = None,
    tcrit: Any = None,
    h0: float = 0.0,
    hmax: float = 0.0,
    hmin: float = 0.0,
    ixpr: Any = 0,
    mxstep: int = 0,
    mxhnil: int = 0,
    mxordn: int = 12,
    mxords: int = 5,
    printmessg: Any = 0,
    tfirst: bool = False,
) -> Any:
    """Solve `y' = func(y, t, *args)`, with derivatives in all that the solution depends on."""
    if not isinstance(args, tuple):
        raise TypeError("`args` must be a tuple.")
    call = Call("odeint", y0, t, args)
    options = setting(
        {"ml": ml, "mu": mu, "rtol": rtol, "atol": atol, "tcrit": tcrit, "h0": h0, "hmax": hmax}
        | {"hmin": hmin, "ixpr": ixpr, "mxstep": mxstep, "mxhnil": mxhnil, "mxordn": mxordn}
        | {"mxords": mxords, "printmessg": printmessg}
    )

    def by_scipy() -> Any:
        return original(call.user)(
            *(call.for_scipy(func, args), *call.plain((y0, t)), ()),
            *(call.for_scipy(Dfun, args), col_deriv, True),
            tfirst=tfirst,
            **options,
        )

    def slope(t: Any, y: Any) -> Any:
        return func(t, y, *args) if tfirst else func(y, t, *args)

    def recorded() -> Any:
        start, times = _initial_state(pa.atleast_1d(as_double(y0))), as_double(t).clone()
        if times.ndim != 1 or not len(times):
            raise ValueError("`t` must have one dimension, and start with the initial time.")
        settings = {
            name: _ODEINT_TOLERANCE if options[name] is None else options[name]
            for name in ("rtol", "atol")
        } | {"max_step": options["hmax"] or np.inf, "lband": ml, "uband": mu}
        solver = Solver(
            Field(Callback(slope, call.user, call.tensors)), len(start), "LSODA", settings
        )
        span = pa.stack([times[0], times[-1]])
        trajectory, report = _trajectory(call, _Odeint(solver, options), span, times, start)
        return trajectory.states.clone(), report

    states, report = call.run(by_scipy, recorded)
    return (call.result(states), report) if full_output else call.result(states)
