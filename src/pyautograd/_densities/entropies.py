"""Entropies of continuous distributions in standard form: `f(*shapes)`."""

from __future__ import annotations

import math

from pyautograd import Tensor
from pyautograd._densities.elementary import LOG_ROOT_2PI, log_beta, log_rising
from pyautograd._densities.masking import piecewise


def gamma(a: Tensor) -> Tensor:
    return a + a.lgamma() + (1 - a) * a.digamma()


def inverse_gamma(a: Tensor) -> Tensor:
    return gamma(a) - 2 * a.digamma()


def beta(a: Tensor, b: Tensor) -> Tensor:
    joint = (a + b).digamma()
    return log_beta(a, b) - (a - 1) * (a.digamma() - joint) - (b - 1) * (b.digamma() - joint)


def student_t(df: Tensor) -> Tensor:
    def direct(df: Tensor) -> Tensor:
        half = df / 2
        spread = (half + 0.5) * ((half + 0.5).digamma() - half.digamma())
        return spread + (df * math.pi).log() / 2 - log_rising(half, 0.5)

    return piecewise(df < 1e4, direct, lambda df: LOG_ROOT_2PI + 0.5 + (1 + 0.25 / df) / df, df)
