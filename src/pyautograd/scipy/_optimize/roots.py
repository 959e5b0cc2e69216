"""Roots and fixed points."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from pyautograd.scipy._frame import Routine, as_tensor
from pyautograd.scipy._optimize.evaluators import Evaluator, argument
from pyautograd.scipy._optimize.problem import (
    Outcome,
    Problem,
    Solution,
    as_args,
    covered,
    outcome_of,
    scipys,
)

_RTOL = 4 * float(np.finfo(float).eps)


def _scalar_outcome(report: Any) -> Outcome:
    return Outcome(report.root, None if report.converged else report.flag, report)


def _root_results(solution: Solution) -> Any:
    report = solution.report
    if report is None:  # The constructor needs counts, which a repeated solve does not have.
        report = scipys("RootResults").__new__(scipys("RootResults"))
        report.converged, report.flag = True, "converged"
    report.root = solution.give(solution.x)
    return report


def _bracketed(
    name: str, f: Routine, a: Any, b: Any, args: Any, full_output: bool, **options: Any
) -> Any:
    def run(evaluator: Evaluator, ends: np.ndarray) -> Outcome:
        return _scalar_outcome(scipys(name)(evaluator.value, *ends, full_output=True, **options)[1])

    report = _root_results(
        Problem(name, lambda x: f(x, *as_args(args)), (), run).solve([a, b], args)
    )
    return (report.root, report) if full_output else report.root


def _bracketing(name: str) -> None:
    def solver(
        f: Routine,
        a: Any,
        b: Any,
        args: Any = (),
        xtol: float = 2e-12,
        rtol: float = _RTOL,
        maxiter: int = 100,
        full_output: bool = False,
        disp: bool = True,
    ) -> Any:
        """A root of `f` between `a` and `b`, differentiated implicitly."""
        return _bracketed(
            name, f, a, b, args, full_output, xtol=xtol, rtol=rtol, maxiter=maxiter, disp=disp
        )

    covered(solver, name)


for _name in ("bisect", "brenth", "brentq", "ridder"):
    _bracketing(_name)


@covered
def toms748(
    f: Routine,
    a: Any,
    b: Any,
    args: Any = (),
    k: int = 1,
    xtol: float = 2e-12,
    rtol: float = _RTOL,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    """A root of `f` between `a` and `b`, differentiated implicitly."""
    options = {"k": k, "xtol": xtol, "rtol": rtol, "maxiter": maxiter, "disp": disp}
    return _bracketed("toms748", f, a, b, args, full_output, **options)


def _slopes(evaluator: Evaluator, fprime: Any, fprime2: Any, args: tuple) -> dict[str, Any]:
    """The derivatives that the caller gave to Newton's or Halley's method."""

    def exact(x: Any) -> Any:
        return evaluator.jacobian(x).diagonal().reshape(np.shape(x))[()]

    return {
        "fprime": (evaluator.given(fprime, args) or exact) if fprime else None,
        "fprime2": evaluator.given(fprime2, args) if fprime2 else None,
    }


@covered
def newton(
    func: Routine,
    x0: Any,
    fprime: Routine | None = None,
    args: Any = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
    fprime2: Routine | None = None,
    x1: Any = None,
    rtol: float = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    """A root of `func` near each element of `x0`, differentiated implicitly."""
    shape, args = tuple(as_tensor(x0).shape), tuple(args)
    is_array = as_tensor(x0).numel() > 1

    def run(evaluator: Evaluator, start: np.ndarray) -> Outcome:
        options = {"tol": tol, "maxiter": maxiter, "rtol": rtol, "disp": disp, "full_output": True}
        options.update(_slopes(evaluator, fprime, fprime2, args))
        if not is_array:
            second = None if x1 is None else start[1]
            return _scalar_outcome(
                scipys("newton")(evaluator.value, start[0], x1=second, **options)[1]
            )
        found = scipys("newton")(evaluator.value, start.reshape(shape), **options)
        return Outcome(found.root, None if found.converged.all() else "some elements failed", found)

    problem = Problem("newton", lambda x: func(x, *args), shape, run, elementwise=is_array)
    solution = problem.solve(x0 if x1 is None or is_array else [x0, x1], args)
    x = solution.give(solution.x)
    if not full_output:
        return x
    if not is_array:
        return x, _root_results(solution)
    if solution.report is None:
        return x, np.ones(shape, bool), np.zeros(shape, bool)
    return solution.report._replace(root=x)


@covered
def root_scalar(
    f: Routine,
    args: Any = (),
    method: str | None = None,
    bracket: Any = None,
    fprime: Any = None,
    fprime2: Any = None,
    x0: Any = None,
    x1: Any = None,
    xtol: float | None = None,
    rtol: float | None = None,
    maxiter: int | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """A root of a scalar function, differentiated implicitly."""
    args, function = as_args(args), f

    def part(index: int) -> Routine:
        return lambda *arguments: f(*arguments)[index]

    if fprime2 and not callable(fprime2):
        function, fprime, fprime2 = map(part, range(3))
    elif fprime and not callable(fprime):
        function, fprime = map(part, range(2))
    ends = {} if bracket is None else {"a": bracket[0], "b": bracket[1]}
    points = {name: x for name, x in {**ends, "x0": x0, "x1": x1}.items() if x is not None}

    def run(evaluator: Evaluator, start: np.ndarray) -> Outcome:
        given = {
            **dict(zip(points, start, strict=True)),
            **_slopes(evaluator, fprime, fprime2, args),
        }
        if ends:
            given["bracket"] = [given.pop("a"), given.pop("b")]
        lacks_curvature = fprime2 and not given["fprime2"] and str(method).lower() == "halley"
        report = scipys("root_scalar")(
            evaluator.value,
            method="newton" if lacks_curvature else method,
            xtol=xtol,
            rtol=rtol,
            maxiter=maxiter,
            options=options,
            **given,
        )
        return _scalar_outcome(report)

    problem = Problem("root_scalar", lambda x: function(x, *args), (), run)
    return _root_results(problem.solve([*points.values()], args))


@covered
def root(
    fun: Routine,
    x0: Any,
    args: Any = (),
    method: str = "hybr",
    jac: Any = None,
    tol: float | None = None,
    callback: Routine | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """A solution of a system of equations, differentiated implicitly."""
    args, guess = as_args(args), as_tensor(x0)
    returns_jac = bool(jac) and not callable(jac)
    shape = (guess.numel(),) if method.lower() in ("hybr", "lm") else tuple(guess.shape)

    def function(x: Any) -> Any:
        return fun(x, *args)[0] if returns_jac else fun(x, *args)

    def run(evaluator: Evaluator, start: np.ndarray) -> Outcome:
        both = evaluator.given(fun, args, returns_several=True) if returns_jac else None
        slopes = evaluator.given(jac, args) if callable(jac) else bool(both) or None
        target = both or evaluator.value
        return outcome_of(
            scipys("root")(target, start.reshape(shape), (), method, slopes, tol, callback, options)
        )

    return Problem("root", function, shape, run).solve(x0, args).result(fun=function)


@covered
def fsolve(
    func: Routine,
    x0: Any,
    args: Any = (),
    fprime: Routine | None = None,
    full_output: Any = 0,
    col_deriv: Any = 0,
    xtol: float = 1.49012e-8,
    maxfev: int = 0,
    band: Any = None,
    epsfcn: float | None = None,
    factor: float = 100,
    diag: Any = None,
) -> Any:
    """A solution of a system of equations, differentiated implicitly."""
    args, shape = as_args(args), (as_tensor(x0).numel(),)

    def run(evaluator: Evaluator, start: np.ndarray) -> Outcome:
        slopes = evaluator.given(fprime, args) if fprime else None
        options = col_deriv, xtol, maxfev, band, epsfcn, factor, diag
        x, info, status, message = scipys("fsolve")(
            evaluator.value, start, (), slopes, True, *options
        )
        return Outcome(x, None if status == 1 else message, (info, status, message))

    solution = Problem("fsolve", lambda x: func(x, *args), shape, run).solve(x0, args)
    info: dict[str, Any]
    info, status, message = solution.report or ({}, 1, "The solution converged.")
    if not full_output:
        if status == 0:
            raise TypeError(message)
        if status != 1:
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return solution.give(solution.x)
    if solution.is_live:
        info = {name: count for name, count in info.items() if name in ("nfev", "njev")}
        info["fvec"] = solution.give(
            as_tensor(func(argument(solution.x, shape), *args)).reshape(-1)
        )
    return solution.give(solution.x), info, status, message


@covered
def fixed_point(
    func: Routine,
    x0: Any,
    args: Any = (),
    xtol: float = 1e-8,
    maxiter: int = 500,
    method: str = "del2",
) -> Any:
    """A point where `func(x) == x`, differentiated implicitly."""
    shape = tuple(as_tensor(x0).shape)

    def run(evaluator: Evaluator, start: np.ndarray) -> Outcome:
        x = scipys("fixed_point")(evaluator.value, start.reshape(shape), (), xtol, maxiter, method)
        return Outcome(x, None, None)  # SciPy raises if it fails.

    def residual(x: Any) -> Any:
        return as_tensor(func(x.copy(), *args)) - x

    solution = Problem("fixed_point", lambda x: func(x, *args), shape, run, residual).solve(
        x0, args
    )
    return solution.give(solution.x)
