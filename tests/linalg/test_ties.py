"""Decompositions at tied, zero and defective values give the right derivative, or NaN."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyautograd
from pyautograd import autograd, func, linalg, tensor

pytestmark = pytest.mark.filterwarnings("ignore:.*tied")

DTYPES = [np.float32, np.float64]


def slope(function, A):
    A = tensor(A, requires_grad=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return autograd.grad(function(A), A)[0].numpy()


def assert_undefined(function, A, word="tied"):
    x, direction = (
        tensor(A, requires_grad=True),
        tensor(np.cos(A + np.arange(A.shape[1], dtype=A.dtype))),
    )
    with pytest.warns(RuntimeWarning, match=word):
        assert autograd.grad(function(x), x)[0].isnan().any()
    with pytest.warns(RuntimeWarning, match=word):
        assert func.jvp(function, (x.detach(),), (direction,))[1].isnan()
    with pytest.warns(RuntimeWarning, match=word):
        assert autograd.functional.jvp(function, x.detach(), direction)[1].isnan()


def rebuilt_by_eigh(A):
    w, V = linalg.eigh(A)
    return (V * w) @ V.mH


def rebuilt_by_svd(A):
    U, S, Vh = linalg.svd(A, full_matrices=False)
    return (U * S) @ Vh


def rebuilt_by_eig(A):
    w, V = linalg.eig(A)
    return ((V * w) @ linalg.inv(V)).real


REBUILT = [rebuilt_by_eigh, rebuilt_by_svd, rebuilt_by_eig]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rebuilt", REBUILT)
@pytest.mark.parametrize("n", [3, 5, 30])
def test_values_equal_to_rounding_are_tied(rebuilt, n, dtype):
    rng = np.random.default_rng(n)
    for _ in range(20):
        Q = np.linalg.qr(rng.normal(size=(n, n)))[0].astype(dtype)
        w = rng.uniform(1, 2, n).astype(dtype) * dtype(10.0 ** rng.integers(-8, 8))
        w[1] = w[0]
        W = tensor(rng.normal(size=(n, n)).astype(dtype))
        assert_undefined(lambda A, W=W: (rebuilt(A) * W).sum(), (Q * w) @ Q.T)


@pytest.mark.parametrize("rebuilt", REBUILT)
def test_a_tie_at_zero_is_seen_though_its_vectors_get_no_gradient(rebuilt):
    assert_undefined(lambda A: rebuilt(A).sum(), np.diag([0.0, 0.0, 3.0]))


@pytest.mark.parametrize("rebuilt", REBUILT)
def test_close_values_are_not_tied(rebuilt):
    W = np.array([[1.0, 2, 3], [2, 5, 6], [3, 6, 9]])
    found = slope(lambda A: (rebuilt(A) * tensor(W)).sum(), np.diag([1, 1 + 1e-9, 3]))
    assert_allclose(found, W, rtol=1e-5)


def leading_by_eig(A):
    w, V = linalg.eig(A)
    return V[:, w.real.argmax()].real


LEADING = [lambda A: linalg.eigh(A)[1][:, -1], lambda A: linalg.svd(A)[0][:, 0], leading_by_eig]


@pytest.mark.parametrize("leading", LEADING)
@pytest.mark.parametrize("level", [0.0, 1.0])
def test_an_unused_tie_does_no_harm(leading, level):
    rng = np.random.default_rng(0)
    for a in [np.array([0, 0, 2.0]), *rng.normal(size=(10, 3))]:
        A, c, E = level * np.eye(3) + np.outer(a, a), rng.normal(size=3), rng.normal(size=(3, 3))
        E, v = E + E.T, a / np.linalg.norm(a)
        expected = 2 * (c @ v) * c @ (np.eye(3) - np.outer(v, v)) @ E @ v / (a @ a)

        def loss(A, c=c):
            return (leading(A) @ tensor(c)) ** 2

        assert_allclose((slope(loss, A) * E).sum(), expected, atol=1e-12)
        assert_allclose(func.jvp(loss, (tensor(A),), (tensor(E),))[1].item(), expected, atol=1e-12)


@pytest.mark.parametrize("hessian", [autograd.functional.hessian, lambda f, A: func.hessian(f)(A)])
@pytest.mark.parametrize("spectrum", [linalg.eigvalsh, linalg.svdvals])
def test_only_an_untied_value_has_a_curvature(spectrum, hessian):
    A, near = tensor(np.diag([1.0, 1, 3])), tensor(np.diag([1, 1 + 1e-9, 3]))
    found, limit = (hessian(lambda A: spectrum(A).max() ** 2, each).numpy() for each in (A, near))
    assert_allclose(found, limit, atol=1e-8, equal_nan=False)
    assert hessian(lambda A: (spectrum(A) ** 2).sum(), A).isnan().any()


def test_a_zero_singular_value_of_a_tall_matrix():
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=4), rng.normal(size=2)
    for A in (np.outer(a, b), np.eye(4, 2) * [2, 0]):
        assert_undefined(lambda A: rebuilt_by_svd(A).sum(), A)
        assert np.isfinite(slope(lambda A: linalg.svd(A)[0][0, 0] ** 2, A)).all()


def sum_of_squares(A):
    return (linalg.eigvals(A) ** 2).sum().real


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [2, 3, 4])
@pytest.mark.parametrize("value", [0, -1, 100])
def test_a_defective_matrix(value, size, dtype):
    rng = np.random.default_rng(size)
    block = value * np.eye(size) + np.eye(size, k=1)
    for P in [np.eye(size), *rng.normal(size=(15, size, size))]:
        A = (P @ block @ np.linalg.inv(P)).astype(dtype)
        try:  # rounding a float32 matrix can leave it well conditioned
            error = abs(slope(sum_of_squares, A) - 2 * A.T).max()
            assert error <= np.finfo(dtype).eps ** 0.5 * abs(A).max()
        except RuntimeWarning:
            assert_undefined(sum_of_squares, A, "defective")


def test_eigenvalues_that_are_not_defective_keep_their_gradient():
    for A in (np.eye(3), np.array([[0, 1], [-1e16, -1.0]]), np.array([[1, 1], [0, 1 + 1e-4]])):
        found = slope(sum_of_squares, A)
        assert_allclose(found, 2 * A.T, rtol=1e-6, atol=1e-6)
    A = np.array([[1.0, 1, 0], [0, 1, 0], [0, 0, 3]])
    assert_allclose(slope(lambda A: linalg.eigvals(A).real.max(), A), np.diag([0, 0, 1.0]))


def test_a_tie_spares_the_rest_of_its_batch():
    A = tensor(np.stack([np.eye(2), np.diag([1.0, 2])]))
    with pytest.warns(RuntimeWarning, match="tied"):
        found = func.vmap(func.grad(lambda A: rebuilt_by_eigh(A).sum()))(A)
    assert found[0].isnan().all()
    assert_allclose(found[1].numpy(), np.ones((2, 2)))


def test_qr_of_columns_that_are_dependent_to_rounding():
    rng = np.random.default_rng(2)
    for _ in range(20):
        A = np.outer(rng.normal(size=4), rng.normal(size=2))
        assert np.isnan(slope(lambda A: pyautograd.matmul(*linalg.qr(A)).sum(), A)).any()
