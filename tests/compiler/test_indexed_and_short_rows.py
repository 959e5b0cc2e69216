"""Gathers, scatter-adds, and the operators along short rows, which have steps of their own."""

import math
import random

import numpy as np
import pytest

import pyautograd as pa
from pyautograd import derivatives
from pyautograd.testing import assert_close
from tests.compiler.support import Counted, assert_backends_agree, assert_matches_eager, draw


def indices(low, high, *shape):
    return pa.tensor(np.random.default_rng(high).integers(low, high, shape))


ROWS, SIGNED, GRID = indices(0, 7, 90), indices(-5, 5, 90), indices(0, 5, 3, 30)
MANY, PER_ROW = indices(0, 7, 20000), indices(0, 3, 90, 2)

INDEXED = {
    "groups": (lambda a, b: (a[ROWS] - b[ROWS] * a[SIGNED]).square().sum(), (7,), (7,)),
    "long": (lambda a: (a[MANY] * 2).sin(), (7,)),
    "of-a-long-result": (lambda a: (a * 2)[SIGNED] + a * 3, (90,)),
    "one-row-of-a-result": (lambda a: (a * 2).view(2, 80)[ROWS[:1] % 2] + 1, (160,)),
    "short-rows": (lambda a: (a[ROWS] * a[SIGNED]).sum(1), (7, 3)),
    "long-rows": (lambda a: a[ROWS] * a[SIGNED], (7, 50)),
    "columns": (lambda a: a.flip(1)[:, GRID] * a.T[GRID, 0], (4, 5)),
    "two-indices": (lambda a: a[ROWS[:30], :, GRID] * 2, (7, 2, 5)),
    "adjacent-indices": (lambda a: a[:, ROWS[:3, None], GRID] * 2, (2, 7, 5, 2)),
    "int32": (lambda a: a[ROWS.int()[::2]] * 2, (7,)),
    "computed": (lambda a: a[a.argsort()] * a, (40,)),
    "batched": (lambda a: pa.vmap(lambda row, at: row[at] * 2)(a, GRID), (3, 5)),
    "gather": (lambda a: a.gather(1, PER_ROW).sum(1) * 2, (90, 3)),
    "index_select": (
        lambda a: a.index_select(0, ROWS) * a.index_select(1, ROWS[:4] % 4)[0],
        (7, 4),
    ),
    "index_add": (lambda a, b: a.index_add(0, ROWS, b * 2).square(), (7, 2), (90, 2)),
    "scatter_add": (lambda a, b: a.scatter_add(1, PER_ROW, b) * a, (90, 3), (90, 2)),
    "accumulate": (lambda a, b: a.index_put((SIGNED,), b, accumulate=True) * a, (5,), (90,)),
}

ALONG = {
    "logsumexp": lambda x: x.logsumexp(-1),
    "log_softmax": lambda x: x.log_softmax(-1),
    "softmax": lambda x: x.softmax(-1),
    "softmax-down": lambda x: x.T.softmax(0),
    "amax": lambda x: x.amax(-1),
    "amin": lambda x: x.amin(-1, keepdim=True),
}
DTYPES = pytest.mark.parametrize("dtype", [pa.float64, pa.float32], ids=str)


def kernel_calls(compiled):
    buckets = compiled.compiled._cache.values()
    segments = [s for known in buckets for each in known.entries for s in each.executor.segments]
    return {name for segment in segments for name in segment.kernel_calls()}


def tolerances(dtype):
    return {"rtol": 1e-4, "atol": 1e-4} if dtype is pa.float32 else {"rtol": 1e-9, "atol": 1e-9}


@DTYPES
@pytest.mark.parametrize("row", INDEXED.values(), ids=INDEXED)
def test_indexing_matches_eager_without_its_kernels(row, dtype):
    compiled = assert_matches_eager(*row, dtype=dtype, **tolerances(dtype))
    assert not kernel_calls(compiled) & {"index", "gather"}
    assert_backends_agree(*row, dtype=dtype)


@pytest.mark.parametrize("bad", [7, -8, 2**62, -(2**63)])
@pytest.mark.parametrize(
    "read", [lambda a, i: a[i], lambda a, i: a.gather(0, i), lambda a, i: (a[i], a)[1] * 2]
)
def test_each_call_checks_its_indices(read, bad):
    compiled, a, index = Counted(read), draw(7), ROWS.clone()
    for shift in range(3):
        index.copy_((ROWS + shift) % 7)
        assert_close(compiled(a, index), read(a, index))
    index[-1] = bad
    with pytest.raises(IndexError, match="out of bounds"):
        compiled(a, index)


def test_an_index_ndarray_may_change_between_plain_calls():
    group = np.zeros(100, int)
    slope = derivatives.grad(lambda x: x[group].sum(), compile=True)
    for last in (0, 1, 2, -1, 1):
        group[-1] = last
        assert slope(np.ones(3)).tolist() == np.bincount(group % 3, minlength=3).tolist()
    group[0] = 3
    with pytest.raises(IndexError):
        slope(np.ones(3))


@DTYPES
@pytest.mark.parametrize("shape", [(4, 3), (60, 2), (70, 5)], ids=str)
@pytest.mark.parametrize("along", ALONG.values(), ids=ALONG)
def test_short_dimensions_match_eager_without_their_kernels(along, shape, dtype):
    row = (lambda x, w: along(x * w - w), shape, shape[1:])
    compiled = assert_matches_eager(*row, dtype=dtype, **tolerances(dtype))
    assert kernel_calls(compiled) <= {"sum", "any"}
    assert_backends_agree(*row, dtype=dtype)


@pytest.mark.parametrize("along", ALONG.values(), ids=ALONG)
def test_short_dimensions_of_special_values_match_eager(along):
    special = pa.tensor([0, -50, 1e300, math.inf, -math.inf, math.nan], dtype=pa.float64)
    x, compiled = pa.cartesian_prod(special, special, special), Counted(along)
    for part in (x, x, *x.split(4)):
        assert_close(compiled(part), along(part), rtol=1e-14, atol=0, equal_nan=True)


@DTYPES
def test_small_scans_and_extremes_are_in_the_trace(dtype):
    def function(x):
        return x.cumsum(0) * x.max() + x.cumsum(1) * (x > 1).any(0) * (x > 0.6).all(1, True)

    assert_matches_eager(function, (3, 4), dtype=dtype)
    assert "cumsum" not in kernel_calls(assert_matches_eager(function, (2, 2), dtype=dtype))


def overwritten(x, y):
    x = x * 1
    x[5:, 1:] = y[:-5, :-1]
    x[:, 0] += y[:, 2]
    return x


ROW_STEPS = [
    lambda x, y: x * y[0] - y[:, 1:2],
    lambda x, y: (x - y.mean(0)).tanh(),
    lambda x, y: x / (1 + y.square().sum(1, keepdim=True)),
    lambda x, y: pa.where(x > y[:, :1], x, y[3]),
    lambda x, y: (x[:, :, None] * y[:, None, :]).sum(1).sin(),
    lambda x, y: x.softmax(1) + y.logsumexp(1, True),
    lambda x, y: x[ROWS % len(x)].mean(0) + y,
    lambda x, y: (x @ y[:3]).cos() * y.sum() / len(y),
    lambda x, y: pa.stack([x[:, 2], y[:, 0], x[:, 1] * y[:, 1]], 1),
    lambda x, y: pa.cat([x[1:], y[:1]]).roll(1, 1),
    lambda x, y: x.reshape(-1).sin().view(-1, 3) + y[:, 0].sum() / len(y),
    lambda x, y: (x.view(2, -1, 3) * y[:2, None]).view(-1, 3),
    lambda x, y: x.diagonal() * y.float().double(),
    lambda x, y: (x.T * y[:, 0]).T,
    overwritten,
]


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_over_short_rows_agree_with_eager(seed):
    choices = random.Random(seed)
    plan = [(choices.choice(ROW_STEPS), choices.randrange(count)) for count in range(2, 9)]

    def function(*given):
        values = list(given)
        for step, other in plan:
            values.append(step(values[-1], values[other]))
        return values[-1] * values[-3] if seed % 2 else (values[-1] * values[-2]).sum(0)

    rows = (50, 100, 100, 6000)[seed % 4]
    assert_matches_eager(function, (rows, 3), (rows, 3), rtol=1e-5, atol=1e-6)
    assert_backends_agree(function, (rows, 3), (rows, 3))


@DTYPES
@pytest.mark.parametrize("shape", [(1, 19, 1), (7, 22, 1), (31, 5, 1), (6, 9, 31)], ids=str)
def test_small_products_of_every_tile_match_eager(shape, dtype):
    rows, inner, columns = shape
    row = (lambda a, b, c: a @ b + c.T @ b, (rows, inner), (inner, columns), (inner, rows))
    assert not kernel_calls(assert_matches_eager(*row, dtype=dtype, **tolerances(dtype)))
