"""Elementwise functions at infinities, zeros and the edges of their domains."""

import itertools
from math import inf, nan

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import pyautograd as pa
import pyautograd.nn.functional as F
from pyautograd import func
from pyautograd._special import OPERATORS
from pyautograd.autograd.functional import hessian
from pyautograd.utils.checkpoint import checkpoint


def leaf(values):
    return pa.tensor(values, dtype=pa.float64, requires_grad=True)


def slope(function, x, **how):
    return pa.autograd.grad(function(x).sum(), x, **how)[0]


@pytest.mark.parametrize("add", [pa.logaddexp, pa.logaddexp2])
def test_minus_infinity_is_the_logarithm_of_zero(add):
    def total(v):
        return add(add(v[0], v[1]), v[2])

    x = leaf([-inf, -inf, 0.5])
    assert slope(total, x).tolist() == func.jacfwd(total)(x).tolist() == [0, 0, 1]
    assert not hessian(total, x).any()


@pytest.mark.parametrize("radius", [pa.hypot, lambda x, y: pa.complex(x, y).abs()])
def test_a_radius_at_the_origin_has_no_slope_and_an_unknown_curvature(radius):
    def squared(v):
        return radius(v[0], v[1]) ** 2

    x = leaf([0, 0])
    assert slope(squared, x).tolist() == func.jacfwd(squared)(x).tolist() == [0, 0]
    for found in hessian(squared, x), func.hessian(squared)(x):
        assert found.diagonal().isnan().all()


LIMITS = {  # the slopes at -inf and inf, where the curvature is zero
    "tanh": (pa.tanh, 0, 0),
    "sigmoid": (pa.sigmoid, 0, 0),
    "atan": (pa.atan, 0, 0),
    "asinh": (pa.asinh, 0, 0),
    "erf": (pa.erf, 0, 0),
    "ndtr": (special.ndtr, 0, 0),
    "dawsn": (special.dawsn, 0, 0),
    "i0e": (special.i0e, 0, 0),
    "silu": (F.silu, 0, 1),
    "gelu": (F.gelu, 0, 1),
    "elu": (F.elu, 0, 1),
    "softplus": (F.softplus, 0, 1),
    "logsigmoid": (F.logsigmoid, 1, 0),
    "hypot": (lambda x: x.hypot(pa.ones_like(x)), -1, 1),
    "huber": (lambda x: special.huber(2.0, x), -2, 2),
}


@pytest.mark.parametrize("name", LIMITS)
def test_derivatives_at_infinity_are_their_limits(name):
    function, *limits = LIMITS[name]
    x = leaf([-inf, inf])
    assert slope(function, x).tolist() == limits
    assert func.jacfwd(function)(x).diagonal().tolist() == limits
    assert slope(lambda x: slope(function, x, create_graph=True) + x, x).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x: special.erfcx(x).log(), 1e8, -1e-8),
        (lambda x: (1 / x).log(), 1e200, -1e-200),
        (lambda x: (3 / x).log(), 1e-200, -1e200),
        (lambda p: special.boxcox(0.0, p), 2.0, 0.25),
        (lambda y: pa.fmod(1.0, y), 0.1, -9),
    ],
)
def test_slopes_of_compositions(function, x, expected):
    assert_allclose(slope(function, leaf(x)).item(), expected, 1e-13)


@pytest.mark.parametrize("ldexp", [pa.ldexp, np.ldexp])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_ldexp_reaches_past_the_largest_power(ldexp, dtype):
    info = np.finfo(dtype)
    least = info.smallest_subnormal
    values = np.array([0, least, 5 * least, -11 * least, 0.7, -info.max, inf, nan], dtype)
    span = info.maxexp - info.minexp + info.nmant
    for size in [0, 2, -info.minexp, info.maxexp, span - 3, span + 2, 70_000, 2**31 - 1]:
        for exponent in np.array([[size], [-size]], np.int32):
            with np.errstate(all="ignore"):
                expected = np.ldexp(values, exponent)
                slopes = np.ldexp(np.ones_like(values), exponent)
            x = pa.tensor(values, requires_grad=True)
            result = ldexp(x, pa.tensor(exponent))
            assert result.dtype is x.dtype
            assert_array_equal(result.detach().numpy(), expected)
            assert_array_equal(pa.grad(result, x, pa.ones_like(x))[0].numpy(), slopes)


@pytest.mark.parametrize("dtype", [pa.float16, pa.float32, pa.float64])
@pytest.mark.parametrize("start", [-1, 0])
def test_bins_may_span_more_than_the_largest_number(dtype, start):
    top = pa.finfo(dtype).max
    shares = [0, 0.3, 0.4, 0.6, 0.8, 0.9, 1]
    x = pa.tensor([(start + share * (1 - start)) * top for share in shares], dtype=dtype)
    counts, edges = pa.histogram(x, 4)
    assert counts.tolist() == [1, 2, 1, 3]
    assert_allclose(edges.double().numpy() / top, np.linspace(start, 1, 5), atol=1e-3)
    assert pa.histc(x, 4).tolist() == pa.histc(x, 4, start * top, top).tolist() == [1, 2, 1, 3]


EDGES = [nan, -inf, inf, 0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 0.5, 1e-30, 4e9]
# SciPy takes a step for each unit of their order, so minutes at 4e9.
BY_RECURRENCE = ("eval_", "hyp", "expn", "kn", "yn")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", [name for name in OPERATORS if not name.startswith(BY_RECURRENCE)])
def test_special_ufuncs_give_scipys_values(name, dtype):
    if name == "chdtrc" and not np.isnan(special.chdtrc(1, -1)):
        pytest.skip("this SciPy gives 1 for a negative argument, where later ones give NaN")
    ufunc = getattr(special, name)
    arrays = np.array(list(itertools.product(EDGES, repeat=ufunc.nin)), dtype).T
    with np.errstate(all="ignore"):
        expected = np.array(ufunc(*arrays))
    found = ufunc(*(pa.tensor(each, requires_grad=True) for each in arrays))
    found = (pa.stack(found) if ufunc.nout > 1 else found).detach().numpy()
    info = np.finfo(dtype)
    assert found.dtype == expected.dtype
    assert_allclose(found, expected, 100 * info.eps, info.tiny)


SATURATING = pytest.mark.parametrize("function", [pa.tanh, pa.sigmoid])
TAILS = [0.5, 30.0]


@SATURATING
def test_the_slope_of_a_tail_is_the_same_by_every_route(function):
    x = leaf(TAILS)
    expected = func.jacfwd(function)(x).diagonal().tolist()
    assert expected[1] > 0

    def overwritten(x):
        operand = x.clone()
        result = function(operand)
        operand.zero_()
        return result

    routes = [
        function,
        overwritten,
        func.vmap(function),
        lambda x: getattr(x.clone(), f"{function.__name__}_")(),
        lambda x: checkpoint(function, x, use_reentrant=False),
    ]
    for route in routes:
        assert slope(route, x).tolist() == expected
        assert slope(route, x, create_graph=True).tolist() == expected
    for route in routes[:4]:
        assert func.grad(lambda x, route=route: route(x).sum())(x).tolist() == expected
    assert func.vmap(func.grad(function))(x).tolist() == expected


@SATURATING
@pytest.mark.parametrize("capture", [lambda f, x: pa.compile(f), pa.jit.trace])
def test_a_recording_of_moderate_values_has_the_slope_of_a_tail(function, capture):
    captured = capture(lambda x: function(x * 2), leaf([0.1, 0.2]))
    slope(captured, leaf([0.1, 0.2]))
    assert_array_equal(slope(captured, leaf(TAILS)), slope(lambda x: function(x * 2), leaf(TAILS)))


@SATURATING
@pytest.mark.parametrize("size", [2, 100_000])
def test_the_operand_may_be_overwritten_while_observed(function, size):
    def program(x):
        operand = x * 2
        result = function(operand)
        operand.zero_()
        return result

    x = leaf(np.linspace(0, 1, size))
    expected = slope(program, x)
    with pa.autograd.profiler.profile():
        assert_array_equal(slope(program, x), expected)
    compiled = pa.compile(program)
    for _ in range(3):
        assert_array_equal(slope(compiled, x), expected)


@SATURATING
@pytest.mark.parametrize("size", [2, 100_000])
def test_what_a_compiled_function_takes_or_returns_may_be_overwritten(function, size):
    def program(x):
        doubled = x * 2
        return function(x) + function(doubled), doubled

    x = leaf(np.linspace(0, 30, size))
    expected = slope(lambda x: program(x)[0], x)
    compiled = pa.compile(program)
    for _ in range(5):
        argument = x.clone()
        total, doubled = compiled(argument)
        argument.detach().zero_()
        doubled.detach().zero_()
        (found,) = pa.autograd.grad(total.sum(), x)
        assert_allclose(found, expected, 0, 1e-14)  # the call that records has only the results
    assert_allclose(found, expected, 1e-14)


@SATURATING
def test_an_unseen_change_to_an_observed_operand_does_no_harm(function):
    x = leaf(TAILS)
    expected = slope(function, x)
    with pa.autograd.profiler.profile():
        total = function(x).sum()
    x.data.zero_()
    assert_allclose(pa.autograd.grad(total, x)[0], expected, 0, 1e-15)


@SATURATING
def test_moderate_values_save_only_the_result(function):
    packed = []
    with pa.autograd.graph.saved_tensors_hooks(lambda x: packed.append(x) or x, lambda x: x):
        function(leaf([0.5, -2.0]))
    assert len(packed) == 1
