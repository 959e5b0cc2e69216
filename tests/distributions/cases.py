"""A distribution of each class, as a function of the package and of float64 parameters."""

import numpy as np

REAL, OTHER = [0.3, -1.2, 2.0], [-0.4, 0.1, 0.9]
POSITIVE, SHAPE, LARGE = [0.7, 1.3, 2.5], [0.6, 1.7, 5.5], [9.5, 12.0, 30.0]
PROBS, ROWS = [0.2, 0.55, 0.9], [[0.2, 0.5, 0.3], [1.5, 0.7, 2.8]]
ROOT = [[1.2, 0.0, 0.0], [0.4, 0.8, 0.0], [-0.3, 0.5, 1.5]]
ROOTS = [ROOT, (np.array(ROOT) ** 2).tolist()]


def plain(name, *fixed, keywords=()):
    def build(module, *tensors):
        split = len(tensors) - len(keywords)
        named = dict(zip(keywords, tensors[split:], strict=True))
        return getattr(module, name)(*fixed, *tensors[:split], **named)

    return build


def of_root(name, keyword):
    def build(module, first, root):
        matrix = root.tril() if keyword == "scale_tril" else root @ root.mT
        return getattr(module, name)(first, **{keyword: matrix})

    return build


def mixture(module, weights, loc, scale):
    return module.MixtureSameFamily(module.Categorical(weights), module.Normal(loc, scale))


def vector_mixture(module, weights, loc):
    components = module.Independent(module.Normal(loc, 0.5), 1)
    return module.MixtureSameFamily(module.Categorical(weights), components)


def transformed(module, loc, shift):
    steps = [module.ExpTransform(), module.AffineTransform(shift, -2.0), module.SigmoidTransform()]
    return module.TransformedDistribution(module.Normal(loc, 0.3), steps)


LOGITS = {"keywords": ["logits"]}
# By class, with a variant after a hyphen.
CASES = {
    name: (plain(name), *parameters)
    for name, *parameters in [
        ("Bernoulli", PROBS),
        ("Beta", SHAPE, POSITIVE),
        ("Categorical", ROWS),
        ("Cauchy", REAL, POSITIVE),
        ("Chi2", SHAPE),
        ("ContinuousBernoulli", PROBS),
        ("Dirichlet", ROWS),
        ("Exponential", POSITIVE),
        ("FisherSnedecor", SHAPE, LARGE),
        ("Gamma", SHAPE, POSITIVE),
        ("GeneralizedPareto", REAL, POSITIVE, [-0.3, 0.01, 0.1]),
        ("Geometric", PROBS),
        ("Gumbel", REAL, POSITIVE),
        ("HalfCauchy", POSITIVE),
        ("HalfNormal", POSITIVE),
        ("InverseGamma", LARGE, POSITIVE),
        ("Kumaraswamy", SHAPE, POSITIVE),
        ("Laplace", REAL, POSITIVE),
        ("LogNormal", REAL, PROBS),
        ("LogisticNormal", ROWS, POSITIVE),
        ("LowRankMultivariateNormal", ROWS, [[0.5, 0.1], [-0.7, 0.3], [0.2, 1.1]], POSITIVE),
        ("NegativeBinomial", SHAPE, PROBS),
        ("Normal", REAL, POSITIVE),
        ("OneHotCategorical", ROWS),
        ("OneHotCategoricalStraightThrough", ROWS),
        ("Pareto", POSITIVE, LARGE),
        ("Poisson", SHAPE),
        ("RelaxedBernoulli", 0.8, PROBS),
        ("RelaxedOneHotCategorical", 0.8, ROWS),
        ("StudentT", LARGE, REAL, POSITIVE),
        ("Uniform", OTHER, [0.5, 1.5, 4.0]),
        ("VonMises", REAL, [0.3, 4.0, 60.0]),
        ("Weibull", POSITIVE, [1.1, 1.7, 5.5]),
    ]
} | {
    "Bernoulli-logits": (plain("Bernoulli", **LOGITS), REAL),
    "Binomial": (plain("Binomial", 7), PROBS),
    "Binomial-logits": (plain("Binomial", 12, **LOGITS), REAL),
    "Categorical-logits": (plain("Categorical", **LOGITS), REAL),
    "ContinuousBernoulli-logits": (plain("ContinuousBernoulli", **LOGITS), [-9.0, 0.4, 6.0]),
    "Geometric-logits": (plain("Geometric", **LOGITS), REAL),
    "Independent": (lambda d, a, b: d.Independent(d.Normal(a, b), 1), ROWS, POSITIVE),
    "LKJCholesky": (plain("LKJCholesky", 4), POSITIVE),
    "MixtureSameFamily": (mixture, ROWS, [REAL, OTHER], POSITIVE),
    "MixtureSameFamily-vectors": (vector_mixture, [0.3, 0.7], ROWS),
    "Multinomial": (plain("Multinomial", 6), ROWS),
    "Multinomial-logits": (plain("Multinomial", 3, **LOGITS), REAL),
    "MultivariateNormal": (of_root("MultivariateNormal", "covariance_matrix"), ROWS, ROOT),
    "MultivariateNormal-precision": (of_root("MultivariateNormal", "precision_matrix"), REAL, ROOT),
    "MultivariateNormal-factors": (of_root("MultivariateNormal", "scale_tril"), REAL, ROOTS),
    "NegativeBinomial-logits": (plain("NegativeBinomial", **LOGITS), SHAPE, OTHER),
    "Normal-scalar": (plain("Normal"), 0.4, 1.5),
    "RelaxedBernoulli-logits": (plain("RelaxedBernoulli", **LOGITS), 1.5, REAL),
    "TransformedDistribution": (transformed, OTHER, REAL),
    "Uniform-unit": (plain("Uniform"), [0.1, 0.2, 0.6], [0.5, 0.9, 0.7]),
    "Wishart": (of_root("Wishart", "covariance_matrix"), LARGE, ROOT),
    "Wishart-precision": (of_root("Wishart", "precision_matrix"), 6.5, ROOTS),
}


def make(library, name, factor=1.0, dtype="float64"):
    """The distribution and the leaves that it depends on. `factor` gives another of its kind."""
    build, *parameters = CASES[name]
    dtype = getattr(library, dtype)
    leaves = [(library.tensor(x, dtype=dtype) * factor).requires_grad_() for x in parameters]
    return build(library.distributions, *leaves), leaves


def _affine(library, event_dim=0):
    scale = library.tensor([2.0, -0.5, 3.0], dtype=library.float64)
    return library.distributions.AffineTransform(1.0, scale, event_dim)


def _named(name):
    return lambda library, d: getattr(d, f"{name}Transform")()


# Each takes the library and its package, and is applied to values of shape (2, 3, 3).
TRANSFORMS = {
    name: _named(name)
    for name in """Abs CorrCholesky Exp LowerCholesky PositiveDefinite Sigmoid Softmax Softplus
    StickBreaking Tanh""".split()
} | {
    "Affine": lambda library, d: _affine(library),
    "Affine-events": lambda library, d: _affine(library, 2),
    "Affine-numbers": lambda library, d: d.AffineTransform(0.5, -3),
    "Cat": lambda library, d: d.CatTransform([d.ExpTransform(), d.TanhTransform()], -1, [2, 1]),
    "Compose": lambda library, d: d.ComposeTransform(
        [_affine(library), d.StickBreakingTransform(), d.ExpTransform().inv]
    ),
    "Compose-empty": lambda library, d: d.identity_transform,
    "CumulativeDistribution": lambda library, d: d.CumulativeDistributionTransform(
        d.Normal(library.tensor(0.2, dtype=library.float64), 1.5)
    ),
    "Exp-inverse": lambda library, d: d.ExpTransform().inv,
    "Independent": lambda library, d: d.IndependentTransform(d.SigmoidTransform(), 2),
    "Power": lambda library, d: d.PowerTransform(library.tensor(-1.5, dtype=library.float64)),
    "Reshape": lambda library, d: d.ReshapeTransform((3, 3), (9,)),
    "Stack": lambda library, d: d.StackTransform([d.ExpTransform(), _affine(library)], 0),
}
