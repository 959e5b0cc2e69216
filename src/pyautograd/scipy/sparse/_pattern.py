"""Where a sparse matrix has entries, and the product of such a matrix with dense vectors."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.dispatch.primitive import INPUTS, Primitive
from pyautograd.scipy._mirror import original


class Pattern:
    """The row and column of each entry, in any order and maybe repeated. It never changes."""

    def __init__(self, shape: Any, rows: Any, columns: Any) -> None:
        self.shape = int(shape[0]), int(shape[1])
        self.rows, self.columns = np.array(rows, np.int64), np.array(columns, np.int64)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Pattern)
            and self.shape == other.shape
            and np.array_equal(self.rows, other.rows)
            and np.array_equal(self.columns, other.columns)
        )

    def __hash__(self) -> int:
        return hash((self.shape, len(self.rows)))

    @cached_property
    def transposed(self) -> Pattern:
        return Pattern(self.shape[::-1], self.columns, self.rows)

    @cached_property
    def summation(self) -> Pattern:
        """A column for each entry, with one element in that entry's row."""
        return Pattern((self.shape[0], len(self.rows)), self.rows, np.arange(len(self.rows)))

    def keys(self) -> np.ndarray:
        """Each entry's position in the flattened dense matrix."""
        if self.shape[0] * self.shape[1] >= 2**63:
            raise ValueError(f"A sparse matrix of shape {self.shape} has 2**63 places or more.")
        return self.rows * self.shape[1] + self.columns

    @cached_property
    def merged(self) -> tuple[Pattern | None, np.ndarray]:
        """The distinct entries row by row (None if these are), and where each of these goes."""
        keys = self.keys()
        if (keys[1:] > keys[:-1]).all():
            return None, keys[:0]
        order = np.argsort(keys, kind="stable")  # fast on a few sorted runs, such as diagonals
        ordered = keys[order]
        is_first = np.concatenate([[True], ordered[1:] != ordered[:-1]])
        places = np.empty_like(order)
        places[order] = np.cumsum(is_first) - 1
        kept = order[is_first]
        return Pattern(self.shape, self.rows[kept], self.columns[kept]), places

    @cached_property
    def _blank(self) -> Any:
        return self.filled(np.zeros(len(self.rows)))

    def times(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The matrix of these values times dense columns. SciPy checks the indices only once."""
        matrix = copy.copy(self._blank)
        matrix.data = np.ascontiguousarray(values)
        return np.reshape(matrix @ columns, (self.shape[0], columns.shape[1]))

    def row_starts(self) -> np.ndarray:
        """CSR's `indptr`, for entries that are grouped by row."""
        return np.concatenate([[0], np.cumsum(np.bincount(self.rows, minlength=self.shape[0]))])

    def filled(self, values: np.ndarray) -> Any:
        """SciPy's COO array of these values."""
        return original("scipy.sparse.coo_array")((values, (self.rows, self.columns)), self.shape)


def pattern_of(matrix: Any) -> Pattern:
    """The entries of one of SciPy's CSR, CSC or COO matrices, in the order of its `data`."""
    if matrix.format == "coo":
        return Pattern((1, *matrix.shape)[-2:], matrix.row, matrix.col)
    counts = np.diff(matrix.indptr)
    lines = np.repeat(np.arange(len(counts)), counts), matrix.indices[: matrix.indptr[-1]]
    return Pattern((1, *matrix.shape)[-2:], *lines[:: 1 if matrix.format == "csr" else -1])


def gather(values: Tensor, positions: np.ndarray) -> Tensor:
    return values.index_select(-1, pa.tensor(positions, dtype=pa.int64))


def scatter(values: Tensor, positions: np.ndarray, size: int) -> Tensor:
    """A vector of the sums of the `values` that have each position."""
    total = pa.zeros(size, dtype=values.dtype)
    return total.scatter_add(0, pa.tensor(positions, dtype=pa.int64), values)


def sampled_outer(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    """The entries of `outer(left, conj(right))` that the pattern has."""
    return gather(left, pattern.rows) * gather(right.conj(), pattern.columns)


def for_each_matrix(
    function: Callable[..., np.ndarray], size: int, vectors: np.ndarray, *per_matrix: np.ndarray
) -> np.ndarray:
    """`function(columns, *per_matrix)`, which gives `size` rows, over broadcast leading dimensions.

    Vectors that share a matrix go in one call, so that they share its factors.
    """
    matrices = np.broadcast_shapes(*[each.shape[:-1] for each in per_matrix])
    batch = np.broadcast_shapes(matrices, vectors.shape[:-1])
    if not batch:
        return function(vectors[:, None], *per_matrix)[:, 0]
    matrices = (1,) * (len(batch) - len(matrices)) + matrices
    vectors = np.broadcast_to(vectors, batch + vectors.shape[-1:])
    operands = [np.broadcast_to(each, matrices + each.shape[-1:]) for each in per_matrix]
    result = np.empty((*batch, size), vectors.dtype)
    for index in np.ndindex(matrices):
        key = tuple(
            i if count > 1 else slice(None) for i, count in zip(index, matrices, strict=True)
        )
        block = vectors[key]
        columns = block.reshape(np.prod(block.shape[:-1], dtype=int), block.shape[-1]).T
        found = function(columns, *[each[index] for each in operands])
        result[key] = found.T.reshape((*block.shape[:-1], size))
    return result


class _Product(Primitive):
    """Of the matrix that has the first operand as values, and vectors of the same dtype."""

    name = "sparse_product"
    saves = INPUTS
    broadcasts = True

    def kernel(self, params: Pattern, values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        if values.ndim == 1 or not values.size:
            return for_each_matrix(
                lambda columns, entries: params.times(entries, columns),
                params.shape[0],
                vectors,
                values,
            )
        # A batch of matrices is one product: of all their terms, with the matrix that sums rows.
        terms = values * vectors[..., params.columns]
        count = terms.shape[-1]
        sums = params.summation.times(np.ones(count, terms.dtype), terms.reshape(-1, count).T)
        return sums.T.reshape(*terms.shape[:-1], params.shape[0])

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        pattern = call.params
        return (
            sampled_outer(pattern, grad, call.input(1)) if call.needs(0) else None,
            product(pattern.transposed, call.input(0).conj(), grad) if call.needs(1) else None,
        )

    def jvp(self, call: Any, values: Tensor | None, vectors: Tensor | None) -> Tensor:
        pairs = (values, call.input(1)), (call.input(0), vectors)
        terms = [product(call.params, a, x) for a, x in pairs if a is not None and x is not None]
        return sum(terms[1:], terms[0])

    def sparsity(self, sets: Any, step: Any, operands: list[np.ndarray]) -> list[np.ndarray]:
        pattern, shape = step.params, step.results[0].shape
        terms = sets.union([operands[0], operands[1][..., pattern.columns]])
        starts = np.arange(np.prod(shape[:-1], dtype=int)).reshape(*shape[:-1], 1) * shape[-1]
        return [sets.scatter(terms, starts + pattern.rows, np.prod(shape)).reshape(shape)]


_PRODUCT = _Product()


def product(pattern: Pattern, values: Tensor, vectors: Tensor) -> Tensor:
    """The matrix times each vector along the last dimension."""
    return _PRODUCT(values, vectors, params=pattern)
