"""Copying, casting and filling, and single elements to and from Python."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from pyautograd._C.kernels.iterate cimport (
    ANY_ORDER, IN_ORDER, LARGE, Loop, LoopFunction, Walk, add_operand, run_walk, start_walk,
)
from pyautograd._C.memory.array cimport NUMBER, READ_ONLY, UNALIGNED, Array, new_array, overlaps
from pyautograd._C.memory.dtypes cimport (
    BOOL, COMPLEX128, FLOAT64, INT64, UINT64, category, itemsize_of,
)
from pyautograd._C.memory.layout cimport (
    Layout, dense_layout, dense_like, refuse_meta, same_layout,
)


cdef extern from "pyautograd/_C/kernels/casts.h" nogil:
    const LoopFunction CAST_LOOPS[14][14]
    const LoopFunction MOVE_LOOPS[17]


cdef Loop cast_loop(int source, int target) noexcept nogil:
    if source == target:
        return Loop(MOVE_LOOPS[itemsize_of(source)], NULL)
    return Loop(CAST_LOOPS[source][target], NULL)


cdef void cast_element(char* source, int source_code, char* target, int target_code) noexcept nogil:
    cdef char* data[2]
    cdef Py_ssize_t steps[2]
    cdef Py_ssize_t count = 1
    data[0], data[1], steps[0], steps[1] = source, target, 0, 0
    cast_loop(source_code, target_code).function(data, &count, steps, NULL)


cdef int copy_into(Array target, Array source) except -1:
    """Write `source`, whose shape must broadcast to the target's, casting as needed."""
    cdef Layout layout = target.layout
    if layout.is_meta or source.layout.is_meta:
        refuse_meta()
    if overlaps(target, source):
        if target.data == source.data and same_layout(layout, source.layout):
            return 0
        source = copy_as(source, source.layout.dtype_code)
    if layout.dtype_code != source.layout.dtype_code:
        if source.flags & UNALIGNED:
            source = copy_as(source, source.layout.dtype_code)
        if target.flags & UNALIGNED or source.layout.size < layout.size:
            source = copy_as(source, layout.dtype_code)
    elif (
        layout.size < LARGE and layout.contiguous and source.layout.contiguous
        and layout.size == source.layout.size
    ):
        memcpy(target.data, source.data, layout.high)
        return 0
    cdef Walk walk
    start_walk(&walk, layout)
    add_operand(&walk, source)
    add_operand(&walk, target)
    run_walk(
        &walk, cast_loop(source.layout.dtype_code, layout.dtype_code),
        IN_ORDER if layout.may_overlap else ANY_ORDER,
    )
    return 0


cdef Array copy_as(Array source, int code):
    """A dense copy in the given dtype."""
    cdef Array result = new_array(dense_like(source.layout, code))
    copy_into(result, source)
    return result


cdef int fill_zero(Array target) except -1:
    if target.layout.contiguous and target.layout.size < LARGE and not target.layout.is_meta:
        memset(target.data, 0, target.layout.high)
        return 0
    return copy_into(target, ZERO)


cdef Array zero_array(Layout dense):
    cdef Array result = new_array(dense)
    fill_zero(result)
    return result


cdef Array number_array(object number):
    """A Python bool, int, float or complex as a 0-d array of the widest dtype of its kind."""
    cdef Array result
    cdef int overflow = 0
    if isinstance(number, float):
        result = new_array(FLOAT_NUMBER)
        (<double*>result.data)[0] = number
    elif isinstance(number, bool):
        result = new_array(dense_layout(BOOL, 0, NULL))
        result.data[0] = number is True
    elif isinstance(number, int):
        result = new_array(INT_NUMBER)
        (<int64_t*>result.data)[0] = PyLong_AsLongLongAndOverflow(number, &overflow)
        if overflow:
            raise OverflowError("this Python int does not fit in int64; convert it to a float")
    else:
        result = new_array(dense_layout(COMPLEX128, 0, NULL))
        (<double*>result.data)[0], (<double*>result.data)[1] = number.real, number.imag
    result.flags |= NUMBER | READ_ONLY
    return result


cdef object read_element(char* data, int code):
    """The Python number for the element at `data`, which need not be aligned."""
    cdef double aligned[2]
    cdef double wide[2]
    cdef int64_t whole = 0
    if code == FLOAT64:
        memcpy(aligned, data, 8)
        return aligned[0]
    memcpy(aligned, data, itemsize_of(code))
    if category(code) < 2:
        cast_element(<char*>aligned, code, <char*>&whole, INT64)
        if code == UINT64:
            return <uint64_t>whole
        return whole != 0 if code == BOOL else <object>whole
    cast_element(<char*>aligned, code, <char*>wide, COMPLEX128)
    return complex(wide[0], wide[1]) if category(code) == 3 else <object>wide[0]


cdef Layout FLOAT_NUMBER = dense_layout(FLOAT64, 0, NULL)
cdef Layout INT_NUMBER = dense_layout(INT64, 0, NULL)
cdef Array ZERO = number_array(0)
