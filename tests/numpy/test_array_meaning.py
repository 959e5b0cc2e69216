"""Operators and indexing agree with real NumPy in value, shape, dtype and exception."""

import itertools
import operator
import random
import warnings

import numpy as onp
import pytest

import pyautograd as pa
import pyautograd.numpy as np
from pyautograd._C.api.ndarray import is_scalar

pytestmark = pytest.mark.skipif(onp.__version__ < "2", reason="the oracle is NumPy 2")

DTYPES = [onp.dtype(code) for code in "?BbhilHILefdFD"]
BINARY = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le eq ne gt ge".split()
NUMBERS = [True, 2, -3, 300, 2**63 + 5, 2**70, 0.5, 1 + 2j]
NUMBERS += [onp.float64(1.5), onp.float32(2), onp.int8(3), onp.uint64(2), onp.array(2.0), [1, 2, 0]]


def binary_operator(name):
    if name == "pow" and onp.lib.NumpyVersion(onp.__version__) < "2.3.0":
        pytest.skip("this NumPy's `**` does not promote by a NumPy scalar as its np.power does")
    return getattr(operator, name)


def outcome(function, *args):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*args)
        except (TypeError, ValueError, IndexError, OverflowError) as error:
            kinds = (TypeError, ValueError, IndexError, OverflowError)
            return next(kind for kind in kinds if isinstance(error, kind))


def check(found, expected, case):
    if isinstance(expected, type) or isinstance(found, type):
        assert found is expected, case
        return
    assert type(found) is np.ndarray, case
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), case
    assert is_scalar(found) == isinstance(expected, onp.generic), case
    if expected.dtype.kind in "fc":
        tolerance = 8 * onp.finfo(expected.dtype).eps
        finite = onp.isfinite(expected)
        assert onp.allclose(onp.asarray(found)[finite], expected[finite], tolerance, 0), case
    else:
        assert onp.array_equal(onp.asarray(found), expected), case


def sample(dtype, values=(3, 1, 2)):
    return onp.array(values).astype(dtype)


@pytest.mark.parametrize("name", [*BINARY, "matmul"])
def test_operators_promote_as_numpy(name):
    function = binary_operator(name)
    for left, right in itertools.product(DTYPES, DTYPES):
        a, b = sample(left), sample(right, (2, 0, 1))
        expected = outcome(function, a, b)
        for pair in (np.array(a), np.array(b)), (a, np.array(b)), (np.array(a), b):
            check(outcome(function, *pair), expected, (left, right))
        check(outcome(function, np.array(a), np.array(b)[0]), outcome(function, a, b[0]), (a, b))


@pytest.mark.parametrize("name", BINARY)
def test_python_numbers_are_weak_and_numpy_scalars_strong(name):
    function = binary_operator(name)
    for dtype, number in itertools.product(DTYPES, NUMBERS):
        a = sample(dtype)
        if name == "pow" and dtype.kind == "b":  # NumPy's `**` takes shortcuts that np.power lacks
            continue
        check(outcome(function, np.array(a), number), outcome(function, a, number), (a, number))
        check(outcome(function, number, np.array(a)), outcome(function, number, a), (number, a))


@pytest.mark.parametrize("name", BINARY[:12])
def test_augmented_assignment_casts_as_numpy(name):
    function = getattr(operator, "i" + name.rstrip("_"))
    others = [*map(sample, DTYPES), 2, 300, 0.5, onp.ones((2, 3)), onp.ones(2)]
    for dtype, other in itertools.product(DTYPES[1:], others):
        target = np.array(sample(dtype))
        found, expected = outcome(function, target, other), outcome(function, sample(dtype), other)
        if isinstance(expected, type) and onp.shape(other) in ((2, 3), (2,)):
            assert found in (TypeError, ValueError)  # either fault may be found first
            continue
        check(found, expected, (dtype, other))
        assert isinstance(found, type) or found is target


@pytest.mark.parametrize("function", [operator.neg, operator.pos, abs, operator.invert, onp.exp])
def test_unary_operators(function):
    for a in map(sample, DTYPES):
        check(outcome(function, np.array(a)), outcome(function, a), a)


def test_casts_and_sums():
    for source, target in itertools.product(DTYPES, DTYPES):
        a = sample(source)
        check(outcome(np.array(a).astype, target), outcome(a.astype, target), (source, target))
        check(np.array(a).sum(), a.sum(), source)


def test_uint64_keeps_its_top_bit():
    a = onp.array([2**64 - 2048, 1, 2**63, 2**63 - 1], onp.uint64)
    x = np.array(a)
    assert x.tolist() == a.tolist()
    check(x.astype(float).astype("u8"), a.astype(float).astype("u8"), a)
    check(x > onp.array([-1, 5, 2**63 - 1, 0]), a > onp.array([-1, 5, 2**63 - 1, 0]), a)
    t = pa.as_tensor(x)
    assert t.sort().values.tolist() == sorted(a.tolist())
    assert t.argmax().item() == 0 and t.max().item() == a.max() and t[0].item() == a[0]


def test_tensors_still_take_wide_unsigned_data_as_int64():
    data = onp.array([1, 2], onp.uint32)
    assert pa.tensor(data).dtype is pa.as_tensor(data).dtype is pa.int64


INDICES = [0, -1, 5, onp.int8(1), slice(None), slice(None, None, -2), slice(1, 1), None, ..., True]
INDICES += [False, [0, 2], [], [[0], [1]], (1, 1), onp.array([2, 0], "u1"), onp.array([1], "u8")]
INDICES += [onp.array(1), onp.array([True, False, True]), onp.eye(3, dtype=bool), 1.0, [0.5], "a"]


def random_keys():
    generator = random.Random(0)
    for _ in range(4000):
        key = tuple(generator.choices(INDICES, k=generator.randint(0, 4)))
        ours = tuple(
            np.array(k) if type(k) is onp.ndarray and generator.random() < 0.5 else k for k in key
        )
        yield (key[0], ours[0]) if len(key) == 1 else (key, ours)


def test_reading():
    a = onp.arange(27.0).reshape(3, 3, 3)
    x = np.array(a)
    for key, ours in random_keys():
        found, expected = outcome(x.__getitem__, ours), outcome(a.__getitem__, key)
        if found is IndexError and getattr(expected, "size", 1) == 0:
            continue  # NumPy may skip the bounds check when it selects nothing
        check(found, expected, key)
        if not isinstance(expected, type):
            assert onp.shares_memory(onp.asarray(found), onp.asarray(x)) == onp.shares_memory(
                expected, a
            ), key


def test_writing():
    for key, ours in random_keys():
        a = onp.zeros((3, 3, 3))
        selected = outcome(a.__getitem__, key)
        if isinstance(selected, type) or selected.size == 0:
            continue
        for values in 7, onp.arange(1, 1 + selected.size).reshape(selected.shape):
            x = np.array(a)
            a[key], x[ours] = values, values
            check(x, a, key)


def test_an_element_is_a_scalar():
    x = np.array([1.0, 2.0, 3.0])
    x[0], x[1] = x[1], x[0]
    first = kept = x[0]
    first += 10
    total = same = x.sum()
    total *= 2
    assert (x.tolist(), kept, first, same) == ([2, 1, 3], 2, 12, 6)
    i = np.array([2], "u1")[0]
    assert {2: "two"}[i] == "two" and list(range(i)) == [0, 1] and x[i] == 3
    assert [0.5] * i == i * [0.5] == [0.5, 0.5]
    assert round(x[2] / 4) == 1 and round(x[2] / 7, 2) == 0.43
    np.asarray(kept)[...] = 0
    kept.reshape(1)[0] = 0
    assert kept == 2
    with pytest.raises(TypeError):
        kept[...] = 0


def test_bad_writes_raise_numpys_errors():
    x = np.zeros((2, 3))
    for key in 0, [0, 1]:
        with pytest.raises(ValueError, match="broadcast"):
            x[key] = [1, 2]
    with pytest.raises(TypeError):
        x[0, 0] = 1j
    with pytest.raises(OverflowError):
        np.zeros(2, "u1")[0] = 300
    with pytest.raises(ValueError, match="inhomogeneous"):
        np.array([x[0], 1.0])


@pytest.mark.parametrize("shape", [(3,), (3, 1), (3, 3)])
def test_an_array_option_broadcasts_before_the_axis_is_reduced(shape):
    rng = onp.random.default_rng(0)
    y, option = 9 * rng.random((4, 3)), 1 + rng.random(shape)
    heights = (y[1:] + y[:-1]) / 2
    found = np.trapezoid if hasattr(onp, "trapezoid") else np.trapz
    onp.testing.assert_allclose(found(y, dx=option, axis=0), (option * heights).sum(0))
    # Step by step, since NumPy 2.6 broadcasts an array of periods in another way.
    steps = onp.vectorize(lambda step, period: onp.unwrap([0, step], period=period)[1])
    expected = onp.vstack([y[0], steps(onp.diff(y, axis=0), option)]).cumsum(0)
    onp.testing.assert_allclose(np.unwrap(y, period=option, axis=0), expected)


@pytest.mark.parametrize("dtype", [None, str])
def test_an_array_of_strings_has_the_order_asked_for(dtype):
    assert np.array([["a", "b"], ["c", "d"]], dtype, order="F").flags.f_contiguous


@pytest.mark.parametrize(
    "call",
    [
        np.array,
        np.asarray,
        lambda x, dtype: x.astype(dtype),
        lambda x, dtype: x.sum(dtype=dtype),
        lambda x, dtype: np.add(x, 0, dtype=dtype),
        lambda x, dtype: np.add.reduce(x, dtype=dtype),
        lambda x, dtype: np.full(1, x.sum(), dtype),
    ],
)
def test_the_class_of_a_dtype_stands_for_it(call):
    leaf = pa.ones(2, dtype=pa.float64, requires_grad=True)
    result = call(np.asarray(leaf), onp.dtypes.Float32DType)
    assert result.dtype == onp.float32
    pa.as_tensor(result).sum().backward()
    assert leaf.grad.tolist() == [1, 1]
