"""Densities, divergences, transforms and validation, against the mathematics."""

import copy
import math
import pickle

import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pyautograd as torch
from pyautograd import distributions as dist
from pyautograd import func
from pyautograd.distributions import constraints, kl_divergence, register_kl
from pyautograd.distributions.utils import lazy_property
from pyautograd.testing import assert_close
from tests.distributions.cases import CASES, TRANSFORMS, make
from tests.distributions.test_sampling import assert_mean, defined, double


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", CASES)
def test_log_prob_has_two_derivatives(name):
    distribution, leaves = make(torch, name)
    value = distribution.sample((2,))

    def log_prob(*parameters):
        return CASES[name][0](dist, *parameters).log_prob(value)

    assert torch.autograd.gradcheck(log_prob, leaves, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(log_prob, leaves, fast_mode=True)


@pytest.mark.parametrize("name", CASES)
def test_copies_and_expansions_have_the_same_density(name):
    build, *parameters = CASES[name]
    distribution = build(dist, *map(double, parameters))
    value = distribution.sample()
    expected = distribution.log_prob(value)
    assert repr(distribution).startswith(type(distribution).__name__)
    for other in (copy.deepcopy(distribution), pickle.loads(pickle.dumps(distribution))):
        assert_close(other.log_prob(value), expected)
    expanded = distribution.expand((2, *distribution.batch_shape))
    assert type(expanded) is type(distribution)
    assert_close(expanded.log_prob(value), expected.expand(expanded.batch_shape))


def having(member, *arguments):
    def has(name):
        found = getattr(make(torch, name)[0], member)
        return defined(lambda: found(*arguments)) is not None

    return [name for name in CASES if has(name)]


@pytest.mark.parametrize("name", having("icdf", double(0.5)))
def test_the_density_is_the_slope_of_the_inverse_of_icdf(name):
    distribution, mass = make(torch, name)[0], double([[0.02], [0.5], [0.9]])
    x = distribution.icdf(mass).detach()
    found, slope = func.jvp(distribution.cdf, (x,), (torch.ones_like(x),))
    assert_close(found, mass.expand_as(found))
    assert_close(slope.log(), distribution.log_prob(x))


def test_the_cdf_of_a_gamma_distribution():
    x = double([0.1, 1.0, 4.0])
    assert_allclose(dist.Gamma(double(2.5), 3.0).cdf(x), stats.gamma.cdf(x, 2.5, scale=1 / 3))
    assert_allclose(dist.InverseGamma(double(2.5), 3.0).cdf(x), stats.invgamma.cdf(x, 2.5, scale=3))


@pytest.mark.parametrize("kind", [dist.Beta, dist.Kumaraswamy, dist.Weibull])
def test_the_density_is_flat_at_the_mode(kind):
    distribution = kind(double([1.5, 4.0]), double([3.0, 1.2]))
    slope = func.grad(lambda x: distribution.log_prob(x).sum())(distribution.mode)
    assert_close(slope, torch.zeros_like(slope))


def test_a_sparse_dirichlet_has_its_mode_in_the_heaviest_corner():
    assert dist.Dirichlet(double([0.2, 0.5, 0.3])).mode.tolist() == [0, 1, 0]


@pytest.mark.parametrize("name", ["Gumbel", "Kumaraswamy", "Pareto", "Weibull", "LogNormal"])
def test_a_closed_form_is_that_of_the_base_and_transforms(name):
    distribution = make(torch, name)[0]
    general = dist.TransformedDistribution(distribution.base_dist, distribution.transforms)
    value = distribution.sample((5,))
    assert_close(distribution.log_prob(value), general.log_prob(value))


@pytest.mark.parametrize("name", ["Bernoulli", "Exponential", "Gamma", "Normal", "Wishart"])
def test_an_exponential_family_has_the_entropy_of_its_normalizer(name):
    distribution, leaves = make(torch, name)
    found = [dist.ExponentialFamily.entropy(distribution), distribution.entropy()]
    options = {"retain_graph": True, "materialize_grads": True}
    assert_close(*[(x, torch.grad(x.sum(), leaves, **options)) for x in found])


@pytest.mark.parametrize("name", [name for name in CASES if "Categorical" not in name])
def test_a_value_may_be_more_precise_than_the_parameters(name):
    distribution = make(torch, name, dtype="float32")[0]
    distribution._validate_args = False  # Rounding has left it off a simplex.
    value = distribution.sample((2,))
    expected = distribution.log_prob(value)
    assert_close(distribution.log_prob(value.double()).float(), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_shapes_without_memory(name):
    distribution, leaves = make(torch, name)
    leaves = [leaf.detach().to("meta").requires_grad_() for leaf in leaves]
    on_meta = CASES[name][0](dist, *leaves)
    found = on_meta.log_prob((on_meta.rsample if on_meta.has_rsample else on_meta.sample)((2,)))
    assert [x.shape for x in torch.grad(found.sum(), leaves)] == [x.shape for x in leaves]
    assert (found.device.type, found.shape) == ("meta", (2, *distribution.batch_shape))


def test_certain_outcomes_have_finite_densities():
    logits = double([math.inf, -math.inf])
    assert dist.Bernoulli(logits=logits).log_prob(double([1, 0])).tolist() == [0, 0]
    assert dist.Binomial(3, logits=logits).log_prob(double([3, 0])).abs().max() < 1e-14
    masked = dist.Multinomial(2, logits=double([0, -math.inf]))
    assert masked.log_prob(double([2, 0])) == 0 == dist.Categorical(logits=masked.logits).entropy()


def test_a_continuous_bernoulli_is_smooth_through_the_uniform():
    logit = double(0.0).requires_grad_()
    distribution = dist.ContinuousBernoulli(logits=logit)
    assert (distribution.mean.item(), distribution.variance.item()) == (0.5, 1 / 12)
    assert_close(torch.grad(distribution.mean, logit)[0], double(1 / 12))


def known_divergences():
    for first in CASES:
        for second in CASES:
            kinds = tuple(getattr(dist, name.partition("-")[0]) for name in (first, second))
            if kinds in dist.kl._KL_REGISTRY and first != "TransformedDistribution":
                yield first, second
    yield "Wishart", "Wishart-precision"


def test_divergences_are_means_of_log_ratios(monkeypatch):
    monkeypatch.setattr(dist.Distribution, "_validate_args", False)
    compared = 0
    for first, second in known_divergences():
        p, q = make(torch, first)[0], make(torch, second, 0.9)[0]
        if "Wishart" in first:
            q = dist.Wishart(q.df[0], q.covariance_matrix[0])
        if first.startswith("Binomial") and first != second:
            continue
        found, drawn = kl_divergence(p, q), p.sample((3000, 1)).squeeze(1)
        assert found.shape == torch.broadcast_shapes(p.batch_shape, q.batch_shape)
        assert (found > -1e-12).all(), (first, second)
        drawn = drawn.unsqueeze(1) if len(p.batch_shape) < found.ndim else drawn
        finite = found.isfinite()
        if finite.any() and not second.startswith("Gumbel"):  # whose ratio has too long a tail
            assert_mean((p.log_prob(drawn) - q.log_prob(drawn))[:, finite], found[finite])
            compared += 1
    assert compared > 60


def test_a_divergence_is_infinite_only_beyond_the_support():
    inner, outer = dist.Uniform(0.0, 1.0), dist.Uniform(0.0, 2.0)
    assert_close(kl_divergence(inner, outer), torch.tensor(math.log(2)))
    assert kl_divergence(outer, inner) == math.inf == kl_divergence(outer, dist.Beta(2.0, 2.0))
    assert_close(kl_divergence(inner, dist.Beta(1.0, 1.0)), torch.tensor(0.0))
    sure, fair = dist.Categorical(double([1, 0])), dist.Categorical(double([1, 1]))
    assert_close(kl_divergence(sure, fair), double(math.log(2)))
    assert kl_divergence(fair, sure) == math.inf
    assert_close(kl_divergence(dist.Bernoulli(0.0), dist.Bernoulli(logits=200.0)).item(), 200.0)


def test_the_most_specific_rule_is_chosen(monkeypatch):
    monkeypatch.setattr(dist.kl, "_KL_REGISTRY", dict(dist.kl._KL_REGISTRY))

    class Special(dist.Normal):
        pass

    special, plain = Special(0.0, 1.0), dist.Normal(0.0, 1.0)
    assert kl_divergence(special, plain) == 0
    register_kl(Special, dist.Normal)(lambda p, q: "left")
    register_kl(dist.Normal, Special)(lambda p, q: "right")
    assert (kl_divergence(special, plain), kl_divergence(plain, special)) == ("left", "right")
    with pytest.warns(RuntimeWarning, match="Ambiguous"):
        assert kl_divergence(special, special) == "left"
    with pytest.raises(NotImplementedError, match="register_kl"):
        kl_divergence(plain, dist.Cauchy(0.0, 1.0))


@pytest.mark.parametrize(
    "name", [name for name, build in TRANSFORMS.items() if build(torch, dist).bijective]
)
def test_a_bijection_has_its_inverse_and_jacobian(name):
    transform = TRANSFORMS[name](torch, dist)
    x = torch.rand(2, 3, 3, dtype=torch.float64) + 0.5
    y = transform(x)
    assert y.shape == transform.forward_shape(x.shape) and x.shape == transform.inverse_shape(
        y.shape
    )
    assert_close(transform.inv(y), x)
    free = {
        "CorrCholesky": lambda y: dist.utils.tril_matrix_to_vec(y, -1),
        "StickBreaking": lambda y: y[..., :-1],
    }.get(name, lambda y: y)
    if name != "Compose":  # Its last step is of all four coordinates.
        jacobian = func.jacrev(lambda x: free(transform(x)))(x).reshape(18, 18)
        assert_close(transform.log_abs_det_jacobian(x, y).sum(), jacobian.slogdet()[1])


def test_a_cache_gives_back_the_same_tensor():
    transform, x = dist.TanhTransform(cache_size=1), torch.tensor(30.0)
    assert transform.inv(transform(x)) is x and transform.inv.inv is transform
    assert pickle.loads(pickle.dumps(transform.inv)) == transform.inv


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: dist.Normal(0.0, -1.0), "parameter scale"),
        (lambda: dist.Normal(math.nan, 1.0), "parameter loc"),
        (lambda: dist.Normal([0.0], 1.0), "number or a tensor"),
        (lambda: dist.Uniform(1.0, 0.0), "parameter low"),
        (lambda: dist.Bernoulli(), "not both"),
        (lambda: dist.Geometric(0.0), "positive"),
        (lambda: dist.Categorical(torch.tensor([2.0, -1.0])), "Simplex"),
        (lambda: dist.OneHotCategorical(torch.tensor([2.0, -1.0])), "Simplex"),
        (lambda: dist.Categorical(torch.tensor(1.0)), "one dimension"),
        (lambda: dist.MultivariateNormal(torch.zeros(2), torch.ones(2, 2)), "PositiveDefinite"),
        (lambda: dist.MultivariateNormal(torch.zeros(3), torch.eye(2)), "shape"),
        (lambda: dist.MultivariateNormal(torch.zeros(2)), "exactly one"),
        (lambda: dist.Wishart(0.5, torch.eye(2)), "df"),
        (lambda: dist.Independent(dist.Normal(0.0, 1.0), 1), "reinterpret"),
        (lambda: dist.Poisson(1.0).log_prob(torch.tensor(0.5)), "within the support"),
        (lambda: dist.Normal(0.0, 1.0).log_prob(0.5), "Tensor"),
        (lambda: dist.Normal(torch.zeros(3), 1.0).log_prob(torch.zeros(2)), "does not fit"),
        (lambda: dist.Dirichlet(torch.ones(3)).log_prob(torch.ones(1)), "does not fit"),
    ],
)
def test_validation(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()


def test_validation_can_be_switched_off(monkeypatch):
    outside = torch.tensor(2.0)
    assert dist.Uniform(0.0, 1.0, validate_args=False).expand((1,)).log_prob(outside) == -math.inf
    monkeypatch.setattr(dist.Distribution, "_validate_args", True)
    dist.Distribution.set_default_validate_args(False)
    assert dist.Uniform(0.0, 1.0).log_prob(outside) == -math.inf


def test_a_compiled_function_validates_each_call():
    compiled = torch.compile(lambda scale: dist.Normal(0.0, scale).log_prob(torch.zeros(())))
    for scale in (1.0, 2.0, 3.0):
        compiled(torch.tensor(scale))
    with pytest.raises(ValueError, match="scale"):
        compiled(torch.tensor(-1.0))


@pytest.mark.parametrize("name", [name for name in CASES if "-" not in name])
def test_only_public_classes_have_constructors(name):
    """See Note [Subclasses]."""
    for base in getattr(dist, name).__mro__[:-1]:
        assert base.__name__ in dist.__all__ or not {"__init__", "expand"} & set(vars(base))


def test_a_subclass_with_its_own_constructor_must_expand_itself():
    class Centred(dist.Normal):
        def __init__(self, scale):
            super().__init__(0.0, scale)

    with pytest.raises(NotImplementedError, match="expand"):
        Centred(1.0).expand((2,))


def test_a_lazy_property_is_computed_once_with_gradients():
    class Scaled(dist.Distribution):
        arg_constraints = {"doubled": constraints.positive}
        doubled = lazy_property(lambda self: 2 * self.leaf)

    distribution = Scaled()
    distribution.leaf = torch.ones((), requires_grad=True)
    with torch.no_grad():
        assert distribution.doubled is distribution.doubled
    assert distribution.doubled.requires_grad


def test_nothing_is_imported_early_or_needs_scipy(run_python):
    program = """
import sys
sys.modules["scipy"] = None
import pyautograd
assert "pyautograd.distributions" not in sys.modules
from tests.distributions.cases import CASES, make
for name in CASES:
    d = make(pyautograd, name)[0]
    d.log_prob(d.rsample() if d.has_rsample else d.sample()).sum().backward()
print("done")
"""
    assert run_python("-c", program).strip() == "done"


@pytest.mark.parametrize(
    ("kind", "even", "extreme"),
    [
        (dist.Bernoulli, 0.0, 30.0),
        (dist.Categorical, [0.0, 0.0], [0.0, -200.0]),
        (dist.OneHotCategorical, [0.0, 0.0], [0.0, -200.0]),
    ],
)
def test_expanding_keeps_a_divergence_from_logits_finite(kind, even, extreme):
    p, q = kind(logits=torch.tensor(even)), kind(logits=torch.tensor(extreme))
    expected = abs(torch.tensor(extreme).sum()) / 2 - math.log(2)
    assert_close(kl_divergence(p, q.expand((2,))), expected.expand(2))


def test_no_parameter_rounds_another_number_to_a_narrower_dtype():
    density = dist.Gamma(torch.tensor(2.0), torch.tensor(1)).log_prob(torch.tensor(1.5))
    assert density.item() == pytest.approx(math.log(1.5) - 1.5)
    assert dist.NegativeBinomial(2.5, logits=torch.tensor(0)).mean.item() == 2.5
    quantile = dist.Normal(torch.zeros((), dtype=torch.float64), 1).icdf(0.999999)
    assert quantile.item() == pytest.approx(stats.norm.ppf(0.999999), rel=1e-9)
