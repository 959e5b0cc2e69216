"""Products of matrices: chains, powers and the exponential."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import INPUTS, Primitive
from pyautograd._C.kernels.linalg import small_exponentials
from pyautograd._C.ops.linalg import check_square, inv
from pyautograd._C.ops.pointwise.precision import HALF, in_single
from pyautograd._extras import require
from pyautograd._ops._arguments import as_operand, as_operands, require_same_dtype
from pyautograd.linalg._common import identity


@export(function=False)
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """Another name for `pyautograd.matmul`."""
    return pyautograd.matmul(input, other)


@export(function=False)
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """Return the cross product along `dim`, which must have size 3."""
    return pyautograd.cross(input, other, dim)


@export(function=False)
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """Return the dot products along `dim`, with `x` conjugated."""
    require_same_dtype("linalg.vecdot", x, y)
    if not (x.is_floating_point() or x.is_complex()):
        raise RuntimeError(f"linalg.vecdot needs floating or complex tensors, not {x.dtype}")
    if x.dtype is HALF:
        return in_single(vecdot, x, y, dim=dim)
    return (x.conj() * y).sum(dim)


@export(function=False)
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Return a view of a diagonal, by default of the last two dimensions."""
    return A.diagonal(offset, dim1, dim2)


def vander(x: Tensor, N: int | None = None) -> Tensor:
    """Return the powers of `x` from 0 to `N - 1`, along a new last dimension."""
    x = pyautograd.atleast_1d(as_operand(x, "linalg.vander"))
    count = x.shape[-1] if N is None else operator.index(N)
    if count < 2:
        raise RuntimeError(f"linalg.vander needs an N of at least 2, but got {count}")
    if x.dtype in (pyautograd.bool, HALF):
        raise RuntimeError(f"linalg.vander is not defined for {x.dtype}")
    return pyautograd.vander(x.flatten(), count, increasing=True).view(*x.shape, count)


@functools.lru_cache(maxsize=256)
def _cheapest_splits(sizes: tuple[int, ...]) -> dict[tuple[int, int], int]:
    """Where to split each run of a chain whose matrix `i` is `sizes[i]` by `sizes[i + 1]`."""
    count = len(sizes) - 1
    cost = {(i, i + 1): 0 for i in range(count)}
    splits = {}
    for length in range(2, count + 1):
        for start in range(count - length + 1):
            stop = start + length
            cost[start, stop], splits[start, stop] = min(
                (cost[start, k] + cost[k, stop] + sizes[start] * sizes[k] * sizes[stop], k)
                for k in range(start + 1, stop)
            )
    return splits


def _chain_product(
    tensors: Sequence[Tensor], splits: dict[tuple[int, int], int], start: int, stop: int
) -> Tensor:
    if stop - start == 1:
        return tensors[start]
    split = splits[start, stop]
    left = _chain_product(tensors, splits, start, split)
    return left @ _chain_product(tensors, splits, split, stop)


@export(function=False)
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """Multiply two or more matrices in the cheapest order. The first and last may be vectors."""
    tensors = as_operands(tensors, "linalg.multi_dot")
    ndims = [tensor.ndim for tensor in tensors]
    if len(ndims) < 2 or not set(ndims) <= {1, 2} or 1 in ndims[1:-1]:
        raise RuntimeError(
            "linalg.multi_dot needs two or more matrices, of which only the first and last may "
            f"be vectors, but got tensors with {ndims} dimensions"
        )
    rows = tensors[0].shape[0] if ndims[0] == 2 else 1
    columns = tensors[-1].shape[1] if ndims[-1] == 2 else 1
    splits = _cheapest_splits((rows, *(tensor.shape[0] for tensor in tensors[1:]), columns))

    return _chain_product(tensors, splits, 0, len(tensors))


@export(function=False)
def matrix_power(input: Tensor, n: int) -> Tensor:
    """Raise a square matrix to the integer power `n`, which inverts it if negative."""
    n = operator.index(n)
    if input.ndim < 2 or input.shape[-1] != input.shape[-2]:
        raise RuntimeError(f"linalg.matrix_power needs square matrices, not {list(input.shape)}")
    if n == 0:
        # Selecting from input keeps the result in its graph, with a zero gradient.
        return pyautograd.where(pyautograd.tensor(False), input, identity(input, input.shape[-1]))
    if n == 1:
        return input.clone()
    base = inv(input) if n < 0 else input
    power = base
    for bit in f"{abs(n):b}"[1:]:
        power = power @ power
        if bit == "1":
            power = power @ base
    return power


def _exp_derivative(A: Tensor, direction: Tensor) -> Tensor:
    """The corner block of `exp([[A, direction], [0, A]])` is the derivative of `exp` at `A`."""
    n = A.shape[-1]
    # A large direction would add squarings, and so errors. Any constant scale cancels exactly.
    size = direction.detach().abs().sum((-2, -1), keepdim=True).clamp_min(1)
    top = pyautograd.cat([A, direction / size], -1)
    bottom = pyautograd.cat([pyautograd.zeros_like(A), A], -1)
    return _MATRIX_EXP(pyautograd.cat([top, bottom], -2))[..., :n, n:] * size


class _MatrixExp(Primitive):
    name = "linalg.matrix_exp"
    node_name = "LinalgMatrixExpBackward0"
    saves = INPUTS

    def shape_rule(self, params: Any, A: Tensor) -> Tensor:
        return A

    def kernel(self, params: None, A: np.ndarray) -> np.ndarray:
        expm = require("scipy.linalg", self.name).expm
        if A.size == 0:
            return A.copy()
        if (found := small_exponentials(A)) is not None:
            return found
        finite = np.isfinite(A).all((-2, -1), keepdims=True)
        return np.where(finite, expm(np.where(finite, A, 0)), np.nan)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor]:
        return (_exp_derivative(call.input(0).mH, grad),)

    def jvp(self, call: Any, tangent: Tensor) -> Tensor:
        return _exp_derivative(call.input(0), tangent)


_MATRIX_EXP = _MatrixExp()


@export(function=False)
def matrix_exp(input: Tensor) -> Tensor:
    """Return the exponential of a square matrix. Needs SciPy."""
    if input.dtype is pyautograd.float16:
        return matrix_exp(input.float()).half()
    check_square("linalg.matrix_exp", input)
    return _MATRIX_EXP(input)
