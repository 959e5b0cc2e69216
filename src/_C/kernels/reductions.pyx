"""Sums and other folds over any set of dimensions, and the geometry that reductions share."""

from libc.math cimport isfinite
from libc.stdint cimport INT64_MIN, int64_t, uint32_t
from libc.string cimport memcpy

from pyautograd._C.kernels.buffered cimport Buffered, widening, widest_code
from pyautograd._C.kernels.copy cimport cast_array, cast_loop, copy_as, copy_into, zero_array
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.iterate cimport (
    ANY_ORDER, LARGE, Loop, Walk, add_operand, run_chunks, run_walk, start_walk,
)
from pyautograd._C.memory.array cimport UNALIGNED, Array, new_array
from pyautograd._C.memory.dtypes cimport (
    BOOL, COMPLEX128, COMPLEX64, DTYPE_COUNT, FLOAT16, FLOAT32, FLOAT64, INT64, UINT64,
    is_inexact,
)
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, dense_layout


cdef extern from "pyautograd/_C/kernels/sums.h" nogil:
    void sum_f32(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept
    void sum_f64(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept
    void sum_complex_f32(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept
    void sum_complex_f64(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept
    void sum_bool(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept
    void sum_i64(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept

cdef extern from "pyautograd/_C/kernels/small_sums.h" nogil:
    void sum_middle_f32(const float*, Py_ssize_t, Py_ssize_t, Py_ssize_t, double*) noexcept
    void sum_middle_f64(const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, double*) noexcept

cdef enum:
    SMALL = 1024  # elements
    PART = 65536  # elements in each partial sum of a long run
    SHORT = 16  # elements of a row, below which a call of the loop costs more than its additions
    BAND = 128  # short rows in each partial sum down the columns


cdef struct Middle:  # a dense array as (outer, middle, inner), to be summed over the middle
    Py_ssize_t outer, middle, inner
    char* source
    double* totals
    bint is_double


cdef struct PartialSums:
    Loop loop
    char* source
    Py_ssize_t size
    Py_ssize_t steps[2]
    char* totals
    Py_ssize_t total_size


cdef Layout reduced_layout(Layout source, int code, uint32_t reduced, uint32_t dropped):
    """The dense result's layout: `reduced` dimensions have size one, unless they are `dropped`."""
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef int ndim = 0, dim, bit
    for dim in range(source.ndim):
        bit = source.ndim - 1 - dim
        if not dropped >> bit & 1:
            shape[ndim] = 1 if reduced >> bit & 1 else source.shape[dim]
            ndim += 1
    return dense_layout(code, ndim, shape)


cdef void add_reduced(Walk* walk, Array out, uint32_t reduced, uint32_t dropped) noexcept:
    """Add a reduction's result to a walk over its source."""
    cdef int kept = 0, dim, bit
    for dim in range(walk.ndim):
        bit = walk.ndim - 1 - dim
        walk.strides[dim][walk.count] = 0 if reduced >> bit & 1 else out.layout.strides[kept]
        kept += not dropped >> bit & 1
    walk.data[walk.count] = out.data
    walk.count += 1


cdef Py_ssize_t reduced_count(Layout source, uint32_t reduced) noexcept:
    cdef Py_ssize_t count = 1
    cdef int bit
    for bit in range(source.ndim):
        if reduced >> bit & 1:
            count *= source.shape[source.ndim - 1 - bit]
    return count


cdef Buffered WIDENING[DTYPE_COUNT]


cdef Loop make_sum_loop(int code) noexcept:
    if code == FLOAT32:
        return Loop(sum_f32, NULL)
    if code == FLOAT64:
        return Loop(sum_f64, NULL)
    if code == COMPLEX64:
        return Loop(sum_complex_f32, NULL)
    if code == COMPLEX128:
        return Loop(sum_complex_f64, NULL)
    if code == BOOL:
        return Loop(sum_bool, NULL)
    cdef Loop wide = Loop(sum_f64, NULL) if code == FLOAT16 else Loop(sum_i64, NULL)
    return widening(&WIDENING[code], wide, 0, 2, code)


cdef Loop SUM_LOOPS[DTYPE_COUNT]
cdef int each_code
for each_code in range(DTYPE_COUNT):
    SUM_LOOPS[each_code] = make_sum_loop(each_code)


cdef Loop sum_loop(int code) noexcept nogil:
    """Adds elements of this dtype into totals of the widest dtype of its kind."""
    return SUM_LOOPS[code]


cdef void sum_part(void* pointer, Py_ssize_t part) noexcept nogil:
    cdef PartialSums* job = <PartialSums*>pointer
    cdef Py_ssize_t count = min(<Py_ssize_t>PART, job.size - part * PART)
    cdef char* data[2]
    data[0] = job.source + part * PART * job.steps[0]
    data[1] = job.totals + part * job.total_size
    job.loop.function(data, &count, job.steps, job.loop.data)


cdef Array partial_sums(Array source, int wide):
    cdef Py_ssize_t parts = (source.layout.size + PART - 1) // PART
    cdef Array totals = zero_array(dense_layout(wide, 1, &parts))
    cdef PartialSums job
    job.loop, job.source, job.size = (
        sum_loop(source.layout.dtype_code), source.data, source.layout.size
    )
    job.steps[0], job.steps[1] = source.layout.itemsize, 0
    job.totals, job.total_size = totals.data, totals.layout.itemsize
    with nogil:
        run_chunks(sum_part, &job, parts)
    return totals


cdef int average_again(
    Array source, Array means, uint32_t reduced, uint32_t dropped, Py_ssize_t count
) except -1:
    """Replace the means of doubles whose sums overflowed, by scaling down before adding."""
    cdef double scale = 2.0 ** 64
    cdef Array terms = copy_as(source, source.layout.dtype_code)
    cdef Py_ssize_t i
    for i in range(terms.layout.size * terms.layout.itemsize // 8):
        (<double*>terms.data)[i] /= scale
    cdef Array totals = sum_array(terms, reduced, dropped, False)
    for i in range(means.layout.high // 8):
        if not isfinite((<double*>means.data)[i]):
            (<double*>means.data)[i] = (<double*>totals.data)[i] / count * scale
    return 0


cdef inline void sum_middle(Middle* job, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t start = first * job.middle * job.inner
    cdef double* totals = job.totals + first * job.inner
    if job.is_double:
        sum_middle_f64(<double*>job.source + start, count, job.middle, job.inner, totals)
    else:
        sum_middle_f32(<float*>job.source + start, count, job.middle, job.inner, totals)


cdef void sum_middle_part(void* pointer, Py_ssize_t part) noexcept nogil:
    cdef Middle* job = <Middle*>pointer
    cdef Py_ssize_t most = PART // (job.middle * job.inner)
    sum_middle(job, part * most, min(most, job.outer - part * most))


cdef void sum_middle_shared(Middle* job) noexcept:
    cdef Py_ssize_t most = PART // (job.middle * job.inner)
    with nogil:
        run_chunks(sum_middle_part, job, (job.outer + most - 1) // most)


cdef int sum_bands(Middle* whole) except -1:
    """Sum down short rows: each band of them, and then the bands' totals."""
    cdef Py_ssize_t[2] shape = [whole.middle // BAND + 1, whole.inner]
    cdef Array bands = new_array(dense_layout(FLOAT64, 2, shape))
    cdef Middle job = Middle(
        shape[0] - 1, BAND, whole.inner, whole.source, <double*>bands.data, whole.is_double
    )
    sum_middle_shared(&job)
    job.source += job.outer * BAND * job.inner * (8 if job.is_double else 4)
    job.totals += job.outer * job.inner
    job.middle = whole.middle % BAND
    sum_middle(&job, 0, 1)
    cdef Array totals = sum_array(bands, 2, 2, False)
    memcpy(whole.totals, totals.data, whole.inner * sizeof(double))
    return 0


cdef bint sum_dense(Array source, uint32_t reduced, double* totals) except -1:
    """Sum neighbouring dimensions of a dense, real array, if it is small or has short rows."""
    cdef Layout layout = source.layout
    cdef Middle job = Middle(1, 1, 1, source.data, totals, layout.dtype_code == FLOAT64)
    cdef Py_ssize_t size
    cdef int bit
    if not layout.contiguous or not layout.size or source.flags & UNALIGNED or (
        not job.is_double and layout.dtype_code != FLOAT32
    ):
        return False
    for bit in range(layout.ndim):
        size = layout.shape[layout.ndim - 1 - bit]
        if reduced >> bit & 1:
            if job.outer > 1 and size > 1:
                return False
            job.middle *= size
        elif job.middle == 1:
            job.inner *= size
        else:
            job.outer *= size
    if layout.size <= SMALL:
        sum_middle(&job, 0, job.outer)
    elif layout.size >= LARGE and job.inner < SHORT and job.middle < SHORT:
        sum_middle_shared(&job)
    elif layout.size >= LARGE and job.inner <= SHORT and job.outer == 1:
        sum_bands(&job)
    else:
        return False
    return True


cdef Array sum_array(Array source, uint32_t reduced, uint32_t dropped, bint average):
    """Sum in double precision and round once. Integers give int64."""
    cdef int code = source.layout.dtype_code if is_inexact(source.layout.dtype_code) else INT64
    cdef int wide = widest_code(code)
    cdef Layout layout = source.layout
    cdef Array totals = zero_array(reduced_layout(layout, wide, reduced, dropped))
    cdef char* data[2]
    cdef Py_ssize_t steps[2]
    cdef Py_ssize_t i, count
    cdef Array given = source
    cdef bint overflowed = False
    cdef Walk walk
    cdef Loop loop
    if totals.layout.size == 1 and source.layout.contiguous:
        if layout.size > PART:
            source = partial_sums(source, wide)
        data[0], data[1], steps[0], steps[1] = source.data, totals.data, source.layout.itemsize, 0
        loop = sum_loop(source.layout.dtype_code)
        loop.function(data, &source.layout.size, steps, loop.data)
    elif not sum_dense(source, reduced, <double*>totals.data):
        start_walk(&walk, layout)
        add_operand(&walk, source)
        add_reduced(&walk, totals, reduced, dropped)
        run_walk(&walk, sum_loop(source.layout.dtype_code), ANY_ORDER)
    if average:
        count = reduced_count(layout, reduced)
        for i in range(totals.layout.high // 8):
            (<double*>totals.data)[i] /= count
            overflowed |= not isfinite((<double*>totals.data)[i])
        if overflowed and code == wide and count > 1:
            average_again(given, totals, reduced, dropped, count)
    return cast_array(totals, code)


cdef Array fold(Elementwise ufunc, Array source, uint32_t reduced, uint32_t dropped, Array start):
    cdef Layout layout = source.layout
    cdef Array out = new_array(reduced_layout(layout, layout.dtype_code, reduced, dropped))
    cdef Walk walk
    cdef int dim
    if start is not None:
        copy_into(out, start)
    elif reduced_count(layout, reduced) == 0:
        raise IndexError(
            f"a reduction with no identity needs its dimensions to have non-zero size, but got "
            f"shape {layout.describe()}"
        )
    else:
        start_walk(&walk, layout)
        for dim in range(layout.ndim):
            if reduced >> (layout.ndim - 1 - dim) & 1:
                walk.shape[dim] = 1
        add_operand(&walk, source)
        add_reduced(&walk, out, reduced, dropped)
        run_walk(&walk, cast_loop(layout.dtype_code, layout.dtype_code), ANY_ORDER)
    start_walk(&walk, layout)
    add_reduced(&walk, out, reduced, dropped)
    add_operand(&walk, source)
    add_reduced(&walk, out, reduced, dropped)
    run_walk(&walk, ufunc.loops[layout.dtype_code], ANY_ORDER)
    return out


include "pooling.pxi"
