"""The linear algebra that also has a top-level name and a method.

`pyautograd.linalg` loads on the first call that needs it.
"""

from __future__ import annotations

import pyautograd
from pyautograd import return_types
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.ops import linalg
from pyautograd._ops._arguments import require_ndim
from pyautograd.return_types import LUResult, QRResult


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


@export(method=True)
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """An older name for `linalg.cholesky`."""
    return linalg.cholesky(input, upper=upper)


@export(method=True)
def qr(input: Tensor, some: bool = True) -> QRResult:
    """An older form of `linalg.qr`, which is reduced if `some`."""
    return pyautograd.linalg.qr(input, "reduced" if some else "complete")


@export(method=True)
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> return_types.svd:
    """An older form of `linalg.svd`, which gives `V`. Vectors that are not computed are zeros."""
    if compute_uv:
        U, S, Vh = pyautograd.linalg.svd(input, full_matrices=not some)
        return return_types.svd(U, S, Vh.mH)
    S = pyautograd.linalg.svdvals(input)
    U, V = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return return_types.svd(U, S, V)


@export(method=True)
def lu(A: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    """An older form of `linalg.lu_factor_ex`, which gives `info` only if asked."""
    return pyautograd.linalg.lu_factor_ex(A, pivot=pivot)[: 3 if get_infos else 2]


@export(method=True)
def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """An older form of `linalg.lu_solve`, with the right-hand side first."""
    return pyautograd.linalg.lu_solve(LU_data, LU_pivots, input)


@export(method=True)
def triangular_solve(
    input: Tensor,
    A: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> return_types.triangular_solve:
    """An older form of `linalg.solve_triangular`, for `A @ X = input` or `A.mT @ X = input`."""
    linalg.check_system("triangular_solve", A, input)
    solution = linalg.solve_triangular(
        A.mT if transpose else A,
        input,
        upper=bool(upper) != bool(transpose),
        unitriangular=unitriangular,
    )
    return return_types.triangular_solve(solution, A.expand(*solution.shape[:-2], -1, -1).clone())


@export(method=True)
def geqrf(input: Tensor) -> return_types.geqrf:
    """Return the QR decomposition as LAPACK packs it, for `orgqr` and `ormqr`."""
    return return_types.geqrf(*pyautograd.linalg._householder.packed_qr(input))


@export(method=True)
def orgqr(input: Tensor, input2: Tensor) -> Tensor:
    """Another name for `linalg.householder_product`."""
    return pyautograd.linalg.householder_product(input, input2)


@export(method=True)
def ormqr(
    input: Tensor, input2: Tensor, input3: Tensor, left: bool = True, transpose: bool = False
) -> Tensor:
    """Multiply `input3` by the square `Q` of the reflectors `input, input2`, or by `Q.mH`."""
    linalg.check_matrices("ormqr", input3)
    reflect = pyautograd.linalg._householder.reflect
    if left:
        return reflect("ormqr", input, input2, input3, transpose)
    return reflect("ormqr", input, input2, input3.mH, not transpose).mH
