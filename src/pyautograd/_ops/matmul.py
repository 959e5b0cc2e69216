"""Products of vectors and tensors, composed from `matmul` and `mul`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyautograd
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.levels import any_differentiated
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.ops.manipulation import cross_along
from pyautograd._C.ops.pointwise.precision import HALF, all_half, in_single
from pyautograd._ops._arguments import as_ints, require_same_dtype, wrap_dim, wrap_dims


@export(method=True)
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """Return the matrix of the products `input[i] * vec2[j]` of two vectors."""
    if input.ndim != 1 or vec2.ndim != 1:
        raise RuntimeError(
            f"outer takes two 1-D tensors, but got a {input.ndim}-D and a {vec2.ndim}-D one"
        )
    return input.unsqueeze(1) * vec2


@export(method=True)
def ger(input: Tensor, vec2: Tensor) -> Tensor:
    """Another name for `outer`."""
    return outer(input, vec2)


@export(method=True)
def inner(input: Tensor, other: Tensor) -> Tensor:
    """Contract the last dimensions of two tensors. A 0-d tensor just multiplies the other."""
    if input.ndim == 0 or other.ndim == 0:
        return input * other
    if input.shape[-1] != other.shape[-1]:
        raise RuntimeError(
            f"inner needs equal last dimensions, but got shapes {list(input.shape)} and "
            f"{list(other.shape)}"
        )
    if other.ndim <= 2:
        return input @ (other.mT if other.ndim == 2 else other)
    return tensordot(input, other, ([-1], [-1]))


@export(method=True)
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """Return the dot product of two vectors, with the first conjugated."""
    return input.conj().dot(other)


def _scaled(name: str, term: Tensor, factor: Any) -> Tensor:
    if isinstance(factor, complex) and not term.dtype.is_complex:
        raise RuntimeError(f"{name} cannot scale {term.dtype} tensors by the complex {factor}")
    if isinstance(factor, Tensor) and any_differentiated(factor):  # also at 0 and 1
        return term * factor
    if factor == 1:
        return term
    if factor == 0:
        # As in BLAS, a term with factor zero is not read, so its NaNs do not spread.
        return pyautograd.where(pyautograd.tensor(False), term, pyautograd.zeros_like(term))
    return term * (factor if term.is_floating_point() or term.is_complex() else int(factor.real))


def _add_product(
    name: str, input: Tensor, product: Tensor, beta: complex, alpha: complex
) -> Tensor:
    require_same_dtype(name, input, product)
    total = _scaled(name, input, beta) + _scaled(name, product, alpha)
    if total.shape != product.shape:
        raise RuntimeError(
            f"{name}: the input of shape {list(input.shape)} does not broadcast to the "
            f"product's shape {list(product.shape)}"
        )
    return total


@export(method=True, inplace=True)
def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: complex = 1, alpha: complex = 1
) -> Tensor:
    """Return `beta * input + alpha * (mat1 @ mat2)` for two matrices."""
    if input.dtype is HALF and all_half(mat1, mat2):
        return in_single(addmm, input, mat1, mat2, beta=beta, alpha=alpha)
    return _add_product("addmm", input, mat1.mm(mat2), beta, alpha)


@export(method=True, inplace=True)
def addmv(
    input: Tensor, mat: Tensor, vec: Tensor, *, beta: complex = 1, alpha: complex = 1
) -> Tensor:
    """Return `beta * input + alpha * (mat @ vec)` for a matrix and a vector."""
    if input.dtype is HALF and all_half(mat, vec):
        return in_single(addmv, input, mat, vec, beta=beta, alpha=alpha)
    return _add_product("addmv", input, mat.mv(vec), beta, alpha)


@export(method=True, inplace=True)
def addr(
    input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: complex = 1, alpha: complex = 1
) -> Tensor:
    """Return `beta * input + alpha * outer(vec1, vec2)`."""
    if input.dtype is HALF and all_half(vec1, vec2):
        return in_single(addr, input, vec1, vec2, beta=beta, alpha=alpha)
    return _add_product("addr", input, outer(vec1, vec2), beta, alpha)


@export(method=True, inplace=True)
def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: complex = 1, alpha: complex = 1
) -> Tensor:
    """Return `beta * input + alpha * (batch1 @ batch2).sum(0)`."""
    if input.dtype is HALF and all_half(batch1, batch2):
        return in_single(addbmm, input, batch1, batch2, beta=beta, alpha=alpha)
    return _add_product("addbmm", input, batch1.bmm(batch2).sum(0, dtype=batch1.dtype), beta, alpha)


@export(method=True, inplace=True)
def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: complex = 1, alpha: complex = 1
) -> Tensor:
    """Return `beta * input + alpha * (batch1 @ batch2)` for two batches of matrices."""
    if input.dtype is HALF and all_half(batch1, batch2):
        return in_single(baddbmm, input, batch1, batch2, beta=beta, alpha=alpha)
    return _add_product("baddbmm", input, batch1.bmm(batch2), beta, alpha)


class _Factor(NamedTuple):
    """How an operand of `tensordot` becomes a matrix. None stands for a step that it can skip."""

    summed: tuple[int, ...] | None
    order: tuple[int, ...] | None
    shape: tuple[int, int] | None

    def of(self, tensor: Tensor) -> Tensor:
        summed, order, shape = self
        if summed:
            tensor = tensor.sum(summed, keepdim=True, dtype=tensor.dtype)
        if order:
            tensor = tensor.permute(order)
        return tensor.reshape(shape) if shape else tensor


def _factor(
    shape: Sequence[int], summed: list[int], rows: Sequence[int], columns: Sequence[int]
) -> _Factor:
    order = (*rows, *columns)
    height, width = (
        math.prod(shape[dim] for dim in dims if dim not in summed) for dims in (rows, columns)
    )
    return _Factor(
        tuple(summed) or None,
        None if list(order) == sorted(order) else order,
        None if len(rows) == len(columns) == 1 else (height, width),
    )


@functools.lru_cache(maxsize=256)
def _plan_tensordot(
    a: Sequence[int], b: Sequence[int], dims: int | tuple[tuple[int, ...], ...]
) -> tuple[_Factor, _Factor, tuple[int, ...]]:
    """The two factors and the result's shape, for operands of these shapes."""
    if isinstance(dims, int):
        if not 0 <= dims <= min(len(a), len(b)):
            raise RuntimeError(
                f"tensordot cannot contract {dims} dimensions of a {len(a)}-D and a "
                f"{len(b)}-D tensor"
            )
        dims = tuple(range(len(a) - dims, len(a))), tuple(range(dims))
    dims_a, dims_b = (
        wrap_dims(dims[0], len(a), "tensordot"),
        wrap_dims(dims[1], len(b), "tensordot"),
    )
    unequal = [(i, j) for i, j in zip(dims_a, dims_b, strict=True) if a[i] != b[j]]
    for i, j in unequal:
        if 1 not in (a[i], b[j]):
            raise RuntimeError(
                f"tensordot cannot contract dimension {i} of size {a[i]} with "
                f"dimension {j} of size {b[j]}"
            )
    free_a = [i for i in range(len(a)) if i not in dims_a]
    free_b = [j for j in range(len(b)) if j not in dims_b]
    return (
        _factor(a, [i for i, j in unequal if b[j] == 1], free_a, dims_a),
        _factor(b, [j for i, j in unequal if a[i] == 1], dims_b, free_b),
        (*(a[i] for i in free_a), *(b[j] for j in free_b)),
    )


def _hashable_dims(dims: object) -> int | tuple[tuple[int, ...], ...]:
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if isinstance(dims, int):
        return dims
    if not isinstance(dims, (list, tuple)) or len(dims) != 2 or len(dims[0]) != len(dims[1]):
        raise RuntimeError(
            f"tensordot takes as dims an int or two lists of equal length, but got {dims!r}"
        )
    return as_ints(dims[0]), as_ints(dims[1])


@export()
def tensordot(a: Tensor, b: Tensor, dims: int | Sequence[Sequence[int]] | Tensor = 2) -> Tensor:
    """Contract the last `dims` dimensions of `a` with the first of `b`, or two lists of them."""
    require_same_dtype("tensordot", a, b)
    left, right, shape = _plan_tensordot(a.shape, b.shape, _hashable_dims(dims))
    product = left.of(a) @ right.of(b)
    return product if product.shape == shape else product.reshape(shape)


@functools.lru_cache(maxsize=256)
def _kron_shapes(blocks: Sequence[int], block: Sequence[int]) -> tuple[tuple[int, ...], ...]:
    """The shapes in which the operands broadcast against each other, and the result's."""
    ndim = max(len(blocks), len(block))
    blocks, block = [(1,) * (ndim - len(shape)) + tuple(shape) for shape in (blocks, block)]
    return (
        tuple(size for count in blocks for size in (count, 1)),
        tuple(size for count in block for size in (1, count)),
        tuple(m * n for m, n in zip(blocks, block, strict=True)),
    )


@export(method=True)
def kron(input: Tensor, other: Tensor) -> Tensor:
    """Return the Kronecker product: one block `input[i, j, ...] * other` per element."""
    left, right, shape = _kron_shapes(input.shape, other.shape)
    return (input.reshape(left) * other.reshape(right)).reshape(shape)


@export(method=True)
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """Return the cross product along `dim`, by default the first dimension of size 3."""
    require_same_dtype("cross", input, other)
    if dim is None:
        if 3 not in input.shape:
            raise RuntimeError(f"cross needs a dimension of size 3, but got {list(input.shape)}")
        dim = input.shape.index(3)
    dim = wrap_dim(dim, input.ndim, "cross")
    if not (input.ndim == other.ndim > 0 and input.shape[dim] == other.shape[dim] == 3):
        raise RuntimeError(
            f"cross needs tensors with equally many dimensions and size 3 in dimension {dim}, "
            f"but got shapes {list(input.shape)} and {list(other.shape)}"
        )
    return cross_along(input, other, dim)
