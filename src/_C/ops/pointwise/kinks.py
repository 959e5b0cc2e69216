"""The curvature of a norm at zero, which is NaN. See Note [Kinks]."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyautograd._C.dispatch.primitive import INPUTS, Primitive
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.ops.pointwise.core import select

# Note [Kinks]
# The slope of a norm at zero is taken as zero. Differentiating that again would give zeros for the
# Hessian of `norm(x) ** 2`, which is 2I. So the rules pass their result through `kink`, which is
# the identity but adds NaN to its derivative by `x`. Two cases stay finite: a direction that leaves
# the vector at zero, as on the diagonal of `cdist(x, x)`, and a norm whose weight is a constant
# zero. Derivatives by the weight are untouched, since two reverse passes give a first derivative
# that way.


class _NanIfMoved(Primitive):
    """NaN along each vector that is at a kink and has a nonzero change, and zero elsewhere."""

    name = "nan_if_moved"
    saves = INPUTS
    broadcasts = True

    def shape_rule(self, params: Any, change: Tensor, at: Tensor) -> Any:
        return np.broadcast_shapes(change.shape, at.shape), change.dtype

    # `params` are the dimensions of one vector, counted from the right.
    def kernel(self, params: tuple[int, ...], change: np.ndarray, at: np.ndarray) -> np.ndarray:
        moved = at & change.any(params, keepdims=True)
        return np.where(moved, np.nan, np.zeros_like(change)).astype(change.dtype, copy=False)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor]:
        return (self(grad, call.input(1), params=call.params),)

    def jvp(self, call: Any, tangent: Tensor, _: None) -> Tensor:
        return self(tangent, call.input(1), params=call.params)


class _Kink(Primitive):
    """Operands: `weight * slope(x)`, `x`, `weight`, and where `x` is at a kink."""

    name = "kink"
    saves = INPUTS
    broadcasts = True

    def shape_rule(self, params: Any, product: Tensor, *_: Tensor) -> Tensor:
        return product

    # `params` are the dimensions of one vector, and whether `weight` is a tangent of `x`.
    def kernel(self, params: Any, product: np.ndarray, *_: np.ndarray) -> np.ndarray:
        return product.copy()

    def _felt(self, call: Any, weight_varies: bool) -> Tensor:
        dims, is_tangent = call.params
        weight, at = call.input(2), call.input(3)
        if is_tangent:
            return at & (weight != 0).any(dims, True)
        return at if weight_varies else at & (weight != 0)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor, Tensor | None]:
        if not call.needs(1):
            return grad, None
        dims, is_tangent = call.params
        felt = self._felt(call, call.needs(2))
        if is_tangent:  # the gradient of the tangent of `norm(x) ** 2` arrives as zero
            return grad, select(felt, math.nan, grad.new_zeros(grad.shape))
        return grad, _NAN_IF_MOVED(grad, felt, params=dims)

    def jvp(self, call: Any, product: Any, x: Any, weight: Any, _: None) -> Tensor:
        if x is None:
            return product
        added = _NAN_IF_MOVED(x, self._felt(call, weight is not None), params=call.params[0])
        return added if product is None else product + added


_NAN_IF_MOVED, _KINK = _NanIfMoved(), _Kink()


def kink(
    product: Tensor, x: Tensor, weight: Tensor, at: Tensor, reduced: int, is_tangent: bool
) -> Tensor:
    """`product`, with NaN for its derivative by those vectors of `x` that are `at` a kink."""
    dims = tuple(-1 - bit for bit in range(reduced.bit_length()) if reduced >> bit & 1)
    return _KINK(product, x, weight, at, params=(dims, is_tangent))
