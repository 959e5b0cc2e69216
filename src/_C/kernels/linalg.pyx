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

ctypedef float complex complex64
ctypedef double complex complex128

ctypedef fused scalar:
    float
    double
    complex64
    complex128


cdef inline double magnitude(scalar value) noexcept nogil:
    if scalar is float or scalar is double:
        return fabs(value)
    else:
        return hypot(value.real, value.imag)


cdef inline scalar conjugate(scalar value) noexcept nogil:
    if scalar is float or scalar is double:
        return value
    else:
        return value.conjugate()


cdef inline double real_part(scalar value) noexcept nogil:
    if scalar is float or scalar is double:
        return value
    else:
        return value.real


cdef inline void set_identity(scalar* a, Py_ssize_t rows, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(rows * n):
        a[k] = 0
    for k in range(min(rows, n)):
        a[k * n + k] = 1


cdef inline void subtract_multiple(
    scalar* row, scalar factor, const scalar* other, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(length):
        row[j] = row[j] - factor * other[j]


cdef inline void swap_rows(scalar* first, scalar* second, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(length):
        first[j], second[j] = second[j], first[j]


cdef inline double pivot_size(scalar value) noexcept nogil:
    """LAPACK's measure, so that the same rows are swapped."""
    if scalar is float or scalar is double:
        return fabs(value)
    else:
        return fabs(value.real) + fabs(value.imag)


cdef int eliminate(
    scalar* a, Py_ssize_t rows, Py_ssize_t n, scalar* b, Py_ssize_t columns, int* pivots
) noexcept nogil:
    """Turn `a` into its packed LU factors, and do to the rows of `b` what makes `a` into U.

    Returns the sign of the permutation. `pivots`, unless NULL, gets its swaps, counted from 1.
    """
    cdef Py_ssize_t i, k, best
    cdef double largest, size
    cdef scalar factor
    cdef int sign = 1
    for k in range(min(rows, n)):
        best, largest = k, pivot_size(a[k * n + k])
        for i in range(k + 1, rows):
            size = pivot_size(a[i * n + k])
            if size > largest or size != size:
                best, largest = i, size
        if pivots != NULL:
            pivots[k] = <int>best + 1
        if largest == 0:
            continue
        if best != k:
            swap_rows(a + k * n, a + best * n, n)
            swap_rows(b + k * columns, b + best * columns, columns)
            sign = -sign
        for i in range(k + 1, rows):
            factor = a[i * n + k] / a[k * n + k]
            a[i * n + k] = factor
            subtract_multiple(a + i * n + k + 1, factor, a + k * n + k + 1, n - k - 1)
            subtract_multiple(b + i * columns, factor, b + k * columns, columns)
    return sign


cdef void substitute(
    scalar* a, Py_ssize_t n, scalar* b, Py_ssize_t columns, bint upper, bint unit_diagonal
) noexcept nogil:
    cdef Py_ssize_t step, i, j, k
    cdef scalar* row
    if scalar is float:
        substitute_f32(a, n, b, columns, upper, unit_diagonal)
    elif scalar is double:
        substitute_f64(a, n, b, columns, upper, unit_diagonal)
    else:
        for step in range(n):
            i = n - 1 - step if upper else step
            row = b + i * columns
            for k in range(i + 1 if upper else 0, n if upper else i):
                subtract_multiple(row, a[i * n + k], b + k * columns, columns)
            if not unit_diagonal:
                for j in range(columns):
                    row[j] = row[j] / a[i * n + i]


cdef Py_ssize_t first_zero_pivot(scalar* a, Py_ssize_t rows, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(min(rows, n)):
        if a[k * n + k] == 0:
            return k + 1
    return 0


cdef Py_ssize_t cholesky(scalar* a, Py_ssize_t n) noexcept nogil:
    """Returns the order of the first leading minor that is not positive, or 0.

    As in LAPACK, the pivot that failed stays on the diagonal.
    """
    cdef Py_ssize_t i, j, k
    cdef scalar total
    cdef double square
    for i in range(n):
        for j in range(i + 1):
            total = a[i * n + j]
            for k in range(j):
                total = total - a[i * n + k] * conjugate(a[j * n + k])
            square = real_part(total)
            if j < i:
                a[i * n + j], a[j * n + i] = total / a[j * n + j], 0
            elif square > 0:
                a[i * n + i] = <scalar>sqrt(square)
            else:
                a[i * n + i] = <scalar>square
                return i + 1
    return 0


cdef double log_determinant(scalar* a, Py_ssize_t n, scalar* sign) noexcept nogil:
    """The log of the magnitude of the diagonal's product, whose phase multiplies `sign`."""
    cdef Py_ssize_t k
    cdef double total = 0, size
    cdef scalar pivot
    for k in range(n):
        pivot = a[k * n + k]
        size = magnitude(pivot)
        total += log(size)
        if size == 0:
            sign[0] = 0
        elif scalar is float or scalar is double:
            if pivot < 0:
                sign[0] = -sign[0]
        else:
            sign[0] = sign[0] * (pivot / <scalar>size)
    return total


cdef scalar determinant(scalar* a, Py_ssize_t n, int sign) noexcept nogil:
    cdef Py_ssize_t k
    cdef scalar product = <scalar>sign
    for k in range(n):
        product = product * a[k * n + k]
    return product


cdef bint to_cofactors(scalar* inverse, Py_ssize_t n, scalar scale) noexcept nogil:
    """Returns whether they, the determinant `scale` and its reciprocal are all finite."""
    cdef Py_ssize_t i, j
    cdef scalar one = 1
    cdef scalar reciprocal = one / scale
    cdef double total = pivot_size(reciprocal) + pivot_size(scale)
    for i in range(n):
        for j in range(i + 1):
            inverse[i * n + j], inverse[j * n + i] = (
                scale * inverse[j * n + i], scale * inverse[i * n + j]
            )
            total += pivot_size(inverse[i * n + j]) + pivot_size(inverse[j * n + i])
    return isfinite(total)


cdef scalar make_reflector(scalar* column, Py_ssize_t rows, Py_ssize_t step) noexcept nogil:
    """Householder's `H = I - weight * v @ v.mH`, with LAPACK's signs. Returns the weight.

    `H.mH @ column` is zero but for a real first element, which is stored. `v` starts with a 1,
    and its other elements take the place of the zeros.
    """
    cdef Py_ssize_t i
    cdef scalar first = column[0]
    cdef double unit = 0, squares = 0, part
    for i in range(1, rows):
        unit += pivot_size(column[i * step])
    if unit == 0 and first == conjugate(first):
        return 0
    unit += pivot_size(first)  # in this unit the squares stay in range
    for i in range(rows):
        part = magnitude(column[i * step]) / unit
        squares += part * part
    column[0] = <scalar>-copysign(unit * sqrt(squares), real_part(first))
    for i in range(1, rows):
        column[i * step] = column[i * step] / (first - column[0])
    return (column[0] - first) / column[0]


cdef void reflect(
    scalar* v, Py_ssize_t step, scalar weight, scalar* block, Py_ssize_t rows, Py_ssize_t width,
    Py_ssize_t block_step,
) noexcept nogil:
    """Multiply `block` from the left by a reflector of `make_reflector`."""
    cdef scalar room[SMALL]
    cdef scalar* along = room
    cdef scalar factor
    cdef Py_ssize_t i
    if weight == 0:
        return
    for i in range(width):
        along[i] = block[i]
    for i in range(1, rows):
        factor = -conjugate(v[i * step])
        subtract_multiple(along, factor, block + i * block_step, width)
    subtract_multiple(block, weight, along, width)
    for i in range(1, rows):
        factor = weight * v[i * step]
        subtract_multiple(block + i * block_step, factor, along, width)


cdef void qr(scalar* a, Py_ssize_t rows, Py_ssize_t n, scalar* q, Py_ssize_t width) noexcept nogil:
    cdef scalar weights[SMALL]
    cdef scalar* corner
    cdef Py_ssize_t i, k
    for k in range(min(rows, n)):
        corner = a + k * n + k
        weights[k] = make_reflector(corner, rows - k, n)
        reflect(corner, n, conjugate(weights[k]), corner + 1, rows - k, n - k - 1, n)
    set_identity(q, rows, width)
    for k in reversed(range(min(rows, n))):
        reflect(a + k * n + k, n, weights[k], q + k * width + k, rows - k, width - k, width)
        for i in range(k + 1, rows):
            a[i * n + k] = 0


cdef Py_ssize_t run_one(Problems* problems, Py_ssize_t index, scalar* a) noexcept nogil:
    """Returns the pivot at which the problem failed, or 0."""
    cdef Py_ssize_t rows = problems.rows, n = problems.size, columns = problems.columns
    cdef scalar* values = <scalar*>problems.values
    cdef double logarithm
    cdef Routine routine = problems.routine
    cdef int sign
    a += index * rows * n
    if routine == CHOLESKY:
        return cholesky(a, n)
    if routine == LU:
        eliminate(a, rows, n, a, 0, problems.pivots + index * min(rows, n))
        return first_zero_pivot(a, rows, n)
    if routine == DETERMINANT:
        values[index] = determinant(a, n, eliminate(a, n, n, a, 0, NULL))
        return 0
    if routine == SLOGDET:
        values[index] = <scalar>eliminate(a, n, n, a, 0, NULL)
        logarithm = log_determinant(a, n, values + index)
        if scalar is float or scalar is complex64:
            (<float*>problems.logs)[index] = <float>logarithm
        else:
            (<double*>problems.logs)[index] = logarithm
        return 0
    values += index * rows * columns
    if routine == QR:
        qr(a, rows, n, values, columns)
        return 0
    if routine == SOLVE_LOWER or routine == SOLVE_UPPER:
        substitute(a, n, values, columns, routine == SOLVE_UPPER, problems.unit_diagonal)
        return 0
    if routine != SOLVE:
        set_identity(values, n, n)
    sign = eliminate(a, n, n, values, columns, NULL)
    substitute(a, n, values, columns, True, False)
    if routine == COFACTORS:
        return not to_cofactors(values, n, determinant(a, n, sign))
    return first_zero_pivot(a, n, n)


cdef void run_all(Problems* problems) noexcept nogil:
    cdef Py_ssize_t index, pivot
    problems.failed = -1
    for index in range(problems.count):
        if problems.code == FLOAT64:
            pivot = run_one(problems, index, <double*>problems.matrices)
        elif problems.code == FLOAT32:
            pivot = run_one(problems, index, <float*>problems.matrices)
        elif problems.code == COMPLEX64:
            pivot = run_one(problems, index, <complex64*>problems.matrices)
        else:
            pivot = run_one(problems, index, <complex128*>problems.matrices)
        if pivot and problems.failed < 0:
            problems.failed, problems.pivot = index, pivot


cdef void run_problems(Problems* problems) noexcept:
    cdef double n = problems.size
    if problems.count * n * problems.rows * (n + problems.columns) < LARGE:
        run_all(problems)
        return
    with nogil:
        run_all(problems)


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
