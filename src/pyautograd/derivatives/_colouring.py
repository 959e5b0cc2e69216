"""Grouping the rows and columns of a sparse Jacobian, so that one pass gives a whole group.

Rows that share no column have one colour, and one reverse pass gives them all. A dense column would
give every row its own colour, so such columns are taken out and coloured for forward mode.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

_FORWARD_COST = 3  # in reverse passes, since forward mode runs the function again


class Colouring(NamedTuple):
    row_colours: np.ndarray  # -1 for a row that no reverse pass needs
    column_colours: np.ndarray  # likewise for forward passes
    places: np.ndarray  # of each entry, in the reverse passes' results and then the forward ones'


def _greedy(matrix: Any) -> np.ndarray:
    """For each row of a CSR matrix, the lowest colour that no earlier row in its columns has."""
    taken = [0] * matrix.shape[1]  # the colours in each column, as bits
    bounds, indices, colours = matrix.indptr.tolist(), matrix.indices.tolist(), []
    for start, stop in zip(bounds, bounds[1:], strict=False):
        columns, used = indices[start:stop], 0
        for column in columns:
            used |= taken[column]
        free = ~used & (used + 1)
        for column in columns:
            taken[column] |= free
        colours.append(free.bit_length() - 1 if columns else -1)
    return np.array(colours, np.int64)


def _dense_columns(pattern: Any) -> np.ndarray:
    """The choice of columns for forward mode with the lowest bound on the passes' cost."""
    counts = np.bincount(pattern.indices, minlength=pattern.shape[1])

    def cost(dense: np.ndarray) -> int:
        forward = (pattern @ dense.astype(np.int64)).max(initial=0)
        return counts[~dense].max(initial=0) + _FORWARD_COST * forward

    limits = [0, *(1 << bit for bit in range(int(counts.max(initial=0)).bit_length() + 1))]
    return min((counts > limit for limit in reversed(limits)), key=cost)


def colour(pattern: Any, may_use_forward: bool) -> Colouring:
    """`pattern` is a CSR array of ones."""
    height, width = pattern.shape
    dense = _dense_columns(pattern) if may_use_forward else np.zeros(width, bool)
    row_colours = _greedy(pattern[:, ~dense])
    column_colours = np.full(width, -1)
    column_colours[dense] = _greedy(pattern[:, dense].T.tocsr())
    rows, columns = np.repeat(np.arange(height), np.diff(pattern.indptr)), pattern.indices
    forward_start = (row_colours.max(initial=-1) + 1) * width
    places = np.where(
        dense[columns],
        forward_start + column_colours[columns] * height + rows,
        row_colours[rows] * width + columns,
    )
    return Colouring(row_colours, column_colours, places)
