"""Small operands take paths of their own, which must agree with NumPy for any strides."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyautograd as pa

DTYPES = [np.float32, np.float64]


def scattered(rng, shape, dtype):
    """Random values with gaps, and with their dimensions reordered and reversed in memory."""
    if rng.random() < 0.4:
        return rng.uniform(1, 2, shape).astype(dtype)
    order = rng.permutation(len(shape))
    steps = rng.choice([1, 1, 2, -1], len(shape))
    whole = rng.uniform(1, 2, [shape[dim] * abs(steps[dim]) for dim in order]).astype(dtype)
    return whole.transpose(np.argsort(order))[(*[slice(None, None, s) for s in steps], ...)]


def summed_to(values, shape):
    values = values.sum(tuple(range(values.ndim - len(shape))))
    return values.sum(tuple(dim for dim, size in enumerate(shape) if size == 1), keepdims=True)


def leaf(values):
    return pa.from_numpy(values).requires_grad_()


@pytest.mark.parametrize("dtype", DTYPES)
def test_broadcast_arithmetic_and_its_accumulated_gradients(dtype):
    rng = np.random.default_rng(0)
    for _ in range(1500):  # more pairs of layouts than are remembered
        shape = rng.choice([0, 1, 2, 3, 5, 33], rng.integers(4), p=[0.02, *[0.22] * 4, 0.1])
        a, b = (
            scattered(rng, np.where(rng.random(len(shape)) < 0.3, 1, shape)[drop:], dtype)
            for drop in rng.integers(2, size=2)
        )
        x, y = leaf(a), leaf(b)
        assert_array_equal((x - y).detach().numpy(), a - b, strict=True)
        assert_array_equal((x < y).numpy(), a < b, strict=True)
        assert_array_equal((3 / (x - 0.1) * -x).detach().numpy(), dtype(3) / (a - dtype(0.1)) * -a)
        seed = scattered(rng, np.broadcast(a, b).shape, dtype)
        (x * y + x * y + x * x).backward(pa.from_numpy(seed))
        assert_allclose(x.grad.numpy(), summed_to(2 * seed * (a + b), a.shape), rtol=1e-4)
        assert_allclose(y.grad.numpy(), summed_to(2 * seed * a, b.shape), rtol=1e-4)


@pytest.mark.parametrize("dtype", DTYPES)
def test_products_of_every_tiling(dtype):
    rng = np.random.default_rng(0)
    sizes = [0, 1, 3, 4, 9, 13]
    for rows, inner, columns in itertools.product([None, *sizes], sizes, [None, *sizes]):
        a = scattered(rng, (inner,) if rows is None else (rows, inner), dtype)
        b = scattered(rng, (inner,) if columns is None else (inner, columns), dtype)
        x, y, seed = leaf(a), leaf(b), scattered(rng, np.shape(a @ b), dtype)
        product = x @ y
        product.backward(pa.from_numpy(seed))
        i, j = "" if rows is None else "i", "" if columns is None else "j"
        assert_allclose(product.detach().numpy(), a @ b, rtol=1e-5)
        assert_allclose(x.grad.numpy(), np.einsum(f"{i}{j},k{j}->{i}k", seed, b), rtol=1e-5)
        assert_allclose(y.grad.numpy(), np.einsum(f"{i}k,{i}{j}->k{j}", a, seed), rtol=1e-5)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sums_over_every_set_of_dimensions(dtype):
    rng = np.random.default_rng(0)
    for shape in itertools.product([1, 2, 3, 17], repeat=3):
        a = rng.uniform(1, 2, shape).astype(dtype)
        for dims in [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2)]:
            assert_allclose(pa.from_numpy(a).sum(dims).numpy(), a.sum(dims), rtol=1e-5)
            assert_allclose(pa.from_numpy(a).mean(dims).numpy(), a.mean(dims), rtol=1e-5)


@pytest.mark.parametrize("dtype", [*DTYPES, np.complex128])
@pytest.mark.parametrize("name", ["concatenate", "stack"])
def test_joins_along_every_dimension(name, dtype):
    rng = np.random.default_rng(0)
    for shape, dim in itertools.product(itertools.product([1, 2, 17], repeat=3), range(3)):
        lengths = rng.choice([0, 1, 3], 3) if name == "concatenate" else [shape[dim]] * 3
        arrays = [scattered(rng, (*shape[:dim], n, *shape[dim + 1 :]), dtype) for n in lengths]
        parts = [leaf(array) for array in arrays]
        joined = getattr(pa, name)(parts, dim)
        assert_array_equal(joined.detach().numpy(), getattr(np, name)(arrays, dim))
        seed = scattered(rng, tuple(joined.shape), dtype)
        joined.backward(pa.from_numpy(seed))
        if name == "stack":
            expected = np.moveaxis(seed, dim, 0)
        else:
            expected = np.split(seed, np.cumsum(lengths[:-1]), dim)
        for part, grad in zip(parts, expected, strict=True):
            assert_array_equal(part.grad.numpy(), grad)
