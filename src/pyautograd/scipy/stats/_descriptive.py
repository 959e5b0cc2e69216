"""Statistics of samples."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities.masking import shield
from pyautograd._special import call
from pyautograd.scipy._frame import NotCovered, Routine, differentiable, inexact, require_default

FUNCTIONS: dict[str, Routine] = {}


def _function(routine: Routine) -> Routine:
    FUNCTIONS[routine.__name__] = differentiable("scipy.stats")(routine)
    return routine


class _Sample:
    """Real values, and the axes that they are reduced along. Reductions keep those axes."""

    def __init__(self, a: Any, axis: Any, nan_policy: str, keepdims: bool = False) -> None:
        require_default(nan_policy=(nan_policy, "propagate"))
        self.values, self.keepdims = pa.atleast_1d(*inexact(a)), keepdims
        if self.values.is_complex():
            raise NotCovered("complex values")
        ndim = self.values.ndim
        self.axes = tuple(range(ndim) if axis is None else axis if np.iterable(axis) else [axis])
        self.count = math.prod(self.values.shape[each] for each in self.axes)

    def mean(self, values: Tensor, weights: Any = None) -> Tensor:
        if weights is None:
            return values.mean(self.axes, True)
        values, weights = pa.broadcast_tensors(*inexact(values, weights))
        return (values * weights).sum(self.axes, True) / weights.sum(self.axes, True)

    def central(self, order: int) -> Tensor:
        return self.mean((self.values - self.mean(self.values)) ** order)

    def deviation(self, ddof: float) -> Tensor:
        return self.values.std(self.axes, correction=ddof, keepdim=True)

    def standardized(self, order: int) -> Tensor:
        """NaN if the values differ by no more than rounding."""
        variance, rounding = (
            self.central(2),
            pa.finfo(self.values.dtype).eps * self.mean(self.values),
        )
        variance = pa.where(variance <= rounding.square(), math.nan, variance)
        return self.central(order) / variance ** (order / 2)

    def result(self, reduced: Tensor) -> Tensor:
        return reduced if self.keepdims else reduced.squeeze(self.axes)


@_function
def moment(
    a: Any,
    order: Any = 1,
    axis: Any = 0,
    nan_policy: str = "propagate",
    *,
    center: Any = None,
    keepdims: bool = False,
) -> Any:
    """The mean of a power of the deviations from `center`, by default the mean."""
    sample = _Sample(a, axis, nan_policy, keepdims)
    if np.any(np.asarray(order) % 1):
        raise ValueError("All elements of `order` must be integral.")
    centre = sample.mean(sample.values) if center is None else inexact(center)[0]

    def one(n: int) -> Tensor:
        found = sample.result(sample.mean((sample.values - centre) ** int(n)))
        return found - found if n == 1 and center is None else found

    return pa.stack([one(n) for n in order]) if np.ndim(order) else one(order)


@_function
def skew(
    a: Any,
    axis: Any = 0,
    bias: bool = True,
    nan_policy: str = "propagate",
    *,
    keepdims: bool = False,
) -> Any:
    """The third standardized moment."""
    sample = _Sample(a, axis, nan_policy, keepdims)
    n, value = sample.count, sample.standardized(3)
    return sample.result(value if bias or n < 3 else value * (math.sqrt(n * (n - 1)) / (n - 2)))


@_function
def kurtosis(
    a: Any,
    axis: Any = 0,
    fisher: bool = True,
    bias: bool = True,
    nan_policy: str = "propagate",
    *,
    keepdims: bool = False,
) -> Any:
    """The fourth standardized moment, less 3 if `fisher`."""
    sample = _Sample(a, axis, nan_policy, keepdims)
    n, value = sample.count, sample.standardized(4)
    if not bias and n > 3:
        value = ((n * n - 1) * value - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3)) + 3
    return sample.result(value - 3 if fisher else value)


@_function
def zmap(
    scores: Any, compare: Any, axis: Any = 0, ddof: int = 0, nan_policy: str = "propagate"
) -> Any:
    """The scores, in standard deviations of `compare` from its mean."""
    sample = _Sample(compare, axis, nan_policy)
    return (inexact(scores)[0] - sample.mean(sample.values)) / sample.deviation(ddof)


@_function
def zscore(a: Any, axis: Any = 0, ddof: int = 0, nan_policy: str = "propagate") -> Any:
    """The values, in standard deviations from their mean."""
    sample = _Sample(a, axis, nan_policy)
    mean, deviation = sample.mean(sample.values), sample.deviation(ddof)
    is_constant = deviation <= pa.finfo(mean.dtype).eps * mean.abs()
    return (sample.values - mean) / pa.where(is_constant, math.nan, deviation)


@_function
def sem(
    a: Any, axis: Any = 0, ddof: int = 1, nan_policy: str = "propagate", *, keepdims: bool = False
) -> Any:
    """The standard error of the mean."""
    sample = _Sample(a, axis, nan_policy, keepdims)
    return sample.result(sample.deviation(ddof) / math.sqrt(sample.count))


@_function
def variation(
    a: Any, axis: Any = 0, nan_policy: str = "propagate", ddof: int = 0, *, keepdims: bool = False
) -> Any:
    """The standard deviation over the mean."""
    sample = _Sample(a, axis, nan_policy, keepdims)
    return sample.result(sample.deviation(ddof) / sample.mean(sample.values))


@_function
def gmean(
    a: Any,
    axis: Any = 0,
    dtype: Any = None,
    weights: Any = None,
    *,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Any:
    """The geometric mean."""
    require_default(dtype=(dtype, None))
    sample = _Sample(a, axis, nan_policy, keepdims)
    return sample.result(sample.mean(sample.values.log(), weights).exp())


@_function
def hmean(
    a: Any,
    axis: Any = 0,
    dtype: Any = None,
    *,
    weights: Any = None,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Any:
    """The harmonic mean, of values that are not negative."""
    require_default(dtype=(dtype, None))
    sample = _Sample(a, axis, nan_policy, keepdims)
    inverses = pa.where(sample.values < 0, math.nan, sample.values).reciprocal()
    return sample.result(sample.mean(inverses, weights).reciprocal())


@_function
def entropy(
    pk: Any,
    qk: Any = None,
    base: Any = None,
    axis: Any = 0,
    *,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Any:
    """The entropy of the normalized `pk`, or its relative entropy to the normalized `qk`."""
    if base is not None and base <= 0:
        raise ValueError("`base` must be a positive number or `None`.")
    given = pa.broadcast_tensors(*(inexact(pk) if qk is None else inexact(pk, qk)))
    sample = _Sample(given[0], axis, nan_policy, keepdims)
    shares = [x / x.sum(sample.axes, True) for x in map(pa.atleast_1d, given)]
    # An outcome that cannot happen adds nothing, and no infinite slope to the others.
    shares = shield(shares[0] != 0, *shares)
    total = call("entr" if qk is None else "rel_entr", *shares).sum(sample.axes, True)
    return sample.result(total if base is None else total / inexact(base)[0].log())
