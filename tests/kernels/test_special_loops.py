"""The vectorised special functions, remainders and powers, in units of the last place."""

from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyautograd as pa

FLOATS = pytest.mark.parametrize("dtype", ["float32", "float64"])
POSITIVE = [1e-35, 1e-29, 1e-3, 0.5, 1, 1.4616321449683622, 2, 3, 4, 8, 50, 1e29, 1e35]
# name: (the function, the exact one, where its formulas change, the error allowed in each dtype)
ROWS = {
    "erfinv": (pa.erfinv, mp.erfinv, [-0.99999, -0.9987, -1e-30, 0.5, 0.9987, 0.99999], 0.6, 3),
    "lgamma": (pa.lgamma, mp.loggamma, POSITIVE, 0.6, 3),
    "digamma": (pa.digamma, mp.digamma, POSITIVE, 0.6, 4),
    "trigamma": (lambda x: x.polygamma(1), lambda x: mp.psi(1, x), POSITIVE[2:], 0.6, 4),
    "log10": (pa.log10, mp.log10, [1e-40, 1e-3, 0.7, 1, 1.5, 1000, 1e38], 0.6, 2),
    "sinc": (pa.sinc, mp.sincpi, [-40.3, -1.5, -0.3, 1e-35, 0.01, 0.5, 2.5, 1e4 + 0.5], 0.6, 4),
    "gelu": (pa.nn.functional.gelu, lambda x: x * mp.ncdf(x), [-1, -1e-9, 1, 3, 20], 4, 4),
    **{
        f"pow({n})": (lambda x, n=n: x**n, lambda x, n=n: x**n, [-9, -0.1, 9], 0.6, 2.5)
        for n in (-7, -2, 1, 4, 5, 12)
    },
}


@FLOATS
@pytest.mark.parametrize("name", ROWS)
def test_against_mpmath(name, dtype):
    function, exact, edges, *allowed = ROWS[name]
    edges = np.array(edges, dtype)
    between = np.random.default_rng(0).uniform(edges[:-1], edges[1:], (12, len(edges) - 1))
    points = np.concatenate([edges, np.nextafter(edges, 0), between.ravel()]).astype(dtype)
    with mp.workdps(40):
        for x, found in zip(points.tolist(), function(pa.tensor(points)).tolist(), strict=True):
            expected = exact(mp.mpf(x))
            unit = float(np.spacing(np.array(abs(expected), dtype)))
            assert abs(found - expected) <= allowed[dtype == "float64"] * unit, x


@FLOATS
@pytest.mark.parametrize("name", ROWS)
def test_a_result_does_not_depend_on_its_neighbours(name, dtype):
    values = np.random.default_rng(0).uniform(0, 1, 300)
    values[130::7] = np.resize([np.nan, np.inf, -np.inf, 0, -0.0, -2.5, 1, -1, 1e-40], 25)
    x, function = pa.tensor(values.astype(dtype)), ROWS[name][0]
    assert_array_equal(function(x), [function(each).item() for each in x])
    if name in ("erfinv", "lgamma", "digamma"):
        assert_array_equal(getattr(x.clone(), f"{name}_")(), function(x))


@FLOATS
def test_log10_is_exact_at_powers_of_ten(dtype):
    assert pa.tensor((10.0 ** np.arange(11)).astype(dtype)).log10().tolist() == list(range(11))


def test_the_slope_of_sinc():
    x = pa.linspace(-1.3, 1.3, 100, dtype=pa.float64, requires_grad=True)
    with mp.workdps(40):
        expected = [float(mp.diff(mp.sincpi, each)) for each in x.tolist()]
    assert_allclose(pa.autograd.grad(x.sinc().sum(), x)[0], expected, 2e-15)


def test_gelu_far_from_zero():
    x = pa.tensor([-np.inf, -1e30, -15, 15, 1e30, np.inf, np.nan], requires_grad=True)
    y = pa.nn.functional.gelu(x)
    assert_array_equal(y.detach(), x.detach().relu())
    assert_array_equal(pa.autograd.grad(y.sum(), x)[0], [0, 0, 0, 1, 1, 1, np.nan])


def assert_same_bits(found, expected):
    assert_array_equal(found.numpy(), expected)
    assert_array_equal(
        np.signbit(found.numpy()) | found.isnan().numpy(), np.signbit(expected) | np.isnan(expected)
    )


@FLOATS
@pytest.mark.parametrize("name", ["remainder", "fmod", "floor_divide"])
def test_remainders_are_exact(name, dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    odd = np.array([0, info.smallest_subnormal, info.tiny, 0.1, 1, 3, 1e20, np.inf, np.nan], dtype)
    odd = np.concatenate([odd, -odd])
    y = (rng.standard_normal(3000) * 10.0 ** rng.integers(-9, 9, 3000)).astype(dtype)
    near = y * rng.integers(-(2**20), 2**20, 3000).astype(dtype)
    pairs = [np.meshgrid(odd, odd), (y[::-1] / 3, y)] + [
        (np.nextafter(near, near * toward), y) for toward in (0, 1, 2)
    ]
    with np.errstate(all="ignore"):
        for x, y in pairs:
            expected = getattr(np, name)(x.astype("f8"), y.astype("f8"))
            if name == "floor_divide":  # NumPy's may be off by one near the last whole double
                huge = (abs(expected) > 2**50) & (abs(expected) < 2**53)
                expected[huge] = [
                    Fraction(a) // Fraction(b)
                    for a, b in zip(x[huge].tolist(), y[huge].tolist(), strict=True)
                ]
            found = getattr(pa, name)(pa.tensor(x.copy()), pa.tensor(y.copy()))
            assert_same_bits(found, expected.astype(dtype))


@FLOATS
@pytest.mark.parametrize("exponent", [-101, -3, -2, 0, 1, 4, 5, 100])
def test_whole_powers_of_zeros_and_infinities(exponent, dtype):
    x = np.array([0, -0.0, np.inf, -np.inf, np.nan, 1, -1], dtype)
    with np.errstate(all="ignore"):
        assert_same_bits(pa.tensor(x) ** exponent, x ** np.full_like(x, exponent))
