cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint32_t, uint64_t

from pyautograd._C.memory.layout cimport Layout


cdef enum:  # Array.flags
    OWNS_DATA = 1   # the memory is inline or a block of ours
    OWNS_BLOCK = 2
    FOREIGN = 4     # `owner` is the ndarray whose memory this is
    COUNTS = 8      # holds its own version counter; otherwise `owner` does
    NUMBER = 16     # a Python number, which counts least in promotion
    READ_ONLY = 32
    BORROWED = 64   # a plain ndarray operand, whose changes no counter sees
    INFERENCE = 128
    UNALIGNED = 256  # no loop may read it as it is; also set on every meta array, see Note [Meta]
    INHERITED = READ_ONLY | BORROWED | INFERENCE | UNALIGNED  # what views keep
    # On the holder of the version counter; see Note [Snapshots].
    KEEPS_SAVES = 1 << 12
    SAVED = 1 << 13
    VOLATILE = 1 << 14
    HAS_ORIGINAL = 1 << 15
    SHARED_COPY = 1 << 16  # may be in a `shared_copy_slot`
    EXPORTED = 1 << 17     # a view that is the base of an ndarray, and counts in `exports`


# A header never changes once it is in use; a tensor swaps in another. It refers to nothing
# that can lead back to a tensor, so the collector does not track it.
@cython.final
@cython.no_gc
cdef class Array:
    cdef char* data
    cdef Layout layout
    cdef object owner    # keeps the memory and the counter alive; None if this does
    cdef uint64_t stamp  # if COUNTS: a serial number above, and the version in the low half
    cdef unsigned int flags
    cdef unsigned int exports  # if COUNTS: how many EXPORTED views of it there are
    cdef PyObject* original    # owned, if HAS_ORIGINAL


cdef Array new_array(Layout dense)
cdef Array meta_array(Layout layout)
cdef Array view_array(Array source, char* data, Layout layout)
cdef Array uncounted_alias(Array source)
cdef Array foreign_array(object owner, char* data, Layout layout, unsigned int flags)
cdef Array storage_of(Array array)
# Where a borrowed reference to the last copy made from `address` is kept, until that copy is freed.
cdef PyObject** shared_copy_slot(char* address) noexcept
cdef bint within_storage(Array source, Py_ssize_t offset, Layout layout) except -1


cdef inline PyObject* counter_of(Array array) noexcept:
    """The Array, borrowed, that holds this one's version counter."""
    return <PyObject*>array if array.flags & COUNTS else <PyObject*>array.owner


cdef inline uint32_t version_of(Array array) noexcept:
    return <uint32_t>(<Array>counter_of(array)).stamp


cdef inline void bump_version(Array array) noexcept:
    (<Array>counter_of(array)).stamp += 1


cdef inline bint overlaps(Array first, Array second) noexcept:
    """Whether the address ranges of the two meet."""
    return (
        first.data + first.layout.low < second.data + second.layout.high
        and second.data + second.layout.low < first.data + first.layout.high
    )
