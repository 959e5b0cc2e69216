"""Each example runs as a script, and what it prints agrees with an independent calculation."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

EXAMPLES = Path(__file__).parents[2] / "examples"
PELT_ESTIMATES = np.array([0.54016, 0.027165, 0.79639, 0.023695, 34.602, 5.8445])
NUMBER = re.compile(r"(?<![\w(.])-?(?:\d+\.\d*(?:e[-+]?\d+)?|inf|nan)")


def numbers_by_line(text):
    found = [[float(word) for word in NUMBER.findall(line)] for line in text.splitlines()]
    return [np.array(numbers) for numbers in found if numbers]


@pytest.fixture
def run_example(capsys, monkeypatch):
    """Gives the decimal numbers on each line that an example prints, and its globals."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        namespace = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return numbers_by_line(capsys.readouterr().out), namespace

    return run


def solve(field, times, start, *parameters):
    span = (0, times[-1])
    return integrate.solve_ivp(
        field, span, start, "DOP853", times, args=parameters, rtol=1e-11, atol=1e-12
    ).y.T


def central_jacobian(function, x, step):
    shifts = step * np.eye(len(x))
    return np.array([(function(x + h) - function(x - h)) / (2 * step) for h in shifts]).T


def pelt_errors():
    pelts = np.loadtxt(EXAMPLES / "data/lynx-hare.csv", delimiter=",", skiprows=1, usecols=(2, 1))

    def squared_error(log_parameters):
        def field(t, y, a, b, c, d):
            return y[0] * (a - b * y[1]), y[1] * (d * y[0] - c)

        parameters = np.exp(log_parameters)
        path = solve(field, np.arange(21), parameters[4:], *parameters[:4])
        return np.sum(np.log(path / pelts) ** 2)

    hessian = central_jacobian(
        lambda x: central_jacobian(squared_error, x, 1e-3), np.log(PELT_ESTIMATES), 1e-3
    )
    covariance = 2 * squared_error(np.log(PELT_ESTIMATES)) / (42 - 6) * np.linalg.inv(hessian)
    return PELT_ESTIMATES * np.sqrt(np.diag(covariance))


def test_predator_prey(run_example, tmp_path):
    (*rows, (error,)), _ = run_example("predator_prey.py", "--plot", tmp_path / "fit.png")
    estimates, standard_errors = np.transpose(rows)
    assert_allclose(estimates, PELT_ESTIMATES, rtol=1e-3)
    assert_allclose(standard_errors, pelt_errors(), rtol=1e-2)
    assert_allclose(error, 2.01866, rtol=1e-3)
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_numpy_likelihood(run_example):
    (gradient, truth, estimates, _), example = run_example("numpy_likelihood.py")
    design, counts = example["simulate"](truth)

    def reference(theta):
        mean, shape = np.exp(design @ theta[:-1]), np.exp(theta[-1])
        return stats.nbinom.logpmf(counts, shape, shape / (shape + mean)).sum()

    assert_allclose(example["log_likelihood"](truth, design, counts), reference(truth))
    assert_allclose(gradient, central_jacobian(reference, truth, 1e-5), atol=1e-3)
    assert_allclose(estimates, optimize.minimize(lambda x: -reference(x), truth).x, atol=1e-3)


def test_scipy_routine(run_example):
    ((peak, reference),), _ = run_example("scipy_routine.py")
    assert_allclose(peak, reference, atol=1e-9)


def test_implicit_root(run_example):
    ((anomaly,), slopes), _ = run_example("implicit_root.py")
    assert_allclose(anomaly - 0.6 * np.sin(anomaly), 1.0, atol=1e-7)
    assert_allclose(slopes, [1, np.sin(anomaly)] / (1 - 0.6 * np.cos(anomaly)), atol=1e-7)


def test_lynx_hare(run_example):
    rows, _ = run_example("lynx_hare.py")
    estimates, standard_errors = np.transpose(rows)
    assert_allclose(estimates, PELT_ESTIMATES, rtol=1e-3)
    assert_allclose(standard_errors, pelt_errors(), rtol=1e-2)


def test_hamiltonian_monte_carlo(run_example):
    (sampled, exact), _ = run_example("hamiltonian_monte_carlo.py")
    assert_allclose(sampled[:3], exact[:3], atol=0.015)
    assert_allclose(sampled[3:], exact[3:], rtol=0.15)


def test_gradient_clipping(run_example):
    (exploded, clipped), _ = run_example("gradient_clipping.py")
    assert np.abs(exploded).min() > 1e10
    assert 0 < np.linalg.norm(clipped) <= 1 + 1e-6


def test_censored_survival(run_example):
    rows, example = run_example("censored_survival.py")
    estimates, errors = np.transpose(rows)
    data = stats.CensoredData(example["failures"], right=example["survivors"])
    assert_allclose(estimates, stats.gamma.fit(data, floc=0)[::2], rtol=1e-3)

    def loss(theta):
        frozen = stats.gamma(theta[0], scale=theta[1])
        return -frozen.logpdf(example["failures"]).sum() - frozen.logsf(example["survivors"]).sum()

    hessian = central_jacobian(lambda x: central_jacobian(loss, x, 1e-3), estimates, 1e-3)
    assert_allclose(errors, np.sqrt(np.diag(np.linalg.inv(hessian))), rtol=1e-3)


def test_pde_inverse(run_example):
    rows, example = run_example("pde_inverse.py")
    estimates, errors = np.transpose(rows)
    assert (abs(estimates - np.asarray(example["TRUTH"])) < 3 * errors).all()
    slopes = central_jacobian(lambda x: np.asarray(example["temperature"](x)), estimates, 1e-4)
    slopes = slopes.reshape(-1, 3) / example["noise"]
    assert_allclose(errors, np.sqrt(np.diag(np.linalg.inv(slopes.T @ slopes))), rtol=0.02)
