"""The linear algebra that also has a top-level name and a method.

`pyautograd.linalg` loads on the first call that needs it.
"""

from __future__ import annotations

import pyautograd
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.ops import linalg
from pyautograd._ops._arguments import require_ndim
from pyautograd.return_types import LUResult


@export(method=True)
def det(input: Tensor) -> Tensor:
    """Another name for `linalg.det`."""
    return pyautograd.linalg.det(input)


@export(method=True)
def slogdet(input: Tensor) -> linalg.SlogdetResult:
    """Another name for `linalg.slogdet`."""
    return linalg.slogdet(input)


@export(method=True)
def logdet(input: Tensor) -> Tensor:
    """Return the logarithm of the determinant: NaN where a real one is negative."""
    sign, logabsdet = linalg.slogdet(input)
    if sign.dtype.is_complex:
        return logabsdet + sign.log()
    return logabsdet + sign.detach().log()


@export(method=True)
def inverse(input: Tensor) -> Tensor:
    """Another name for `linalg.inv`."""
    return linalg.inv(input)


@export(method=True)
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """Return `linalg.pinv(input, rtol=rcond)`."""
    return pyautograd.linalg.pinv(input, rtol=rcond)


@export(method=True)
def matrix_power(input: Tensor, n: int) -> Tensor:
    """Another name for `linalg.matrix_power`."""
    return pyautograd.linalg.matrix_power(input, n)


@export(method=True)
def matrix_exp(input: Tensor) -> Tensor:
    """Another name for `linalg.matrix_exp`."""
    return pyautograd.linalg.matrix_exp(input)


@export(method=True)
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """Solve `A @ X = input`, given the Cholesky factor `input2` of `A`."""
    linalg.check_system("cholesky_solve", input2, input)
    lower = input2.mH if upper else input2
    halfway = linalg.solve_triangular(lower, input, upper=False)
    return linalg.solve_triangular(lower.mH, halfway, upper=True)


@export(method=True)
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """Return the inverse of a matrix, given its Cholesky factor."""
    linalg.check_square("cholesky_inverse", input)
    return cholesky_solve(pyautograd.eye(input.shape[-1], dtype=input.dtype), input, upper)


@export()
def lu_unpack(
    LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> LUResult:
    """Turn the result of `linalg.lu_factor` into `P`, `L` and `U`. Those left packed are empty."""
    require_ndim("lu_unpack", LU_data, 2)
    return pyautograd.linalg._lu.unpack(LU_data, LU_pivots, unpack_data, unpack_pivots)
