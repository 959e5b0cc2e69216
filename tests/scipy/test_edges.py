"""Points outside a support, far tails, what is left to SciPy, and PyTorch's names."""

import mpmath
import numpy as np
import pytest
import scipy.integrate
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import pyautograd as pa
from pyautograd.derivatives import grad
from pyautograd.scipy import integrate, ndimage, optimize, special, stats
from tests.scipy.rows.stats import CONTINUOUS


@pytest.mark.parametrize("name", sorted(set(CONTINUOUS) - {"vonmises"}))
def test_points_outside_leave_the_gradient_of_others_alone(name):
    shapes, points = CONTINUOUS[name]
    theta = [float(np.ravel(x)[0]) for x in shapes] + [0.0, 1.0]
    x = np.array([points[0], -np.inf, -3, 0, 7, np.inf])
    for method in ("logpdf", "cdf", "logsf"):
        ours = getattr(getattr(stats, name), method)
        alone = grad(lambda theta, f=ours: f(x[0], *theta))(theta)
        assert_allclose(grad(lambda theta, f=ours: f(x, *theta)[0])(theta), alone, 1e-12)
    expected = getattr(scipy.stats, name).cdf(x, *theta)
    assert_allclose(getattr(stats, name).cdf(x, *theta), expected, 1e-7)


def test_a_tail_that_underflows_has_a_logarithm():
    def exact(a):
        return mpmath.log(mpmath.gammainc(a, 2000, regularized=True))

    assert_allclose(stats.gamma.logsf(2000, 2.5), float(exact(2.5)), 1e-13)
    assert_allclose(grad(lambda a: stats.gamma.logsf(2000, a))(2.5), float(mpmath.diff(exact, 2.5)))


def test_other_names_take_plain_values_only():
    x = np.array([1.0, 4.0, 2.0])
    assert_allclose(ndimage.uniform_filter(pa.tensor(x), 3), [2, 7 / 3, 8 / 3])
    assert stats.norm(1, 2).rvs(random_state=0) == scipy.stats.norm(1, 2).rvs(random_state=0)
    with pytest.raises(TypeError, match="uniform_filter has no derivative"):
        grad(lambda x: ndimage.uniform_filter(x, 3).sum())(x)
    with pytest.raises(TypeError, match="factorial with exact=True"):
        grad(lambda n: special.factorial(n, exact=True))(3.0)


def test_pytorchs_names():
    x = pa.tensor([0.2, 0.7], dtype=pa.float64, requires_grad=True)
    assert all(callable(getattr(pa.special, name)) for name in pa.special.__all__)
    assert_allclose(pa.special.i0e(x).detach(), scipy.special.i0e([0.2, 0.7]))
    assert_allclose(pa.special.chebyshev_polynomial_v(x, 2).detach(), [-1.24, -0.44])
    assert pa.gradcheck(pa.special.gammainc, (x, x))
    assert pa.gradcheck(lambda x: pa.special.multigammaln(x + 1, 2), x)


def test_a_number_for_an_option_that_may_be_a_word():
    assert stats.gaussian_kde([0.0, 1, 3], bw_method=np.array([0.5])[0]).factor == 0.5


def test_an_old_scipy_is_refused(run_python):
    program = """
import scipy
scipy.__version__ = "1.11.1"
try:
    from pyautograd.scipy.fft import dst
    dst([1.0, 2.0], norm="ortho")
except ImportError as error:
    print(error)
"""
    assert "needs SciPy 1.15.0 or later, and found 1.11.1" in run_python("-c", program)


@pytest.mark.parametrize("name", ["trapezoid", "cumulative_trapezoid"])
@pytest.mark.parametrize("shape", [(3,), (3, 1), (3, 3)])
def test_an_array_of_spacings_broadcasts_against_the_samples(name, shape):
    rng = np.random.default_rng(0)
    y, dx = rng.random((4, 3)), rng.random(shape)
    expected = getattr(scipy.integrate, name)(y, dx=dx, axis=0)
    assert_allclose(getattr(integrate, name)(y, dx=dx, axis=0), expected)


def test_simpson_leaves_an_array_of_spacings_to_scipy():
    y, dx = np.random.default_rng(0).random((2, 3)), np.array([0.5, 2.0])
    assert_allclose(integrate.simpson(y, dx=dx), scipy.integrate.simpson(y, dx=dx))
    with pytest.raises(TypeError, match="an array for dx"):
        grad(lambda y: integrate.simpson(y, dx=dx).sum())(y)


def test_a_root_that_only_a_sign_bit_moves_is_refused():
    def root(k):
        return optimize.brentq(lambda x: 1.0 if np.signbit(x - k) else -1.0, 0, 1)

    with pytest.raises(np.linalg.LinAlgError, match="has no derivative"):
        grad(root)(0.3)


@pytest.mark.parametrize("name", ["norm", "multivariate_normal"])
def test_an_assigned_random_state_seeds_one_stream(name):
    ours, theirs = getattr(stats, name)(1, 2), getattr(scipy.stats, name)(1, 2)
    ours.random_state = theirs.random_state = 7
    assert [ours.rvs(), ours.rvs()] == [theirs.rvs(), theirs.rvs()]
