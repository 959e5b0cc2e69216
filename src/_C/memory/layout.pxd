cimport cython


cdef enum:
    MAX_DIMS = 32


# Note [Shared layouts]
# A Layout never changes, and equal ones are nearly always one object, found through a cache.
# So `is` settles most comparisons, a result borrows its operand's layout, and a node remembers
# a shape without keeping the data. Two layouts that are not one object may still be equal.
@cython.final
@cython.no_gc
cdef class Layout:
    cdef Py_ssize_t* shape
    cdef Py_ssize_t* strides  # in bytes; may be zero or negative
    cdef Py_ssize_t size      # number of elements
    cdef Py_ssize_t low       # the elements lie in [low, high) bytes from the first one
    cdef Py_ssize_t high
    cdef int ndim
    cdef int dtype_code
    cdef int itemsize
    cdef bint contiguous
    cdef bint may_overlap     # two indices might name one address
    cdef Layout dense         # the C-ordered layout of this shape; None if this is it
    cdef object cached_size

    cdef object sizes(self)
    cdef str describe(self)


cdef Layout strided_layout(int code, int ndim, const Py_ssize_t* shape, const Py_ssize_t* strides)
cdef Layout dense_layout(int code, int ndim, const Py_ssize_t* shape)
cdef Layout broadcast_layout(int code, Layout first, Layout second)
cdef Layout reshaped_layout(Layout source, int ndim, const Py_ssize_t* shape)
cdef bint broadcasts_to(Layout source, Layout target) noexcept
cdef int check_ndim(Py_ssize_t ndim) except -1
cdef tuple as_tuple(int count, const Py_ssize_t* values)


cdef inline Layout dense_like(Layout source, int code):
    if source.dtype_code != code:
        return dense_layout(code, source.ndim, source.shape)
    return source if source.dense is None else source.dense


cdef inline bint same_shape(Layout first, Layout second) noexcept:
    cdef int dim
    if first is second:
        return True
    if first.ndim != second.ndim:
        return False
    for dim in range(first.ndim):
        if first.shape[dim] != second.shape[dim]:
            return False
    return True


cdef inline bint same_type(Layout first, Layout second) noexcept:
    """Whether shape and dtype agree."""
    return first is second or (first.dtype_code == second.dtype_code and same_shape(first, second))


cdef inline bint same_layout(Layout first, Layout second) noexcept:
    cdef int dim
    if first is second:
        return True
    if not same_type(first, second):
        return False
    for dim in range(first.ndim):
        if first.shape[dim] > 1 and first.strides[dim] != second.strides[dim]:
            return False
    return True
