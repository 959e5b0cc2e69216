"""The states of an initial value problem as an operator, with derivatives of every order.

Each derivative is the same operator, or its adjoint, on a larger system:

| For | The system's state | Its parameters |
| --- | --- | --- |
| few inputs, in either mode | y, and its sensitivity to each input | p |
| many, in forward mode | y, and its tangent | p, and its tangent |
| many, in reverse mode | none larger: the adjoint runs backward between checkpoints | p |
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.dispatch.primitive import INPUTS, Primitive
from pyautograd.scipy._fields import (
    Field,
    Function,
    identity,
    jacobian_rule,
    joined,
    numerically,
    or_zeros,
    pull,
    push,
    push_rows,
    refuse_constants,
)
from pyautograd.scipy._mirror import original
from pyautograd.scipy.integrate._calls import lead

_FEW_INPUTS = 3  # sensitivities beat the adjoint for this many, however large the state
_MOST_INPUTS, _MOST_STATES = 32, 2000  # for which they do otherwise
_SMALL = 100  # states, up to which a dense Jacobian is the faster
_STEPS_PER_CHECKPOINT = 200
_STRUCTURE = ("jac_sparsity", "lband", "uband")


def _sensitivity_rule(n: int, with_p: bool, f: Function, t: Tensor, x: Tensor, p: Tensor) -> Tensor:
    """For `x` of y and then its sensitivities, those to `p` last."""
    y, rows = x[:n], x[n:].reshape(-1, n)
    if with_p:
        units = pa.cat([p.new_zeros((len(rows) - len(p), len(p))), identity(len(p))])
        slope, slopes = push_rows(partial(f, t), [y, p], [rows, units])
    else:
        slope, slopes = push_rows(lambda y: f(t, y, p), [y], [rows])
    return pa.cat([slope, slopes.reshape(-1)])


def _jacobian_by_rows(f: Function, t: Tensor, x: Tensor, p: Tensor) -> Tensor:
    """What `jacobian_rule` gives, by reverse mode."""
    rows = [pull(lambda x: f(t, x, p), [x], unit)[0] for unit in identity(len(x))]
    return pa.stack(rows, 1).reshape(-1)


def _tangent_rule(f: Function, t: Tensor, x: Tensor, p: Tensor) -> Tensor:
    n, m = len(x) // 2, len(p) // 2
    return pa.cat(push(partial(f, t), [x[:n], p[:m]], [x[n:], p[m:]]))


def _adjoint_rule(f: Function, t: Tensor, x: Tensor, p: Tensor) -> Tensor:
    """For `x` of y and its adjoint: the slopes of the adjoint and of the gradient of `p`."""
    n = len(x) // 2
    return -pa.cat(pull(partial(f, t), [x[:n], p], x[n:]))


@dataclass(frozen=True, eq=False)
class Solver:
    """The user's method and options, for a right-hand side `field` of `size` states."""

    field: Field
    size: int
    method: Any
    options: dict[str, Any]

    @cached_property
    def name(self) -> str:
        names = {self.method} if isinstance(self.method, str) else set()
        names |= {kind.__name__ for kind in getattr(self.method, "__mro__", ())}
        return next(iter(names & {"Radau", "BDF", "LSODA"}), "")

    @cached_property
    def atol(self) -> np.ndarray:
        return np.broadcast_to(np.asarray(self.options.get("atol", 1e-6), float), self.size)

    def jacobian(self, field: Field, p: np.ndarray, c: np.ndarray, n: int) -> Callable[..., Any]:
        rule = _jacobian_by_rows if field.callback.lacks_forward_mode else jacobian_rule
        transposed = field.derive(rule).bind(p, c, n)
        return lambda t, y: transposed(t, y).reshape(n, n).T

    @cached_property
    def is_structured(self) -> bool:
        """Whether SciPy is to use the pattern that it was given, as a dense Jacobian is large."""
        given = any(self.options.get(name) is not None for name in _STRUCTURE)
        return given and self.size > 2 * _SMALL

    @cached_property
    def _pattern(self) -> Any:
        if self.options.get("jac_sparsity") is not None:
            return original("scipy.sparse.csc_matrix")(self.options["jac_sparsity"])
        band = range(-(self.options.get("lband") or 0), (self.options.get("uband") or 0) + 1)
        return original("scipy.sparse.diags")([1.0] * len(band), band, (self.size, self.size))

    def first_options(self, p: np.ndarray, c: np.ndarray) -> dict[str, Any]:
        """For the user's own problem."""
        if not self.name:
            return self.options
        options = {name: value for name, value in self.options.items() if name != "jac"}
        if self.is_structured:
            return options
        options = {name: value for name, value in options.items() if name not in _STRUCTURE}
        return {**options, "jac": self.jacobian(self.field, p, c, self.size)}

    def later_options(
        self,
        atol: np.ndarray,
        block: Callable[..., Any],
        copies: int,
        transposed: bool = False,
    ) -> dict[str, Any]:
        """For a system whose Jacobian is near to `copies` of `block(t, x)` and then zeros."""
        dropped = ("jac", "first_step", *_STRUCTURE)
        options = {name: value for name, value in self.options.items() if name not in dropped}
        options.update(atol=atol, method=self.method)
        if not self.name:
            return options
        size, rest = len(atol), len(atol) - copies * self.size
        diagonal = original("scipy.sparse.block_diag")

        def sparse(matrix: Any) -> Any:
            matrix = original("scipy.sparse.csc_matrix")(matrix)
            zeros = original("scipy.sparse.csc_matrix")((rest, rest))
            return diagonal([matrix] * copies + [zeros] * bool(rest), "csc")

        def dense(t: float, x: np.ndarray) -> np.ndarray:
            matrix = np.zeros((size, size))
            matrix[: size - rest, : size - rest] = np.kron(np.eye(copies), block(t, x))
            return matrix

        is_sparse = self.is_structured or size > max(_SMALL, self.size)
        if is_sparse and self.name == "LSODA":  # which takes no sparse matrix
            options["method"] = "BDF"
            options.pop("min_step", None)
        if self.is_structured:
            pattern = self._pattern
            # Differences would take the coupling of the copies for part of the diagonal blocks.
            blocks = np.ones((copies, copies)), pattern.T if transposed else pattern
            options["jac_sparsity"] = coupled = original("scipy.sparse.kron")(*blocks, "csc")
            coupled.resize(size, size)
        else:
            options["jac"] = (lambda t, x: sparse(block(t, x))) if is_sparse else dense
        return options

    def fail(self, reason: str) -> RuntimeError:
        return RuntimeError(
            f"{self.field.callback.user} could not solve the equations of its derivative: {reason}"
        )

    def solve(self, slope: Any, span: Any, start: np.ndarray, **options: Any) -> Any:
        # SciPy's step control does not end if it starts from NaN.
        if not np.isfinite(slope(span[0], start)).all():
            raise self.fail(
                f"they are not finite at t = {span[0]}. Look for a root of zero or an overflow: "
                "write sqrt(v @ v) as norm(v), and 1 / (1 + exp(-x)) as expit(x)."
            )
        result = original("scipy.integrate.solve_ivp")(slope, span, start, **options)
        if not (result.success and np.isfinite(result.y[:, -1]).all()):
            raise self.fail("they do not stay finite." if result.success else result.message)
        return result


def _can_be_t_eval(times: np.ndarray, span: np.ndarray) -> bool:
    steps = np.diff([span[0], *times, span[1]]) * np.sign(span[1] - span[0])
    return bool(steps.min() >= 0 and steps[1:-1].all())


@dataclass(eq=False)
class System:
    """A problem whose state starts as `start`, with the operand `y0` at the positions `free`.

    The first `solver.size` states and `parameters` parameters are those of the user's problem.
    """

    solver: Solver
    field: Field
    start: np.ndarray
    free: np.ndarray
    parameters: int
    # For each enlargement: how many sensitivities are to `y0` and to `p`, or None for a tangent.
    scaled: tuple[tuple[int, int] | None, ...] = ()

    def __post_init__(self) -> None:
        self._derived: dict[Any, System] = {}
        self._last: tuple[Any, Any] = None, None

    @property
    def size(self) -> int:
        return len(self.start)

    def has_few(self, inputs: int) -> bool:
        is_small = inputs <= _MOST_INPUTS and self.size * (1 + inputs) <= _MOST_STATES
        return (is_small or inputs <= _FEW_INPUTS) and not self.field.callback.lacks_forward_mode

    def sensitivities(self, with_y0: bool, inputs: int) -> System:
        key = with_y0, inputs
        if key not in self._derived:
            rows, count = np.zeros((inputs, self.size)), len(self.free) * with_y0
            rows[np.arange(count), self.free[:count]] = 1
            self._derived[key] = replace(
                self,
                field=self.field.derive(_sensitivity_rule, self.size, inputs > count),
                start=np.concatenate([self.start, rows.ravel()]),
                scaled=(*self.scaled, (count, inputs - count)),
            )
        return self._derived[key]

    @cached_property
    def tangent(self) -> System:
        return replace(
            self,
            field=self.field.derive(_tangent_rule),
            start=np.concatenate([self.start, np.zeros(self.size)]),
            free=np.concatenate([self.free, self.size + self.free]),
            scaled=(*self.scaled, None),
        )

    def _atol(self, y0: np.ndarray, p: np.ndarray) -> np.ndarray:
        """A sensitivity to a large input is small, and a tangent is as small as its direction."""
        atol, n, m = self.solver.atol, self.solver.size, self.parameters
        for counts in self.scaled:
            if counts is None:
                direction = np.abs(np.concatenate([y0[n : 2 * n], p[m : 2 * m]]))
                inputs = np.maximum(np.abs(np.concatenate([y0[:n], p[:m]])), 1)
                scales = [min((direction / inputs).max(initial=0), 1) or 1]
                n, m = 2 * n, 2 * m
            else:
                inputs = np.concatenate([y0[: counts[0]], p[: counts[1]]])
                scales = list(1 / np.maximum(np.abs(inputs), 1))
            atol = np.outer([1, *scales], atol).ravel()
        return atol

    def _problem(self, y0: np.ndarray, p: np.ndarray, c: np.ndarray) -> tuple[Any, ...]:
        solver, start = self.solver, self.start.copy()
        start[self.free] = y0
        first = solver.jacobian(solver.field, p[: self.parameters], c, solver.size)
        options = solver.later_options(
            self._atol(y0, p), lambda t, x: first(t, x[: solver.size]), self.size // solver.size
        )
        if solver.name and "jac" in options and self.size <= _SMALL:
            options["jac"] = solver.jacobian(self.field, p, c, self.size)
        return self.field.bind(p, c, self.size), start, options

    def states(self, span: Any, times: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        key = [each.tobytes() for each in (span, *inputs)]
        if not len(times):
            return np.zeros(0)
        last = self._last[1]
        if key != self._last[0] or last.sol is None and not np.array_equal(last.t, times):
            slope, start, options = self._problem(*inputs)
            if span[0] == span[1]:
                return np.tile(start, len(times))
            # Keeping every step pays only once a second set of times is asked for.
            if key != self._last[0] and _can_be_t_eval(times, span):
                options["t_eval"] = times
            else:
                options["dense_output"] = True
            self._last = key, self.solver.solve(slope, span, start, **options)
        result = self._last[1]
        return (result.y if result.sol is None else result.sol(times)).T.ravel()

    def _stretches(self, span: Any, *inputs: np.ndarray) -> Iterator[tuple[float, Any]]:
        """The start and the solution of each stretch between checkpoints, the last one first."""
        slope, start, options = self._problem(*inputs)
        method = options.pop("method")
        method = original(f"scipy.integrate.{method}") if isinstance(method, str) else method
        stepper = method(slope, span[0], start, span[1], **options)
        checkpoints, times = [], [span[0]]
        pieces: list[Any] = []
        while stepper.status == "running":
            if len(pieces) == _STEPS_PER_CHECKPOINT:
                checkpoints.append((times[0], times[-1], start))
                start, times, pieces = stepper.y.copy(), times[-1:], []
            message = stepper.step()
            if stepper.status == "failed":
                raise self.solver.fail(message)
            times.append(stepper.t)
            pieces.append(stepper.dense_output())
        yield times[0], original("scipy.integrate.OdeSolution")(times, pieces)
        options.update(method=method, dense_output=True)
        for first, last, start in reversed(checkpoints):
            yield first, self.solver.solve(slope, (first, last), start, **options).sol

    def adjoint(self, span: Any, times: np.ndarray, *operands: np.ndarray) -> np.ndarray:
        """The gradients of `y0` and `p`, given those of the states."""
        y0, p, c, grads = operands
        solver, n, grads = self.solver, self.size, grads.reshape(len(times), self.size)
        scale, way = np.abs(grads).max(initial=0), 1.0 if span[1] >= span[0] else -1.0
        if not np.isfinite(scale) or scale == 0:
            return np.full(len(y0) + len(p), scale * 0)
        pending = sorted(np.flatnonzero(grads.any(1)), key=lambda i: way * times[i])
        if way * (times[pending[0]] - span[0]) < 0 or way * (times[pending[-1]] - span[1]) > 0:
            raise solver.fail("the solution was evaluated outside its interval.")
        rule = self.field.derive(_adjoint_rule).bind(p, c, 2 * n)
        first = solver.jacobian(solver.field, p[: self.parameters], c, solver.size)
        atol = solver.atol.min() or 1e-3 * np.min(solver.options.get("rtol", 1e-3))
        atol = atol * np.concatenate([np.ones(n), 1 / np.maximum(np.abs(p), 1)])
        state, now = np.zeros(n + len(p)), times[pending[-1]]
        stretches = self._stretches((span[0], now), y0, p, c) if now != span[0] else ()
        for start, path in stretches:

            def slope(t: float, x: np.ndarray, path: Any = path) -> np.ndarray:
                return rule(t, np.concatenate([path(t), x[:n]]))

            def block(t: float, x: np.ndarray, path: Any = path) -> np.ndarray:
                return -first(t, path(t)[: solver.size]).T

            options = solver.later_options(atol, block, n // solver.size, transposed=True)
            while now != start:
                while pending and times[pending[-1]] == now:
                    state[:n] += grads[pending.pop()] / scale
                stop = way * max(way * start, way * times[pending[-1]]) if pending else start
                state = solver.solve(slope, (now, stop), state, t_eval=[stop], **options).y[:, 0]
                now = stop
        state[:n] += grads[pending].sum(0) / scale
        return scale * np.concatenate([state[self.free], state[n:]])


def _halves(states: Tensor, times: Tensor, size: int) -> Tensor:
    return states.reshape(*lead(states), times.shape[-1], 2, size)


class _Flow(Primitive):
    """Of `(span, times, y0, p, c)`: the states at the times, in one vector.

    A sixth operand has those states, where they are known. `span` and `times` are constants.
    """

    name = "solve_ivp"
    saves = INPUTS

    def kernel(self, system: System, *operands: np.ndarray) -> np.ndarray:
        return operands[5].copy() if len(operands) > 5 else numerically(system.states, *operands)

    def _sensitivities(self, call: Any, with_y0: bool, with_p: bool) -> Tensor | None:
        """With a row for each input, or None if there are too many."""
        system, operands = call.params, [call.input(i) for i in range(5)]
        inputs = with_y0 * operands[2].shape[-1] + with_p * operands[3].shape[-1]
        if not system.has_few(inputs):
            return None
        states = self(*operands, params=system.sensitivities(with_y0, inputs))
        shape, count = lead(states), operands[1].shape[-1]
        rows = states.reshape(*shape, count, 1 + inputs, system.size)[..., 1:, :]
        return rows.transpose(-3, -2).reshape(*shape, inputs, count * system.size)

    def vjp(self, call: Any, grad: Tensor) -> Any:
        system, (span, times, y0, p, c) = call.params, [call.input(i) for i in range(5)]
        refuse_constants(system.field.callback, call.needs(4), c)
        with_y0, with_p = call.needs(2), call.needs(3)
        rows = self._sensitivities(call, with_y0, with_p)
        if rows is None:
            with_y0 = with_p = True
            found = _ADJOINT(span, times, y0, p, c, grad, params=system)
        else:
            found = (rows * grad[..., None, :]).sum(-1)
        n = y0.shape[-1] * with_y0
        return None, None, found[..., :n] if with_y0 else None, found[..., n:] if with_p else None

    def jvp(self, call: Any, *tangents: Tensor | None) -> Tensor:
        system, operands = call.params, [call.input(i) for i in range(5)]
        refuse_constants(system.field.callback, tangents[4] is not None, operands[4])
        given = [each for each in tangents[2:4] if each is not None]
        if not given:
            return operands[1].new_zeros((*lead(operands[1]), call.shape(1)[-1] * system.size))
        rows = self._sensitivities(call, tangents[2] is not None, tangents[3] is not None)
        if rows is None:
            return _push(system, operands, *or_zeros(tangents[2:4], operands[2:4]))
        return (rows * joined(*given)[..., None]).sum(-2)


def _push(system: System, operands: list[Tensor], dy0: Tensor, dp: Tensor) -> Tensor:
    span, times, y0, p, c = operands
    states = FLOW(span, times, joined(y0, dy0), joined(p, dp), c, params=system.tangent)
    return _halves(states, times, system.size)[..., 1, :].flatten(-2)


class _Adjoint(Primitive):
    """Of the operands of `_Flow` and the gradient of its result: the gradients of `y0` and `p`."""

    name = "solve_ivp_adjoint"
    saves = INPUTS

    def kernel(self, system: System, *operands: np.ndarray) -> np.ndarray:
        return numerically(system.adjoint, *operands)

    def _curvature(self, call: Any, dy0: Tensor, dp: Tensor) -> tuple[Tensor, Tensor]:
        """The product of the Hessian, which is symmetric, with a direction."""
        system, (span, times, y0, p, c, grad) = call.params, [call.input(i) for i in range(6)]
        rows = grad.reshape(*lead(grad), times.shape[-1], system.size)
        grad = pa.stack([pa.zeros_like(rows), rows], -2).flatten(-3)
        found = self(span, times, joined(y0, dy0), joined(p, dp), c, grad, params=system.tangent)
        n = y0.shape[-1]
        return found[..., :n], found[..., 2 * n : 2 * n + p.shape[-1]]

    def vjp(self, call: Any, direction: Tensor) -> Any:
        n = call.shape(2)[-1]
        parts = direction[..., :n], direction[..., n:]
        operands = [call.input(i) for i in range(5)]
        inner = self._curvature(call, *parts) if call.needs(2) or call.needs(3) else (None, None)
        pushed = _push(call.params, operands, *parts) if call.needs(5) else None
        return None, None, *inner, None, pushed

    def jvp(self, call: Any, *tangents: Tensor | None) -> Tensor:
        operands = [call.input(i) for i in range(5)]
        total = joined(*self._curvature(call, *or_zeros(tangents[2:4], operands[2:4])))
        if tangents[5] is None:
            return total
        return total + self(*operands, tangents[5], params=call.params)


FLOW, _ADJOINT = _Flow(), _Adjoint()
