"""Reductions, statistics and distances that are composed from the core's operators."""

from __future__ import annotations

import math
import operator
from typing import Any

import pyautograd as pa
from pyautograd import return_types
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.ops.pointwise.precision import HALF, all_half, in_single
from pyautograd._ops._arguments import (
    Dims,
    any_known,
    as_inexact,
    as_operand,
    require_floating,
    require_inexact,
    require_ndim,
    wrap_dim,
)


@export(method=True)
def nansum(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: pa.dtype | None = None
) -> Tensor:
    """The sum, with NaN counted as zero."""
    return input.masked_fill(input.isnan(), 0).sum(dim, keepdim, dtype=dtype)


@export(method=True)
def nanmean(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: pa.dtype | None = None
) -> Tensor:
    """The mean of the values other than NaN."""
    require_inexact("nanmean", input)
    if input.dtype is HALF and dtype is None:
        return in_single(nanmean, input, dim, keepdim)
    count = (~input.isnan()).sum(dim, keepdim)
    if input.dtype is pa.float32 and dtype is None:  # The sum may overflow where the mean does not.
        return (nansum(input, dim, keepdim, dtype=pa.float64) / count).float()
    return nansum(input, dim, keepdim, dtype=dtype) / count


@export(method=True)
def aminmax(
    input: Tensor, *, dim: int | None = None, keepdim: bool = False
) -> return_types.aminmax:
    """The smallest and the largest values."""
    dims = () if dim is None else dim
    return return_types.aminmax(input.amin(dims, keepdim), input.amax(dims, keepdim))


def _neighbours(input: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """All but the last, and all but the first, along `dim`."""
    before = (slice(None),) * wrap_dim(dim, input.ndim, "diff")
    return input[(*before, slice(-1))], input[(*before, slice(1, None))]


@export(method=True)
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """The differences of neighbours along `dim`, taken `n` times."""
    require_ndim("diff", input, 1)
    size = input.size(dim)
    if operator.index(n) < 0:
        raise RuntimeError(f"diff needs an order that is not negative, but got {n}.")
    if n == 0:
        return input.clone()
    if prepend is not None or append is not None:
        input = pa.cat([part for part in (prepend, input, append) if part is not None], dim)
        size = input.size(dim)
    for _ in range(min(n, size + 1)):
        earlier, later = _neighbours(input, dim)
        input = later != earlier if input.dtype is pa.bool else later - earlier
    return input


def _trapezoids(y: Tensor, x: Tensor | None, dx: float | None, dim: int) -> Tensor:
    if x is not None and dx is not None:
        raise TypeError("The trapezoidal rule takes x or dx, but not both.")
    if y.dtype is pa.bool:
        raise RuntimeError("The trapezoidal rule is not defined for bool tensors.")
    size = y.size(dim)
    widths: Any = 1 if dx is None else dx
    if x is not None:
        x = as_operand(x, "trapezoid")
        if x.ndim == 1:
            if len(x) != size:
                raise RuntimeError(f"The trapezoidal rule got {len(x)} points for {size} values.")
            x = x.view(size, *[1] * (y.ndim - 1 - dim % y.ndim))
        widths = diff(x[(None,) * (y.ndim - x.ndim)], dim=dim)
    earlier, later = _neighbours(y, dim)
    return (earlier + later) * widths / 2


@export(aliases=["trapz"])
def trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1
) -> Tensor:
    """The integral along `dim` by the trapezoidal rule, over the points `x` or steps of `dx`."""
    if all_half(y, x):
        return in_single(trapezoid, y, x, dx=dx, dim=dim)
    return _trapezoids(y, x, dx, dim).sum(dim)


@export()
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1
) -> Tensor:
    """The running `trapezoid`."""
    if all_half(y, x):
        return in_single(cumulative_trapezoid, y, x, dx=dx, dim=dim)
    return _trapezoids(y, x, dx, dim).cumsum(dim)


@export(method=True)
def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """The covariance of the variables in the rows, with frequency and reliability weights."""
    require_ndim("cov", input, 0, 2)
    if input.dtype is pa.bool:
        raise RuntimeError("cov is not defined for bool tensors.")
    if input.dtype is HALF:
        return in_single(cov, input, correction=correction, fweights=fweights, aweights=aweights)
    if input.dtype is pa.float32:  # The sums may overflow where the means do not.
        wide = cov(input.double(), correction=correction, fweights=fweights, aweights=aweights)
        stays_wide = any(w is not None and w.dtype is pa.float64 for w in (fweights, aweights))
        return wide if stays_wide else wide.float()
    rows = as_inexact(pa.atleast_2d(input))
    weights = rows.real.new_ones(rows.shape[1])
    for given in (fweights, aweights):
        if given is not None:
            if given.shape != weights.shape or any_known(given < 0):
                raise RuntimeError("cov needs a weight, not negative, for each observation.")
            weights = weights * given
    total = weights.sum()
    lost = correction if aweights is None else correction * (weights * aweights).sum() / total
    centred = rows - (rows * weights).sum(1, keepdim=True) / total
    return ((centred * weights) @ centred.mH / (total - lost).clamp(min=0)).squeeze()


@export(method=True)
def corrcoef(input: Tensor) -> Tensor:
    """Pearson's correlation of the variables in the rows."""
    if input.dtype is HALF:
        return in_single(corrcoef, input)
    if input.is_floating_point() and input.ndim and input.numel():
        # The scale of a variable cancels, and its square may be out of range.
        input = input / input.detach().abs().amax(-1, True)
    covariance = cov(input)
    if not covariance.ndim:
        return covariance / covariance
    spread = covariance.diagonal().real.sqrt()
    correlation = covariance / spread[:, None] / spread
    if correlation.is_complex():
        return correlation
    # Rounding may pass the bounds. Taking that back must not stop the gradient, as a clamp would.
    return correlation + (correlation.clamp(-1, 1) - correlation).detach()


@export(method=True)
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The `p`-norm of `input - other`."""
    return (input - other).norm(p)


@export()
def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """The `p`-norm distance of each row of `x1` from each row of `x2`.

    Every `compute_mode` takes the differences, which keeps small distances exact.
    """
    modes = ("use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")
    if compute_mode not in (*modes, "use_mm_for_euclid_dist_if_necessary"):
        raise ValueError(f"cdist does not know the compute_mode {compute_mode!r}.")
    for points in (x1, x2):
        require_ndim("cdist", points, 2)
        require_floating("cdist", points)
    if x1.shape[-1] != x2.shape[-1] or not 0 <= p <= math.inf:
        raise RuntimeError("cdist needs rows of one length, and a p that is not negative.")
    return (x1.unsqueeze(-2) - x2.unsqueeze(-3)).norm(p, -1)


@export()
def pdist(input: Tensor, p: float = 2) -> Tensor:
    """The `p`-norm distance of each row from each later one."""
    require_ndim("pdist", input, 2, 2)
    require_floating("pdist", input)
    if not p >= 0:
        raise RuntimeError(f"pdist needs a p that is not negative, but got {p}.")
    first, second = pa.triu_indices(len(input), len(input), 1).unbind()
    return (input.index_select(0, first) - input.index_select(0, second)).norm(p, -1)


@export()
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last dimension."""
    return (x1 - x2 + eps).norm(p, -1, keepdim)


@export()
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`, whose norms count as at least `eps`."""
    dtype = pa.result_type(x1, x2)
    x1, x2 = pa.broadcast_tensors(x1.to(dtype), x2.to(dtype))
    require_floating("cosine_similarity", x1)
    if dtype is HALF:
        return in_single(cosine_similarity, x1, x2, dim, eps)
    first, second = (pa.nn.functional.normalize(x, 2, dim, eps) for x in (x1, x2))
    return (first * second).sum(dim)


@export(method=True, inplace=True)
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Scale down each slice along `dim` whose `p`-norm exceeds `maxnorm`."""
    require_ndim("renorm", input, 2)
    if not (p > 0 and maxnorm >= 0):
        raise RuntimeError(f"renorm needs p > 0 and maxnorm >= 0, but got {p} and {maxnorm}.")
    others = list(range(input.ndim))
    del others[wrap_dim(dim, input.ndim, "renorm")]
    is_long = input.detach().norm(p, others, True) > maxnorm
    norms = pa.where(is_long, input, 1).norm(p, others, True)
    return input * pa.where(is_long, maxnorm / (norms + 1e-7), 1)
