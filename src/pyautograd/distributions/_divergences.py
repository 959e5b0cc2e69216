"""The Kullback-Leibler divergences that `kl` starts with."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities import continuous, multivariate
from pyautograd._densities.elementary import LOG_ROOT_2PI, log_beta
from pyautograd._densities.masking import surely
from pyautograd.distributions.bernoulli import Bernoulli
from pyautograd.distributions.beta import Beta
from pyautograd.distributions.binomial import Binomial
from pyautograd.distributions.categorical import Categorical
from pyautograd.distributions.cauchy import Cauchy
from pyautograd.distributions.continuous_bernoulli import ContinuousBernoulli
from pyautograd.distributions.dirichlet import Dirichlet
from pyautograd.distributions.exp_family import ExponentialFamily
from pyautograd.distributions.exponential import Exponential
from pyautograd.distributions.gamma import Gamma
from pyautograd.distributions.geometric import Geometric
from pyautograd.distributions.gumbel import Gumbel
from pyautograd.distributions.half_normal import HalfNormal
from pyautograd.distributions.laplace import Laplace
from pyautograd.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from pyautograd.distributions.multivariate_normal import MultivariateNormal
from pyautograd.distributions.normal import Normal
from pyautograd.distributions.one_hot_categorical import OneHotCategorical
from pyautograd.distributions.pareto import Pareto
from pyautograd.distributions.poisson import Poisson
from pyautograd.distributions.uniform import Uniform
from pyautograd.distributions.utils import euler_constant
from pyautograd.nn.functional._fused import LOG_SIGMOID

Rule = Callable[[Any, Any], Tensor]
RULES: dict[tuple[type, type], Rule] = {}


def _rule(*pairs: tuple[type, type]) -> Callable[[Rule], Rule]:
    def enter(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(pairs, rule))
        return rule

    return enter


def _require_same_events(p: Any, q: Any) -> None:
    if p.event_shape != q.event_shape:
        raise ValueError(
            f"A KL divergence needs one event shape, not {p.event_shape} and {q.event_shape}."
        )


# Between continuous distributions, KL(p, q) = -entropy(p) - E[log q(x)] for x drawn from p. So each
# q says which expectations it needs, and each p which it has.


def _mean_log_between(low: Tensor, high: Tensor) -> Tensor:
    return (pa.xlogy(high, high) - pa.xlogy(low, low)) / (high - low) - 1


def _mean_log(p: Any) -> Tensor:
    """`E[log(x)]`."""
    if isinstance(p, Beta):
        return p.concentration1.digamma() - (p.concentration1 + p.concentration0).digamma()
    if isinstance(p, Gamma):
        return p.concentration.digamma() - p.rate.log()
    if isinstance(p, Exponential):
        return -euler_constant - p.rate.log()
    if isinstance(p, Pareto):
        return p.scale.log() + 1 / p.alpha
    return _mean_log_between(p.low, p.high)


def _mean_log_complement(p: Any) -> Tensor:
    """`E[log(1 - x)]`."""
    if isinstance(p, Beta):
        return p.concentration0.digamma() - (p.concentration1 + p.concentration0).digamma()
    return _mean_log_between(1 - p.high, 1 - p.low)


def _log_mean_decay(p: Any, scale: Tensor) -> Tensor:
    """`log(E[exp(-x / scale)])`."""
    if isinstance(p, (Exponential, Gamma)):
        return -getattr(p, "concentration", 1) * (1 / (scale * p.rate)).log1p()
    if isinstance(p, Gumbel):
        return (1 + p.scale / scale).lgamma() - p.loc / scale
    if isinstance(p, Normal):
        return (p.scale / scale).square() / 2 - p.loc / scale
    width = (p.high - p.low) / scale
    return (-(-width).expm1() / width).log() - p.low / scale


def _mean_distance(p: Any, point: Tensor) -> Tensor:
    """`E[abs(x - point)]`."""
    z = (p.loc - point) / p.scale
    if isinstance(p, Laplace):
        return p.scale * (z.abs() + (-z.abs()).exp())
    return p.scale * (2 * continuous.normal(z).exp() + z * (z * math.sqrt(0.5)).erf())


def _under_normal(p: Any, q: Any) -> Tensor:
    return (
        ((p.mean - q.loc).square() + p.variance) / (-2 * q.variance) - q.scale.log() - LOG_ROOT_2PI
    )


def _under_gamma(p: Any, q: Any) -> Tensor:
    a = q.concentration
    return (a - 1) * _mean_log(p) - q.rate * p.mean + a * q.rate.log() - a.lgamma()


def _under_beta(p: Any, q: Any) -> Tensor:
    a, b = q.concentration1, q.concentration0
    return (a - 1) * _mean_log(p) + (b - 1) * _mean_log_complement(p) - log_beta(a, b)


def _under_gumbel(p: Any, q: Any) -> Tensor:
    tail = (q.loc / q.scale + _log_mean_decay(p, q.scale)).exp()
    return (q.loc - p.mean) / q.scale - tail - q.scale.log()


def _under_pareto(p: Any, q: Any) -> Tensor:
    return q.alpha.log() + q.alpha * q.scale.log() - (q.alpha + 1) * _mean_log(p)


_ON_UNIT: tuple[type, ...] = (Beta, ContinuousBernoulli)
_ON_RAY: tuple[type, ...] = (Exponential, Gamma)
_ON_LINE: tuple[type, ...] = (Gumbel, Laplace, Normal)
_GAUSSIANS: tuple[type, ...] = (MultivariateNormal, LowRankMultivariateNormal)
# For each q: E[log q(x)], and the classes of p for which that is known.
_MEAN_LOG_DENSITIES: dict[type, tuple[Rule, tuple[type, ...]]] = {
    Normal: (_under_normal, (*_ON_UNIT, *_ON_RAY, Gumbel, Laplace, Pareto, Uniform)),
    Laplace: (
        lambda p, q: -_mean_distance(p, q.loc) / q.scale - (2 * q.scale).log(),
        (Laplace, Normal),
    ),
    Gumbel: (_under_gumbel, (*_ON_RAY, Gumbel, Normal, Uniform)),
    Exponential: (
        lambda p, q: q.rate.log() - q.rate * p.mean,
        (*_ON_UNIT, *_ON_RAY, Pareto, Uniform),
    ),
    Gamma: (_under_gamma, (*_ON_RAY, Beta, Pareto, Uniform)),
    Pareto: (_under_pareto, (Pareto, Uniform)),
    Beta: (_under_beta, (Beta, Uniform)),
    ContinuousBernoulli: (
        lambda p, q: p.mean * q.logits - q._log_normalizer(q.logits),
        (*_ON_UNIT, Uniform),
    ),
    Uniform: (lambda p, q: -q.entropy(), (*_ON_UNIT, Uniform)),
}


def _ends(distribution: Any) -> tuple[Any, Any]:
    support = distribution.support
    return getattr(support, "lower_bound", -math.inf), getattr(support, "upper_bound", math.inf)


def _by_cross_entropy(mean_log_density: Rule, p: Any, q: Any) -> Tensor:
    (p_low, p_high), (q_low, q_high) = _ends(p), _ends(q)
    divergence, outside = -p.entropy() - mean_log_density(p, q), (p_low < q_low) | (p_high > q_high)
    if isinstance(p, Pareto):  # Its infinite mean may meet another infinity.
        outside = outside | divergence.isnan() & p.mean.isinf()
    return divergence if outside is False else pa.where(outside, math.inf, divergence)


for _q, (_expectation, _classes) in _MEAN_LOG_DENSITIES.items():
    _rule(*((_p, _q) for _p in _classes))(functools.partial(_by_cross_entropy, _expectation))


@_rule(
    *itertools.product(_ON_LINE, (*_ON_RAY, *_ON_UNIT, Pareto, Uniform)),
    *itertools.product((*_ON_RAY, Pareto), (*_ON_UNIT, Uniform)),
    *itertools.product((*_ON_RAY, *_ON_UNIT), [Pareto]),
    (Poisson, Bernoulli),
    (Poisson, Binomial),
)
def _beyond_the_support(p: Any, q: Any) -> Tensor:
    return p.mean.new_full(pa.broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)


@_rule((Normal, Normal))
def _normals(p: Any, q: Any) -> Tensor:
    ratio = p.scale / q.scale
    return (ratio.square() + ((p.loc - q.loc) / q.scale).square() - 1) * 0.5 - ratio.log()


@_rule((HalfNormal, HalfNormal))
def _half_normals(p: Any, q: Any) -> Tensor:
    return _normals(p.base_dist, q.base_dist)


@_rule((Cauchy, Cauchy))
def _cauchys(p: Any, q: Any) -> Tensor:
    distance = (p.scale - q.scale).square() + (p.loc - q.loc).square()
    return (distance / (4 * p.scale * q.scale)).log1p()


@_rule((Dirichlet, Dirichlet))
def _dirichlets(p: Any, q: Any) -> Tensor:
    a, b = p.concentration, q.concentration
    mean_logs = a.digamma() - a.sum(-1, True).digamma()
    return ((a - b) * mean_logs).sum(-1) + q._log_normalizer(b) - p._log_normalizer(a)


def _relative_entropy(p: Tensor, log_ratio: Tensor, impossible: Tensor) -> Tensor:
    """The terms `p * log(p / q)`. `impossible` says where `q` is zero."""
    absent = p == 0
    terms = p * pa.where(absent | impossible, 0.0, log_ratio)
    return pa.where(impossible & ~absent, math.inf, terms)


def _outcome(d: Any, sign: int) -> tuple[Tensor, Tensor, Tensor]:
    """Of a success (1) or a failure (-1): the probability, its logarithm, and whether it is 0."""
    if vars(d).get("logits") is d._param:  # A finite logit is never certain, though `probs` rounds.
        logits = sign * d.logits
        return logits.sigmoid(), LOG_SIGMOID(logits), logits == -math.inf
    probs = d.probs if sign == 1 else 1 - d.probs
    return probs, pa.where(probs == 0, 1.0, probs).log(), probs == 0


@_rule((Bernoulli, Bernoulli))
def _trial(p: Any, q: Any) -> Tensor:
    def term(sign: int) -> Tensor:
        (probs, log_p, _), (_, log_q, impossible) = _outcome(p, sign), _outcome(q, sign)
        return _relative_entropy(probs, log_p - log_q, impossible)

    return term(1) + term(-1)


@_rule((Geometric, Geometric))
def _geometrics(p: Any, q: Any) -> Tensor:
    return _trial(p, q) / p.probs


@_rule((Binomial, Binomial))
def _binomials(p: Any, q: Any) -> Tensor:
    if not surely(p.total_count >= q.total_count):
        raise NotImplementedError(
            "The KL divergence to a Binomial of more trials is not implemented."
        )
    return pa.where(p.total_count > q.total_count, math.inf, p.total_count * _trial(p, q))


@_rule((Bernoulli, Poisson))
def _bernoulli_poisson(p: Any, q: Any) -> Tensor:
    return q.rate - pa.xlogy(p.probs, q.rate) - p.entropy()


@_rule((Poisson, Poisson))
def _poissons(p: Any, q: Any) -> Tensor:
    return pa.xlogy(p.rate, p.rate) - pa.xlogy(p.rate, q.rate) + q.rate - p.rate


@_rule((Categorical, Categorical), (OneHotCategorical, OneHotCategorical))
def _categoricals(p: Any, q: Any) -> Tensor:
    # Logits that were given are exact, and those computed from `probs` are clamped.
    impossible = q.logits == -math.inf if q.logits is q._param else q.probs == 0
    return _relative_entropy(p.probs, p.logits - q.logits, impossible).sum(-1)


def _root_and_diagonal(p: Any) -> tuple[Tensor, Tensor | None]:
    """The covariance, as `root @ root.mT + diag(diagonal)`."""
    if isinstance(p, LowRankMultivariateNormal):
        return p._unbroadcasted_cov_factor, p._unbroadcasted_cov_diag
    return p._unbroadcasted_scale_tril, None


@_rule(*itertools.product(_GAUSSIANS, _GAUSSIANS))
def _gaussians(p: Any, q: Any) -> Tensor:
    _require_same_events(p, q)
    root, diagonal = _root_and_diagonal(p)
    if isinstance(q, LowRankMultivariateNormal):
        correction, weights = q._correction(), 1 / q._unbroadcasted_cov_diag
        trace = (root.square().sum(-1) * weights).sum(-1) - (correction @ root).square().sum(
            (-2, -1)
        )
        if diagonal is not None:
            trace = trace + (diagonal * (weights - correction.square().sum(-2))).sum(-1)
    else:
        factor = q._unbroadcasted_scale_tril
        trace = multivariate.whiten(factor, root).square().sum((-2, -1))
        if diagonal is not None:
            trace = trace + multivariate.whiten(factor, diagonal.sqrt().diag_embed()).square().sum(
                (-2, -1)
            )
    return trace / 2 - q.log_prob(p.loc) - p.entropy()


@_rule((ExponentialFamily, ExponentialFamily))
def _bregman(p: Any, q: Any) -> Tensor:
    if type(p) is not type(q):
        raise NotImplementedError(
            f"No KL divergence is known from {type(p).__name__} to {type(q).__name__}."
        )
    return q._log_normalizer(*q._natural_params) - p._tangent_plane(q._natural_params)
