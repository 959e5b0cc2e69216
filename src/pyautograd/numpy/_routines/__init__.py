"""NumPy's functions and ufuncs on tensors, with NumPy's keywords, meaning and promotion.

They serve both the arrays of `pyautograd.numpy` and the protocols of `Tensor`.
"""

from pyautograd.numpy._routines import (  # noqa: F401  (each registers its functions)
    convolution,
    creation,
    elementwise,
    fft,
    indexing,
    joining,
    linalg,
    numerics,
    padding,
    polynomials,
    products,
    quantiles,
    reductions,
    shapes,
    sorting,
)
from pyautograd.numpy._routines.conversion import apart_from
from pyautograd.numpy._routines.functions import (
    call_on_untracked,
    implementation_of,
    store_exactly,
    uncovered_function,
)
from pyautograd.numpy._routines.ufuncs import array_ufunc, plan_ufunc

__all__ = [
    "apart_from",
    "array_ufunc",
    "call_on_untracked",
    "implementation_of",
    "plan_ufunc",
    "store_exactly",
    "uncovered_function",
]
