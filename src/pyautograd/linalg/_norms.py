"""Norms of vectors and matrices."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.export import export
from pyautograd._C.ops.linalg import check_matrices, check_square, inverse_or_inf
from pyautograd._ops._arguments import read_dtype, wrap_dims
from pyautograd.linalg._svd import svdvals

_LAST_TWO = (-2, -1)


def _cast(name: str, x: Tensor, dtype: pyautograd.dtype | None) -> Tensor:
    if not (x.is_floating_point() or x.is_complex()):
        raise RuntimeError(f"{name} needs a floating or complex tensor, not {x.dtype}")
    if dtype is None:
        return x
    dtype = read_dtype(dtype)
    if dtype.is_complex != x.is_complex() or pyautograd.promote_types(x.dtype, dtype) != dtype:
        raise RuntimeError(f"{name}: dtype may only widen {x.dtype}, but it is {dtype}")
    return x.to(dtype)


@export(function=False)
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: pyautograd.dtype | None = None,
) -> Tensor:
    """Return `sum(abs(x) ** ord) ** (1 / ord)` over `dim`, by default over all dimensions.

    `inf` gives the largest magnitude, `-inf` the smallest, and 0 the count of nonzero values.
    """
    if not isinstance(ord, (int, float, numbers.Real)):
        raise TypeError(f"linalg.vector_norm: ord must be a real number, not {ord!r}")
    return pyautograd.norm(_cast("linalg.vector_norm", x, dtype), ord, dim, keepdim)


@export(function=False)
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = _LAST_TWO,
    keepdim: bool = False,
    *,
    dtype: pyautograd.dtype | None = None,
) -> Tensor:
    """Return a norm of the matrices whose rows and columns are the two dimensions `dim`.

    `ord` is "fro", "nuc", 1 (the largest column sum), `inf` (the largest row sum), or 2 (the
    largest singular value). Their negatives take the smallest.
    """
    input = _cast("linalg.matrix_norm", input, dtype)
    ndim = input.ndim
    if ndim < 2 or isinstance(dim, int) or len(dim) != 2:
        raise RuntimeError(
            f"linalg.matrix_norm needs two dimensions, but got dim={dim} of a {ndim}-D tensor"
        )
    if ord not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise RuntimeError(f"linalg.matrix_norm: ord={ord!r} is no matrix norm")
    is_last = dim is _LAST_TWO
    dims = (ndim - 2, ndim - 1) if is_last else wrap_dims(dim, ndim, "linalg.matrix_norm")
    if ord == "fro":
        return pyautograd.norm(input, 2, dims, keepdim)
    matrices = input if is_last else input.movedim(dims, _LAST_TWO)
    if ord in ("nuc", 2, -2):
        values = svdvals(matrices)
    else:
        values = matrices.norm(1, -2 if ord in (1, -1) else -1)
    if isinstance(ord, str) or (ord > 0 and values.shape[-1] == 0):
        result = values.sum(-1)
    else:
        result = values.amax(-1) if ord > 0 else values.amin(-1)
    if ord in ("nuc", 2, -2) and matrices.requires_grad and pyautograd.is_grad_enabled():
        # This adds zero, with the Frobenius norm's undefined curvature at a matrix of zeros.
        length = pyautograd.norm(matrices, 2, _LAST_TWO)
        result = result + length.where(length == 0, 0)
    return result.unsqueeze(min(dims)).unsqueeze(max(dims)) if keepdim else result


@export(function=False)
def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: pyautograd.dtype | None = None,
) -> Tensor:
    """Return `vector_norm` over one dimension, or `matrix_norm` over two.

    With neither `ord` nor `dim`, it is the 2-norm of all the values.
    """
    if ord is None and dim is None:
        return pyautograd.norm(_cast("linalg.norm", input, dtype), 2, None, keepdim)
    dims = range(input.ndim) if dim is None else dim if isinstance(dim, (tuple, list)) else (dim,)
    if len(dims) == 2:
        pair = _LAST_TWO if dim is None else dims
        return matrix_norm(input, "fro" if ord is None else ord, pair, keepdim, dtype=dtype)
    if len(dims) != 1 or isinstance(ord, str):
        raise RuntimeError(f"linalg.norm: ord={ord!r} is no norm over {len(dims)} dimensions")
    return vector_norm(input, 2 if ord is None else ord, dims[0], keepdim, dtype=dtype)


@export(function=False)
def cond(input: Tensor, p: float | str | None = None) -> Tensor:
    """Return the condition number in the matrix norm `p`, by default 2. It is inf if singular."""
    if p in (None, 2, -2):
        check_matrices("linalg.cond", input)
        values = svdvals(input)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    check_square("linalg.cond", input)
    size = matrix_norm(input, p)
    result = size * matrix_norm(inverse_or_inf(input), p)
    return result.masked_fill(result.isnan() & ~size.isnan(), math.inf)
