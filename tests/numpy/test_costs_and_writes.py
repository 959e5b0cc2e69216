"""Memory of the order of the operands, and gradients through writes and infinities."""

import subprocess
import sys

import numpy as np
import pytest

import pyautograd as pa

# On 20,000 values, a quadratic intermediate takes 400 MB even in bytes.
LONG_CALLS = """
np.correlate(x, x, "full"); np.convolve(x, x, "same"); np.convolve(x, x[: n // 2], "valid")
np.interp(x, np.sort(x), x); np.isin(x, x); np.searchsorted(np.sort(x), x); np.unique(x)
np.digitize(x, np.sort(x)); np.quantile(x, x); np.nanpercentile(x, x); np.bincount(k, x)
np.quantile(x, x, method="inverted_cdf", weights=x); np.polyfit(x, x, 2, w=x); np.polyval(x[:9], x)
np.cov(x, aweights=x); np.corrcoef(x, x); np.gradient(x, np.cumsum(x)); np.kron(x, x[:2])
np.choose(k % 4000, list(x[:4000])); np.take(x, k); np.insert(x, k, x); np.delete(x, k[::2])
np.repeat(x, k % 3); np.pad(x, n, "reflect"); np.cumprod(x); np.prod(x); np.median(x); np.unwrap(x)
np.linalg.lstsq(x[:, None], x)[0]; np.linalg.pinv(x[:, None]); np.linalg.norm(x[:, None], 2)
np.linalg.qr(x[:, None])[0]; np.linalg.svd(x[:, None], False)[0]; np.linalg.svdvals(x[None])
np.linalg.multi_dot([x[:, None], x[None], x[:, None]]); np.einsum("i,j,j->i", x, x, x)
np.logaddexp.accumulate(x); np.maximum.accumulate(x); np.fft.fft(x[:-3]).real; np.vander(x, 3)
"""

UNDER_A_LIMIT = """
import resource, sys
import numpy as np, pyautograd as pa

n = 20_000
x, k = pa.tensor(np.random.default_rng(0).random(n), requires_grad=True), pa.arange(n)
np.linalg.svd(np.dot(pa.ones(300, 300), pa.ones(300, 300)))  # BLAS maps its buffers.
with open("/proc/self/statm") as file:
    limit = int(file.read().split()[0]) * resource.getpagesize() + 300 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))
for call in sys.argv[1:]:
    print(call, flush=True)
    result = eval(call)
    if pa.is_tensor(result) and result.requires_grad:
        result.sum().backward()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space as Linux counts it")
def test_no_intermediate_is_quadratic(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # Each thread maps a stack and a heap.
    calls = LONG_CALLS.strip().replace("\n", "; ").split("; ")
    if np.lib.NumpyVersion(np.__version__) < "2.0.0":
        calls = [call for call in calls if "inverted_cdf" not in call and "svdvals" not in call]
    command = [sys.executable, "-c", UNDER_A_LIMIT, *calls]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-80:] + result.stderr


def leaf(*values):
    return pa.tensor(values, dtype=pa.float64, requires_grad=True)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("lengths", [(1, 1), (4, 2), (3, 6), (4, 4)])
def test_convolution_differentiates_twice_and_traces(lengths, mode):
    def call(a, v):
        return np.correlate(a, v, mode)

    rng = np.random.default_rng(0)
    inputs = [leaf(*rng.normal(size=n)) for n in lengths]
    assert pa.autograd.gradcheck(call, inputs, check_forward_ad=True, check_batched_grad=True)
    assert pa.autograd.gradgradcheck(call, inputs)
    arrays = [np.append(x.detach().numpy()[1:], np.inf) for x in inputs]
    for captured in (pa.jit.trace(call, tuple(inputs)), pa.compile(call)):
        captured(*inputs)
        np.testing.assert_allclose(captured(*map(pa.tensor, arrays)).detach(), call(*arrays))


def test_an_infinite_knot_spoils_only_its_own_segment():
    x, fp = leaf(0.5, 1.0), leaf(1.0, 2.0, np.inf)
    result = np.interp(x, [0, 1, 2], fp)
    result.sum().backward()
    assert result.tolist() == [1.5, 2]
    assert (x.grad.tolist(), fp.grad.tolist()) == ([1, 1], [0.5, 1.5, 0])


WRITES = {
    "nan_to_num": (lambda y: np.nan_to_num(y, copy=False), [1, 1]),
    "square": (lambda y: np.square(y, out=y), [1, 6]),
    "overlap": (lambda y: np.multiply(y[:1], y[1:], out=y[1:]), [4, 0.5]),
    "clip": (lambda y: np.clip(y, 0, 1, out=y), [1, 0]),
    "cumprod": (lambda y: np.cumprod(y, 0, None, y), [4, 0.5]),
    "nanmax": (lambda y: np.nanmax(y, initial=0, out=y[0]), [0, 2]),
}


@pytest.mark.parametrize(("write", "slope"), WRITES.values(), ids=WRITES)
def test_writing_over_an_operand_keeps_its_gradient(write, slope):
    x = leaf(0.5, 3.0)
    y = x.clone()
    write(y)
    y.sum().backward()
    assert x.grad.tolist() == slope


def test_a_write_that_cannot_be_done_is_refused_by_name():
    with pytest.raises(TypeError, match="nan_to_num with copy=False"):
        np.nan_to_num(leaf(np.nan), copy=False)
    x = pa.ones(2)
    with pytest.raises(ValueError, match="numpy.clip with the argument 'where'.*`out`"):
        np.clip(x, 0, 1, out=x, where=[True, False])


def test_the_step_function_of_nan_is_nan():
    assert np.heaviside(leaf(np.nan), 0.5).isnan().all()
