"""Where NumPy and tensors meet: promotion, writes, and calls that are not covered."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import pyautograd
from pyautograd import func
from tools import numpy_table


def leaf(*values, dtype=pyautograd.float64):
    return pyautograd.tensor(values, dtype=dtype, requires_grad=True)


NOT_COVERED = {
    "numpy.histogram": np.histogram,
    "numpy.roots": np.roots,
    "numpy.spacing": np.spacing,
    "numpy.add.reduceat": lambda x: np.add.reduceat(x, [0, 1]),
    "numpy.hypot.reduce": np.hypot.reduce,
    "scipy.special.zetac": special.zetac,
    "numpy.pad with mode='mean'": lambda x: np.pad(x, 1, "mean"),
    "numpy.reshape with order='A'": lambda x: np.reshape(x, -1, order="A"),
    "numpy.copy with the argument 'order'": lambda x: np.copy(x, order="F"),
    "numpy.exp with the argument 'order'": lambda x: np.exp(x, order="F"),
    "scipy.special.erf with complex values": lambda x: special.erf(x * 1j),
    "numpy.add with a masked array": lambda x: np.add(x, np.ma.array([1, 2], mask=[0, 1])),
}


@pytest.mark.parametrize(("name", "call"), NOT_COVERED.items(), ids=list(NOT_COVERED))
def test_a_call_that_is_not_covered_never_drops_a_derivative(name, call):
    x = leaf(2.0, 3.0)
    for attempt in (
        lambda: call(x),
        lambda: func.jvp(call, (x.detach(),), (x.detach(),)),
        lambda: func.vmap(call)(x.detach().expand(2, 2)),
    ):
        with pytest.raises(TypeError, match="Wrap it in a pyautograd.Function") as caught:
            attempt()
        assert str(caught.value).startswith(name)


@pytest.mark.parametrize("call", NOT_COVERED.values(), ids=list(NOT_COVERED))
def test_a_call_that_is_not_covered_runs_on_constants(call):
    np.testing.assert_equal(call(leaf(2.0, 3.0).detach()), call(np.array([2.0, 3.0])))


def test_numpy_cannot_write_behind_the_version_counter():
    x = pyautograd.ones(2, dtype=pyautograd.float64)
    with pytest.raises(ValueError, match="read-only"):
        np.spacing(x, out=x)
    assert x.tolist() == [1, 1]


def test_an_ndarray_takes_constants_and_refuses_derivatives():
    x, total = leaf(1.0, 2.0), np.zeros(2)
    for write in (
        lambda: total.__iadd__(x),
        lambda: np.sum(x[None], 0, out=total),
        lambda: np.copyto(total, x),
        lambda: np.add.at(total, [0, 0], x),
        lambda: np.put(total, [0, 1], x),
    ):
        with pytest.raises(TypeError, match="cannot hold a derivative"):
            write()
    assert total.tolist() == [0, 0]
    alias = total
    total += x.detach()
    assert total is alias and total.tolist() == [1, 2]


@pytest.mark.parametrize("call", [np.multiply, np.dot, np.hypot, np.matmul, np.convolve])
def test_changing_an_ndarray_later_changes_no_gradient(call):
    x, weights = leaf(1.0, 2.0), np.array([3.0, 4.0])
    (expected,) = pyautograd.autograd.grad(call(weights, x).sum(), x)
    result = call(weights, x).sum()
    weights[:] = 0
    assert pyautograd.equal(pyautograd.autograd.grad(result, x)[0], expected)


def test_scalars_keep_float32_and_arrays_promote_as_in_numpy():
    x = leaf(1.0, 2.0, dtype=pyautograd.float32)
    for result in (np.sqrt(2) * x, np.maximum(x, 0), np.where(x > 1, x, 0.5), np.clip(x, 0, 1.5)):
        assert result.dtype is pyautograd.float32
    for result in (np.ones(2) * x, np.arange(2) * x, np.dot(np.ones(2), x)):
        assert result.dtype is pyautograd.float64
    assert (np.ones(2, np.float32) * leaf(1.0)[0]).dtype is pyautograd.float64


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="needs __numpy_dtype__")
def test_numpy_understands_our_dtypes():
    assert np.zeros(1, pyautograd.float32).dtype == np.float32
    assert np.finfo(pyautograd.float16).bits == 16


def test_other_array_likes_are_constants():
    x = leaf(1.0, 2.0)
    unsigned, swapped = np.array([1, 2], np.uint32), np.array([1, 2], ">f8")
    (np.multiply(x, pd.Series([3.0, 4.0])) + unsigned * x + swapped * x).sum().backward()
    assert x.grad.tolist() == [5, 8]


def test_an_argument_without_a_derivative_is_an_error():
    with pytest.raises(NotImplementedError, match="jv has no derivative in argument 0"):
        special.jv(leaf(2.0), 1.0).sum().backward()


def test_numpy_code_catches_a_singular_matrix():
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        np.linalg.inv(leaf(1.0, 1.0).expand(2, 2))


def test_numpy_code_composes_with_transforms():
    def energy(x):
        padded = np.zeros_like(x, shape=4)
        padded[1:] = np.sin(x)
        return np.sum(np.diff(padded) ** 2) + np.linalg.norm(x) * np.max(x) + special.ndtr(x[0])

    points = pyautograd.tensor(np.random.default_rng(0).normal(size=(2, 3)))
    hessians = func.vmap(func.hessian(energy))(points)
    for point, hessian in zip(points, hessians, strict=True):
        expected = pyautograd.autograd.functional.hessian(energy, point)
        np.testing.assert_allclose(hessian.numpy(), expected.numpy(), atol=1e-12)


def test_the_manual_lists_what_is_covered():
    assert numpy_table.PAGE.read_text(encoding="utf-8") == numpy_table.render()
