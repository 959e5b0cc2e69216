"""Operators composed from those of `_C/ops`, by the same families. They load on first use."""

from pyautograd._deferred import publish_operators
from pyautograd._ops import (  # noqa: F401
    creation,
    differences,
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
    signal,
    sorting,
    type_info,
    views,
)

publish_operators(type_info.finfo, type_info.iinfo)
