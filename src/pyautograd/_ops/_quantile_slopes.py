"""How a gamma or beta variate moves with its shape, at a fixed quantile. Kernels over ndarrays.

With `u = log(x)` or `u = logit(x)`, the slope of `u` is `-dP/da / f(u)`, for the mass `P` below `u`
and the density `f`. That is the integral of `score(u + s) * f(u + s) / f(u)` over either tail, in
which nothing underflows. Each takes the tail that leads away from the density's bend.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

# A double exponential rule, for integrands that decay as `exp(-s)` on the positive axis.
_STEPS = np.arange(-30, 34) / 8
_NODES = np.exp(_STEPS - np.exp(-_STEPS))
_WEIGHTS = _NODES * (1 + np.exp(-_STEPS)) / 8
_ROWS = 128  # so that the table of nodes stays in the cache


def by_columns(formula: Callable[..., np.ndarray], *inputs: np.ndarray) -> np.ndarray:
    """`formula` of inputs of one shape, which it gets as short float64 columns."""
    columns = [x.astype(np.float64).reshape(-1, 1) for x in inputs]
    result = np.empty(inputs[0].size)
    for start in range(0, result.size, _ROWS):
        rows = slice(start, start + _ROWS)
        result[rows] = formula(*(x[rows] for x in columns))
    return result.reshape(inputs[0].shape)


def gamma_slope(a: np.ndarray, mean_log: np.ndarray, x: np.ndarray) -> np.ndarray:
    """`dx/da`. `mean_log` is `digamma(a)`."""
    upper = x > np.maximum(a, 1)
    step = 1 / np.where(upper, x - a + np.sqrt(x), -np.minimum(a, abs(a - x) + np.sqrt(a)))
    s = step * _NODES
    integrand = (np.log(x) - mean_log + s) * np.exp(a * s - x * np.expm1(s))
    return (x * step)[:, 0] * (integrand @ _WEIGHTS)


def beta_slope(
    a: np.ndarray, b: np.ndarray, mean_log: np.ndarray, x: np.ndarray, rest: np.ndarray
) -> np.ndarray:
    """`dx/da / rest`, where `rest` is `1 - x`. `mean_log` is `digamma(a) - digamma(a + b)`."""
    wide_a, wide_b = np.maximum(a, 1), np.maximum(b, 1)
    upper = x * wide_b > rest * wide_a
    decay = abs(a * rest - b * x) + np.sqrt(wide_a * wide_b / (wide_a + wide_b))
    step = 1 / np.where(upper, np.minimum(b, decay), -np.minimum(a, decay))
    s = abs(step) * _NODES
    # Of the logarithms of x and 1 - x, one rises by `gain` and the other falls by `s - gain`.
    gain = -np.log1p(np.where(upper, rest, x) * np.expm1(-s))
    score = np.where(upper, np.log1p(-rest), np.log(x)) - mean_log + gain - s * ~upper
    integrand = score * np.exp((a + b) * gain - np.where(upper, b, a) * s)
    return np.where(b > 0, x * step * (integrand @ _WEIGHTS)[:, None], 0)[:, 0]
