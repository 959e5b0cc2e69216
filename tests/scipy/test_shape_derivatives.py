"""The incomplete gamma and beta functions in their shape parameters, against mpmath."""

import itertools

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyautograd as pa
from pyautograd.autograd.functional import hessian, jacobian
from pyautograd.scipy import special


def assert_derivatives(ours, exact, point, rtol):
    x, size = pa.tensor(point, dtype=pa.float64), len(point)
    with mpmath.workdps(40):
        units = np.eye(size, dtype=int)
        first = [float(mpmath.diff(exact, point, tuple(unit))) for unit in units]
        second = np.zeros((size, size))
        for i, j in itertools.combinations_with_replacement(range(size), 2):
            second[i, j] = second[j, i] = mpmath.diff(exact, point, tuple(units[i] + units[j]))
    assert_allclose(jacobian(lambda x: ours(*x), x), first, rtol=rtol)
    assert_allclose(hessian(lambda x: ours(*x), x), second, rtol=100 * rtol)


GAMMA_POINTS = [
    (1e-4, 1e-9),
    (1e-3, 2),
    (0.5, 0.1),
    (2.5, 1e-12),
    (3.1, 500),
    (150.5, 40),
    (900.5, 930),
]


@pytest.mark.parametrize("point", GAMMA_POINTS, ids=str)
def test_incomplete_gamma(point):
    def exact(a, x):  # the smaller tail, which differences keep the digits of
        if point[1] > point[0]:
            return -mpmath.gammainc(a, x, regularized=True)
        return mpmath.gammainc(a, 0, x, regularized=True)

    assert_derivatives(special.gammainc, exact, point, 1e-10)
    assert_derivatives(lambda a, x: -special.gammaincc(a, x), exact, point, 1e-10)


BETA_POINTS = [
    (1e-3, 2e-3, 0.3),
    (0.5, 0.7, 1e-10),
    (2.1, 30.2, 0.999),
    (200.3, 0.5, 0.4),
    (300.2, 400.1, 0.44),
    (0.01, 50.5, 1e-4),
]


@pytest.mark.parametrize("point", BETA_POINTS, ids=str)
def test_incomplete_beta(point):
    def exact(a, b, x):
        if point[2] > point[0] / (point[0] + point[1]):
            return -mpmath.betainc(b, a, 0, 1 - x, regularized=True)
        return mpmath.betainc(a, b, 0, x, regularized=True)

    assert_derivatives(special.betainc, exact, point, 1e-10)
    assert_derivatives(lambda *x: -special.betaincc(*x), exact, point, 1e-10)


def test_a_third_derivative():
    a = pa.tensor(2.5, dtype=pa.float64)
    third = pa.func.grad(pa.func.grad(pa.func.grad(lambda a: special.gammaincc(a, 7.0))))(a)
    exact = mpmath.diff(lambda a: mpmath.gammainc(a, 7, regularized=True), 2.5, 3)
    assert_allclose(third, float(exact), rtol=1e-10)


def test_the_ends_do_not_move_with_the_shapes():
    a = pa.tensor(2.5, dtype=pa.float64)
    for function in [
        lambda a: special.gammainc(a, [0, np.inf]).sum(),
        lambda a: special.betainc(a, 2 * a, [0.0, 1.0]).sum(),
        lambda a: special.gammaincinv(a, 0.0),
        lambda a: special.stdtr(a, [-np.inf, 0, np.inf]).sum(),
    ]:
        assert jacobian(function, a) == 0
        assert hessian(function, a) == 0


@pytest.mark.parametrize("p", [1e-60, 1e-8, 0.5])
def test_inverses_undo_the_functions_at_every_shape(p):
    def round_trips(x):
        a, b = x
        return pa.stack(
            [
                special.gammainc(a, special.gammaincinv(a, p)),
                special.gammaincc(a, special.gammainccinv(a, p)),
                special.betainc(a, b, special.betaincinv(a, b, p)),
            ]
        ).log()

    x = pa.tensor([2.5, 4.0], dtype=pa.float64)
    assert_allclose(jacobian(round_trips, x), 0, atol=1e-9)
    assert_allclose(hessian(lambda x: round_trips(x).sum(), x), 0, atol=1e-7)
