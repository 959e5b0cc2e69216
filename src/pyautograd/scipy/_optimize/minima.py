"""Minima, which are differentiated as roots of the gradient."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from pyautograd import Tensor
from pyautograd.numpy import asarray
from pyautograd.scipy._frame import Routine, as_tensor
from pyautograd.scipy._mirror import plain
from pyautograd.scipy._optimize.evaluators import Evaluator
from pyautograd.scipy._optimize.implicit import gradient
from pyautograd.scipy._optimize.problem import (
    Outcome,
    Problem,
    as_args,
    covered,
    outcome_of,
    scipys,
)

_WITHOUT_GRADIENT = ("nelder-mead", "powell", "cobyla", "cobyqa")
_WITH_HESSIAN = ("dogleg", "trust-exact", "trust-constr")
_WITH_PRODUCTS = ("newton-cg", "trust-ncg", "trust-krylov")


def _objective(fun: Routine, args: tuple, returns_gradient: bool = False) -> Routine:
    def objective(x: Any) -> Any:
        value = fun(x, *args)[0] if returns_gradient else fun(x, *args)
        tensor = as_tensor(value)
        if tensor.numel() != 1:
            raise ValueError("The user-provided objective function must return a scalar value.")
        return tensor.reshape(()) if isinstance(value, Tensor) else asarray(tensor).reshape(())

    return objective


def _limits(bounds: Any) -> tuple[Any, ...]:
    if bounds is None:
        return ()
    if isinstance(bounds, scipys("Bounds")):
        return bounds.lb, bounds.ub
    lower = [-np.inf if low is None else low for low, _ in bounds]
    return np.ravel(lower), np.ravel([np.inf if high is None else high for _, high in bounds])


@covered
def minimize(
    fun: Routine,
    x0: Any,
    args: Any = (),
    method: Any = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Routine | None = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Routine | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """A minimum, differentiated implicitly. The method gets the derivatives that it lacks."""
    args, guess = as_args(args), as_tensor(x0)
    if guess.ndim > 1:
        raise ValueError("'x0' must only have one dimension.")
    bounds = plain(
        [*bounds] if isinstance(bounds, Iterator) else bounds, "scipy.optimize.minimize with bounds"
    )
    constraints = plain(constraints, "scipy.optimize.minimize with constraints")
    name, objective = str(method).lower(), _objective(fun, args, jac is True)

    def run(evaluator: Evaluator, start: np.ndarray) -> Outcome:
        target: Any = evaluator.value
        slopes, second = jac, {"hess": hess, "hessp": hessp}
        if jac is True:
            both = evaluator.given(fun, args, returns_several=True)
            target, slopes = both or target, bool(both)
        elif callable(jac):
            slopes = evaluator.given(jac, args)
        second = {key: evaluator.given(f, args) if callable(f) else f for key, f in second.items()}
        lacks_first = not slopes and name not in _WITHOUT_GRADIENT
        lacks_second = name in _WITH_HESSIAN + _WITH_PRODUCTS and all(
            f is None for f in second.values()
        )
        inside = np.clip(start, *limits) if limits else start
        if (lacks_first or lacks_second) and evaluator.can_differentiate(inside):
            if lacks_first:
                target, slopes = evaluator.value_and_grad, True
            if lacks_second and name in _WITH_HESSIAN:
                second["hess"] = evaluator.hessian
            elif lacks_second:
                second["hessp"] = evaluator.hessian_times
        result = scipys("minimize")(
            target,
            start,
            method=method,
            jac=slopes or None,
            bounds=bounds,
            constraints=constraints,
            tol=tol,
            callback=callback,
            options=options,
            **second,
        )
        return outcome_of(result)

    limits, uncovered = _limits(bounds), "constraints" if constraints else None
    problem = Problem(
        "minimize",
        objective,
        (guess.numel(),),
        run,
        gradient(objective),
        limits,
        uncovered=uncovered,
    )
    return problem.solve(x0, args).result(fun=objective)


@covered
def minimize_scalar(
    fun: Routine,
    bracket: Any = None,
    bounds: Any = None,
    args: Any = (),
    method: Any = None,
    tol: float | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """A minimum of a function of one variable, differentiated implicitly."""
    objective = _objective(fun, as_args(args))
    points, limits = ([] if each is None else [*each] for each in (bracket, bounds))

    def run(evaluator: Evaluator, start: np.ndarray) -> Outcome:
        given = tuple(start[: len(points)]) or None, tuple(start[len(points) :]) or None
        return outcome_of(
            scipys("minimize_scalar")(evaluator.value, *given, (), method, tol, options)
        )

    problem = Problem("minimize_scalar", objective, (), run, gradient(objective), (*limits,))
    return problem.solve(points + limits, args).result(fun=objective)
