"""Libraries that are written against the Array API standard differentiate on our arrays."""

import os
import subprocess
import sys

import numpy
import pytest

import pyautograd.numpy as np
from pyautograd.derivatives import grad

X = numpy.arange(6.0).reshape(2, 3)
needs_standard_names = pytest.mark.skipif(
    numpy.lib.NumpyVersion(numpy.__version__) < "2.1.0", reason="NumPy lacks the standard's names"
)


def test_the_namespace_is_the_standards():
    x = np.asarray([1.0, 3.0, 1.0], device="cpu")
    assert x.__array_namespace__(api_version=np.__array_api_version__) is np
    assert x.to_device(x.device) is x
    assert list(np.__array_namespace_info__().dtypes(kind="real floating")) == [
        "float32",
        "float64",
    ]
    assert np.argsort(x, descending=True).tolist() == [1, 0, 2]
    # NumPy 1.26 makes what it imports read-only, and exports nothing that is.
    numpy.testing.assert_array_equal(np.from_dlpack(X), X)
    numpy.testing.assert_array_equal(numpy.from_dlpack(np.array(X)), X)
    with pytest.raises(ValueError, match="1999"):
        x.__array_namespace__(api_version="1999.12")
    with pytest.raises(TypeError, match="stop_gradient"):
        grad(lambda x: numpy.from_dlpack(x).sum())(X)


@needs_standard_names
def test_compat_and_extra():
    compat, xpx = map(pytest.importorskip, ("array_api_compat", "array_api_extra"))

    def f(x):
        xp = compat.array_namespace(x)
        y = xpx.at(x)[0, 0].multiply(5, copy=True)
        return xp.sum(xpx.pad(y, 1)) + xp.sum(xpx.apply_where(x > 3, x, xp.square, fill_value=0.0))

    assert grad(f)(X).tolist() == [[5, 1, 1], [1, 9, 11]]


@needs_standard_names
def test_einops():
    einops = pytest.importorskip("einops.array_api")

    def f(x):
        return einops.reduce(einops.rearrange(x, "a b -> b a"), "b a -> b", "max") @ [1, 2, 3]

    assert grad(f)(X).tolist() == [[0, 0, 0], [1, 2, 3]]


UNDER_THE_FLAG = """
import numpy
from scipy import fft, special, stats
from scipy.spatial.transform import Rotation

import pyautograd
from pyautograd.derivatives import grad

x = numpy.array([0.3, 1.1, 0.7, 2.0])
for f in (
    special.logsumexp, stats.skew, stats.kurtosis, stats.gmean, stats.variation, stats.sem,
    lambda x: stats.zscore(x)[0], lambda x: stats.moment(x, 3), lambda x: stats.entropy(x),
    lambda x: stats.describe(x).variance, lambda x: special.softmax(x)[0],
    lambda x: special.gammaln(x).sum(), lambda x: abs(fft.fft(x))[1],
    lambda x: fft.irfft(fft.rfft(x) ** 2)[1],
    lambda x: Rotation.from_quat(x).as_matrix()[0, 1],
    lambda x: Rotation.from_rotvec(x[:3]).apply(x[1:])[0],
    lambda x: Rotation.from_euler("xyz", x[:3]).inv().as_rotvec()[2],
):
    slopes = [(f(x + h) - f(x - h)) / 2e-6 for h in 1e-6 * numpy.eye(4)]
    numpy.testing.assert_allclose(grad(f)(x), slopes, 1e-5, 1e-7)

t = pyautograd.tensor(x, requires_grad=True)
(special.gammaln(t) + special.xlogy(x, t) + special.expit(t)).sum().backward()
expected = special.digamma(x) + 1 + special.expit(x) * special.expit(-x)
numpy.testing.assert_allclose(t.grad, expected)
"""


def test_scipy_differentiates_under_its_flag():
    pytest.importorskip("scipy", "1.17")
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    run = subprocess.run(
        [sys.executable, "-c", UNDER_THE_FLAG], env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
