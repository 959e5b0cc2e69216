"""Samples follow their distributions, and `rsample` has the right derivatives in every mode."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import pyautograd as torch
from pyautograd import distributions as dist
from pyautograd import func
from tests.distributions.cases import CASES, make

COUNT = 4000
REPARAMETERIZED = [name for name in CASES if make(torch, name)[0].has_rsample]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def double(values):
    return torch.tensor(values, dtype=torch.float64)


def assert_mean(terms, expected=0.0):
    """Within five standard errors."""
    terms = (terms - expected).detach().double()
    assert (terms.mean(0).abs() <= 5 * terms.std(0) / len(terms) ** 0.5 + 1e-10).all()


@pytest.mark.parametrize("name", CASES)
def test_samples_follow_the_density(name):
    """The score has mean zero under the density, and is correlated with any error in a sampler."""
    build, *parameters = CASES[name]
    distribution, leaves = make(torch, name)
    drawn = distribution.sample((COUNT,))
    assert drawn.shape == (COUNT, *distribution.batch_shape, *distribution.event_shape)
    assert not drawn.requires_grad and distribution.support.check(drawn).all()
    if not name.startswith(("Uniform", "Pareto", "GeneralizedPareto", "Transformed")):
        # The support of those moves with their parameters.
        directions = tuple(torch.randn_like(leaf) for leaf in leaves)
        scores = func.jvp(lambda *x: build(dist, *x).log_prob(drawn), tuple(leaves), directions)[1]
        assert_mean(scores)
    else:
        for column in distribution.cdf(drawn).detach().mT:
            assert stats.kstest(column.numpy(), "uniform").pvalue > 1e-4


def defined(read):
    try:
        value = read()
    except NotImplementedError:
        return None
    return value if value.isfinite().all() else None


@pytest.mark.parametrize("name", CASES)
def test_moments_and_entropy_are_those_of_the_samples(name):
    distribution = make(torch, name)[0]
    distribution = distribution.expand((2, *distribution.batch_shape))
    drawn = distribution.sample((COUNT,))
    if name == "VonMises":
        assert_mean(1 - (drawn - distribution.mean).cos(), distribution.variance)
    elif (mean := defined(lambda: distribution.mean)) is not None:
        assert_mean(drawn, mean)
        assert_mean((drawn - mean).square(), distribution.variance)
    if (entropy := defined(distribution.entropy)) is not None:
        assert_mean(-distribution.log_prob(drawn), entropy)


@pytest.mark.parametrize("name", CASES)
def test_single_precision_and_empty_samples(name):
    distribution = make(torch, name, dtype="float32")[0]
    drawn = distribution.sample((50,))
    assert drawn.dtype in (torch.float32, torch.int64)
    assert distribution.log_prob(drawn).dtype is torch.float32
    assert distribution.log_prob(drawn).isfinite().all()
    assert distribution.sample((0, 2)).shape == (0, 2, *drawn.shape[1:])


@pytest.mark.parametrize("name", [x for x in REPARAMETERIZED if "StraightThrough" not in x])
def test_the_pathwise_derivative_is_unbiased(name):
    build, *_ = CASES[name]
    leaves = tuple(make(torch, name)[1])
    directions = tuple(torch.randn_like(leaf) for leaf in leaves)

    def statistic(*parameters):
        drawn = build(dist, *parameters).rsample((COUNT,))
        return (drawn / 3 + 0.3).atan(), drawn

    value, pathwise, drawn = func.jvp(statistic, leaves, directions, has_aux=True)
    if name.startswith(("Uniform", "Pareto", "GeneralizedPareto", "Transformed")):
        expected = []  # These use the same noise whatever their parameters.
        for step in (1e-6, -1e-6):
            torch.manual_seed(1)
            expected.append(
                statistic(*(x + step * v for x, v in zip(leaves, directions, strict=True)))[0]
            )
        torch.manual_seed(1)
        pathwise = func.jvp(statistic, leaves, directions, has_aux=True)[1]
        torch.testing.assert_close(pathwise, (expected[0] - expected[1]) / 2e-6, atol=1e-6, rtol=0)
        return
    score = func.jvp(lambda *x: build(dist, *x).log_prob(drawn.detach()), leaves, directions)[1]
    score = score.reshape(score.shape + (1,) * (value.ndim - score.ndim))
    assert_mean(pathwise, (value - value.mean(0)) * score)


@pytest.mark.parametrize("name", REPARAMETERIZED)
def test_reverse_mode_is_the_transpose_of_forward_mode(name):
    build, *_ = CASES[name]
    leaves = tuple(make(torch, name)[1])

    def draw(*parameters):
        torch.manual_seed(3)
        return build(dist, *parameters).rsample((2,))

    positions = tuple(range(len(leaves)))
    forward = func.jacfwd(draw, positions, randomness="same")(*leaves)
    torch.testing.assert_close(func.jacrev(draw, positions)(*leaves), forward)


def by_shape(quantile, a):
    return (quantile(a * (1 + 1e-5)) - quantile(a * (1 - 1e-5))) / (2e-5 * a)


@pytest.mark.parametrize("a", [0.05, 0.7, 1.0, 3.0, 40.0, 5e3])
def test_a_gamma_sample_moves_with_its_quantile(a):
    leaf = double([a] * 50).requires_grad_()
    drawn = dist.Gamma(leaf, 1.0).rsample()
    mass = special.gammainc(a, drawn.detach().numpy())
    expected = by_shape(lambda a: special.gammaincinv(a, mass), a)
    assert_allclose(torch.grad(drawn.sum(), leaf)[0].numpy(), expected, rtol=1e-5)


@pytest.mark.parametrize("a", [0.3, 1.0, 2.0, 300.0])
@pytest.mark.parametrize("b", [0.5, 1.0, 4.0, 2e3])
def test_a_beta_sample_moves_with_its_quantile(a, b):
    leaves = [double([x] * 30).requires_grad_() for x in (a, b)]
    drawn = dist.Beta(*leaves).rsample()
    mass = special.betainc(a, b, drawn.detach().numpy())
    by_a, by_b = torch.grad(drawn.sum(), leaves)
    tolerances = {"rtol": 1e-5, "atol": 1e-10}
    assert_allclose(by_a, by_shape(lambda a: special.betaincinv(a, b, mass), a), **tolerances)
    assert_allclose(by_b, by_shape(lambda b: special.betaincinv(a, b, mass), b), **tolerances)


@pytest.mark.parametrize("a", [1e8, 1e12, 1e25])
def test_a_huge_concentration_moves_a_sample_as_it_does_a_normal_one(a):
    leaf = double([a] * 20).requires_grad_()
    drawn = torch._standard_gamma(leaf)
    assert_allclose(torch.grad(drawn.sum(), leaf)[0], (drawn.detach() / a + 1) / 2, rtol=1e-7)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_tiny_concentrations_do_not_underflow_to_the_centre(dtype):
    alpha = torch.tensor([1e-4, 3e-4], dtype=dtype, requires_grad=True)
    drawn = dist.Dirichlet(alpha).rsample((COUNT,))
    assert_mean(drawn, double([0.25, 0.75]))
    assert (drawn.amax(-1) > 0.99).double().mean() > 0.99
    assert dist.Dirichlet(alpha).log_prob(drawn).isfinite().all()
    assert torch.grad(drawn[:, 0].sum(), alpha)[0].isfinite().all()


def test_a_second_derivative_in_the_concentration_is_refused():
    leaf = double(2.0).requires_grad_()
    (slope,) = torch.grad(dist.Gamma(leaf, 1.0).rsample(), leaf, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        torch.grad(slope, leaf)


@pytest.mark.parametrize("name", CASES)
def test_vmap_and_compile(name):
    build, *_ = CASES[name]
    distribution, leaves = make(torch, name)

    def loss(*parameters):
        distribution = build(dist, *parameters)
        drawn = (
            distribution.rsample((20,)) if distribution.has_rsample else distribution.sample((20,))
        )
        return distribution.log_prob(drawn).sum(), drawn

    stacks = [leaf.detach().expand(2, *leaf.shape) for leaf in leaves]
    for randomness in ("same", "different"):
        step = func.vmap(func.grad(loss, has_aux=True), randomness=randomness)
        slopes, drawn = step(*stacks)
        assert slopes.isfinite().all() and distribution.support.check(drawn).all()
        assert torch.equal(drawn[0], drawn[1]) == (randomness == "same")
    with pytest.raises(RuntimeError, match="randomness"):
        func.vmap(loss)(*stacks)

    compiled = torch.compile(loss)
    for seed in range(3):
        found = []
        for function in (loss, compiled):
            torch.manual_seed(seed)
            value, drawn = function(*leaves)
            found.append((value, drawn, torch.grad(value, leaves)))
        torch.testing.assert_close(*found)


def test_examples_of_vmap_are_independent_draws():
    drawn = func.vmap(torch._standard_gamma, randomness="different")(double([2.5] * COUNT))
    assert stats.kstest(drawn.numpy(), stats.gamma(2.5).cdf).pvalue > 1e-4


def test_successive_calls_are_independent_draws():
    drawn = [torch._standard_gamma(double(0.5)).item() for _ in range(1000)]
    assert stats.kstest(drawn, stats.gamma(0.5).cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    "draw",
    [
        lambda generator: torch.poisson(torch.full((9,), 30.0), generator),
        lambda generator: torch.binomial(torch.full((9,), 50.0), torch.tensor(0.4), generator),
        lambda generator: torch._standard_gamma(torch.ones(9), generator),
        lambda generator: torch._sample_dirichlet(torch.ones(9), generator),
    ],
)
def test_a_generator_repeats_its_draws_and_leaves_the_default_alone(draw):
    state = torch.get_rng_state()
    first, again, other = (draw(torch.Generator().manual_seed(seed)) for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert_array_equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("fill", "reference"),
    [
        (lambda x: x.cauchy_(1, 2), stats.cauchy(1, 2)),
        (lambda x: x.log_normal_(0.5, 0.3), stats.lognorm(0.3, scale=np.exp(0.5))),
    ],
)
def test_continuous_fills(fill, reference):
    assert stats.kstest(fill(torch.empty(COUNT)).numpy(), reference.cdf).pvalue > 1e-4


def test_a_geometric_fill_counts_the_success():
    drawn = torch.empty(COUNT).geometric_(0.3)
    assert drawn.min() == 1
    assert_mean(drawn, 1 / 0.3)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: torch.poisson(double([np.nan])), "rates"),
        (lambda: torch.poisson(double([1e30])), "rates"),
        (lambda: torch.binomial(double([2.5]), double([0.5])), "whole"),
        (lambda: torch.binomial(double([2]), double([1.5])), "probabilities"),
        (lambda: torch._standard_gamma(double([-1])), "negative"),
        (lambda: torch._sample_dirichlet(double([1, -0.5])), "negative"),
    ],
)
def test_invalid_parameters_are_refused(draw, message):
    with pytest.raises(RuntimeError, match=message):
        draw()
