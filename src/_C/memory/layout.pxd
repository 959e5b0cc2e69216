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
    cdef readonly bint is_meta  # see Note [Meta]
    cdef Layout on_cpu        # if is_meta: the same layout on the CPU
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

# Note [Meta]
# A meta array has a layout and no memory. The device is part of the Layout, so whatever remembers
# a shape remembers the device, and whatever compares types compares devices. Three things keep
# code that has never heard of the device from reading a value:
#
# 1. A meta array is flagged UNALIGNED, which every fast path must decline already.
# 2. Whatever may touch unaligned memory refuses it: `copy_into`, `copy_as` and `to_ndarray`. So do
#    `new_array` and the loops of `Walk`, `run_lanes` and `Elementwise`.
# 3. Operators on meta tensors run with the mode ON_META set, and a shortcut that looks at values
#    must decline every mode already, or `compile` would record its choice.
#
# So Arrays refuse, and only dispatch, which deals in Tensors, lets meta through: see meta.pyx.
cdef bint meta_was_used  # false until the first meta layout or block, so that others test no more
cdef Layout layout_on(Layout source, bint meta)
cdef int refuse_meta() except -1


cdef inline Layout dense_like(Layout source, int code):
    if source.dtype_code != code:
        if source.is_meta:
            return layout_on(dense_layout(code, source.ndim, source.shape), True)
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
    """Whether shape, dtype and device agree."""
    return first is second or (
        first.dtype_code == second.dtype_code and first.is_meta == second.is_meta
        and same_shape(first, second)
    )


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
