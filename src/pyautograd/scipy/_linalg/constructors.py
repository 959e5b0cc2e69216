"""Structured matrices. SciPy's constructor, run on positions, says where each element goes."""

from __future__ import annotations

from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.scipy._frame import NotCovered, as_tensor, inexact, promoted
from pyautograd.scipy._linalg.common import covered, matrix, nonsingular, scipys


def _promoted(*values: Any) -> list[Tensor]:
    """Python's numbers count as arrays here."""
    return promoted(*map(as_tensor, values))


def _vector(value: Any) -> Tensor:
    tensor = as_tensor(value)
    if tensor.ndim > 1:
        raise NotCovered("an argument of more than one dimension")
    return tensor.reshape(-1)


def _arranged(name: str, vectors: list[Any], *options: Any) -> Tensor:
    parts = _promoted(*map(_vector, vectors))
    ends = np.cumsum([1, *map(len, parts)])  # Position 0 is for the zeros.
    index = scipys(name)(*map(np.arange, ends[:-1], ends[1:]), *options)
    return pa.cat([parts[0].new_zeros(1), *parts])[pa.tensor(index)]


@covered
def toeplitz(c: Any, r: Any = None) -> Tensor:
    """The matrix with constant diagonals, first column `c` and first row `r`."""
    return _arranged("toeplitz", [c, as_tensor(c).conj() if r is None else r])


@covered
def circulant(c: Any) -> Tensor:
    """The matrix whose columns are the rotations of `c`."""
    return _arranged("circulant", [c])


@covered
def hankel(c: Any, r: Any = None) -> Tensor:
    """The matrix with constant antidiagonals, first column `c` and last row `r`."""
    return _arranged("hankel", [c] if r is None else [c, r])


@covered
def leslie(f: Any, s: Any) -> Tensor:
    """The matrix with fecundities in its first row, and survival rates below its diagonal."""
    return _arranged("leslie", [f, s])


@covered
def convolution_matrix(a: Any, n: int, mode: str = "full") -> Tensor:
    """The matrix that convolves `a` with a vector of length `n`."""
    return _arranged("convolution_matrix", [a], n, mode)


@covered
def companion(a: Any) -> Tensor:
    """The matrix whose eigenvalues are the roots of the polynomial `a`."""
    (a,) = inexact(_vector(a))
    if len(a) < 2:
        raise ValueError("The length of `a` must be at least 2.")
    leading = nonsingular(a[:1, None])
    return pa.cat([-a[1:] / leading, pa.eye(len(a) - 2, len(a) - 1, dtype=a.dtype)])


@covered
def fiedler(a: Any) -> Tensor:
    """The matrix of the distances between the elements of `a`."""
    a = _vector(a)
    return (a[:, None] - a).abs()


@covered
def block_diag(*arrs: Any) -> Tensor:
    """The matrix with these blocks along its diagonal."""
    if not arrs:
        raise NotCovered
    blocks = _promoted(*arrs)
    if any(block.ndim > 2 for block in blocks):
        raise NotCovered("a batch of matrices")
    return pa.block_diag(*blocks)


@covered
def khatri_rao(a: Any, b: Any) -> Tensor:
    """The Kronecker product of each column of `a` with that of `b`."""
    a, b = map(matrix, _promoted(a, b))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError("The number of columns for both arrays should be equal.")
    return (a.unsqueeze(-2) * b.unsqueeze(-3)).flatten(-3, -2)
