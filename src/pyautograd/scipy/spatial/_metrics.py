"""The distances between all rows of two matrices, in memory of the order of the result."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.dispatch.primitive import INPUTS, RESULT, Primitive
from pyautograd._C.ops.pointwise.kinks import kink
from pyautograd.scipy._frame import as_double
from pyautograd.scipy._mirror import original, plain
from pyautograd.scipy._validation import validated

_BLOCK = 2**18  # the differences held at once, unless one coordinate has more


def _differences(a: Tensor, b: Tensor, block: slice) -> Tensor:
    return a[..., :, None, block] - b[..., None, :, block]


def _blocks(call: Any) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Blocks of coordinates, each with its differences and weights."""
    a, b, w = map(call.input, range(3))
    step = max(_BLOCK // max(math.prod(a.shape[:-1]) * b.shape[-2], 1), 1)
    for start in range(0, max(a.shape[-1], 1), step):
        block = slice(start, start + step)
        yield block, _differences(a, b, block), w[..., None, None, block]


def _chain(call: Any, is_tangent: bool) -> Callable[[Tensor, Tensor], Tensor]:
    """The function that multiplies by the slope of the result in some differences."""
    p = call.params
    if p == 2:
        return lambda factor, delta: 2 * factor * delta
    if p == 1:
        return lambda factor, delta: factor * delta.sign()
    if p == math.inf:  # Coordinates that tie share the slope.
        largest = call.result().unsqueeze(-1)
        ties: Any = sum((delta.abs() == largest).sum(-1, True) for _, delta, _ in _blocks(call))
        return lambda factor, delta: factor * delta.sign() * (delta.abs() == largest) / ties

    def chain(factor: Tensor, delta: Tensor) -> Tensor:
        zero = delta == 0
        product = factor * p * delta.sign() * pa.where(zero, 1, delta.abs()) ** (p - 1)
        return product if p > 2 else kink(product, delta, factor, zero, 0, is_tangent)

    return chain


class _PowerSum(Primitive):
    """`sum(w * abs(a[i] - b[j]) ** p)`, or the largest difference if `p` is infinite."""

    saves = INPUTS | RESULT

    def kernel(self, params: float, a: np.ndarray, b: np.ndarray, w: np.ndarray) -> np.ndarray:
        cdist = original("scipy.spatial.distance.cdist")
        metric = {1: "cityblock", 2: "sqeuclidean", math.inf: "chebyshev"}.get(params)
        found = np.empty((*a.shape[:-1], b.shape[-2]))
        for item in np.ndindex(a.shape[:-2]):
            weights = {} if (w[item] == 1).all() else {"w": w[item]}
            if metric:
                found[item] = cdist(a[item], b[item], metric, **weights)
            else:
                found[item] = cdist(a[item], b[item], "minkowski", p=params, **weights) ** params
        return found

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        chain, grad = _chain(call, is_tangent=False), grad.unsqueeze(-1)
        da, db, dw = [], [], []
        for _, delta, w in _blocks(call):
            if call.needs(0) or call.needs(1):
                pull = chain(grad * w, delta)
                da.append(pull.sum(-2))
                db.append(-pull.sum(-3))
            if call.needs(2):
                dw.append((grad * delta.abs() ** call.params).sum((-3, -2)))
        return tuple(pa.cat(parts, -1) if parts else None for parts in (da, db, dw))

    def jvp(self, call: Any, da: Tensor | None, db: Tensor | None, dw: Tensor | None) -> Tensor:
        chain, total = _chain(call, is_tangent=True), pa.zeros_like(call.result())
        moves = da is not None or db is not None
        da = pa.zeros_like(call.input(0)) if da is None else da
        db = pa.zeros_like(call.input(1)) if db is None else db
        for block, delta, w in _blocks(call):
            if moves:
                total = total + chain(_differences(da, db, block) * w, delta).sum(-1)
            if dw is not None:
                total = total + (dw[..., None, None, block] * delta.abs() ** call.params).sum(-1)
        return total


_POWER_SUM = _PowerSum()


def _check_weights(w: np.ndarray) -> None:
    if (w < 0).any():
        raise ValueError("Weights and variances must not be negative.")


def _weights(w: Any, a: Tensor) -> Tensor:
    if w is None:
        return a.new_ones(a.shape[1])
    w = as_double(w)
    if w.shape != a.shape[1:]:
        raise ValueError(f"Weights and variances need one value for each of {a.shape[1]} columns.")
    return validated(_check_weights, w)


def _root(total: Tensor, p: float, a: Tensor, b: Tensor, zero: Tensor) -> Tensor:
    """`total ** (1 / p)`, with a norm's derivatives where it is `zero`. See Note [Kinks].

    There it is the norm of a projected difference, which moves when the two points move apart.
    """
    direction = pa.tensor(2 + np.cos(np.arange(1.0, a.shape[1] + 1) ** 2))
    gap = (a * direction).sum(1)[:, None] - (b * direction).sum(1)
    at_zero = pa.where(zero, gap - gap.detach(), 1).unsqueeze(-1).norm(2, -1)
    total = pa.where(zero, 1, total)
    return pa.where(zero, at_zero, total.sqrt() if p == 2 else total ** (1 / p))


def sqeuclidean(a: Tensor, b: Tensor, w: Any = None) -> Tensor:
    return _POWER_SUM(a, b, _weights(w, a), params=2)


def cityblock(a: Tensor, b: Tensor, w: Any = None) -> Tensor:
    return _POWER_SUM(a, b, _weights(w, a), params=1)


def chebyshev(a: Tensor, b: Tensor, w: Any = None) -> Tensor:
    counted = _weights(w, a) > 0
    a, b = (pa.where(counted, x, 0) for x in (a, b))
    return _POWER_SUM(a, b, _weights(None, a), params=math.inf)


def minkowski(a: Tensor, b: Tensor, p: Any = 2, w: Any = None) -> Tensor:
    p = float(plain(p, "The order p of a Minkowski distance"))
    if not p > 0:
        raise ValueError("p must be greater than 0.")
    if p in (1, math.inf):
        return (cityblock if p == 1 else chebyshev)(a, b, w)
    total = _POWER_SUM(a, b, _weights(w, a), params=p)
    return _root(total, p, a, b, total == 0)


def euclidean(a: Tensor, b: Tensor, w: Any = None) -> Tensor:
    return minkowski(a, b, 2, w)


def seuclidean(a: Tensor, b: Tensor, V: Any) -> Tensor:
    return euclidean(a, b, 1 / as_double(V))


def mahalanobis(a: Tensor, b: Tensor, VI: Any) -> Tensor:
    VI = pa.atleast_2d(as_double(VI))
    if VI.shape != (a.shape[1],) * 2:
        raise ValueError(f"VI must have the shape {(a.shape[1],) * 2}.")
    # x·Vx is (|x + Vx|² - |x - Vx|²) / 4, which needs no factor of V. Units that give V a unit
    # diagonal, and an origin among the points, keep the two squares from cancelling.
    units = VI.detach().diagonal().abs().sqrt()
    units, origin = pa.where(units == 0, 1, units), a.detach()[:1].sum(0).nan_to_num(0, 0, 0)
    a, b, VI = (a - origin) * units, (b - origin) * units, VI / units / units[:, None]
    va, vb = a @ VI, b @ VI
    total = (sqeuclidean(a + va, b + vb) - sqeuclidean(a - va, b - vb)) / 4
    return _root(total, 2, a, b, (total == 0) | (cityblock(a.detach(), b.detach()) == 0))


def cosine(a: Tensor, b: Tensor, w: Any = None) -> Tensor:
    weights = _weights(w, a)
    a, b = (x / (weights * x * x).sum(1, True).sqrt() for x in (a, b))
    return _POWER_SUM(a, b, weights, params=2) / 2


def correlation(a: Tensor, b: Tensor, w: Any = None, centered: bool = True) -> Tensor:
    if centered:
        weights = _weights(w, a)
        a, b = (x - (weights * x).sum(1, True) / weights.sum() for x in (a, b))
    return cosine(a, b, w)
