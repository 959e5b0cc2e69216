"""The named tuples that operators with several results return."""

from typing import Any, NamedTuple

from pyautograd._C.graph.tensor import Tensor

__all__ = [
    "aminmax",
    "cummax",
    "cummin",
    "frexp",
    "geqrf",
    "histogram",
    "kthvalue",
    "linalg_cholesky_ex",
    "linalg_eig",
    "linalg_eigh",
    "linalg_inv_ex",
    "linalg_ldl_factor",
    "linalg_ldl_factor_ex",
    "linalg_lstsq",
    "linalg_lu",
    "linalg_lu_factor",
    "linalg_lu_factor_ex",
    "linalg_qr",
    "linalg_slogdet",
    "linalg_solve_ex",
    "linalg_svd",
    "lu_unpack",
    "max",
    "median",
    "min",
    "mode",
    "nanmedian",
    "qr",
    "slogdet",
    "sort",
    "svd",
    "topk",
    "triangular_solve",
]


class _Selection(NamedTuple):
    values: Any
    indices: Any


class max(_Selection):
    """The largest values along a dimension, and where they are."""


class min(_Selection):
    """The smallest values along a dimension, and where they are."""


class cummax(_Selection):
    """The running maxima, and where they are."""


class cummin(_Selection):
    """The running minima, and where they are."""


class median(_Selection):
    """The medians along a dimension, and where they are."""


class nanmedian(_Selection):
    """The medians of the values other than NaN, and where they are."""


class kthvalue(_Selection):
    """The k-th smallest values along a dimension, and where they are."""


class mode(_Selection):
    """The most frequent values along a dimension, and where they are."""


class sort(_Selection):
    """The sorted values, and where they came from."""


class topk(_Selection):
    """The k most extreme values along a dimension, and where they are."""


class aminmax(NamedTuple):
    """The smallest and the largest values."""

    min: Any
    max: Any


class histogram(NamedTuple):
    """What falls in each bin, and the edges of the bins."""

    hist: Tensor
    bin_edges: Tensor


class frexp(NamedTuple):
    """A value as `mantissa * 2 ** exponent`."""

    mantissa: Tensor
    exponent: Tensor


class EigenResult(NamedTuple):
    """Eigenvalues, and a matrix whose columns are their unit eigenvectors."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class LstsqResult(NamedTuple):
    """A least-squares solution. The driver decides which other fields are empty."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


class LUFactorResult(NamedTuple):
    """`L` and `U` packed in one matrix, and the row that each step swapped in, counted from 1."""

    LU: Tensor
    pivots: Tensor


class LUResult(NamedTuple):
    """The factors of `A = P @ L @ U`."""

    P: Tensor
    L: Tensor
    U: Tensor


class QRResult(NamedTuple):
    """The factors of `A = Q @ R`."""

    Q: Tensor
    R: Tensor


class SVDResult(NamedTuple):
    """The factors of `A = U @ diag(S) @ Vh`."""

    U: Tensor
    S: Tensor
    Vh: Tensor


class SlogdetResult(NamedTuple):
    """A determinant as `sign * exp(logabsdet)`."""

    sign: Tensor
    logabsdet: Tensor


class linalg_cholesky_ex(NamedTuple):
    """A Cholesky factor, and the order of the first leading minor that is not positive, or 0."""

    L: Tensor
    info: Tensor


class linalg_inv_ex(NamedTuple):
    """An inverse, and the first zero pivot counted from 1, or 0."""

    inverse: Tensor
    info: Tensor


class linalg_solve_ex(NamedTuple):
    """A solution, and the first zero pivot counted from 1, or 0."""

    result: Tensor
    info: Tensor


class linalg_lu_factor_ex(NamedTuple):
    """The result of `lu_factor`, and the first zero pivot counted from 1, or 0."""

    LU: Tensor
    pivots: Tensor
    info: Tensor


class linalg_ldl_factor(NamedTuple):
    """`L` and the block diagonal `D` packed in one matrix, and the swaps, as from `sytrf`."""

    LD: Tensor
    pivots: Tensor


class linalg_ldl_factor_ex(NamedTuple):
    """The result of `ldl_factor`, and the first zero pivot counted from 1, or 0."""

    LD: Tensor
    pivots: Tensor
    info: Tensor


class geqrf(NamedTuple):
    """`R` with Householder's vectors below it, and their weights."""

    a: Tensor
    tau: Tensor


class svd(NamedTuple):
    """The factors of `A = U @ diag(S) @ V.mH`."""

    U: Tensor
    S: Tensor
    V: Tensor


class triangular_solve(NamedTuple):
    """A solution, and a copy of the system's matrix."""

    solution: Tensor
    cloned_coefficient: Tensor


def _pickled_as(name: str, cls: type) -> type:
    cls.__qualname__ = name
    return cls


linalg_eig = linalg_eigh = _pickled_as("linalg_eig", EigenResult)
linalg_lstsq = _pickled_as("linalg_lstsq", LstsqResult)
linalg_lu = lu_unpack = _pickled_as("linalg_lu", LUResult)
linalg_lu_factor = _pickled_as("linalg_lu_factor", LUFactorResult)
linalg_qr = qr = _pickled_as("linalg_qr", QRResult)
linalg_slogdet = slogdet = _pickled_as("linalg_slogdet", SlogdetResult)
linalg_svd = _pickled_as("linalg_svd", SVDResult)
