"""Log probabilities of discrete distributions: `f(k, *parameters)`, for a floating `k`."""

from __future__ import annotations

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities.elementary import log_beta, log_choose, log_rising, xlog1py


def bernoulli(k: Tensor, p: Tensor) -> Tensor:
    return pa.xlogy(k, p) + xlog1py(1 - k, -p)


def binomial(k: Tensor, n: Tensor, p: Tensor) -> Tensor:
    return log_choose(n, k) + pa.xlogy(k, p) + xlog1py(n - k, -p)


def beta_binomial(k: Tensor, n: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return log_choose(n, k) + log_beta(k + a, n - k + b) - log_beta(a, b)


def negative_binomial(k: Tensor, n: Tensor, p: Tensor) -> Tensor:
    """Of `k` failures before the `n`-th success, which has probability `p`."""
    return log_rising(n, k) - (k + 1).lgamma() + n * p.log() + xlog1py(k, -p)


def geometric(k: Tensor, p: Tensor) -> Tensor:
    """Of `k` failures before the first success."""
    return xlog1py(k, -p) + p.log()


def poisson(k: Tensor, rate: Tensor) -> Tensor:
    return pa.xlogy(k, rate) - rate - (k + 1).lgamma()
