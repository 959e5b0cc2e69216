"""Checks that need no finite differences: what holds of any correct backward or jvp."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

import pyautograd
from pyautograd._C._functions import UndefinedGrad
from pyautograd.autograd.gradcheck._problem import (
    GradcheckError,
    Problem,
    Vectors,
    from_vector,
    real_size,
    to_vector,
)

if TYPE_CHECKING:
    from pyautograd import Tensor

_BATCH = 2


def check_repeatable(problem: Problem) -> None:
    """Two backward passes from the same gradient agree."""
    if not problem.settings.reverse:
        return
    tolerance = problem.settings.nondet_tol
    for out, output in problem.tracked_outputs.items():
        gradient = problem.random_direction(output)
        first, second = problem.pull(out, gradient), problem.pull(out, gradient)
        if found := _disagreement(first, second, problem.input_name, rtol=0, atol=tolerance):
            raise GradcheckError(
                f"Backward is not reentrant: two passes from {problem.output_name(out)} with the "
                f"same gradient differ {found}. If that is expected, raise nondet_tol, which is "
                f"{tolerance}."
            )


def check_zero_gradients(problem: Problem) -> None:
    """Zero gradients give zero, and so do missing ones.

    Unit vectors alone cannot tell a scalar's backward that ignores its gradient from a right one.
    """
    positions = list(problem.tracked_outputs)
    if not (problem.settings.reverse and positions):
        return
    if found := _nonzero_gradient(problem, dropped=[]):
        raise GradcheckError(
            f"Backward is not multiplied by grad_output: zero gradients give a result that is off "
            f"{found}."
        )
    if not problem.settings.undefined:
        return
    singles = [[position] for position in positions] if len(positions) > 1 else []
    for dropped in [positions, *singles]:
        names = " and ".join(map(problem.output_name, dropped))
        failure = f"Backward does not treat an undefined gradient (None) for {names} as zeros"
        with _blaming(failure, "check_undefined_grad"):
            found = _nonzero_gradient(problem, dropped)
        if found:
            raise GradcheckError(f"{failure}: the result is off {found}.")


def _nonzero_gradient(problem: Problem, dropped: list[int]) -> str | None:
    outputs = [
        UndefinedGrad()(output) if position in dropped else output
        for position, output in problem.tracked_outputs.items()
    ]
    found = problem.backward(outputs, [pyautograd.zeros_like(output) for output in outputs])
    zeros = {position: np.zeros_like(vector) for position, vector in found.items()}
    return _disagreement(found, zeros, problem.input_name, rtol=0, atol=0)


def check_missing_tangents(problem: Problem) -> None:
    """An input without a tangent acts as one with a tangent of zeros."""
    if not (problem.settings.forward and problem.settings.undefined):
        return
    tangents = {at: problem.random_direction(source) for at, source in problem.inputs.items()}
    for at, source in problem.inputs.items():
        others = {position: vector for position, vector in tangents.items() if position != at}
        failure = (
            f"Forward mode does not treat an undefined tangent for {problem.input_name(at)} "
            "as zeros"
        )
        with _blaming(failure, "check_undefined_grad"):
            explicit = problem.push({**others, at: np.zeros(real_size(source))})
            missing = problem.push(others)
        _require_close(problem, missing, explicit, problem.output_name, failure)


def check_batching(problem: Problem) -> None:
    """A batch of gradients or tangents gives what a loop over them gives."""
    if problem.settings.batched_reverse:
        for position in problem.tracked_outputs:
            _check_batched_gradients(problem, position)
    if problem.settings.batched_forward and problem.outputs:
        for position in problem.inputs:
            _check_batched_tangents(problem, position)


def _check_batched_gradients(problem: Problem, position: int) -> None:
    output = problem.outputs[position]
    rows = [problem.random_direction(output) for _ in range(_BATCH)]
    looped = _concatenate([problem.pull(position, row) for row in rows])
    failure = f"Backward from {problem.output_name(position)} goes wrong on batched gradients"
    with _blaming(failure, "check_batched_grad"):
        gradients = pyautograd.stack([from_vector(row, output) for row in rows])
        batched = problem.backward([output], [gradients], _BATCH)
    _require_close(problem, batched, looped, problem.input_name, failure)


def _check_batched_tangents(problem: Problem, position: int) -> None:
    from pyautograd.autograd._batched_tangents import push_rows  # few programs need it

    def outputs_from(dual: Tensor) -> tuple[Tensor, ...]:
        results = problem.call({**detached, position: dual})
        return tuple(results[out] for out in problem.outputs)

    detached = {at: source.detach() for at, source in problem.inputs.items()}
    source = detached[position]
    rows = [problem.random_direction(source) for _ in range(_BATCH)]
    looped = _concatenate([problem.push({position: row}) for row in rows])
    failure = f"Forward mode from {problem.input_name(position)} goes wrong on batched tangents"
    with _blaming(failure, "check_batched_forward_grad"):
        tangents = pyautograd.stack([from_vector(row, source) for row in rows])
        pushed = push_rows(outputs_from, [source], [tangents])
    batched = {
        out: to_vector(tangent, output)
        for (out, output), tangent in zip(problem.outputs.items(), pushed, strict=True)
    }
    _require_close(problem, batched, looped, problem.output_name, failure)


def _concatenate(rows: list[Vectors]) -> Vectors:
    return {position: np.concatenate([row[position] for row in rows]) for position in rows[0]}


@contextmanager
def _blaming(failure: str, option: str) -> Iterator[None]:
    """Report an exception as the failure of an optional check."""
    try:
        yield
    except Exception as error:
        raise GradcheckError(
            f"{failure}. It raised {type(error).__name__}: {error}\n"
            f"To leave this check out, pass {option}=False."
        ) from error


def _require_close(
    problem: Problem, got: Vectors, wanted: Vectors, name: Callable[[int], str], failure: str
) -> None:
    settings = problem.settings
    if found := _disagreement(got, wanted, name, rtol=settings.rtol, atol=settings.atol):
        raise GradcheckError(f"{failure}: the result is off {found}.")


def _disagreement(
    got: Vectors, wanted: Vectors, name: Callable[[int], str], *, rtol: float, atol: float
) -> str | None:
    """Say by how much, and for which tensor, two sets of vectors differ."""
    for position, vector in got.items():
        wrong = ~np.isclose(vector, wanted[position], rtol=rtol, atol=atol, equal_nan=True)
        if wrong.any():
            largest = np.abs(vector - wanted[position])[wrong].max()
            return f"by up to {largest:.6g} for {name(position)}"
    return None
