"""Elimination and substitution, for matrices so small that calling LAPACK is the larger cost."""

from libc.math cimport fabs, hypot, log, sqrt

from pyautograd._C.kernels.iterate cimport LARGE
from pyautograd._C.memory.dtypes cimport COMPLEX64, FLOAT32, FLOAT64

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


cdef int eliminate(scalar* a, Py_ssize_t n, scalar* b, Py_ssize_t columns) noexcept nogil:
    """Make `a` upper triangular with partial pivoting, and do to the rows of `b` the same.

    Returns the sign of the permutation.
    """
    cdef Py_ssize_t i, k, best
    cdef double largest, size
    cdef scalar factor
    cdef int sign = 1
    for k in range(n - 1):
        best, largest = k, magnitude(a[k * n + k])
        for i in range(k + 1, n):
            size = magnitude(a[i * n + k])
            if size > largest or size != size:
                best, largest = i, size
        if largest == 0:
            continue
        if best != k:
            swap_rows(a + k * n + k, a + best * n + k, n - k)
            swap_rows(b + k * columns, b + best * columns, columns)
            sign = -sign
        for i in range(k + 1, n):
            factor = a[i * n + k] / a[k * n + k]
            subtract_multiple(a + i * n + k + 1, factor, a + k * n + k + 1, n - k - 1)
            subtract_multiple(b + i * columns, factor, b + k * columns, columns)
    return sign


cdef void substitute(
    scalar* a, Py_ssize_t n, scalar* b, Py_ssize_t columns, bint upper, bint unit_diagonal
) noexcept nogil:
    cdef Py_ssize_t step, i, j, k
    cdef scalar* row
    for step in range(n):
        i = n - 1 - step if upper else step
        row = b + i * columns
        for k in range(i + 1 if upper else 0, n if upper else i):
            subtract_multiple(row, a[i * n + k], b + k * columns, columns)
        if not unit_diagonal:
            for j in range(columns):
                row[j] = row[j] / a[i * n + i]


cdef Py_ssize_t first_zero_pivot(scalar* a, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        if a[k * n + k] == 0:
            return k + 1
    return 0


cdef Py_ssize_t cholesky(scalar* a, Py_ssize_t n) noexcept nogil:
    """Returns the order of the first leading minor that is not positive, or 0."""
    cdef Py_ssize_t i, j, k
    cdef scalar total
    cdef double square
    for i in range(n):
        for j in range(i + 1):
            total = a[i * n + j]
            if scalar is float or scalar is double:
                for k in range(j):
                    total = total - a[i * n + k] * a[j * n + k]
                square = total
            else:
                for k in range(j):
                    total = total - a[i * n + k] * a[j * n + k].conjugate()
                square = total.real
            if j < i:
                a[i * n + j], a[j * n + i] = total / a[j * n + j], 0
            elif square > 0:
                a[i * n + i] = <scalar>sqrt(square)
            else:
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


cdef Py_ssize_t run_one(Problems* problems, Py_ssize_t index, scalar* a) noexcept nogil:
    """Returns the pivot at which the problem failed, or 0."""
    cdef Py_ssize_t n = problems.size, columns = problems.columns, k
    cdef scalar* values = <scalar*>problems.values
    cdef double logarithm
    cdef Routine routine = problems.routine
    a += index * n * n
    if routine == CHOLESKY:
        return cholesky(a, n)
    if routine == DETERMINANT or routine == SLOGDET:
        values += index
        values[0] = <scalar>eliminate(a, n, a, 0)
        if routine == DETERMINANT:
            for k in range(n):
                values[0] = values[0] * a[k * n + k]
            return 0
        logarithm = log_determinant(a, n, values)
        if scalar is float or scalar is complex64:
            (<float*>problems.logs)[index] = <float>logarithm
        else:
            (<double*>problems.logs)[index] = logarithm
        return 0
    values += index * n * columns
    if routine == SOLVE_LOWER or routine == SOLVE_UPPER:
        substitute(a, n, values, columns, routine == SOLVE_UPPER, problems.unit_diagonal)
        return 0
    if routine == INVERT:
        for k in range(n * n):
            values[k] = 0
        for k in range(n):
            values[k * n + k] = 1
    eliminate(a, n, values, columns)
    substitute(a, n, values, columns, True, False)
    return first_zero_pivot(a, n)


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
    if problems.count * n * n * (n + problems.columns) < LARGE:
        run_all(problems)
        return
    with nogil:
        run_all(problems)
