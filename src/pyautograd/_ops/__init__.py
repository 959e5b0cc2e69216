"""Operators composed from those of `_C/ops`, by the same families. Importing one exports it."""

from pyautograd._ops import (  # noqa: F401
    creation,
    einsum,
    indexing,
    inplace,
    linalg,
    manipulation,
    matmul,
    pointwise,
    reductions,
    sampling,
    scans,
    sorting,
    type_info,
    views,
)
