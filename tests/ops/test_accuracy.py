"""Values and derivatives at the points where a plain formula overflows, cancels or divides by 0."""

import math

import numpy as np
import pytest
from scipy import special

import pyautograd
from pyautograd import func


def doubles(values):
    return pyautograd.tensor(values, dtype=pyautograd.float64)


def columns(values):
    """Each row of `values` as a lane of a tensor whose lanes are far apart in memory."""
    return doubles(values).repeat(1000, 1).T.contiguous()


@pytest.mark.parametrize("gap", [10, 50, 700])
def test_a_small_term_beside_the_largest_is_not_lost(gap):
    expected = pytest.approx(math.log1p(math.exp(-gap)), rel=1e-12, abs=0)
    for x in (doubles([0, -gap]), columns([[0, -gap]])):
        assert x.logsumexp(0).flatten()[0].item() == expected
        assert -x.log_softmax(0).flatten()[0].item() == expected


def test_logsumexp_of_infinities():
    inf = math.inf
    rows = [[-inf, -inf], [inf, 0], [-inf, 3], [inf, -inf]]
    assert doubles(rows).logsumexp(1).tolist() == [-inf, inf, 3, inf]
    assert columns(rows).logsumexp(0)[:4].tolist() == [-inf, inf, 3, inf]
    masked = doubles([[-inf, -inf], [0, 0]])
    gradient = func.grad(lambda x: x.logsumexp((0, 1)))(masked)
    assert gradient.tolist() == [[0, 0], [0.5, 0.5]]


def test_the_gradient_of_logsumexp_sums_to_one_at_any_size():
    for size in (1e4, 1e30):
        gradient = func.grad(lambda x: x.logsumexp(0))(pyautograd.full((4,), size))
        assert gradient.tolist() == pytest.approx([0.25] * 4, rel=1e-6)


@pytest.mark.parametrize("shape", [(1_000_000,), (500_000, 2)])
def test_float32_totals_do_not_drift(shape):
    x = pyautograd.full(shape, 0.1)
    exact = float(np.float32(0.1)) * shape[0]
    for total in (x.sum(0), x.cumsum(0)[-1], x.mean(0) * shape[0], x.norm(dim=0) ** 2 * 10):
        assert total.flatten()[0].item() == pytest.approx(exact, rel=5e-7)


@pytest.mark.parametrize("dtype", [pyautograd.float32, pyautograd.float64])
def test_equal_values_have_no_spread_and_a_zero_subgradient(dtype):
    for count in (3, 7, 1000):
        x = pyautograd.full((count,), 0.1, dtype=dtype)
        gradient, spread = func.grad_and_value(pyautograd.std)(x)
        assert spread.item() == 0 and not gradient.any()


@pytest.mark.parametrize("outer", [func.jacrev, func.jacfwd])
@pytest.mark.parametrize("inner", [func.jacrev, func.jacfwd])
@pytest.mark.parametrize("product", [pyautograd.prod, lambda x: x.cumprod(0)[-1]])
def test_products_have_their_third_derivatives_at_zeros(product, inner, outer):
    third = outer(inner(outer(product)))(doubles([0, 0, 0, 5]))
    assert third[0, 1, 2] == third[2, 0, 1] == 5
    assert third.sum() == 6 * 5


def test_special_functions_are_accurate_over_their_range():
    near_one = 1 - np.logspace(-15, -1, 40)
    chances = np.concatenate([np.logspace(-300, -0.3, 60), near_one, -near_one])
    np.testing.assert_allclose(doubles(chances).erfinv(), special.erfinv(chances), 1e-14)
    singles = np.linspace(-1, 1, 2001, dtype=np.float32)
    exact = special.erfinv(singles.astype(float))
    np.testing.assert_allclose(pyautograd.tensor(singles).erfinv(), exact, 1.2e-7)
    points = np.concatenate([np.logspace(-8, 12, 80), -np.linspace(0.013, 40.7, 60)])
    np.testing.assert_allclose(doubles(points).digamma(), special.digamma(points), 1e-13, 1e-14)
    for order in (1, 2, 3, 8):
        expected = special.polygamma(order, points)
        np.testing.assert_allclose(doubles(points).polygamma(order), expected, 1e-12)


def on_awkward_pairs(name, dtype):
    """Our results and NumPy's for extreme pairs, random ones, and nearly whole multiples."""
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.1, 1, 3, 2**53, info.max, np.inf, np.nan]
    extremes = np.array(sizes + [-size for size in sizes], dtype)
    x, y = (rng.normal(size=(2, 4000)) * 10 ** rng.uniform(-9, 9, (2, 4000))).astype(dtype)
    x[::2] = y[::2] * (10 ** rng.uniform(0, 17, 2000)).round()
    x, y = np.append(extremes.repeat(20), x), np.append(np.tile(extremes, 20), y)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x, y)
    return getattr(pyautograd, name)(pyautograd.tensor(x), pyautograd.tensor(y)).numpy(), expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["fmod", "remainder"])
def test_remainders_are_exact(name, dtype):
    found, expected = on_awkward_pairs(name, dtype)
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["hypot", "logaddexp", "floor_divide"])
def test_extreme_pairs_neither_overflow_nor_underflow(name, dtype):
    found, expected = on_awkward_pairs(name, dtype)
    error = 4 * np.finfo(dtype).eps
    # Near zero, logaddexp is the difference of two terms of about one.
    np.testing.assert_allclose(found, expected, error, error if name == "logaddexp" else 0)


def test_alpha_scales_in_the_dtype_of_the_result():
    narrow = pyautograd.tensor([3.0])
    assert doubles([0]).add(narrow, alpha=0.1).item() == 3 * 0.1
