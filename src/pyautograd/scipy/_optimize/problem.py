"""One call of a solver: SciPy finds the solution on plain values, and it then gets derivatives."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.ndarray import array_of, has_derivative
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd.scipy._closures import Callback, is_recorded
from pyautograd.scipy._fields import Field, broadcast_rows, numerically
from pyautograd.scipy._frame import NotCovered, Routine, as_double, as_tensor, holds_tensor
from pyautograd.scipy._mirror import call_plain, original
from pyautograd.scipy._optimize.evaluators import (
    Batched,
    Direct,
    Evaluator,
    Replayed,
    Shape,
    argument,
)
from pyautograd.scipy._optimize.implicit import with_derivatives

FUNCTIONS: dict[str, Routine] = {}
# What a solver reports that has no derivative to miss.
_COUNTS = ("success", "status", "message", "method", "nit", "nfev", "njev", "nhev", "active_mask")


def covered(routine: Routine, name: str | None = None) -> Routine:
    """As `differentiable`, but arrays stay arrays: `args` reach the user's function as they are."""
    name = name or routine.__name__
    path = f"scipy.optimize.{name}"

    @functools.wraps(routine)
    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            return routine(*args, **kwargs)
        except NotCovered as error:
            user = f"{path} with {error.args[0]}" if error.args else path
        return call_plain(original(path), user, args, kwargs)

    function.__module__ = "pyautograd.scipy.optimize"
    function.__name__ = function.__qualname__ = name
    FUNCTIONS[name] = function
    return function


def scipys(name: str) -> Any:
    return original(f"scipy.optimize.{name}")


def as_args(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


class Outcome(NamedTuple):
    x: Any
    failure: str | None  # SciPy's message, if it did not converge
    report: Any


def outcome_of(result: Any) -> Outcome:
    return Outcome(result.x, None if result.success else str(result.message), result)


@dataclass
class Solution:
    x: Tensor
    report: Any  # SciPy's, or None where the solve is repeated by `compile` or `vmap`
    is_live: bool  # whether what follows from `x` must be computed from it, not taken from `report`
    gives_tensors: bool

    def give(self, value: Any) -> Any:
        """`value` in the caller's dialect."""
        tensor = as_tensor(value)
        return tensor if self.gives_tensors else array_of(tensor, not tensor.ndim)

    def result(self, **fields: Callable[[Any], Any]) -> Any:
        """SciPy's `OptimizeResult`. Each field is a function of the solution."""
        result = self.report
        if self.is_live:
            counts = {name: result[name] for name in _COUNTS if name in (result or ())}
            result = scipys("OptimizeResult")({"success": True, **counts})
        for name, function in fields.items():
            if self.is_live:
                result[name] = self.give(function(argument(self.x, tuple(self.x.shape))))
            elif name in result and isinstance(result[name], (np.ndarray, float)):
                result[name] = self.give(result[name])
        result["x"] = self.give(self.x)
        return result


@dataclass
class Problem:
    """`run(evaluator, start)` calls SciPy on `function`, whose argument has `shape`."""

    name: str
    function: Routine
    shape: Shape
    run: Callable[[Evaluator, np.ndarray], Outcome]
    residual: Routine | None = None  # zero at the solution; by default `function`
    limits: tuple[Any, ...] = ()  # the lower and upper bounds, if there are any
    elementwise: bool = False
    uncovered: str | None = None  # an option with which the solution has no derivative

    @property
    def user(self) -> str:
        return f"scipy.optimize.{self.name}"

    def solve(self, start: Any, args: Any = ()) -> Solution:
        """`start` has the first guess or the bracket, of which the solution is independent."""
        gives_tensors, start = holds_tensor([start, args]), as_tensor(start)
        start = start.reshape(-1) if start.is_complex() else start.reshape(-1).double()
        if not is_recorded():
            with suppress(Batched):
                return self._solve_directly(start, gives_tensors)
        self._require_covered()
        callback = Callback(
            lambda t, x: self.function(argument(as_tensor(x), self.shape)), self.user
        )
        params, start = (self, Field(callback)), as_double(start)
        x = callback.settle(lambda p, c: _SOLVE(*broadcast_rows(start, p, c), params=params))
        if has_derivative(start) or has_derivative(
            as_tensor(self.function(argument(x, self.shape)))
        ):
            x = self._with_derivatives(x)
        return Solution(
            x.reshape(self.shape), None, True, gives_tensors or callback.returns_tensors
        )

    def _solve_directly(self, start: Tensor, gives_tensors: bool) -> Solution:
        evaluator = Direct(self.function, self.shape, self.user)
        outcome = self.run(evaluator, evaluator.values_of(start))
        x = pa.tensor(np.ravel(outcome.x) * 1.0)
        if evaluator.met_derivative:
            self._require_covered()
            self.require_converged(outcome)
            x = self._with_derivatives(as_double(x))
        gives_tensors |= evaluator.met_tensor
        return Solution(
            x.reshape(self.shape), outcome.report, evaluator.met_derivative, gives_tensors
        )

    def _require_covered(self) -> None:
        if self.uncovered:
            raise NotCovered(self.uncovered)

    def require_converged(self, outcome: Outcome) -> None:
        if outcome.failure is not None:
            raise RuntimeError(
                f"{self.user} did not converge, so its result cannot be differentiated, compiled "
                f"or batched. Try another start, method or tolerance. SciPy says: {outcome.failure}"
            )

    def _with_derivatives(self, x: Tensor) -> Tensor:
        def residual(x: Tensor) -> Tensor:
            return as_double((self.residual or self.function)(argument(x, self.shape))).reshape(-1)

        limits = tuple(map(as_double, self.limits))
        return with_derivatives(self.user, residual, x, limits, self.elementwise)


class _Solve(Primitive):
    name = "scipy_optimize"
    differentiable = False

    def kernel(self, params: tuple[Problem, Field], *operands: np.ndarray) -> np.ndarray:
        problem, field = params

        def solve(start: np.ndarray, p: np.ndarray, c: np.ndarray) -> np.ndarray:
            outcome = problem.run(Replayed(field, math.prod(problem.shape), p, c), start.copy())
            problem.require_converged(outcome)
            return np.ravel(outcome.x).astype(float)

        lead = np.broadcast_shapes(*[each.shape[:-1] for each in operands])
        return numerically(
            solve, *[np.broadcast_to(each, lead + each.shape[-1:]) for each in operands]
        )


_SOLVE = _Solve()
