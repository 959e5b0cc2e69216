"""Solvers inside programs, and the solutions that have no derivative."""

import math

import numpy
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import pyautograd as pa
import pyautograd.numpy as np
from pyautograd.derivatives import grad, hessian, jacobian
from pyautograd.scipy import linalg, optimize

pytestmark = pytest.mark.filterwarnings("error:compile runs")

T = numpy.linspace(0.1, 4, 15)
Y = 2.5 * numpy.exp(-1.3 * T) + 0.02 * numpy.cos(9 * T)


def decay(t, a, b):
    return a * np.exp(-b * t)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def differences(f, x, h=1e-5):
    return numpy.array([(f(x + h * v) - f(x - h * v)) / (2 * h) for v in numpy.eye(len(x))])


def test_a_gaussian_process_with_standard_errors():
    y = numpy.sin(2 * T) + numpy.random.default_rng(0).normal(0, 0.2, len(T))

    def loss(theta):
        scale, length, noise = np.exp(theta)
        K = scale * np.exp(-(((T[:, None] - T) / length) ** 2) / 2) + noise * np.eye(len(T))
        factor = linalg.cho_factor(K, lower=True)
        return y @ linalg.cho_solve(factor, y) / 2 + np.log(np.diag(factor[0])).sum()

    fit = optimize.minimize(loss, np.zeros(3), method="L-BFGS-B")
    theirs = scipy.optimize.minimize(loss, numpy.zeros(3), method="L-BFGS-B")
    assert isinstance(fit, scipy.optimize.OptimizeResult)
    assert fit.nfev < theirs.nfev / 2
    assert_allclose(fit.x, theirs.x, atol=1e-3)
    errors = np.sqrt(np.diag(linalg.inv(hessian(loss)(fit.x))))
    expected = numpy.linalg.inv(differences(grad(loss), numpy.asarray(fit.x)))
    assert_allclose(errors, expected.diagonal() ** 0.5, rtol=1e-5)


def test_a_markov_generator_from_equal_rates():
    def transitions(rates):
        a, b = rates
        return linalg.expm(np.array([[-a, a, 0], [0, -b, b], [0, 0, 0]]))

    counts = 100 * transitions([0.4, 0.9])
    seen = counts > 1e-9
    fit = optimize.minimize(
        lambda r: -np.sum(counts[seen] * np.log(transitions(np.exp(r))[seen])),
        [0, 0],
        method="trust-exact",
    )
    assert_allclose(np.exp(fit.x), [0.4, 0.9], rtol=1e-5)


def test_an_equilibrium_inside_a_fit():
    def bound(totals, k, receptor):
        def balance(c):
            return [c[0] * c[1] - k * c[2], c[0] + c[2] - total, c[1] + c[2] - receptor]

        found = []
        for total in totals:
            found.append(optimize.fsolve(balance, [total, receptor, 0])[2])
        return np.array(found)

    totals = [0.5, 1, 2, 4]
    best, _ = optimize.curve_fit(bound, totals, bound(totals, 0.7, 1.5), bounds=(0, 10))
    assert_allclose(best, [0.7, 1.5], rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"bounds": (0, np.inf)}, {"sigma": 1 + numpy.eye(15)}])
def test_curve_fit_is_scipys(options):
    ours, theirs = (each.curve_fit(decay, T, Y, **options) for each in (optimize, scipy.optimize))
    for found, expected in zip(ours, theirs, strict=True):
        assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize(
    "method", ["CG", "Newton-CG", "trust-krylov", "dogleg", "trust-constr", "SLSQP", "Powell"]
)
def test_methods_get_the_derivatives_that_they_need(method):
    assert_allclose(optimize.minimize(rosenbrock, [0.8, 0.5], method=method).x, 1, atol=1e-2)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: math.exp(x[0]) - 2 * x[0] + x[1] ** 2,
        lambda x: ((pa.as_tensor(x) - 1) ** 2).sum().item(),
        lambda x: scipy.optimize.rosen(x),
    ],
)
def test_a_function_without_a_derivative_gets_differences(f):
    assert_allclose(optimize.minimize(f, [0.3, 0.5]).x, scipy.optimize.minimize(f, [0.3, 0.5]).x)


def test_derivatives_are_more_accurate_than_a_loose_solution():
    def best(k):
        return optimize.minimize(lambda x: np.exp(x[0]) - k * x[0], [0.0], method="Nelder-Mead").x[
            0
        ]

    assert_allclose([grad(best)(2.0), grad(grad(best))(2.0)], [0.5, -0.25], rtol=1e-7)


def test_the_limit_on_the_order():
    def third(k):
        return grad(grad(grad(lambda k: optimize.brentq(lambda x: np.exp(x) - k, 0, 3))))(k)

    assert_allclose(third(2.0), 0.25)
    with pytest.raises(RuntimeError, match="order 3"):
        grad(third)(2.0)


def test_tensors_that_are_closed_over():
    k = pa.tensor(2.0, dtype=pa.float64, requires_grad=True)
    optimize.brentq(lambda x: x * x - k, 0, 3).backward()
    assert_allclose(k.grad, 8**-0.5)


def test_a_compiled_fit_follows_its_data():
    def rate(y):
        return optimize.curve_fit(decay, T, y)[0][1]

    compiled = grad(rate, compile=True)
    for y in (Y, Y + 0.1, Y * Y):
        assert_allclose(compiled(y), grad(rate)(y), rtol=1e-6)


def test_newton_on_a_long_array():
    k = numpy.linspace(1, 2, 50_000)
    found = grad(lambda k: optimize.newton(lambda x: x * x - k, k).sum())(k)
    assert_allclose(found, 0.5 / k**0.5)


REFUSED = {
    "did not converge": lambda k: optimize.fsolve(lambda x: x**2 + k, 1.0),
    "SciPy says": lambda k: (
        optimize.minimize(lambda x: k * rosenbrock(x), [3, 0], options={"maxiter": 2}).x
    ),
    "singular": lambda k: optimize.brentq(lambda x: (x - 1) ** 3 - (k - 1), 0, 3.1, maxiter=500),
    "Jacobian there": lambda k: optimize.bisect(lambda x: np.mean(k * T < x) - 0.5, 0, 9),
    "redundant": lambda k: optimize.minimize(lambda x: (x[0] * x[1] - k) ** 2, [2, 3]).x,
    "jump": lambda k: optimize.brentq(lambda x: x - k + 1e-3 * np.sign(x - k + 1e-5), 0, 3),
    "active bound": lambda k: optimize.minimize(lambda x: (x[0] - k) ** 2, [3], bounds=[(2, 4)]).x,
    "Hold that": lambda k: optimize.minimize_scalar(lambda x: x**2, bounds=(k, 4)).x,
    "with bounds": lambda k: optimize.minimize(rosenbrock, [3, 3], bounds=[(k, 4)] * 2).x,
    "with constraints": lambda k: (
        optimize.minimize(
            lambda x: k * rosenbrock(x), [0, 0], constraints={"type": "eq", "fun": lambda x: x[0]}
        ).x
    ),
    "nan_policy": lambda k: optimize.curve_fit(decay, T, k * Y, nan_policy="omit")[0],
    "being differentiated": lambda k: optimize.brentq(lambda x: x - math.exp(k), 0, 9),
    "depend on each other": lambda k: optimize.newton(
        lambda x: x - k + 0.01 * x[::-1], [0.0, 0.5], lambda x: np.ones(2)
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused(message):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        jacobian(REFUSED[message])(1.0)


def test_failure_is_reported_as_by_scipy_when_nothing_is_differentiated():
    assert not optimize.root(lambda x: x**2 + 1, 1.0).success
    with pytest.warns(RuntimeWarning, match="progress"):
        optimize.fsolve(lambda x: x**2 + 1, 1.0)


@pytest.mark.parametrize("method", ["BFGS", "trust-exact", "trust-ncg"])
def test_a_minimum_found_with_exact_derivatives_in_every_mode(method):
    def best(k):
        return optimize.minimize(lambda x: np.exp(x[0]) - k * x[0], [0.0], method=method).x[0]

    k = pa.tensor([2.0, 4.0], dtype=pa.float64)
    assert_allclose(pa.func.jvp(best, (k[0],), (k[1],))[1], 2)
    assert_allclose(pa.func.vmap(pa.func.grad(best))(k), [0.5, 0.25])
    assert_allclose(pa.func.hessian(best)(k[0]), -0.25)
    assert_allclose([*map(grad(best, compile=True), [2.0, 4.0, 5.0])], [0.5, 0.25, 0.2])
