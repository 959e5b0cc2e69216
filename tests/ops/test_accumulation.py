"""Narrow dtypes accumulate wide, and without a widened copy."""

import subprocess
import sys

import numpy as np
import pytest

import pyautograd as pa
from pyautograd.nn import functional


def slope(function, x):
    return pa.grad(function(x.requires_grad_()).sum(), x)[0]


# Each adds the vector `v` into the rows `i` of `z`, which has one column.
SCATTERS = {
    "scatter_add": lambda z, i, v: z.scatter_add(0, i[:, None], v[:, None]),
    "scatter_add_": lambda z, i, v: z.scatter_add_(0, i[:, None], v[:, None]),
    "scatter_reduce": lambda z, i, v: z.scatter_reduce(0, i[:, None], v[:, None], "sum"),
    "index_add": lambda z, i, v: z.index_add(0, i, v[:, None]),
    "index_put": lambda z, i, v: z.index_put((i,), v[:, None], accumulate=True),
    "index_put_": lambda z, i, v: z.index_put_((i,), v[:, None], accumulate=True),
    "index": lambda z, i, v: z + slope(lambda x: x[i, 0] * v, z.clone()),
    "index_select": lambda z, i, v: z + slope(lambda x: x.index_select(0, i)[:, 0] * v, z.clone()),
    "embedding": lambda z, i, v: z + slope(lambda x: functional.embedding(i, x).T * v, z.clone()),
}


@pytest.mark.parametrize(
    ("dtype", "rows", "count"),
    [("float16", 3, 20_000), ("float16", 100_000, 20_000), ("float32", 3, 200_000)],
)
@pytest.mark.parametrize("scatter", SCATTERS.values(), ids=SCATTERS)
def test_scatters_round_once(scatter, dtype, rows, count):
    index, values = np.arange(count) % 2 * 2, np.full(count, 0.1, dtype)
    expected = 1 + np.bincount(index, values, rows)
    actual = scatter(*map(pa.tensor, (np.ones((rows, 1), dtype), index, values)))
    np.testing.assert_allclose(actual.detach().numpy()[:, 0], expected, np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64"])
def test_whole_rows_round_once(dtype):
    index, rows = (
        pa.arange(6000) % 3,
        pa.tensor(np.tile(np.arange(9) / 10, (6000, 1)).astype(dtype)),
    )
    start = rows[:3] + 1
    expected = (start.to(pa.complex128) + 2000 * rows[0].to(pa.complex128)).numpy()
    for total in (start.index_add(0, index, rows), start.index_put((index,), rows, True)):
        np.testing.assert_allclose(total.numpy(), expected, np.finfo(dtype).eps)


def full(value, *shape):
    return pa.full(shape, value, dtype=pa.float16)


FIRST = pa.zeros(5000, dtype=pa.int64)
SWINGS = pa.tensor([300.0, -300.0] * 500, dtype=pa.float16) / 2
# Each has a step that float16 cannot hold, and a result that it can.
HALVES = {
    "round": (lambda x: x.round(decimals=2), full(720, 2)),
    "add": (lambda a, b: a.add(b, alpha=2), full(-60000, 2), full(40000, 2)),
    "sub": (lambda a, b: a.sub(b, alpha=2), full(60000, 2), full(40000, 2)),
    "rsub": (lambda a, b: pa.rsub(a, b, alpha=2), full(40000, 2), full(60000, 2)),
    "lerp": (lambda a, b: a.lerp(b, 0.25), full(-60000, 2), full(60000, 2)),
    "lerp-tensor": (pa.lerp, full(-60000, 2), full(60000, 2), full(0.75, 2)),
    "addcmul": (lambda a: a.addcmul(a, a, value=1e-3), full(1000, 2)),
    "addcmul-large": (lambda a: a.addcmul(a, a, value=1e6), full(1e-3, 2)),
    "addcdiv": (lambda a: a.addcdiv(a, a, value=100), full(1000, 2)),
    "addmm": (lambda a: a.addmm(a, a, alpha=1e-3), full(1000, 2, 2)),
    "addmv": (lambda a: a[0].addmv(a, a[0], alpha=1e-3), full(1000, 2, 2)),
    "addr": (lambda a: a.addr(a[0], a[0], alpha=1e-3), full(1000, 2, 2)),
    "addbmm": (lambda a: a[0].addbmm(a, a, alpha=1e-3), full(1000, 2, 2, 2)),
    "baddbmm": (lambda a: a.baddbmm(a, a, alpha=1e-3), full(1000, 2, 2, 2)),
    "dot": (lambda a: a @ a, full(1, 5000)),
    "vecdot": (pa.linalg.vecdot, 2 * SWINGS, full(300, 1000)),
    "ldexp": (pa.ldexp, full(1e-3, 2), full(20, 2)),
    "sinc": (pa.sinc, full(500.5, 2)),
    "norm": (lambda a: a.norm(3), full(160, 5000)),
    "logit": (pa.logit, full(0.501, 2)),
    "mean": (pa.mean, full(100, 5000)),
    "nanmean": (pa.nanmean, full(100, 5000)),
    "cumsum": (lambda a: a.cumsum(0), full(1, 5000)),
    "cumprod": (lambda a: a.cumprod(0), full(1.001, 5000)),
    "prod": (pa.prod, pa.cat([full(1024, 20), full(1 / 1024, 20)])),
    "logcumsumexp": (lambda a: a.logcumsumexp(0), full(-8, 5000)),
    "trapezoid": (lambda a: pa.trapezoid(a, dx=0.01), full(40000, 9)),
    "cumulative_trapezoid": (lambda a: pa.cumulative_trapezoid(a, dx=0.01), full(40000, 9)),
    "cov": (pa.cov, SWINGS),
    "corrcoef": (pa.corrcoef, 10 * SWINGS.expand(2, -1)),
    "scatter-mean": (lambda a: a[:1].scatter_reduce(0, FIRST, a, "mean"), full(100, 5000)),
    "unfold": (lambda a: slope(lambda x: x.unfold(0, 2100, 1), a.clone()), full(1, 4200)),
    "expand": (lambda a: slope(lambda x: x.expand(5000, 2), a.clone()), full(1, 2)),
    "as_strided": (lambda a: slope(lambda x: x.as_strided([5000], [0], 1), a.clone()), full(1, 2)),
}


@pytest.mark.parametrize("row", HALVES.values(), ids=HALVES)
def test_half_precision_rounds_only_the_result(row):
    function, *operands = row
    actual, expected = function(*operands), function(*(x.double() for x in operands))
    assert actual.dtype is pa.float16 and expected.isfinite().all()
    np.testing.assert_allclose(actual.numpy(), expected.numpy(), 1e-3, 1e-6)


def test_single_precision():
    assert pa.tensor([1e30, 1e30, 1e-30, 1e-30]).prod().item() == pytest.approx(1)
    assert pa.tensor([3e38, 0.125]).round(decimals=2).equal(pa.tensor([3e38, 0.12]))
    index = pa.zeros(200_000, dtype=pa.int64)
    assert pa.bincount(index, pa.full((200_000,), 0.1)).item() == pytest.approx(20_000, rel=1e-7)
    total = pa.zeros(1, dtype=pa.complex64).index_add(0, index, pa.full((200_000,), 0.1j))
    assert total.item() == pytest.approx(20_000j, rel=1e-7)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32"])
def test_reductions_of_narrow_integers(dtype):
    array = np.random.default_rng(0).integers(-99, 99, (1500, 701)).astype(dtype)
    x, odd = pa.tensor(array), array[:, :600] | np.ones(1, dtype)
    for dim in (0, 1):
        assert x.sum(dim).tolist() == array.sum(dim, np.int64).tolist()
        assert x.sum(dim, dtype=pa.int8).tolist() == array.sum(dim, np.int8).tolist()
        assert x.mean(dim, dtype=pa.float64).tolist() == array.mean(dim).tolist()
        assert x.argmax(dim).tolist() == array.argmax(dim).tolist()
        assert pa.tensor(odd).prod(dim).tolist() == odd.prod(dim, np.int64).tolist()
    assert pa.tensor(array.view(np.uint8).ravel()).bincount().tolist() == (
        np.bincount(array.view(np.uint8).ravel()).tolist()
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of the resident set in KiB")
def test_reductions_of_bytes_make_no_widened_copy():
    program = """
import resource, numpy as np, pyautograd as pa
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
x = pa.ones(4096, 8192, dtype=pa.uint8)
mask, before = x > 0, peak()
for each in '''x.sum() x.sum(0) x.T.sum(1) x.sum(dtype=pa.int64) x.mean(dtype=pa.float64) x.prod()
    x.prod(0) x.argmax(0) x.max(0) x.amax() x.all() x.count_nonzero() x.nansum() mask.sum()
    mask.sum(dtype=pa.float64) mask.prod() np.mean(x) x.view(-1).bincount()'''.split():
    eval(each)
    assert peak() - before < 4 * x.numel(), each
"""
    subprocess.run([sys.executable, "-c", program], check=True)
