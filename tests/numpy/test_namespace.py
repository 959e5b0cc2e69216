"""The namespace as a whole: its names, what it leaves to NumPy, its types and its errors."""

import importlib
import pickle

import numpy
import pytest

import pyautograd
import pyautograd.numpy as np
from pyautograd.derivatives import grad


def tracked(values=(1.0, 2.0, 3.0)):
    return np.array(pyautograd.tensor(values, dtype=pyautograd.float64, requires_grad=True))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "path", ["", ".linalg", ".fft", ".random", ".testing", ".polynomial", ".polynomial.legendre"]
)
def test_every_public_name_exists(path):
    ours, theirs = (importlib.import_module(root + path) for root in ("pyautograd.numpy", "numpy"))
    assert set(theirs.__all__) <= set(ours.__all__)
    assert [name for name in theirs.__all__ if not hasattr(ours, name)] == []


def test_every_public_member_exists():
    names = [name for name in dir(numpy.ndarray) if name[0] != "_"]
    removed = {"itemset", "newbyteorder", "ptp", "tostring"}  # by NumPy 2
    assert {name for name in names if not hasattr(np.ndarray, name)} <= removed


def test_other_functions_run_on_values_and_refuse_derivatives(tmp_path):
    assert type(np.kaiser(4, np.array(2.0))) is np.ndarray
    np.savetxt(tmp_path / "x", np.arange(3.0))
    assert np.loadtxt(tmp_path / "x").tolist() == [0, 1, 2]
    for call in (lambda x: np.kaiser(4, x[0]), np.spacing, np.random.gamma):
        with pytest.raises(TypeError, match="stop_gradient"):
            call(tracked())


@pytest.mark.parametrize(
    "call", [lambda s: np.std([1, 2, 4], ddof=s), lambda s: np.nan_to_num([np.nan], nan=s)]
)
def test_an_option_without_a_derivative_refuses_one(call):
    with pytest.raises(TypeError, match="differentiated option"):
        call(tracked()[0])


def test_what_arrays_cannot_hold_stays_an_ndarray():
    words = np.sort(np.concatenate([["b", "c"], np.array(["a"])]))
    assert type(words) is numpy.ndarray and words.tolist() == ["a", "b", "c"]
    assert np.where(np.arange(2) > 0, "y", "n").tolist() == ["n", "y"]
    days = np.arange("2020-01-01", "2020-01-04", dtype="datetime64[D]")
    assert np.diff(days).astype(int).tolist() == [1, 1]
    assert np.zeros(2, [("a", float)])["a"].tolist() == [0, 0]
    assert np.full(2, "ab").tolist() == ["ab", "ab"]
    assert np.sum(np.ma.masked_array([1, 2], [0, 1])) == 1


def test_a_pandas_column_keeps_its_type_until_it_meets_a_derivative():
    pandas = pytest.importorskip("pandas")
    column = pandas.Series([1.0, numpy.nan, 4.0])
    assert np.sum(column) == 5 and type(np.sqrt(column)) is pandas.Series
    assert grad(lambda x: np.dot(column.fillna(0), x))(numpy.ones(3)).tolist() == [1, 0, 4]


ERRORS = """
    np.reshape(x, (2, 2)); x.reshape(2, 2); np.concatenate([x, x[None]]); np.stack([x, x[1:]])
    np.stack([]); np.sum(x, 2); x.mean(axis=1); np.max(x[:0]); np.dot(x, x[1:]); np.take(x, 5)
    np.linalg.inv(x); np.linalg.solve(np.zeros((3, 3)), x); np.linalg.cholesky(-np.diag(x))
    np.where(x > 0, x, x[1:]); np.sum(x, nonsense=1); np.zeros(-1); np.zeros(1.5); np.split(x, 2)
    np.transpose(x, (0, 1)); np.einsum("ij", x); np.add(x, x, out=np.zeros(3, int)); np.sin()
    np.bitwise_and(x, 1); np.array([x, 1.0]); np.flip(x, 1); np.broadcast_to(x, 2); x.sort(1)
    np.add(x, x, out=np.zeros(2)); np.fill_diagonal(x, 0); np.put(x, 7, 0); np.squeeze(x, 0)
"""


@pytest.mark.parametrize("call", ERRORS.strip().replace("\n    ", "; ").split("; "))
def test_a_bad_call_raises_what_numpy_does(call):
    with pytest.raises(Exception) as theirs:
        eval(call, {"np": numpy, "x": numpy.array([1.0, 2.0, 3.0])})
    public = next(
        cls
        for cls in theirs.type.__mro__
        if "._" not in cls.__module__ and cls.__name__ != "UFuncTypeError"
    )
    with pytest.raises(public):
        eval(call, {"np": np, "x": tracked()})


def test_scalar_types_are_dtypes_and_keep_derivatives():
    assert numpy.zeros(1, np.float32).dtype == np.float32 == numpy.float32
    assert isinstance(numpy.float64(1), np.float64) and isinstance(tracked()[0], np.floating)
    assert type(np.float32(1)) is numpy.float32 and not isinstance(tracked(), np.floating)
    assert isinstance(np.sin, np.ufunc) and isinstance(numpy.sin, np.ufunc)
    assert np.finfo(np.float32).eps == numpy.finfo("f").eps
    assert grad(lambda x: np.float32(x) * np.complex128(x).real)(3.0) == 6


@pytest.mark.parametrize("name", ["sum", "std", "sin", "kaiser", "float64", "array", "ravel"])
def test_functions_pickle(name):
    assert pickle.loads(pickle.dumps(getattr(np, name))) is getattr(np, name)


@pytest.mark.parametrize("name", ["default_rng", "RandomState"])
def test_generators_have_numpys_streams(name):
    ours, theirs = (getattr(module.random, name)(0) for module in (np, numpy))
    draws, expected = ours.normal(size=3), theirs.normal(size=3)
    ours = pickle.loads(pickle.dumps(ours))
    ours.shuffle(draws)
    theirs.shuffle(expected)
    assert draws.tolist() == expected.tolist()
    assert ours.choice(draws, 2, False).tolist() == theirs.choice(expected, 2, False).tolist()

    def assigned(x):
        draws[0] = x
        return draws @ draws

    assert grad(assigned)(2.0) == 4


def test_writes_into_memory_that_cannot_take_them_are_refused():
    real = numpy.zeros((3, 3))
    frozen = np.zeros((3, 3))
    frozen.flags.writeable = False
    for write in (
        np.fill_diagonal,
        np.copyto,
        lambda a, x: np.add.at(a, 0, x),
        lambda a, x: np.exp(x, out=a),
    ):
        for target, error in (
            (real, TypeError),
            (np.asarray(real), TypeError),
            (frozen[:], ValueError),
        ):
            with pytest.raises(error):
                write(target, tracked())
    assert not real.any() and not frozen.any()


def test_resize_and_broadcast():
    x = tracked()
    x.resize((2, 2))
    np.testing.assert_array_equal(x, [[1, 2], [3, 0]])
    assert grad(lambda x: sum(a * b for a, b in np.broadcast(x, [1, 2])))(1.0) == 3
