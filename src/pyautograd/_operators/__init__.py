"""The operators that are written in Python. Importing a module exports its operators."""

from pyautograd._operators import (  # noqa: F401
    arithmetic,
    comparison,
    complex_numbers,
    creation,
    in_place,
    indexing,
    matrices,
    ndarray_methods,
    products,
    products_einsum,
    products_linalg,
    rearranging,
    searching,
    sorting,
    statistics,
    type_info,
    views,
)
