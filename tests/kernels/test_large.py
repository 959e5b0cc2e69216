"""The paths that only long lanes and large tensors take: vector loops, tiles and threads."""

import numpy as np
import pytest
from scipy import special

import pyautograd

SHAPES = [(37, 41), (3, 700), (700, 3), (5, 300, 67)]


def in_order(x, dim):
    return np.sort(x, dim, kind="stable")


# name: (the operator along a dimension, the same in NumPy)
ALONG = {
    "sum": (pyautograd.sum, np.sum),
    "amax": (pyautograd.amax, np.max),
    "amin": (pyautograd.amin, np.min),
    "max": (lambda x, d: x.max(d).values, np.max),
    "argmax": (pyautograd.argmax, np.argmax),
    "argmin": (pyautograd.argmin, np.argmin),
    "prod": (lambda x, d: (1 + x / 64).prod(d), lambda x, d: (1 + x / 64).prod(d)),
    "var": (pyautograd.var, lambda x, d: x.var(d, ddof=1)),
    "std": (pyautograd.std, lambda x, d: x.std(d, ddof=1)),
    "norm": (lambda x, d: x.norm(dim=d), lambda x, d: np.linalg.norm(x, axis=d)),
    "logsumexp": (pyautograd.logsumexp, special.logsumexp),
    "softmax": (pyautograd.softmax, special.softmax),
    "log_softmax": (pyautograd.log_softmax, special.log_softmax),
    "cumsum": (pyautograd.cumsum, np.cumsum),
    "cumprod": (lambda x, d: (1 + x / 64).cumprod(d), lambda x, d: (1 + x / 64).cumprod(d)),
    "all": (lambda x, d: (x < 2.5).all(d), lambda x, d: (x < 2.5).all(d)),
    "any": (lambda x, d: (x > 2.5).any(d), lambda x, d: (x > 2.5).any(d)),
    "count": (lambda x, d: (x > 0).sum(d), lambda x, d: (x > 0).sum(d)),
    "sort": (lambda x, d: x.sort(d).values, in_order),
    "descending": (
        lambda x, d: x.round().argsort(d, descending=True),
        lambda x, d: np.argsort(-x.round(), d, kind="stable"),
    ),
    "topk": (lambda x, d: x.topk(2, d).values, lambda x, d: in_order(x, d).take([-1, -2], d)),
    "topk-third": (
        lambda x, d: x.topk(x.shape[d] // 3, d, largest=False).values,
        lambda x, d: in_order(x, d).take(range(x.shape[d] // 3), d),
    ),
    "flip": (pyautograd.flip, np.flip),
    "median": (
        lambda x, d: x.median(d).values,
        lambda x, d: np.quantile(x, 0.5, d, method="lower"),
    ),
    "roll": (lambda x, d: x.roll(-5, d), lambda x, d: np.roll(x, -5, d)),
    "index_select": (
        lambda x, d: x.index_select(d, pyautograd.tensor([2, 0, 2])),
        lambda x, d: x.take([2, 0, 2], d),
    ),
}


@pytest.fixture
def threads():
    before = pyautograd.get_num_threads()
    yield pyautograd.set_num_threads
    pyautograd.set_num_threads(before)


def operands(dtype):
    rng = np.random.default_rng(0)
    for shape in SHAPES:
        values = rng.standard_normal(shape).astype(dtype)
        for array in (values, values.T):
            for dim in range(array.ndim):
                yield array, dim


@pytest.mark.parametrize("name", ALONG)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-12)])
def test_values_match_numpy(name, dtype, tolerance):
    ours, theirs = ALONG[name]
    for array, dim in operands(dtype):
        expected = theirs(array.astype("float64"), dim)
        found = ours(pyautograd.from_numpy(array), dim).numpy()
        assert found.shape == expected.shape
        np.testing.assert_allclose(found * 1.0, expected * 1.0, tolerance, tolerance)


@pytest.mark.parametrize("name", ALONG)
def test_fused_gradients_match_the_rules_with_any_number_of_threads(name, threads):
    for array, dim in operands("float64"):
        x = pyautograd.from_numpy(array).requires_grad_()
        found = []
        for count, create_graph in [(1, False), (3, False), (1, True)]:
            threads(count)
            y = ALONG[name][0](x, dim)
            if not y.requires_grad:
                assert not y.is_floating_point()
                return
            seed = pyautograd.arange(y.numel(), dtype=y.dtype).cos().view(y.shape)
            found.append((y, *pyautograd.grad(y, x, seed, create_graph=create_graph)))
        assert all(map(pyautograd.equal, found[0], found[1]))
        assert pyautograd.allclose(found[0][1], found[2][1], 1e-10, 1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "complex128"])
def test_gather_and_scatter_match_numpy(dtype):
    rng = np.random.default_rng(1)
    for array, dim in operands("float64"):
        array = (4 * array).round().astype(dtype)
        index = rng.integers(array.shape[dim], size=array.shape)
        x, places = pyautograd.from_numpy(array), pyautograd.from_numpy(index)
        np.testing.assert_array_equal(x.gather(dim, places), np.take_along_axis(array, index, dim))
        key, total = list(np.indices(array.shape)), array.copy()
        key[dim] = index
        np.add.at(total, tuple(key), array)
        np.testing.assert_array_equal(x.scatter_add(dim, places, x), total)


def test_a_bad_index_is_found_wherever_it_is():
    index = pyautograd.zeros(300, 300, dtype=pyautograd.int64)
    index[299, 298] = 300
    with pytest.raises(RuntimeError, match="index 300 is out of bounds"):
        pyautograd.ones(300, 300).gather(0, index)


def test_searches_match_numpy():
    rng = np.random.default_rng(2)
    for size in (1, 2, 7, 64, 1000):
        row, values = np.sort(rng.integers(size, size=size)), np.arange(-1, size + 1)
        for side in ("left", "right"):
            found = pyautograd.searchsorted(pyautograd.tensor(row), values, side=side)
            np.testing.assert_array_equal(found, np.searchsorted(row, values, side))
    mask = rng.random((20, 30, 40)).transpose(2, 0, 1) < 0.3
    np.testing.assert_array_equal(pyautograd.from_numpy(mask).nonzero(), np.argwhere(mask))


@pytest.mark.parametrize("dim", [0, 1])
def test_a_nan_in_a_long_lane_is_found(dim):
    x = pyautograd.arange(90000.0).view(300, 300)
    x[7, 7] = pyautograd.nan
    for name in ("max", "min", "median"):
        values, indices = getattr(x, name)(dim)
        assert values.isnan().nonzero().tolist() == [[7]] and indices[7] == 7
    for result in (x.logsumexp(dim), x.softmax(dim).sum(dim), x.log_softmax(dim).sum(dim)):
        assert result.isnan().nonzero().tolist() == [[7]]
    assert not x.nanmedian(dim).values.isnan().any()
