"""Log densities of vectors and matrices, in the last dimensions. Leading ones broadcast.

A `factor` is the lower Cholesky factor of a covariance or scale matrix.
"""

from __future__ import annotations

import math

import pyautograd as pa
from pyautograd import Tensor, linalg
from pyautograd._densities.elementary import LOG_2, LOG_ROOT_2PI, log_rising


def half_log_det(factor: Tensor) -> Tensor:
    return factor.diagonal(0, -2, -1).log().sum(-1)


def whiten(factor: Tensor, columns: Tensor) -> Tensor:
    if factor.dtype is not columns.dtype:
        dtype = pa.promote_types(factor.dtype, columns.dtype)
        factor, columns = factor.to(dtype), columns.to(dtype)
    return linalg.solve_triangular(factor, columns, upper=False)


def squared_mahalanobis(residual: Tensor, factor: Tensor) -> Tensor:
    if (extra := residual.ndim + 1 - factor.ndim) > 0:  # one solve for all the points of a factor
        columns = residual.flatten(0, extra - 1).movedim(0, -1)
        squares = whiten(factor, columns).square().sum(-2).movedim(-1, 0)
        return squares.reshape(residual.shape[:extra] + squares.shape[1:])
    return whiten(factor, residual.unsqueeze(-1)).square().sum((-2, -1))


def normal(residual: Tensor, factor: Tensor) -> Tensor:
    constant = half_log_det(factor) + factor.shape[-1] * LOG_ROOT_2PI
    return squared_mahalanobis(residual, factor) * -0.5 - constant


def normal_entropy(factor: Tensor) -> Tensor:
    return half_log_det(factor) + factor.shape[-1] * (LOG_ROOT_2PI + 0.5)


def student_t(residual: Tensor, factor: Tensor, df: Tensor) -> Tensor:
    half = factor.shape[-1] / 2
    constant = log_rising(df / 2, half) - half * (df * math.pi).log() - half_log_det(factor)
    return constant - (df / 2 + half) * (squared_mahalanobis(residual, factor) / df).log1p()


def matrix_normal(residual: Tensor, row_factor: Tensor, column_factor: Tensor) -> Tensor:
    rows, columns = residual.shape[-2:]
    white = whiten(column_factor, whiten(row_factor, residual).mT)
    scale = columns * half_log_det(row_factor) + rows * half_log_det(column_factor)
    return white.square().sum((-2, -1)) * -0.5 - scale - rows * columns * LOG_ROOT_2PI


def log_multivariate_beta(alpha: Tensor) -> Tensor:
    return alpha.lgamma().sum(-1) - alpha.sum(-1).lgamma()


def dirichlet(x: Tensor, alpha: Tensor) -> Tensor:
    return pa.xlogy(alpha - 1, x).sum(-1) - log_multivariate_beta(alpha)


def dirichlet_entropy(alpha: Tensor) -> Tensor:
    mean_logs = alpha.digamma() - alpha.sum(-1, True).digamma()
    return log_multivariate_beta(alpha) - ((alpha - 1) * mean_logs).sum(-1)


def log_arrangements(counts: Tensor) -> Tensor:
    return (counts.sum(-1) + 1).lgamma() - (counts + 1).lgamma().sum(-1)


def multinomial(counts: Tensor, p: Tensor) -> Tensor:
    return log_arrangements(counts) + pa.xlogy(counts, p).sum(-1)


def dirichlet_multinomial(counts: Tensor, alpha: Tensor) -> Tensor:
    rising = log_rising(alpha, counts).sum(-1) - log_rising(alpha.sum(-1), counts.sum(-1))
    return log_arrangements(counts) + rising


def wishart(x_factor: Tensor, df: Tensor, factor: Tensor) -> Tensor:
    size = factor.shape[-1]
    constant = df * (half_log_det(factor) + size * LOG_2 / 2) + (df / 2).mvlgamma(size)
    trace = whiten(factor, x_factor).square().sum((-2, -1))
    return (df - size - 1) * half_log_det(x_factor) - trace / 2 - constant


def inverse_wishart(x_factor: Tensor, df: Tensor, factor: Tensor) -> Tensor:
    """The Wishart density with the two matrices exchanged, but for a power of each determinant."""
    ratio = half_log_det(factor) - half_log_det(x_factor)
    return wishart(factor, df, x_factor) + (factor.shape[-1] + 1) * ratio
