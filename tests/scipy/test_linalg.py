"""The edges of `scipy.linalg`."""

import numpy
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import pyautograd.numpy as np
from pyautograd.derivatives import grad, hessian, jvp
from pyautograd.scipy import linalg

SINGULAR = numpy.diag([1.0, 0.0])
DIRECTION = numpy.array([[0.3, -1.0], [0.7, 0.2]])


def test_banded_systems_stay_banded():
    n = 100_000
    band, b = numpy.array([[-1.0], [4], [-1]]) * numpy.ones(n), numpy.ones(n)
    x = scipy.linalg.solve_banded((1, 1), band, b)
    for total in [
        lambda k: linalg.solve_banded((1, 1), k * band, b).sum(),
        lambda k: linalg.solveh_banded(k * band[:2], b).sum(),
    ]:
        assert_allclose(hessian(total)(1.0), 2 * x.sum())


def test_a_band_wider_than_a_block():
    band = numpy.random.default_rng(0).uniform(size=(41, 95))
    band[-1] += 80
    found, _ = jvp(linalg.cholesky_banded, (band,), (band,))
    assert_allclose(found, scipy.linalg.cholesky_banded(band))


@pytest.mark.parametrize(
    "a", [-numpy.eye(2), numpy.array([[-2.0, 1], [0, -2]]), numpy.diag([1e-5, 1e4])]
)
def test_expm_undoes_logm(a):
    _, found = jvp(lambda a: linalg.expm(linalg.logm(a)), (a,), (DIRECTION,))
    assert_allclose(found, DIRECTION, atol=1e-8)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "f", [linalg.sqrtm, linalg.logm, lambda a: linalg.solve_continuous_lyapunov(a, a)]
)
def test_no_derivative_at_a_singular_matrix(f):
    with pytest.raises(numpy.linalg.LinAlgError, match="singular"):
        grad(lambda a: f(a).sum())(SINGULAR)


def test_a_compiled_square_root_may_become_complex():
    compiled = grad(lambda a: linalg.sqrtm(a).real.sum(), compile=True)
    for a in (DIRECTION + 3 * numpy.eye(2), numpy.diag([-1.0, 4]), numpy.eye(2)):
        assert_allclose(compiled(a), grad(lambda a: linalg.sqrtm(a).real.sum())(a))


def test_scipys_errors():
    with pytest.raises(ValueError, match="infs or NaNs"):
        linalg.cho_factor([[np.nan]])
    for f in (linalg.solve, linalg.solve_triangular, lambda a, b: linalg.cholesky(-a)):
        with pytest.raises(linalg.LinAlgError):
            f(SINGULAR, [1, 1])


def test_options_are_refused_by_name():
    tall = numpy.vander([1.0, 2, 3], 2)
    assert linalg.qr(tall)[0].shape == (3, 3)
    with pytest.raises(TypeError, match="mode='full'"):
        grad(lambda a: linalg.qr(a)[1].sum())(tall)
    with pytest.raises(TypeError, match="left=True"):
        grad(lambda a: linalg.eig(a, left=True)[0].real.sum())(DIRECTION)
