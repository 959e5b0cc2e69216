"""Calls that NumPy itself serves, and the shortcuts beside them, give what NumPy gives."""

import pickle
import warnings

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyautograd
import pyautograd.numpy as np
from pyautograd.derivatives import grad, jacobian, jvp

X = numpy.array([0.7, 0.9, 1.3])


def on_diagonal(p):
    K = np.outer(p, p)
    K[np.diag_indices_from(K)] *= p
    return K[np.triu_indices_from(K)].sum()


def scattered(p):
    total = np.zeros(2)
    np.add.at(total, np.triu_indices(3, 1)[0], p)
    return total.prod()


def reshaped(p):
    y = p * p
    y.shape = (3, 1)
    return y.sum() * y.flags.c_contiguous


COMPILED = {
    "indices-from-a-shape": on_diagonal,
    "ufunc-at": scattered,
    "shape-and-flags": reshaped,
    "poly1d": lambda p: np.poly1d(p).deriv()(2.0),
    "polyfit": lambda p: np.polyfit(np.arange(3.0), p**2, 1)[0],
    "bincount": lambda p: np.bincount(np.array([0, 1, 1]), weights=p).prod(),
    "mgrid": lambda p: (np.mgrid[0:1:3j] * p**2).sum(),
    "vectorize": lambda p: np.vectorize(lambda a, b: a * a * b)(p, 0.8).sum(),
    "digitize": lambda p: p[np.digitize(np.linspace(0, 1, 4), np.array([0.2, 0.7]))].prod(),
    "isin": lambda p: (p**2 * np.isin(np.arange(3), np.array([0, 2]))).sum(),
}


@pytest.mark.parametrize("f", COMPILED.values(), ids=COMPILED)
def test_constants_given_to_numpy_do_not_stop_compilation(f):
    compiled = grad(f, compile=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for x in (X, X * 1.01, X * 1.02):
            assert_allclose(compiled(x), grad(f)(x))


def test_compiled_code_sees_a_change_in_what_numpy_was_given():
    edges = np.array([0.2, 0.7])

    def f(p, points):
        return p[np.digitize(np.asarray(points) * 1, edges)].prod()

    compiled = grad(f, compile=True)
    for points, edge in [([0, 0.5], 0.7), ([0, 0.5], 0.7), ([0.5, 1], 0.7), ([0.5, 1], 2)]:
        edges[1] = edge
        assert_allclose(compiled(X, np.array(points)), grad(f)(X, points))


def test_compiled_code_does_not_freeze_whether_memory_is_shared():
    compiled = pyautograd.compile(lambda a, b: a + np.shares_memory(a, b))
    a = np.zeros(2)
    with pytest.warns(UserWarning, match="eagerly"):
        assert_array_equal(compiled(a, a[:]), [1, 1])
    assert_array_equal(compiled(a, a.copy()), [0, 0])


SAME_AS_NUMPY = [
    "np.array([True, False]) ** 2",
    "np.array([True, False]) ** 3",
    "np.array([True, False])[0] ** 2",
    "np.power(np.array([True, False]), 2)",
    "np.array([[p[0], 0], (1.5, p[1] * p[2])])",
    "np.array([[1, 0], [0, p[1]]])",
    "np.array([[1, 0], [0, 2]])",
    "np.array([[p, p], [p, 2 * p]])",
    "np.array([[p[0], 1j], [True, p[1]]])",
    "np.array([[], []])",
    "np.cumsum(np.outer(p, p))",
    "np.outer(p, p).cumprod(axis=-1)",
    "np.cumsum(p[0])",
    "np.hypot(p, 2) + np.fmod(p * 4.3, p[::-1])",
    "np.sqrt(2.0)",
    "np.exp(1)",
    "np.negative(1)",
    "np.isnan(1.0)",
    "np.modf(1.5)[0]",
]


@pytest.mark.parametrize("code", SAME_AS_NUMPY)
def test_shortcuts_agree_with_numpy(code):
    def run(module, p):
        return eval(code, {"np": module, "p": p})

    ours, theirs = run(np, np.array(X)), run(numpy, X)
    assert (ours.dtype, np.isscalar(ours)) == (theirs.dtype, numpy.isscalar(theirs))
    assert ours.shape == theirs.shape
    assert_allclose(ours, theirs)
    if theirs.dtype == float:
        slope = (run(numpy, X + 1e-6) - run(numpy, X - 1e-6)) / 2e-6
        assert_allclose(jacobian(lambda p: run(np, p))(X).sum(-1), slope, atol=1e-6)
        assert_allclose(jvp(lambda p: run(np, p), (X,), (X * 0 + 1,))[1], slope, atol=1e-6)


def test_an_array_of_rows_owns_its_memory():
    def f(a):
        A = np.array([[a, 0], [1, a]])
        assert A.base is None
        A[0] *= A[1, 1]
        return (A * A).sum()

    assert grad(f)(2.0) == 36


def test_hypot_keeps_operands_that_are_overwritten():
    def f(p):
        ours, theirs = np.ones(3), numpy.ones(3)
        total = np.hypot(p, ours) + np.hypot(theirs, p)
        p[:] = ours[:] = theirs[:] = 5
        return total.sum()

    assert_allclose(grad(f)(X), 2 * X / numpy.hypot(X, 1))


def test_a_scalar_gives_its_bytes():
    assert np.array(X)[0].tobytes() == X[0].tobytes()


def test_ragged_rows_are_refused():
    with pytest.raises(ValueError, match="inhomogeneous"):
        np.array([[np.sqrt(2.0), 0], [1], [1, 2, 3]])


def test_a_number_computed_by_numpy_is_a_strong_float64():
    assert (np.sqrt(2.0) * np.ones(2, np.float32)).dtype == np.float64


@pytest.mark.parametrize(
    "function", [np.can_cast, np.eye, np.random.normal, np.emath.sqrt, np.testing.assert_allclose]
)
def test_functions_pickle(function):
    assert pickle.loads(pickle.dumps(function)) is function


def test_asking_for_floating_point_errors_warns():
    with pytest.warns(RuntimeWarning, match="only for real ndarrays"):
        state = np.errstate(all="raise")
    with state, pytest.raises(FloatingPointError):
        numpy.ones(1) / 0
    with np.errstate(all="ignore"):
        with pytest.warns(RuntimeWarning, match="np.isfinite"):
            assert np.seterr(divide="raise")["divide"] == "ignore"
        assert numpy.geterr()["divide"] == "raise"


def test_a_frame_times_a_differentiated_array_says_what_to_write():
    frame = pytest.importorskip("pandas").DataFrame(numpy.diag([1.0, 2, 3]))
    with pytest.raises(TypeError, match=r"df\.values @ x or np\.dot"):
        grad(lambda p: (frame @ p).sum())(X)
    assert_array_equal(grad(lambda p: (frame.values @ p + np.dot(frame, p)).sum())(X), [2, 4, 6])
