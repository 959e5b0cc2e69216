"""Linear algebra on matrices and batches of matrices, differentiable in every mode and order."""

from pyautograd._C.kernels.linalg import LinAlgError
from pyautograd._C.ops.linalg import (
    cholesky,
    inv,
    slogdet,
    solve,
    solve_triangular,
)
from pyautograd._public import publish
from pyautograd.linalg._determinant import det
from pyautograd.linalg._eigen import eig, eigh, eigvals, eigvalsh
from pyautograd.linalg._householder import householder_product
from pyautograd.linalg._info import cholesky_ex, inv_ex, lu_factor_ex, solve_ex
from pyautograd.linalg._ldl import ldl_factor, ldl_factor_ex, ldl_solve
from pyautograd.linalg._least_squares import lstsq, matrix_rank, pinv
from pyautograd.linalg._lu import lu, lu_factor, lu_solve
from pyautograd.linalg._norms import cond, matrix_norm, norm, vector_norm
from pyautograd.linalg._products import (
    cross,
    diagonal,
    matmul,
    matrix_exp,
    matrix_power,
    multi_dot,
    vander,
    vecdot,
)
from pyautograd.linalg._qr import qr
from pyautograd.linalg._svd import svd, svdvals
from pyautograd.linalg._tensors import tensorinv, tensorsolve

__all__ = [
    "LinAlgError",
    "cholesky",
    "cholesky_ex",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "householder_product",
    "inv",
    "inv_ex",
    "ldl_factor",
    "ldl_factor_ex",
    "ldl_solve",
    "lstsq",
    "lu",
    "lu_factor",
    "lu_factor_ex",
    "lu_solve",
    "matmul",
    "matrix_exp",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_ex",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensorinv",
    "tensorsolve",
    "vander",
    "vecdot",
    "vector_norm",
]
publish(__name__)
