"""Exported functions keep their relative accuracy where they are tiny."""

import numpy as np
import pytest

import pyautograd as pa
from pyautograd.nn import functional as F
from tests.onnx.exporting import load

FUNCTIONS = {
    "sigmoid": pa.sigmoid,
    "log-of-sigmoid": lambda x: x.sigmoid().log(),
    "silu": F.silu,
    "softplus": F.softplus,
    "softplus-slope": pa.func.grad(lambda x: F.softplus(x).sum()),
    "logsigmoid": F.logsigmoid,
    "softmax": lambda x: x.softmax(0),
    "expm1": lambda x: (x * 1e-9).expm1(),
    "tanh": lambda x: (x * 1e-9).tanh(),
    "cross-entropy": lambda x: F.binary_cross_entropy_with_logits(x, x * 0, reduction="none"),
}
SINGLE_ONLY = {"erfc": lambda x: (x / 5).erfc(), "gelu": lambda x: F.gelu(x / 4)}
POINTS = [-40, -20, -9, -7, -3, -0.5, 0, 0.5, 3, 7, 7.6, 9, 20, 40]


def check(function, x, rtol):
    (found,) = load(pa.onnx.export(function, x))(x)
    np.testing.assert_allclose(found, function(x).numpy(), rtol=rtol)


@pytest.mark.parametrize("name", [*FUNCTIONS, *SINGLE_ONLY])
def test_float32(name):
    points = POINTS[:8] if name == "log-of-sigmoid" else POINTS
    check({**FUNCTIONS, **SINGLE_ONLY}[name], pa.tensor(points, dtype=pa.float32), 2e-5)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_float64(name):
    points = POINTS[:8] if name == "log-of-sigmoid" else POINTS
    check(FUNCTIONS[name], pa.tensor(points, dtype=pa.float64), 1e-12)


@pytest.mark.parametrize("opset", [13, 18])
def test_searching_an_empty_row(opset):
    rows, values = pa.ones(2, 0), pa.ones(2, 3)
    model = pa.onnx.export(pa.searchsorted, (rows, values), opset_version=opset)
    assert load(model)(rows, values)[0].tolist() == [[0] * 3] * 2
