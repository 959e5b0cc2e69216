"""The derivatives of the determinant, of every order, also at singular matrices.

The k-th derivative `D(E1, ..., Ek)` is linear in each direction and symmetric in them. `_Cofactors`
gives the matrix `C` with `D(E1, ..., Ek, G) = sum(C * G)`. So each of its rules is itself again,
with one direction exchanged or added.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from pyautograd import Tensor
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import INPUTS, Primitive
from pyautograd._C.kernels.linalg import determinants, log_determinants, regular_cofactors
from pyautograd._C.ops.linalg import check_square
from pyautograd.linalg._common import add_present


def _products_without(values: np.ndarray, count: int) -> np.ndarray:
    """At `[..., i, j, ...]`, the product of all values but those; zero if an index repeats."""
    n = values.shape[-1]
    indices: Any = np.indices((n,) * count, sparse=True)
    products = np.ones(values.shape[:-1] + (n,) * count, values.dtype)
    for first, second in itertools.combinations(indices, 2):
        products *= first != second
    for position in range(n):
        factor = values[(..., position, *[None] * count)]
        np.multiply(
            products, factor, out=products, where=math.prod(i != position for i in indices) > 0
        )
    return products


def _at_diagonal(values: np.ndarray, directions: list[np.ndarray]) -> np.ndarray:
    """The cofactors' derivative at a diagonal matrix, by Leibniz's formula, with no division."""
    count = len(directions) + 1
    products = _products_without(values, count)
    eye = np.eye(values.shape[-1], dtype=values.dtype)
    total = 0
    for order in itertools.permutations(range(count)):
        operands: list[Any] = [products, [..., *range(count)], eye, [order[0], count]]
        for row, direction in enumerate(directions, 1):
            operands += [direction, [..., row, order[row]]]
        inversions = sum(a > b for a, b in itertools.combinations(order, 2))
        total = total + (-1) ** inversions * np.einsum(
            *operands, [..., 0, count], optimize=len(eye) > 16
        )
    return np.asarray(total)


class _Cofactors(Primitive):
    name = "cofactors"
    node_name = "CofactorsBackward0"
    saves = INPUTS

    def shape_rule(self, params: Any, A: Tensor, *_: Tensor) -> Tensor:
        return A

    def kernel(self, params: None, A: np.ndarray, *directions: np.ndarray) -> np.ndarray:
        if not directions and (found := regular_cofactors(A)) is not None:
            return found
        finite = np.isfinite(A).all((-2, -1), keepdims=True)
        U, S, Vh = np.linalg.svd(np.where(finite, A, 0))
        U_bar, V = U.conj(), Vh.conj().swapaxes(-2, -1)
        inner = _at_diagonal(S, [U_bar.swapaxes(-2, -1) @ E @ V for E in directions])
        phase = determinants(U @ Vh)[..., None, None]
        return np.where(finite, phase * (U_bar @ inner @ Vh.conj()), np.nan)

    def _vary(self, call: Any, position: int, change: Tensor) -> Tensor:
        A, *directions = map(call.input, range(call.params))
        if position:
            del directions[position - 1]
        return _cofactors(A, *directions, change)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return tuple(
            self._vary(call, position, grad.conj()).conj() if call.needs(position) else None
            for position in range(call.params)
        )

    def jvp(self, call: Any, *tangents: Tensor | None) -> Tensor:
        return add_present(
            *(self._vary(call, position, t) for position, t in enumerate(tangents) if t is not None)
        )


class _Det(Primitive):
    name = "linalg.det"
    node_name = "LinalgDetBackward0"
    saves = INPUTS

    def shape_rule(self, params: None, A: Tensor) -> Any:
        return A.shape[:-2], A.dtype

    def kernel(self, params: None, A: np.ndarray) -> np.ndarray:
        found = determinants(A)
        if np.isfinite(found + 1 / found).all():
            return found
        # The running product of the pivots may have left a range that the determinant is in.
        sign, logarithm = log_determinants(A)
        is_lost = ~np.isfinite(found + 1 / found) & np.isfinite(logarithm)
        return np.where(is_lost, sign * np.exp(logarithm), found)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor]:
        return (grad.unsqueeze(-1).unsqueeze(-1) * _cofactors(call.input(0)).conj(),)

    def jvp(self, call: Any, tangent: Tensor) -> Tensor:
        return (_cofactors(call.input(0)) * tangent).sum((-2, -1))


_COFACTORS, _DET = _Cofactors(), _Det()


def _cofactors(*matrices: Tensor) -> Tensor:
    return _COFACTORS(*matrices, params=len(matrices))


@export(function=False)
def det(A: Tensor) -> Tensor:
    """Return the determinant of a square matrix. It is differentiable at singular ones too."""
    check_square("linalg.det", A)
    return _DET(A)
