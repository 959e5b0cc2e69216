"""Linear systems, inverses, factors and determinants of batches of matrices.

Small matrices go through our own loops, since calling LAPACK would be the larger cost. LAPACK does
not say which matrix of a batch it failed on, so after a failure our loops run to find out.
"""

cimport cython
from libc.math cimport copysign, fabs, hypot, isfinite, log, sqrt
from libc.stdint cimport int64_t

import numpy as np

from pyautograd._C.kernels.copy cimport copy_as, copy_into
from pyautograd._C.kernels.iterate cimport LARGE
from pyautograd._C.kernels.lapack cimport factor_lu, factor_qr, solve_lu
from pyautograd._C.memory.array cimport Array, new_array
from pyautograd._C.memory.dtypes cimport COMPLEX64, FLOAT32, FLOAT64, INT32, INT64, real_code
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, as_tuple, broadcast_layout, check_ndim, dense_layout, dense_like,
)
from pyautograd._C.memory.ndarrays cimport share_ndarray, to_ndarray

from pyautograd._C.kernels import lapack


cdef extern from "pyautograd/_C/kernels/substitution.h" nogil:
    void substitute_f32(float* a, Py_ssize_t n, float* b, Py_ssize_t columns, bint upper, bint unit)
    void substitute_f64(
        double* a, Py_ssize_t n, double* b, Py_ssize_t columns, bint upper, bint unit
    )

cdef extern from "pyautograd/_C/kernels/matrix_exp.h" nogil:
    const int EXP_MOST_ROWS
    bint small_exponential(double* a, int n)

include "small_matrices.pxi"


cdef enum:
    SHARED = 4096  # multiplications


class LinAlgError(np.linalg.LinAlgError, RuntimeError):
    """A matrix is singular or indefinite, or an iteration did not converge.

    Code that catches NumPy's error of this name, or `RuntimeError`, catches it too.
    """

    __module__ = "pyautograd.linalg"


def matrix_error(name, batch_shape, position, fault):
    """The error for the matrix at a flat position in a batch."""
    if not batch_shape:
        return LinAlgError(f"{name}: the matrix {fault}")
    index = tuple(map(int, np.unravel_index(position, batch_shape)))
    return LinAlgError(
        f"{name}: (Batch element {index[0] if len(index) == 1 else index}) the matrix {fault}"
    )


cdef inline Py_ssize_t rows_of(Array matrices) noexcept:
    return matrices.layout.shape[matrices.layout.ndim - 1]


cdef inline Layout batch_of(Layout layout, int dims, int code):
    return dense_layout(code, layout.ndim - dims, layout.shape)


cdef int run(
    str name, Routine routine, Array scratch, Array values, Py_ssize_t columns, Problems* problems
) except -1:
    """Run `routine` on the dense matrices in `scratch`, which it overwrites."""
    cdef Layout layout = scratch.layout
    cdef int dim
    problems.routine, problems.code = routine, layout.dtype_code
    problems.size, problems.columns, problems.count = rows_of(scratch), columns, 1
    problems.rows = layout.shape[layout.ndim - 2]
    for dim in range(layout.ndim - 2):
        problems.count *= layout.shape[dim]
    problems.matrices, problems.values = scratch.data, values.data
    run_problems(problems)
    if problems.failed < 0 or name is None:
        return 0
    raise matrix_error(
        name, as_tuple(layout.ndim - 2, layout.shape), problems.failed,
        f"is not positive-definite: its leading minor of order {problems.pivot} is not positive"
        if routine == CHOLESKY else f"is singular: pivot {problems.pivot} is zero",
    )


cdef inline Array dense_copy(Array source):
    return copy_as(source, source.layout.dtype_code)


cdef Array spread_over(Layout batch, Array source, int dims):
    """A dense copy with the given batch dimensions before its last `dims`."""
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef int dim
    check_ndim(batch.ndim + dims)
    for dim in range(batch.ndim):
        shape[dim] = batch.shape[dim]
    for dim in range(dims):
        shape[batch.ndim + dim] = source.layout.shape[source.layout.ndim - dims + dim]
    cdef Array result = new_array(dense_layout(batch.dtype_code, batch.ndim + dims, shape))
    copy_into(result, source)
    return result


cdef Array solve_small(
    str name, Routine routine, Array matrices, Array sides, int side_dims, bint unit_diagonal
):
    cdef int code = matrices.layout.dtype_code
    cdef Layout batch
    cdef Problems problems
    if matrices.layout.ndim == 2 and sides.layout.ndim == side_dims:
        matrices, sides = dense_copy(matrices), dense_copy(sides)
    else:
        batch = broadcast_layout(
            code, batch_of(matrices.layout, 2, code), batch_of(sides.layout, side_dims, code)
        )
        matrices, sides = spread_over(batch, matrices, 2), spread_over(batch, sides, side_dims)
    problems.unit_diagonal = unit_diagonal
    run(name, routine, matrices, sides, rows_of(sides) if side_dims == 2 else 1, &problems)
    return sides


cdef inline Array adopt(object result):
    return dense_copy(share_ndarray(np.asarray(result), 0))


cdef object if_large(object routine, Array matrices):
    """The result of a function of `lapack`, or None if it is not for these matrices."""
    if rows_of(matrices) <= SMALL:
        return None
    try:
        return routine(to_ndarray(matrices, False))
    except np.linalg.LinAlgError:
        return None


cdef Array solve_large(object solver, Array matrices, Array sides, int side_dims):
    """`solver(A, B)`, with all the right-hand sides that share a lone matrix side by side."""
    cdef int code = matrices.layout.dtype_code
    cdef Layout batch = broadcast_layout(
        code, batch_of(matrices.layout, 2, code), batch_of(sides.layout, side_dims, code)
    )
    A, B = to_ndarray(matrices, False), to_ndarray(sides, False)
    if side_dims == 1:
        B = B[..., None]
    B = np.broadcast_to(B, as_tuple(batch.ndim, batch.shape) + B.shape[-2:])
    cdef Py_ssize_t n = rows_of(matrices)
    with np.errstate(all="ignore"):
        if batch.ndim and matrices.layout.size == n * n:
            B = np.moveaxis(B, -2, 0)
            X = np.moveaxis(solver(A.reshape(n, n), B.reshape(n, -1)).reshape(B.shape), 0, -2)
        else:
            X = solver(A, B)
    return adopt(X[..., 0] if side_dims == 1 else X)


cdef inline bint is_large(Array matrices, Array sides, int side_dims) noexcept:
    """Whether the matrices are, or one is shared by too many systems to be copied for each."""
    cdef Py_ssize_t n = rows_of(matrices)
    return n > SMALL or (
        matrices.layout.size == n * n and sides.layout.ndim > side_dims
        and sides.layout.size * n > SHARED
    )


cdef Array solve_arrays(str name, Array matrices, Array sides, int side_dims):
    if is_large(matrices, sides, side_dims):
        try:
            return solve_large(lapack.solve, matrices, sides, side_dims)
        except np.linalg.LinAlgError:
            pass
    return solve_small(name, SOLVE, matrices, sides, side_dims, False)


cdef tuple reusable_factors(Array matrices):
    return factor_lu(matrices) if rows_of(matrices) > SMALL else None


@cython.final
@cython.internal
cdef class Factored:
    """Solves systems of one large matrix, or of its adjoint, from its factors."""

    cdef Array factors
    cdef Array pivots
    cdef bint adjoint

    def __call__(self, A, B):
        cdef Array sides = share_ndarray(B.conj() if self.adjoint else B, 0)
        cdef Array solution = solve_lu(self.factors, self.pivots, sides, self.adjoint)
        if solution is None:
            raise np.linalg.LinAlgError
        X = to_ndarray(solution, False)
        return X.conj() if self.adjoint else X


cdef Array solve_factored_arrays(
    Array matrices, Array sides, int side_dims, Array factors, Array pivots, bint adjoint
):
    cdef Factored solver = Factored()
    solver.factors, solver.pivots, solver.adjoint = factors, pivots, adjoint
    if matrices.layout.ndim == 2:
        try:
            return solve_large(solver, matrices, sides, side_dims)
        except np.linalg.LinAlgError:
            pass
    return solve_arrays(None, matrices, sides, side_dims)


@cython.internal
cdef class Substitution:
    """Solves a large triangular system by halves, so that most of the work is matrix products."""

    cdef Routine routine
    cdef bint unit_diagonal

    def __call__(self, A, B):
        X = np.array(B, order="C")
        self.overwrite(A, X)
        return X

    cdef int overwrite(self, A, X) except -1:
        cdef Py_ssize_t n = A.shape[-1]
        if n <= SMALL:
            X[...] = to_ndarray(
                solve_small(
                    None, self.routine, share_ndarray(A, 0), share_ndarray(X, 0), 2,
                    self.unit_diagonal,
                ),
                False,
            )
            return 0
        first, second = slice(n // 2), slice(n // 2, n)
        if self.routine == SOLVE_UPPER:
            first, second = second, first
        solved, rest = X[..., first, :], X[..., second, :]
        self.overwrite(A[..., first, first], solved)
        rest -= A[..., second, first] @ solved
        return self.overwrite(A[..., second, second], rest)


cdef enum:
    SMALL_REAL_TRIANGLE = 128  # rows and columns, up to which one loop beats solving by halves


cdef Array solve_triangular_arrays(Array matrices, Array sides, bint upper, bint unit_diagonal):
    cdef Routine routine = SOLVE_UPPER if upper else SOLVE_LOWER
    if not is_large(matrices, sides, 2) or (
        matrices.layout.dtype_code <= FLOAT64 and matrices.layout.ndim == sides.layout.ndim == 2
        and max(rows_of(matrices), rows_of(sides)) <= SMALL_REAL_TRIANGLE
    ):
        return solve_small(None, routine, matrices, sides, 2, unit_diagonal)
    cdef Substitution solver = Substitution()
    solver.routine, solver.unit_diagonal = routine, unit_diagonal
    return solve_large(solver, matrices, sides, 2)


cdef Array inverse_array(str name, Array matrices):
    found = if_large(lapack.inv, matrices)
    if found is not None:
        return adopt(found)
    cdef Array result = new_array(dense_like(matrices.layout, matrices.layout.dtype_code))
    cdef Problems problems
    run(name, INVERT, dense_copy(matrices), result, rows_of(matrices), &problems)
    return result


cdef Array cholesky_array(str name, Array matrices):
    """The lower factors, from the lower triangles."""
    found = if_large(lapack.cholesky, matrices)
    # Some builds of LAPACK take NaN for positive.
    if found is not None and not np.isnan(found[..., -1, -1]).any():
        return adopt(found)
    cdef Array result = dense_copy(matrices)
    cdef Problems problems
    run(name, CHOLESKY, result, result, 0, &problems)
    return result


cdef Array matrices_from(object ndarray, bint square):
    cdef Array array = share_ndarray(ndarray, 0)
    cdef Layout layout = array.layout
    if (
        layout.dtype_code < FLOAT32 or layout.ndim < 2
        or square and layout.shape[layout.ndim - 2] != rows_of(array)
    ):
        raise RuntimeError(f"cannot factorise {ndarray.dtype} values of shape {layout.describe()}")
    return array


def partial_cholesky(matrices):
    """The lower factors of an ndarray of matrices, each as far as its first bad pivot."""
    return to_ndarray(cholesky_array(None, matrices_from(matrices, True)), True)


def eliminated(matrices):
    """The packed LU factors that our own loops find, which decide whether a matrix is singular."""
    cdef Array factors = dense_copy(matrices_from(matrices, True))
    cdef Array values = new_array(batch_of(factors.layout, 2, factors.layout.dtype_code))
    cdef Problems problems
    run(None, DETERMINANT, factors, values, 0, &problems)
    return to_ndarray(factors, True)


cdef Array determinant_array(Array matrices):
    found = if_large(lapack.det, matrices)
    if found is not None:
        return adopt(found)
    cdef Array result = new_array(batch_of(matrices.layout, 2, matrices.layout.dtype_code))
    cdef Problems problems
    run(None, DETERMINANT, dense_copy(matrices), result, 0, &problems)
    return result


def determinants(matrices):
    """The determinants of an ndarray of matrices."""
    return to_ndarray(determinant_array(matrices_from(matrices, True)), True)


def log_determinants(matrices):
    """The signs and the logarithms of the determinants of an ndarray of matrices."""
    return [to_ndarray(part, True) for part in slogdet_arrays(matrices_from(matrices, True))]


def regular_cofactors(matrices):
    """The cofactors of an ndarray of matrices from their inverses, or None if one has none."""
    cdef Array array = matrices_from(matrices, True)
    cdef Array result
    cdef Problems problems
    if rows_of(array) <= SMALL:
        result = new_array(dense_like(array.layout, array.layout.dtype_code))
        run(None, COFACTORS, dense_copy(array), result, rows_of(array), &problems)
        if problems.failed < 0:
            return to_ndarray(result, True)
    inverses = to_ndarray(inverse_array(None, array), False).swapaxes(-2, -1)
    if not np.isfinite(inverses).all():
        return None
    scales = determinants(matrices)[..., None, None]
    if np.isfinite(scales + 1 / scales).all():
        return scales * inverses
    # A determinant is out of range, which its cofactors need not be.
    signs, logs = [to_ndarray(part, False)[..., None, None] for part in slogdet_arrays(array)]
    sizes = abs(inverses)
    return signs * np.exp(logs + np.log(sizes)) * (inverses / np.where(sizes, sizes, 1))


cdef tuple slogdet_arrays(Array matrices):
    found = if_large(lapack.slogdet, matrices)
    if found is not None:
        return adopt(found[0]), adopt(found[1])
    cdef int code = matrices.layout.dtype_code
    cdef Array signs = new_array(batch_of(matrices.layout, 2, code))
    cdef Array logs = new_array(dense_like(signs.layout, real_code(code)))
    cdef Problems problems
    problems.logs = logs.data
    run(None, SLOGDET, dense_copy(matrices), signs, 0, &problems)
    return signs, logs


cdef Array new_with_last(Layout source, int ndim, Py_ssize_t size, int code):
    """A new array with the first `ndim` dimensions of `source`, but `size` in the last."""
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef int dim
    for dim in range(ndim - 1):
        shape[dim] = source.shape[dim]
    shape[ndim - 1] = size
    return new_array(dense_layout(code, ndim, shape))


def qr_factors(matrices, bint complete):
    """`Q` and `R` of an ndarray of matrices."""
    cdef Array R = matrices_from(matrices, False)
    cdef Layout layout = R.layout
    cdef Py_ssize_t rows = layout.shape[layout.ndim - 2], columns = layout.shape[layout.ndim - 1]
    cdef Py_ssize_t width = rows if complete else min(rows, columns)
    cdef Problems problems
    if max(rows, columns) > SMALL:
        found = factor_qr(R, complete)
        return found or tuple(np.linalg.qr(matrices, "complete" if complete else "reduced"))
    cdef Array Q = new_with_last(layout, layout.ndim, width, layout.dtype_code)
    R = dense_copy(R)
    run(None, QR, R, Q, width, &problems)
    upper = to_ndarray(R, True)
    return to_ndarray(Q, True), upper if width == rows else upper[..., :width, :]


def small_exponentials(matrices):
    """The exponentials of an ndarray of real matrices; None for many rows or a large norm."""
    cdef Array array = matrices_from(matrices, True)
    cdef Py_ssize_t n = rows_of(array), i
    if array.layout.dtype_code > FLOAT64 or not 0 < n <= EXP_MOST_ROWS:
        return None
    cdef Array result = copy_as(array, FLOAT64)
    for i in range(result.layout.size // (n * n)):
        if not small_exponential(<double*>result.data + i * n * n, n):
            return None
    return to_ndarray(copy_as(result, array.layout.dtype_code), True)


def small_lu_factors(str name, matrices):
    """The packed factors and the pivots of an ndarray of matrices, or None if they are large."""
    cdef Array factors = matrices_from(matrices, False)
    cdef Layout layout = factors.layout
    cdef Py_ssize_t steps = min(layout.shape[layout.ndim - 2], layout.shape[layout.ndim - 1])
    cdef Problems problems
    if steps > SMALL:
        return None
    cdef Array pivots = new_with_last(layout, layout.ndim - 1, steps, INT32)
    factors, problems.pivots = dense_copy(factors), <int*>pivots.data
    run(name, LU, factors, factors, 0, &problems)
    return to_ndarray(factors, True), to_ndarray(pivots, True)


def row_orders(pivots, Py_ssize_t rows, bint inverse):
    """LAPACK's swaps as the order with `A[order] == L @ U`, or as the order that undoes it."""
    cdef Array swaps = copy_as(share_ndarray(pivots, 0), INT64)
    if swaps.layout.ndim == 0 or rows_of(swaps) > rows:
        raise RuntimeError(f"LU pivots of shape {swaps.layout.describe()} do not fit {rows} rows")
    cdef Array orders = new_with_last(swaps.layout, swaps.layout.ndim, rows, INT64)
    cdef Py_ssize_t steps = rows_of(swaps), index, i, step
    cdef int64_t* order
    cdef int64_t row
    for index in range(orders.layout.size // max(rows, 1)):
        order = <int64_t*>orders.data + index * rows
        for i in range(rows):
            order[i] = i
        for i in range(steps):
            step = steps - 1 - i if inverse else i
            row = (<int64_t*>swaps.data)[index * steps + step]
            if not 1 <= row <= rows:
                raise RuntimeError(f"LU pivots must be from 1 to {rows}, as from linalg.lu_factor")
            order[step], order[row - 1] = order[row - 1], order[step]
    return to_ndarray(orders, True)
