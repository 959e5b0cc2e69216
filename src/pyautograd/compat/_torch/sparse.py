"""Sparse matrices in coordinate form, as far as products with dense ones need them.

Such a matrix is no `Tensor`, but holds two. So an operator that is not here refuses it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import pyautograd
from pyautograd import Size, Tensor
from pyautograd.compat._torch.modules import lacks
from pyautograd.compat._torch.placeholders import NAMES as _PLACEHOLDERS


class SparseTensor:
    """Values, with a column of indices for each. Values at one position add up."""

    is_sparse, is_cuda = True, False
    layout = _PLACEHOLDERS[""]["sparse_coo"]
    __array_ufunc__ = None

    def __init__(self, indices: Tensor, values: Tensor, shape: Sequence[int]) -> None:
        self._positions, self._entries, self.shape = indices, values.view_as(values), Size(shape)
        self.dtype, self.device, self.ndim = values.dtype, values.device, len(shape)
        self.requires_grad = self._entries.requires_grad

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{lacks(f'{name} for sparse tensors')} Call to_dense() first.")

    def __repr__(self) -> str:
        return f"SparseTensor(size={tuple(self.shape)}, nnz={self._nnz()}, dtype={self.dtype})"

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        return self.ndim

    ndimension = sparse_dim = dim

    def _nnz(self) -> int:
        return len(self._entries)

    def indices(self) -> Tensor:
        return self._positions

    def values(self) -> Tensor:
        # A Function does not see the tensor inside, so its gradient would be lost in silence.
        if self.requires_grad and not pyautograd.is_grad_enabled():
            raise RuntimeError(
                "A sparse tensor that requires grad cannot be read under no_grad or in a Function. "
                "Detach it, or pass its values as a tensor of their own."
            )
        return self._entries

    _indices, _values = indices, values

    def _holding(self, values: Tensor) -> SparseTensor:
        return SparseTensor(self._positions, values, self.shape)

    def _offsets(self) -> Tensor:
        """Where each value lies in the flattened dense tensor."""
        strides = [math.prod(self.shape[dim + 1 :]) for dim in range(self.ndim)]
        return (self._positions * self._positions.new_tensor(strides)[:, None]).sum(0)

    def detach(self) -> SparseTensor:
        return self._holding(self._entries.detach())

    def to(self, *args: Any, **kwargs: Any) -> SparseTensor:
        return self._holding(self.values().to(*args, **kwargs))

    def coalesce(self) -> SparseTensor:
        offsets, groups = self._offsets().unique(return_inverse=True)
        totals = self._entries.new_zeros(len(offsets)).index_add(0, groups, self.values())
        indices = pyautograd.stack(pyautograd.unravel_index(offsets, self.shape))
        return SparseTensor(indices, totals, self.shape)

    def to_dense(self) -> Tensor:
        zeros = self._entries.new_zeros(self.shape.numel())
        return zeros.index_add(0, self._offsets(), self.values()).view(self.shape)

    def transpose(self, dim0: int, dim1: int) -> SparseTensor:
        order = list(range(self.ndim))
        order[dim0], order[dim1] = order[dim1], order[dim0]
        return SparseTensor(self._positions[order], self.values(), [self.shape[i] for i in order])

    def t(self) -> SparseTensor:
        if self.ndim > 2:
            raise RuntimeError(f"t needs at most 2 dimensions, not {self.ndim}. Use transpose.")
        return self.transpose(0, -1)

    T, mT = property(t), property(lambda self: self.transpose(-2, -1))

    def __mul__(self, factor: Any) -> Any:
        is_number = isinstance(factor, int | float | complex)
        if not (is_number or (isinstance(factor, Tensor) and factor.ndim == 0)):
            return NotImplemented
        return self._holding(self.values() * factor)

    __rmul__ = __mul__

    def __neg__(self) -> SparseTensor:
        return self * -1

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, SparseTensor):
            return self.to_dense() + other if isinstance(other, Tensor) else NotImplemented
        if other.shape != self.shape:
            raise RuntimeError(f"Cannot add sparse tensors of {self.shape} and {other.shape}.")
        indices = pyautograd.cat([self._positions, other._positions], 1)
        return SparseTensor(indices, pyautograd.cat([self.values(), other.values()]), self.shape)

    __radd__ = __add__

    def __matmul__(self, other: Any) -> Tensor:
        return matmul(self, other)

    mm = mv = matmul = __matmul__

    def __rmatmul__(self, other: Any) -> Tensor:
        return matmul(other, self)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_product = func.__name__ in ("matmul", "mm", "mv") and not kwargs
        return matmul(*args) if is_product else NotImplemented


def matmul(left: Any, right: Any) -> Tensor:
    """The product of a sparse matrix and a dense matrix or vector, in either order."""
    if isinstance(left, Tensor):
        return left @ right if isinstance(right, Tensor) else matmul(right.t(), left.t()).t()
    if not isinstance(right, Tensor):
        raise TypeError("One factor of a sparse product must be a dense tensor. Call to_dense().")
    if left.ndim != 2 or right.ndim not in (1, 2) or left.shape[1] != len(right):
        raise RuntimeError(f"A sparse product cannot take shapes {left.shape} and {right.shape}.")
    if left.dtype != right.dtype:
        raise RuntimeError(f"A sparse product needs one dtype, not {left.dtype} and {right.dtype}.")
    rows, columns = left.indices()
    terms = left.values().view(-1, *[1] * (right.ndim - 1)) * right.index_select(0, columns)
    return terms.new_zeros(left.shape[0], *right.shape[1:]).index_add(0, rows, terms)


def sparse_coo_tensor(
    indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: pyautograd.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> SparseTensor:
    """The tensor with `values[k]` at `indices[:, k]`. The indices are always checked."""
    if requires_grad:
        raise NotImplementedError("A sparse tensor cannot be a leaf. Let its values require grad.")
    indices = pyautograd.as_tensor(indices, dtype=pyautograd.int64, device=device)
    values = pyautograd.as_tensor(values, dtype=dtype, device=device)
    if indices.ndim != 2 or values.shape != indices.shape[1:]:
        raise RuntimeError(
            "sparse_coo_tensor needs indices of shape (dimensions, n) and values of shape (n,), "
            f"but got {tuple(indices.shape)} and {tuple(values.shape)}."
        )
    reach = (indices.amax(1) + 1).tolist() if len(values) else [0] * len(indices)
    size = reach if size is None else size
    fits = len(size) == len(reach) and all(a <= b for a, b in zip(reach, size, strict=True))
    if not fits or (indices < 0).any():
        raise RuntimeError(f"sparse_coo_tensor got indices outside the size {tuple(size)}.")
    return SparseTensor(indices, values, size)


def to_sparse(self: Tensor) -> SparseTensor:
    """The elements that are not zero."""
    indices = self.nonzero().t()
    return SparseTensor(indices, self[tuple(indices)], self.shape)


def _constructor(dtype: pyautograd.dtype) -> type:
    """A class, since annotations name it."""

    def make(cls: type, *args: Any) -> SparseTensor:
        return sparse_coo_tensor(*args, dtype=dtype)

    return type("SparseTensorType", (), {"__new__": make})


_PRODUCTS: dict[str, Callable[..., Tensor]] = dict.fromkeys(["dsmm", "spmm"], matmul)
NAMES: dict[str, dict[str, Any]] = {
    "": {"sparse_coo_tensor": sparse_coo_tensor, **_PRODUCTS},
    "sparse": {
        "mm": matmul,
        "DoubleTensor": _constructor(pyautograd.float64),
        "FloatTensor": _constructor(pyautograd.float32),
    },
}
