"""`scipy.spatial.distance`, differentiable."""

from __future__ import annotations

from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.scipy import _frame
from pyautograd.scipy._mirror import mirror as _mirror
from pyautograd.scipy._mirror import original
from pyautograd.scipy._validation import validated
from pyautograd.scipy.spatial import _metrics

_ALIASES = {
    "chebyshev": "chebychev cheby cheb ch",
    "cityblock": "cblock cb c",
    "correlation": "co",
    "cosine": "cos",
    "euclidean": "euclid eu e",
    "mahalanobis": "mahal mah",
    "minkowski": "mi m pnorm",
    "seuclidean": "se s",
    "sqeuclidean": "sqeuclid sqe",
}
_NAMES = {alias: name for name, others in _ALIASES.items() for alias in [name, *others.split()]}
_differentiable = _frame.differentiable("scipy.spatial.distance")


def _all_pairs(sets: list[Any], metric: Any, out: Any, options: dict[str, Any]) -> Tensor:
    """The distances from the first of one or two sets of points to the last."""
    _frame.require_default(out=(out, None))
    if isinstance(metric, str):
        name = _NAMES.get(metric.lower())
    else:
        name = next((name for name in _ALIASES if globals()[name] is metric), None)
    if name is None:
        raise _frame.NotCovered(f"metric={metric!r}")
    sets = [_frame.as_double(points) for points in sets]
    if any(x.ndim != 2 for x in sets) or sets[0].shape[1] != sets[-1].shape[1]:
        raise ValueError("The points must be the rows of matrices with the same number of columns.")
    if name == "seuclidean" and options.get("V") is None:
        options = {**options, "V": pa.cat(sets).var(0)}
    if name == "mahalanobis" and options.get("VI") is None:
        points = pa.cat(sets)
        if len(points) <= points.shape[1]:
            raise ValueError("The covariance is singular: give VI, or more points than columns.")
        options = {**options, "VI": pa.linalg.inv(pa.atleast_2d(pa.cov(points.T)))}
    return getattr(_metrics, name)(sets[0], sets[-1], **options)


def _condensed(matrix: Tensor) -> Tensor:
    upper = np.flatnonzero(~np.tri(len(matrix), dtype=bool))
    return matrix.reshape(-1)[pa.tensor(upper)]


@_differentiable
def cdist(XA: Any, XB: Any, metric: Any = "euclidean", *, out: Any = None, **kwargs: Any) -> Tensor:
    return _all_pairs([XA, XB], metric, out, kwargs)


@_differentiable
def pdist(X: Any, metric: Any = "euclidean", *, out: Any = None, **kwargs: Any) -> Tensor:
    return _condensed(_all_pairs([X], metric, out, kwargs))


@_differentiable
def squareform(X: Any, force: str = "no", checks: bool = True) -> Tensor:
    X, theirs = _frame.as_tensor(X), original("scipy.spatial.distance.squareform")
    if X.ndim == 1:
        places = theirs(np.arange(1, len(X) + 1), force)
        return pa.cat([X.new_zeros(1), X])[pa.tensor(places)]
    return _condensed(validated(lambda matrix: theirs(matrix, force, checks), X))


def _between(metric: Any, u: Any, v: Any, *options: Any) -> Tensor:
    u, v = _frame.as_double(u), _frame.as_double(v)
    if u.ndim != 1 or v.ndim != 1:
        raise _frame.NotCovered("inputs that are not vectors")
    u, v = pa.broadcast_tensors(u[None], v[None])
    return metric(u, v, *options).reshape(())


def _weighted(name: str) -> Any:
    def distance(u: Any, v: Any, w: Any = None) -> Tensor:
        return _between(getattr(_metrics, name), u, v, w)

    return _frame.differentiable("scipy.spatial.distance", name)(distance)


chebyshev = _weighted("chebyshev")
cityblock = _weighted("cityblock")
cosine = _weighted("cosine")
euclidean = _weighted("euclidean")
sqeuclidean = _weighted("sqeuclidean")


@_differentiable
def correlation(u: Any, v: Any, w: Any = None, centered: bool = True) -> Tensor:
    return _between(_metrics.correlation, u, v, w, centered)


@_differentiable
def mahalanobis(u: Any, v: Any, VI: Any) -> Tensor:
    return _between(_metrics.mahalanobis, u, v, VI)


@_differentiable
def minkowski(u: Any, v: Any, p: float = 2, w: Any = None) -> Tensor:
    return _between(_metrics.minkowski, u, v, p, w)


@_differentiable
def seuclidean(u: Any, v: Any, V: Any) -> Tensor:
    return _between(_metrics.seuclidean, u, v, V)


__all__ = ["cdist", "pdist", "squareform", *_ALIASES]
__getattr__, __dir__ = _mirror(__name__)
