"""The first and last steps of a compiled `scan`, which may differ from the rest."""

from types import SimpleNamespace

import numpy as np
import pytest

import pyautograd.numpy as pnp
from pyautograd import derivatives, func

N = 20


def ones_but(*steps):
    values = np.ones(N)
    values[list(steps)] = 0
    return values


def counts_once_started(x):
    count = [0]

    def step(carry, _):
        count[0] += carry[1] is not None
        return (carry[0] + x * count[0], "started"), None

    return func.scan(step, (x, None), length=N)[0][0]


def counts_once_broadcast(x):
    count = [0]

    def step(carry, _):
        if carry.ndim:
            count[0] += 1
        return carry * np.ones(2) + x * count[0], None

    return func.scan(step, x, length=N)[0].sum()


def counts_in_a_carried_object(x):
    def step(carry, _):
        carry[1].count += 1
        return (carry[0] + x * carry[1].count, carry[1]), None

    return func.scan(step, (x, SimpleNamespace(count=0)), length=N)[0][0]


def unused_last_carry(x):
    return func.scan(lambda c, u: (pnp.sqrt(c * u), c), x, ones_but(-1))[1].sum()


def delay_line(x):
    def step(c, u):
        return (c[1], c[2], pnp.sqrt(c[2] * u)), None

    return func.scan(step, (x, x, x), ones_but(-2, -1))[0][0]


def carry_that_no_step_reads(x):
    return func.scan(lambda _, u: (pnp.sqrt(x * u), None), x, ones_but(9))[0]


def carries_by_turns(x):
    def step(c, u):
        return (pnp.sin(c[1] * u) + x, c[0] * x), None

    return func.scan(step, (x, 2 * x), x * np.linspace(0, 1, N))[0][0]


@pytest.mark.parametrize(
    "function",
    [
        *(counts_once_started, counts_once_broadcast, counts_in_a_carried_object),
        *(unused_last_carry, delay_line, carry_that_no_step_reads, carries_by_turns),
    ],
)
@pytest.mark.parametrize("derivative", [derivatives.value_and_grad, derivatives.hessian])
def test_it_matches_the_plain_loop(function, derivative):
    compiled = derivative(function, compile=True)
    for x in (0.5, 0.7, 0.9, 1.1):
        np.testing.assert_allclose(compiled(x), derivative(function)(x), equal_nan=False)
