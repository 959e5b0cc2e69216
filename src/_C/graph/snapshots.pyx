"""Old values, kept for backward when an array is overwritten. See Note [Snapshots]."""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint32_t
from libc.string cimport memcmp, memcpy

from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.memory.array cimport (
    HAS_ORIGINAL, KEEPS_SAVES, SAVED, SHARED_COPY, UNALIGNED, VOLATILE, Array, bump_version,
    counter_of, new_array, shared_copy_slot, storage_of, version_of, view_array,
)
from pyautograd._C.memory.dtypes cimport UINT8
from pyautograd._C.memory.layout cimport Layout, dense_layout


cdef enum:
    WORTH_SHARING = 512  # bytes; a smaller copy costs no more than a header for a shared one


def keeps_saves(Tensor tensor not None):
    """Whether a write to this memory preserves what nodes have saved of it."""
    return memory_flags(tensor.array) & KEEPS_SAVES != 0


cdef Array copy_span(Array array):
    """The bytes from the lowest element of `array` to its highest, gaps included."""
    cdef Py_ssize_t nbytes = array.layout.high - array.layout.low
    cdef Array span = new_array(dense_layout(UINT8, 1, &nbytes))
    memcpy(span.data, array.data + array.layout.low, nbytes)
    return span


cdef int make_volatile(Array array) except -1:
    cdef Array counter = <Array>counter_of(array), original
    if counter.flags & (SAVED | VOLATILE) == SAVED:
        original = copy_span(storage_of(array))
        original.stamp += version_of(array)
        Py_INCREF(original)
        counter.original = <PyObject*>original
        counter.flags |= HAS_ORIGINAL
        bump_version(array)  # which sends every node that holds this memory to `values_at`
    counter.flags |= VOLATILE
    return 0


cdef Array values_at(Array array, uint32_t version):
    cdef Array counter = <Array>counter_of(array)
    if not counter.flags & HAS_ORIGINAL or version_of(<Array>counter.original) != version:
        return None
    cdef Array original = <Array>counter.original, storage = storage_of(array)
    cdef Py_ssize_t offset = array.data - storage.data - storage.layout.low
    cdef Array values = view_array(original, original.data + offset, array.layout)
    values.flags |= array.flags & UNALIGNED
    return values


cdef Array snapshot(Array array):
    cdef Layout layout = array.layout
    cdef Py_ssize_t nbytes = layout.high - layout.low
    if (
        nbytes < WORTH_SHARING or nbytes > 2 * layout.size * layout.itemsize
        or array.flags & UNALIGNED
    ):
        return copy_as(array, layout.dtype_code)
    cdef char* start = array.data + layout.low
    cdef PyObject** slot = shared_copy_slot(start)
    cdef Array span = None if slot[0] == NULL else <Array>slot[0]
    if span is None or span.layout.high != nbytes or memcmp(span.data, start, nbytes):
        span = copy_span(array)
        span.flags |= SHARED_COPY
        slot[0] = <PyObject*>span
    return view_array(span, span.data - layout.low, layout)
