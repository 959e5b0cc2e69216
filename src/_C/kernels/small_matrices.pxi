# Our own loops for small matrices: elimination, substitution, Cholesky's method and reflectors.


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
