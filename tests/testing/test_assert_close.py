import numpy as np
import pytest

import pyautograd
from pyautograd import tensor
from pyautograd.testing import assert_close

X = tensor([1.0, 2.0, 3.0], dtype=pyautograd.float64)
MATRIX = tensor([[1.0, 2.0], [3.0, 4.0]])
NAN, INF = float("nan"), float("inf")

CLOSE = {
    "float64": (X, X + 1.9e-7, {}),
    "float32": (X.float(), X.float() + 1e-5, {}),
    "float16": (X.half(), X.half() * 1.0009, {}),
    "complex": (X * 1j, X * 1j + 1e-7, {}),
    "rougher-dtype-decides": (X, X.float() + 1e-6, {"check_dtype": False}),
    "infinities": (X * INF, X * INF, {}),
    "nan-allowed": (X * NAN, X * NAN, {"equal_nan": True}),
    "integers-with-tolerance": (X.long(), X.long() + 1, {"rtol": 0, "atol": 1}),
    "unsigned": (np.uint8([1]), np.uint8([2]), {"rtol": 0, "atol": 1}),
    "requires-grad": (X.clone().requires_grad_() * 1, X, {}),
    "empty": (X[:0], X[:0], {}),
    "numbers": (1.0, np.float64(1 + 1e-7), {}),
    "int-and-float": (1, 1.0, {"check_dtype": False}),
    "ndarrays": (np.ones(2), np.ones(2), {}),
    "containers": ({"a": [X, None], "b": 1}, {"b": 1, "a": (X, None)}, {}),
    "strides-ignored": (MATRIX, MATRIX.t().contiguous().t(), {}),
}

APART = {
    "float64": (X, X + 2.1e-7, {}, "1 of 3 elements"),
    "float32": (X.float(), X.float() + 2e-5, {}, "3 of 3 elements"),
    "float16": (X.half(), X.half() * 1.003, {}, "not close"),
    "imaginary-part": (X * 1j, X * -1j, {}, "not close"),
    "nan": (X * NAN, X * NAN, {}, "nan"),
    "opposite-infinities": (X * INF, X * -INF, {}, "inf"),
    "finite-and-infinite": (X, X * INF, {}, "inf"),
    "large-integers": (tensor(2**62), tensor(2**62 + 1), {}, "difference: 1 "),
    "bools": (X > 1, X > 2, {}, r"index \(1,\)"),
    "numbers": (1.0, 1 + 1e-6, {}, "1.000001"),
    "int-and-float": (1, 1.0, {}, "dtypes"),
    "dtype": (X, X.float(), {}, "dtypes"),
    "no-broadcasting": (X[:1], X[0], {}, "shapes"),
    "strides": (MATRIX, MATRIX.t().contiguous().t(), {"check_stride": True}, "strides"),
    "lengths": ([X], [X, X], {}, "lengths"),
    "keys": ({"a": X}, {"b": X}, {}, "keys"),
    "none": (None, X, {}, "None"),
    "place": ({"a": [X, X]}, {"a": [X, -X]}, {}, r"item \['a'\]\[1\]"),
    "worst": (X, X + tensor([1.0, 0, 2]), {}, r"(?s)2 at index \(2,\).* 0.5 at index \(0,\)"),
    "message": (X, -X, {"msg": "mine"}, "^mine$"),
    "rewritten-message": (X, -X, {"msg": "before {}".format}, "^before 3 of 3"),
}


class Subclass(np.ndarray):
    pass


REFUSED = {
    "tensor-and-ndarray": (X, X.numpy(), {}, TypeError),
    "tensor-and-number": (X[0], 1.0, {}, TypeError),
    "strings": ("a", "a", {}, TypeError),
    "subclass": (np.ones(1).view(Subclass), np.ones(1), {"allow_subclasses": False}, TypeError),
    "one-tolerance": (X, X, {"rtol": 1}, ValueError),
    "negative-tolerance": (X, X, {"rtol": -1, "atol": 0}, ValueError),
}


@pytest.mark.parametrize(("actual", "expected", "options"), CLOSE.values(), ids=CLOSE)
def test_accepts(actual, expected, options):
    assert assert_close(actual, expected, **options) is None


@pytest.mark.parametrize(("actual", "expected", "options", "words"), APART.values(), ids=APART)
def test_rejects(actual, expected, options, words):
    with pytest.raises(AssertionError, match=words):
        assert_close(actual, expected, **options)


@pytest.mark.parametrize(("actual", "expected", "options", "error"), REFUSED.values(), ids=REFUSED)
def test_refuses_bad_input(actual, expected, options, error):
    with pytest.raises(error):
        assert_close(actual, expected, **options)
