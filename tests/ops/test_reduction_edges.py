"""Reductions and losses against mpmath, over the range of each dtype, and at zero and -inf."""

import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyautograd
from pyautograd import autograd, func, linalg, tensor
from pyautograd.nn import functional as F

INF = math.inf


def c(values):
    return tensor(values, dtype=pyautograd.float64)


def slope(function, x):
    x = x.detach().requires_grad_()
    return autograd.grad(function(x), x)[0]


SLOPES = [slope, lambda f, x: func.grad(f)(x), lambda f, x: func.jacfwd(f)(x)]
HESSIANS = [
    autograd.functional.hessian,
    lambda f, x: func.hessian(f)(x),
    lambda f, x: func.jacrev(func.jacfwd(f))(x),
    lambda f, x: func.jacfwd(func.jacfwd(f))(x),
]


def norm(x, p):
    return mp.fsum(abs(v) ** p for v in x) ** (1 / mp.mpf(p))


def mean(x):
    return mp.fsum(x) / len(x)


def var(x, lost=1):
    return mp.fsum((v - mean(x)) ** 2 for v in x) / (len(x) - lost)


def lse(x):
    return mp.log(mp.fsum(map(mp.exp, x)))


def softplus(v):
    return mp.log1p(mp.exp(v))


def layer_norm(x, eps):
    return (x[0] - mean(x)) / mp.sqrt(var(x, 0) + eps)


SCALED = {
    **{
        f"norm({p})": (lambda x, p=p: x.norm(p), lambda x, p=p: norm(x, p))
        for p in (2, 3, 4, 20, 1.5, 0.5, -1, -2.5)
    },
    "cdist": (lambda x: pyautograd.cdist(x[None], 0 * x[None], 3)[0, 0], lambda x: norm(x, 3)),
    "var": (pyautograd.var, var),
    "std": (pyautograd.std, lambda x: mp.sqrt(var(x))),
    "normalize": (lambda x: F.normalize(x, 2, 0, 0)[0], lambda x: x[0] / norm(x, 2)),
    "layer_norm": (lambda x: F.layer_norm(x, [3])[0], lambda x: layer_norm(x, mp.mpf(1e-5))),
    "layer_norm(eps=0)": (lambda x: F.layer_norm(x, [3], eps=0)[0], lambda x: layer_norm(x, 0)),
}
SOFT = [0.25, 0.0, 0.75]
LOGITS = {
    "logsumexp": (lambda x: x.logsumexp(0), lse),
    "logcumsumexp": (lambda x: x.logcumsumexp(0)[-1], lse),
    "softmax": (lambda x: x.softmax(0)[0], lambda x: mp.exp(x[0] - lse(x))),
    "log_softmax": (lambda x: x.log_softmax(0)[0], lambda x: x[0] - lse(x)),
    "cross_entropy": (lambda x: F.cross_entropy(x, tensor(0)), lambda x: lse(x) - x[0]),
    "soft cross_entropy": (
        lambda x: F.cross_entropy(x, x.new_tensor(SOFT)),
        lambda x: lse(x) - mp.fdot(x, SOFT),
    ),
    "kl_div": (
        lambda x: F.kl_div(x.log_softmax(0), x.new_tensor(SOFT), reduction="sum"),
        lambda x: lse(x) - mp.fdot(x, SOFT) + mp.fsum(p * mp.log(p) for p in SOFT if p),
    ),
    "bce_with_logits": (
        lambda x: F.binary_cross_entropy_with_logits(x, x.new_tensor([1, 0, 0])),
        lambda x: mean([softplus(-x[0]), softplus(x[1]), softplus(x[2])]),
    ),
}


def check_against_mpmath(function, exact, point, unit, curvature=True):
    """Compare each order whose true values the dtype can hold, relative to the largest."""
    info, x, axes = np.finfo(point.dtype), tensor(point), np.eye(len(point), dtype=int)

    def derivative(orders):
        def moved(*steps):
            return exact([mp.mpf(float(v)) + s * unit for v, s in zip(point, steps, strict=True)])

        return mp.diff(moved, [0] * len(point), orders.tolist()) / mp.mpf(unit) ** int(sum(orders))

    def compare(ways, expected):
        size = max(map(abs, expected))
        if float(info.tiny) / float(info.eps) < size < float(info.max) / 16:
            for way in ways:
                found = way(function, x).double().numpy().ravel()
                errors = [
                    float((mp.mpf(a) - b) / size) for a, b in zip(found, expected, strict=True)
                ]
                assert_allclose(errors, 0, atol=300 * float(info.eps), err_msg=f"at {point}")

    with mp.workdps(60):
        compare([lambda f, x: f(x)], [derivative(0 * axes[0])])
        compare(SLOPES, [derivative(axis) for axis in axes])
        if curvature:
            compare(HESSIANS[:2], [derivative(a + b) for a in axes for b in axes])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", SCALED)
def test_reductions_at_every_scale(name, dtype):
    rng = np.random.default_rng(0)
    for share in (-0.95, -0.6, -0.3, 0, 0.3, 0.6, 0.95):
        unit = 2.0 ** int(share * np.finfo(dtype).maxexp)
        point = (np.array([1, -1.5, 0.5]) + rng.uniform(-0.2, 0.2, 3)) * unit
        # Far below sqrt(eps), layer_norm is linear to more digits than the reference has.
        curvature = name != "layer_norm" or share >= 0
        check_against_mpmath(*SCALED[name], point.astype(dtype), unit, curvature)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", LOGITS)
def test_logits_in_the_tails(name, dtype):
    for point in ([0.5, -1, 2], [50, -45, -48], [0, -40, -42], [-30, 20, 0], [1e-30, 0, -1e-30]):
        check_against_mpmath(*LOGITS[name], np.array(point, dtype), 1)


def test_values_whose_steps_leave_the_range():
    assert_allclose(tensor([0.001, 0.004]).norm(20).item(), 0.004, rtol=1e-6)
    assert_allclose(tensor([100.0, 400.0]).norm(20).item(), 400, rtol=1e-6)
    assert_allclose(c([1.5e308, 1.7e308]).mean().item(), 1.6e308)
    assert_allclose(c([1.5e308, 1.7e308]).std().item(), 2e307 / math.sqrt(2))
    assert_allclose(tensor([1e30, 1e30, 1e-30, 1e-30]).prod().item(), 1, rtol=1e-6)
    rows = c([[3e-200, 4e-200], [3, 4], [0, 0], [3e200, 4e200], [INF, 1]])
    assert_allclose(rows.norm(dim=1).numpy(), [5e-200, 5, 0, 5e200, INF])
    assert_allclose(rows.T.contiguous().norm(dim=0).numpy(), [5e-200, 5, 0, 5e200, INF])
    assert_allclose(slope(pyautograd.norm, tensor([3e38, 3e38])).numpy(), 0.5**0.5, rtol=1e-6)
    assert_allclose(pyautograd.corrcoef(c([[1, 2, 3], [3, 1, 2]]) * 1e200)[0, 1].item(), -0.5)
    assert_array_equal(F.layer_norm(c([1e308] * 3), [3]).numpy(), 0)


def test_slopes_and_losses_whose_steps_leave_the_range():
    found = slope(lambda x: x.cumprod(0)[1], tensor([1e30, 1e-30, 1e30, 1e30, 1e30]))
    assert_allclose(found.numpy(), [1e-30, 1e30, 0, 0, 0], rtol=1e-6)
    assert_allclose(linalg.det(c([1e200, 1e200, 1e-200, 1e-200]).diag()).item(), 1)
    found = slope(lambda A: linalg.pinv(A)[0, 0], pyautograd.eye(3, 2) * 1e-18)
    assert_allclose(found.numpy() / 1e36, [[-1, 0], [0, 0], [0, 0]], atol=1e-6)
    x = tensor([320.0, 0, 0, 0]).half()
    assert F.mse_loss(x, 0 * x).item() == 25600


@pytest.mark.parametrize("way", SLOPES)
def test_the_slope_of_a_spread_far_from_zero(way):
    x = tensor([0.0, 1, 1]) + 1e7
    assert_allclose(way(pyautograd.var, x).numpy(), [-2 / 3, 1 / 3, 1 / 3], rtol=1e-6)
    assert_allclose(way(pyautograd.std, x).numpy(), np.array([-2, 1, 1]) / 12**0.5, rtol=1e-6)


def test_a_certain_and_right_prediction():
    def loss(x):
        return F.binary_cross_entropy(x, c([0, 0, 1]), reduction="sum")

    x = c([0, 1e-300, 1])
    assert slope(loss, x).tolist() == [0, 1, 0]
    assert_array_equal(autograd.functional.hessian(loss, x).numpy(), np.eye(3))


KINKED = {
    **{f"norm({p})": lambda x, p=p: x.norm(p) for p in (2, 1, 1.5, 3, INF)},
    "std": pyautograd.std,
    "cdist": lambda x: pyautograd.cdist(x[None, :2], x[None, 2:])[0, 0],
    "complex": lambda x: pyautograd.complex(x[:2], x[2:]).norm(),
    **{
        f"matrix_norm({p})": lambda x, p=p: linalg.matrix_norm(x.view(2, 2), p)
        for p in ("fro", 1, INF)
    },
}


@pytest.mark.parametrize("name", KINKED)
def test_a_norm_at_zero_has_zero_slope_and_no_curvature(name):
    length, zero, ones = KINKED[name], c([0.0] * 4), c([1, 2, 3, 4])
    for way in SLOPES:
        assert_array_equal(way(length, zero).numpy(), 0)
    assert autograd.functional.jvp(length, zero, ones)[1] == 0
    for way in HESSIANS:
        H = way(lambda x: length(x) ** 2, zero)
        # The largest sum of a matrix is made of one norm for each row or column.
        assert (H.diagonal() if name.endswith(("x_norm(1)", "x_norm(inf)")) else H).isnan().all()
    assert autograd.functional.hvp(lambda x: length(x) ** 2, zero, ones)[1].isnan().all()


@pytest.mark.parametrize("hessian", HESSIANS)
def test_a_kink_that_is_never_left_does_no_harm(hessian):
    x = c([[0, 1], [2, 5], [3, 3]])
    found = hessian(lambda x: (pyautograd.cdist(x, x) ** 2).sum(), x)
    expected = hessian(lambda x: ((x[:, None] - x) ** 2).sum(), x)
    assert_allclose(found.numpy(), expected.numpy(), atol=1e-12)


@pytest.mark.parametrize("hessian", HESSIANS[:2])
def test_a_zero_vector_that_is_not_measured_does_no_harm(hessian):
    x = c([[0, 0], [3, 4]])
    assert_array_equal(hessian(lambda x: x.norm(dim=1)[1], x)[0].numpy(), 0)
    assert_array_equal(hessian(lambda x: F.normalize(x).sum(), x)[0].numpy(), 0)


def test_the_curvature_by_an_element_that_is_zero():
    assert_allclose(HESSIANS[0](lambda x: x.norm(3), c([0, 2])).numpy(), 0, atol=1e-15)
    assert HESSIANS[0](lambda x: x.norm(1.5), c([0, 2])).isnan().tolist() == [[1, 0], [0, 0]]


@pytest.mark.parametrize("way", SLOPES + HESSIANS)
def test_an_unreachable_state_changes_nothing(way):
    transitions = c([[-0.5, -1, -INF], [-2, -0.1, -INF], [-1, -1, -1]])

    def likelihood(emissions, states):
        alpha = c([-1, -0.5, -INF])[:states]
        for row in emissions:
            alpha = (alpha[:, None] + transitions[:states, :states]).logsumexp(0) + row[:states]
        return alpha.flip(0).logcumsumexp(0)[-1]

    x = c([[0.1, 0.7, 0.3], [0.5, -0.2, 0.9]])
    found, expected = (way(lambda x, n=n: likelihood(x, n), x).numpy() for n in (3, 2))
    assert_allclose(found, expected, atol=1e-14, equal_nan=False)


@pytest.mark.parametrize("way", SLOPES + HESSIANS[:2])
@pytest.mark.parametrize("function", [pyautograd.softmax, pyautograd.log_softmax])
def test_an_ignored_row_of_minus_infinity(function, way):
    x = c([[-INF, -INF, -INF], [1, -INF, 2]])
    found = way(lambda x: function(x, 1)[1, 0], x)
    expected = way(lambda x: function(x[1, ::2], 0)[0], x)
    assert_allclose(found.numpy(), expected.numpy(), atol=1e-15, equal_nan=False)


WEIGHT = c([1, 0, 2])
IMPOSSIBLE = {
    "soft": lambda x: F.cross_entropy(x, c(SOFT)),
    "weighted soft": lambda x: F.cross_entropy(x, c([0.2, 0.3, 0.5]), WEIGHT),
    "smoothed": lambda x: F.cross_entropy(x, tensor(0), WEIGHT, label_smoothing=0.1),
    "nll": lambda x: F.nll_loss(x.expand(2, 3), tensor([0, 1]), WEIGHT),
    "kl": lambda x: F.kl_div(x.log_softmax(0), c(SOFT), reduction="sum"),
    "log kl": lambda x: F.kl_div(x, c(SOFT).log(), reduction="sum", log_target=True),
    "bce": lambda x: F.binary_cross_entropy_with_logits(x, c(SOFT)),
    "weighted bce": lambda x: F.binary_cross_entropy_with_logits(x, c([1, 1, 0]), WEIGHT),
    "pos_weight": lambda x: F.binary_cross_entropy_with_logits(x, c(SOFT), pos_weight=c(2.0)),
}


@pytest.mark.parametrize("name", IMPOSSIBLE)
def test_a_class_of_probability_zero_adds_nothing(name):
    for way in [lambda f, x: f(x), *SLOPES, *HESSIANS]:
        found, limit = (way(IMPOSSIBLE[name], c([1, low, 2])).numpy() for low in (-INF, -1e4))
        assert_allclose(found, limit, atol=1e-15, equal_nan=False)


@pytest.mark.parametrize("name", ["norm(2)", "norm(3)", "std"])
def test_a_compiled_norm_keeps_its_kink(name):
    curvature = pyautograd.compile(func.hessian(lambda x: KINKED[name](x) ** 2))
    for _ in range(3):
        assert curvature(c([1, 2, 4])).isfinite().all()
    assert curvature(c([0, 0, 0])).isnan().all()


def test_a_histogram_of_nothing_spans_the_unit_interval():
    assert pyautograd.histogram(pyautograd.zeros(0), 2).bin_edges.tolist() == [0, 0.5, 1]


def test_max_pooling_orders_unsigned_integers_beyond_int64():
    values = np.array([[[1, 2**63 + 1, 5, 3], [0, 2, 2**64 - 1, 2**63]]], np.uint64)
    x = pyautograd.from_numpy(values.copy())
    assert F.max_pool2d(x, 2).tolist() == [[[2**63 + 1, 2**64 - 1]]]
    assert F.max_pool1d(x, 2).tolist() == [[[2**63 + 1, 5], [2, 2**64 - 1]]]
    assert_array_equal(x.numpy(), values)
