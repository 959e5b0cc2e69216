"""Probability distributions, with the classes and modules of `torch.distributions`."""

from pyautograd.distributions.bernoulli import Bernoulli
from pyautograd.distributions.beta import Beta
from pyautograd.distributions.binomial import Binomial
from pyautograd.distributions.categorical import Categorical
from pyautograd.distributions.cauchy import Cauchy
from pyautograd.distributions.chi2 import Chi2
from pyautograd.distributions.constraint_registry import biject_to, transform_to
from pyautograd.distributions.continuous_bernoulli import ContinuousBernoulli
from pyautograd.distributions.dirichlet import Dirichlet
from pyautograd.distributions.distribution import Distribution
from pyautograd.distributions.exp_family import ExponentialFamily
from pyautograd.distributions.exponential import Exponential
from pyautograd.distributions.fishersnedecor import FisherSnedecor
from pyautograd.distributions.gamma import Gamma
from pyautograd.distributions.generalized_pareto import GeneralizedPareto
from pyautograd.distributions.geometric import Geometric
from pyautograd.distributions.gumbel import Gumbel
from pyautograd.distributions.half_cauchy import HalfCauchy
from pyautograd.distributions.half_normal import HalfNormal
from pyautograd.distributions.independent import Independent
from pyautograd.distributions.inverse_gamma import InverseGamma
from pyautograd.distributions.kl import kl_divergence, register_kl
from pyautograd.distributions.kumaraswamy import Kumaraswamy
from pyautograd.distributions.laplace import Laplace
from pyautograd.distributions.lkj_cholesky import LKJCholesky
from pyautograd.distributions.log_normal import LogNormal
from pyautograd.distributions.logistic_normal import LogisticNormal
from pyautograd.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from pyautograd.distributions.mixture_same_family import MixtureSameFamily
from pyautograd.distributions.multinomial import Multinomial
from pyautograd.distributions.multivariate_normal import MultivariateNormal
from pyautograd.distributions.negative_binomial import NegativeBinomial
from pyautograd.distributions.normal import Normal
from pyautograd.distributions.one_hot_categorical import (
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
)
from pyautograd.distributions.pareto import Pareto
from pyautograd.distributions.poisson import Poisson
from pyautograd.distributions.relaxed_bernoulli import RelaxedBernoulli
from pyautograd.distributions.relaxed_categorical import RelaxedOneHotCategorical
from pyautograd.distributions.studentT import StudentT
from pyautograd.distributions.transformed_distribution import TransformedDistribution
from pyautograd.distributions.transforms import (
    AbsTransform,
    AffineTransform,
    CatTransform,
    ComposeTransform,
    CorrCholeskyTransform,
    CumulativeDistributionTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    PositiveDefiniteTransform,
    PowerTransform,
    ReshapeTransform,
    SigmoidTransform,
    SoftmaxTransform,
    SoftplusTransform,
    StackTransform,
    StickBreakingTransform,
    TanhTransform,
    Transform,
    identity_transform,
)
from pyautograd.distributions.uniform import Uniform
from pyautograd.distributions.von_mises import VonMises
from pyautograd.distributions.weibull import Weibull
from pyautograd.distributions.wishart import Wishart

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Binomial",
    "CatTransform",
    "Categorical",
    "Cauchy",
    "Chi2",
    "ComposeTransform",
    "ContinuousBernoulli",
    "CorrCholeskyTransform",
    "CumulativeDistributionTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "ExponentialFamily",
    "FisherSnedecor",
    "Gamma",
    "GeneralizedPareto",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "Independent",
    "IndependentTransform",
    "InverseGamma",
    "Kumaraswamy",
    "LKJCholesky",
    "Laplace",
    "LogNormal",
    "LogisticNormal",
    "LowRankMultivariateNormal",
    "LowerCholeskyTransform",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Pareto",
    "Poisson",
    "PositiveDefiniteTransform",
    "PowerTransform",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "VonMises",
    "Weibull",
    "Wishart",
    "biject_to",
    "identity_transform",
    "kl_divergence",
    "register_kl",
    "transform_to",
]
