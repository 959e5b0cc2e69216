"""The named tuples that operators with several results return."""

from typing import Any, NamedTuple

from pyautograd._C.graph.tensor import Tensor

__all__ = [
    "aminmax",
    "cummax",
    "cummin",
    "kthvalue",
    "linalg_eig",
    "linalg_eigh",
    "linalg_lstsq",
    "linalg_lu",
    "linalg_lu_factor",
    "linalg_qr",
    "linalg_slogdet",
    "linalg_svd",
    "lu_unpack",
    "max",
    "median",
    "min",
    "nanmedian",
    "slogdet",
    "sort",
    "topk",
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


class sort(_Selection):
    """The sorted values, and where they came from."""


class topk(_Selection):
    """The k most extreme values along a dimension, and where they are."""


class aminmax(NamedTuple):
    """The smallest and the largest values."""

    min: Any
    max: Any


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


def _pickled_as(name: str, cls: type) -> type:
    cls.__qualname__ = name
    return cls


linalg_eig = linalg_eigh = _pickled_as("linalg_eig", EigenResult)
linalg_lstsq = _pickled_as("linalg_lstsq", LstsqResult)
linalg_lu = lu_unpack = _pickled_as("linalg_lu", LUResult)
linalg_lu_factor = _pickled_as("linalg_lu_factor", LUFactorResult)
linalg_qr = _pickled_as("linalg_qr", QRResult)
linalg_slogdet = slogdet = _pickled_as("linalg_slogdet", SlogdetResult)
linalg_svd = _pickled_as("linalg_svd", SVDResult)
