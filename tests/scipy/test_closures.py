"""A callback as a pure function of what it closes over."""

import numpy
import pytest
from numpy.testing import assert_allclose

import pyautograd as pa
import pyautograd.numpy as np
from pyautograd import func
from pyautograd.derivatives import grad, hessian, jvp
from pyautograd.scipy._closures import Callback
from pyautograd.scipy._fields import Field
from pyautograd.scipy._frame import as_double

K = numpy.array([0.3, 0.7])


def closure(k):
    a, b = 2 * k[0], k[1]

    def function(t, x):
        if x[0] > 1 * a:
            return [a * x[0] ** 2 * np.sin(t), x[1] * b * b]
        return [x[0] * a * a, numpy.array([1.0, 2.0]) @ x]

    return function


def direct(k, x):
    return np.asarray(closure(k)(0.5, x)).sum()


def converted(k, x):
    callback = Callback(closure(k), "a solver")
    field = Field(callback)
    return callback.settle(lambda p, c: field(as_double(0.5), as_double(x), p, c)).sum()


@pytest.mark.parametrize("x", [numpy.array([1.0, 2.0]), numpy.array([0.1, 2.0])])
def test_derivatives_reach_what_is_closed_over(x):
    assert_allclose(grad(converted)(K, x), grad(direct)(K, x))
    assert_allclose(hessian(converted)(K, x), hessian(direct)(K, x))
    assert_allclose(*(jvp(lambda k, f=f: f(k, x), (K,), (K,)) for f in (converted, direct)))


def test_each_example_of_a_batch_takes_its_own_branch():
    x, batch = numpy.array([1.0, 2.0]), numpy.array([K, 3 * K])
    found = func.vmap(func.grad(lambda k: converted(k, x)))(pa.tensor(batch))
    assert_allclose(found, [grad(direct)(k, x) for k in batch])


def test_a_compiled_call_follows_a_new_branch():
    x, compiled = numpy.array([1.0, 2.0]), grad(converted, compile=True)
    for scale in (1, 1.1, 3, 3.1, 1):
        assert_allclose(compiled(scale * K, x), grad(direct)(scale * K, x))
