"""Results stay in their function's range, eagerly and compiled."""

import math

import numpy as np
import pytest

import pyautograd as pa
from pyautograd.nn import functional

INF, PI = math.inf, math.pi
RANGES = {
    "sin": (pa.sin, -1, 1),
    "cos": (pa.cos, -1, 1),
    "tanh": (pa.tanh, -1, 1),
    "erf": (pa.erf, -1, 1),
    "erfc": (pa.erfc, 0, 2),
    "exp": (lambda x: (-x.abs()).exp(), 0, 1),
    "exp-above": (lambda x: x.abs().exp(), 1, INF),
    "exp2": (lambda x: (-x.abs()).exp2(), 0, 1),
    "exp2-above": (lambda x: x.abs().exp2(), 1, INF),
    "expm1": (lambda x: (-x.abs()).expm1(), -1, 0),
    "log": (lambda x: (1 + x.abs()).log(), 0, INF),
    "log-below": (lambda x: x.sin().abs().log(), -INF, 0),
    "pow": (lambda x: x.cos().abs() ** 0.3, 0, 1),
    "cosh": (pa.cosh, 1, INF),
    "acosh": (lambda x: x.cosh().acosh(), 0, INF),
    "asin": (lambda x: x.sin().asin(), -PI / 2, PI / 2),
    "acos": (lambda x: x.cos().acos(), 0, PI),
    "atan": (pa.atan, -PI / 2, PI / 2),
    "atan2": (lambda x: pa.atan2(x, x.flip(0)), -PI, PI),
    "sigmoid": (pa.sigmoid, 0, 1),
    "sinc": (pa.sinc, -1, 1),
    "softmax": (lambda x: x.view(-1, 2).softmax(1), 0, 1),
    "log_softmax": (lambda x: x.view(-1, 2).log_softmax(1), -INF, 0),
    "logsigmoid": (functional.logsigmoid, -INF, 0),
    "softplus": (functional.softplus, 0, INF),
    "elu": (functional.elu, -1, INF),
    "normalize": (lambda x: functional.normalize(x.view(-1, 2)), -1, 1),
    "slope-of-tanh": (pa.func.grad(lambda x: x.tanh().sum()), 0, 1),
    "slope-of-sin": (pa.func.grad(lambda x: x.sin().sum()), -1, 1),
}


def arguments(dtype):
    """Many near each extreme of the sine and cosine, and many of every magnitude."""
    rng, top = np.random.default_rng(0), math.log10(np.finfo(dtype).max) / 2
    near = PI / 2 * rng.integers(0, 9, 30_000) + 10 ** rng.uniform(-12, -2, 30_000)
    spread = [10 ** rng.uniform(-top, top, 10_000), rng.uniform(0, 40, 10_000), [1.570681, 3.98e-9]]
    values = np.concatenate([near, *spread])
    return pa.from_numpy(np.concatenate([values, -values]).astype(dtype))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(("function", "low", "high"), RANGES.values(), ids=RANGES)
def test_results_stay_in_range(function, low, high, dtype):
    x, compiled = arguments(dtype), pa.compile(function)
    if dtype == "float16":
        x = x[x != 0]  # normalize's eps is zero in float16
    low, high = np.array([low, high], dtype)
    for result in (function(x), compiled(x), compiled(x), function(x[::2])):
        assert low <= result.numpy().min() and result.numpy().max() <= high


@pytest.mark.parametrize("dtype", [pa.float32, pa.float64], ids=str)
def test_clamping_keeps_nan_and_the_sign_of_zero(dtype):
    x = pa.tensor([math.nan, -0.0, 0.0], dtype=dtype)
    for function in (pa.sin, pa.tanh, pa.erf, pa.expm1, pa.asin, pa.atan):
        assert function(x).isnan().tolist() == [True, False, False]
        assert function(x)[1:].signbit().tolist() == [True, False]
