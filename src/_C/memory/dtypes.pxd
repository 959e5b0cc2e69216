cimport cython


cdef enum:  # dtype codes, in order of promotion
    BOOL, UINT8, INT8, INT16, INT32, INT64, UINT16, UINT32, UINT64
    FLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128
    DTYPE_COUNT


@cython.final
@cython.no_gc
cdef class dtype:
    cdef int dtype_code
    cdef readonly int itemsize
    cdef readonly object numpy
    cdef str label


cdef dtype dtype_of(int code)
cdef int code_of(object requested, int default) except -1
cdef int code_of_numpy(object numpy_dtype) except -2
cdef int default_float() noexcept
cdef int promote(int first, int second) noexcept
cdef int promote_weak(int strong, int weak) noexcept


cdef inline bint is_inexact(int code) noexcept nogil:
    return code >= FLOAT16


cdef inline bint is_wide_unsigned(int code) noexcept nogil:
    return UINT16 <= code <= UINT64


cdef inline bint is_complex(int code) noexcept nogil:
    return code >= COMPLEX64


cdef inline int category(int code) noexcept nogil:
    """0 for bool, 1 for integers, 2 for floats and 3 for complex numbers."""
    return (code > BOOL) + (code >= FLOAT16) + (code >= COMPLEX64)


cdef inline int real_code(int code) noexcept nogil:
    return code - 2 if code >= COMPLEX64 else code


cdef inline int complex_code(int code) noexcept nogil:
    return COMPLEX128 if code == FLOAT64 or code == COMPLEX128 else COMPLEX64


cdef inline int itemsize_of(int code) noexcept nogil:
    return b"\x01\x01\x01\x02\x04\x08\x02\x04\x08\x02\x04\x08\x08\x10"[code]
