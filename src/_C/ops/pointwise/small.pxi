# Small real operands as single runs, so that an operator is one call of its inner loop.
#
# Walking a shape such as (12, 12, 3) costs a call of the loop for every few elements. Instead, an
# operand that broadcasts or has gaps is gathered into a dense buffer, by a table of offsets that is
# made once for each pair of layouts. The buffers are shared: nothing here lets another thread in.

cdef enum:
    SMALL = 1024    # elements
    LONG_ROW = 32   # elements, from which a walk over the rows is as quick as gathering
    PAIRINGS = 1024


cdef struct Run:  # the arguments of an inner loop, but for the output
    char* data[3]
    Py_ssize_t steps[3]
    Py_ssize_t size
    double number[2]  # a Python number, in the loop's dtype


@cython.final
@cython.no_gc
@cython.internal
cdef class Pairing:
    """How two layouts line up with the result of broadcasting them."""

    cdef Layout first
    cdef Layout second
    cdef Layout result        # None if a walk suits them better
    cdef Py_ssize_t steps[2]
    cdef int32_t* offsets[2]  # in bytes, for each element of the result; NULL for a single run

    def __dealloc__(self):
        PyMem_Free(self.offsets[0])
        PyMem_Free(self.offsets[1])


cdef list pairings = [Pairing.__new__(Pairing)] * PAIRINGS
cdef double gathered[2][SMALL]
cdef double terms[SMALL]


cdef bint line_up(Pairing pairing, int side, Layout operand, Layout result) except -1:
    cdef Py_ssize_t filled = 1, count, stride, i
    cdef int back
    if operand.high - operand.low == operand.itemsize:
        pairing.steps[side] = 0
        return True
    pairing.steps[side] = operand.strides[0] if result.ndim == 1 else operand.itemsize
    if result.ndim == 1 or operand.contiguous and operand.size == result.size:
        return True
    if result.shape[result.ndim - 1] >= LONG_ROW or operand.high - operand.low > INT32_MAX:
        return False
    cdef int32_t* offsets = <int32_t*>PyMem_Malloc(result.size * sizeof(int32_t))
    if offsets == NULL:
        raise MemoryError()
    pairing.offsets[side], offsets[0] = offsets, 0
    for back in range(1, result.ndim + 1):
        count, stride = result.shape[result.ndim - back], 0
        if back <= operand.ndim and operand.shape[operand.ndim - back] > 1:
            stride = operand.strides[operand.ndim - back]
        for i in range(filled, filled * count):
            offsets[i] = offsets[i - filled] + stride
        filled *= count
    return True


cdef Pairing new_pairing(Layout first, Layout second):
    cdef Pairing pairing = Pairing.__new__(Pairing)
    cdef Layout result = broadcast_layout(first.dtype_code, first, second)
    pairing.first, pairing.second = first, second
    if 0 < result.size <= SMALL and line_up(pairing, 0, first, result) and (
        first is second or line_up(pairing, 1, second, result)
    ):
        pairing.result = result
    return pairing


cdef inline char* gather(char* source, int32_t* offsets, Layout result, double* into) noexcept:
    if offsets == NULL:
        return source
    if result.dtype_code == FLOAT64:
        gather_f64(source, offsets, result.size, into)
    else:
        gather_f32(source, offsets, result.size, <float*>into)
    return <char*>into


@cython.boundscheck(False)
@cython.wraparound(False)
cdef PyObject* arrange_by_table(Run* run, Layout first, Layout second, int arity) except? NULL:
    cdef size_t key = <size_t><void*>first * 31 + <size_t><void*>second
    cdef Py_ssize_t slot = (<uint64_t>key * 0x9E3779B97F4A7C15ULL >> 40) % PAIRINGS
    cdef Pairing pairing = <Pairing>pairings[slot]
    if pairing.first is not first or pairing.second is not second:
        pairing = pairings[slot] = new_pairing(first, second)
    if pairing.result is None:
        return NULL
    run.data[0] = gather(run.data[0], pairing.offsets[0], pairing.result, gathered[0])
    run.steps[0], run.size = pairing.steps[0], pairing.result.size
    if arity == 2:
        if first is second:
            run.data[1] = gather(run.data[1], pairing.offsets[0], pairing.result, gathered[1])
            run.steps[1] = pairing.steps[0]
        else:
            run.data[1] = gather(run.data[1], pairing.offsets[1], pairing.result, gathered[1])
            run.steps[1] = pairing.steps[1]
    return <PyObject*>pairing.result


cdef inline bint take_number(Run* run, int side, Array number, int code) noexcept:
    cdef int given = number.layout.dtype_code
    run.data[side], run.steps[side] = <char*>&run.number[side], 0
    if given == FLOAT64 and code == FLOAT64:
        run.data[side] = number.data
    elif given == FLOAT64:
        (<float*>run.data[side])[0] = <float>(<double*>number.data)[0]
    elif given == INT64 and code == FLOAT64:
        run.number[side] = <double>(<int64_t*>number.data)[0]
    elif given == INT64:
        (<float*>run.data[side])[0] = <float>(<int64_t*>number.data)[0]
    else:
        return False
    return True


cdef inline PyObject* arrange(Run* run, Array first, Array second) except? NULL:
    """Fill in `run` for aligned operands of one real dtype, of which one may be a Python number.

    Returns the layout of the result, borrowed until the next call, or NULL to decline.
    """
    cdef PyObject* lead = <PyObject*>first.layout
    cdef int side = 0
    run.data[0] = first.data
    if first.flags & NUMBER:
        if second is None or second.flags & NUMBER:
            return NULL
        lead = <PyObject*>second.layout
        run.data[1], side = second.data, 1
    cdef int code = (<Layout>lead).dtype_code
    if code != FLOAT64 and code != FLOAT32 or (<Layout>lead).size > SMALL:
        return NULL
    if side:
        if (<Layout>lead).dense is not None or not take_number(run, 0, first, code):
            return NULL
    elif second is not None:
        if second.flags & NUMBER:
            if not take_number(run, 1, second, code):
                return NULL
        elif second.layout is <Layout>lead and (<Layout>lead).dense is None:
            run.data[1], run.steps[1] = second.data, (<Layout>lead).itemsize
        elif second.layout.dtype_code != code or second.layout.size > SMALL:
            return NULL
        else:
            run.data[1] = second.data
            return arrange_by_table(run, <Layout>lead, second.layout, 2)
    if (<Layout>lead).dense is not None:
        return arrange_by_table(run, <Layout>lead, <Layout>lead, 1)
    run.steps[side], run.size = (<Layout>lead).itemsize, (<Layout>lead).size
    return lead if run.size else NULL


cdef inline void finish_run(Run* run, Loop* loop, int arity, char* out, int itemsize) noexcept:
    run.data[arity], run.steps[arity] = out, itemsize
    loop.function(run.data, &run.size, run.steps, loop.data)
