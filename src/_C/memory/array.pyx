"""The array header: a pointer, a layout, an owner and a version counter."""

cimport cython
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uint64_t

from pyautograd._C.memory.cpython cimport instance_size, seal
from pyautograd._C.memory.layout cimport Layout, layout_on, refuse_meta
from pyautograd._C.memory.objects cimport (
    SLAB_LARGEST, init_object, set_deallocator, slab_allocate, slab_free,
)


cdef extern from "pyautograd/_C/memory/blocks.h":
    void* allocate_block(size_t nbytes)
    void free_block(void* data, size_t nbytes)

cdef extern from "pyautograd/_C/memory/slab.h":
    ctypedef struct Slab:
        size_t blocks, arenas, idle_arenas
    Slab* slab
    object slab_create()

cdef extern from *:
    # CPython's own part is twice as large in a free-threaded build.
    const Py_ssize_t HEADER_BYTES "((Py_ssize_t)sizeof(PyObject) + 48)"

cdef enum:
    COPY_SLOTS = 256

SLAB = slab_create()
cdef uint64_t last_stamp = 0
cdef PyObject* shared_copies[COPY_SLOTS]


@cython.final
@cython.no_gc
cdef class Array:
    """Elements in memory, with no history."""


cdef void free_array(PyObject* array) noexcept:
    if (<Array>array).flags & (OWNS_BLOCK | HAS_ORIGINAL | SHARED_COPY | EXPORTED):
        if (<Array>array).flags & OWNS_BLOCK:
            free_block((<Array>array).data, (<Array>array).layout.high)
        release_snapshot_state(array)
    cdef PyObject* owner = <PyObject*>(<Array>array).owner
    Py_XDECREF(<PyObject*>(<Array>array).layout)
    slab_free(array)
    Py_XDECREF(owner)


def slab_usage():
    """The blocks in use in the slab, its arenas, and the idle ones. See Note [The slab]."""
    return slab.blocks, slab.arenas, slab.idle_arenas


cdef void release_snapshot_state(PyObject* array) noexcept:
    cdef int slot
    if (<Array>array).flags & HAS_ORIGINAL:
        Py_XDECREF((<Array>array).original)
    if (<Array>array).flags & EXPORTED:
        (<Array>(<Array>array).owner).exports -= 1
    if (<Array>array).flags & SHARED_COPY:
        for slot in range(COPY_SLOTS):
            if shared_copies[slot] == array:
                shared_copies[slot] = NULL


cdef PyObject** shared_copy_slot(char* address) noexcept:
    return &shared_copies[(<uint64_t>address * 0x9E3779B97F4A7C15ULL >> 32) % COPY_SLOTS]


seal(Array)
set_deallocator(Array, <void*>free_array)
assert instance_size(Array) <= HEADER_BYTES


cdef extern from *:
    # Turns an owned pointer into an object without counting it again.
    Array as_owned_array "(void *)"(PyObject* array)


cdef inline Array new_header(Layout layout, object owner, unsigned int flags, size_t inline_bytes):
    """Allocate by hand, so that small data shares the header's allocation."""
    global last_stamp
    cdef void* memory = slab_allocate(HEADER_BYTES + inline_bytes)
    if memory == NULL:
        raise MemoryError()
    cdef PyObject* array = init_object(memory, <PyTypeObject*>Array)
    cdef PyObject** references = <PyObject**>(&(<Array>array).data + 1)
    Py_INCREF(layout)
    Py_INCREF(owner)
    references[0], references[1] = <PyObject*>layout, <PyObject*>owner
    (<Array>array).data = <char*>memory + HEADER_BYTES
    (<Array>array).flags, (<Array>array).exports = flags, 0
    last_stamp += 1ULL << 32
    (<Array>array).stamp = last_stamp
    return as_owned_array(array)


cdef Array new_array(Layout dense):
    """Uninitialised memory for a layout that has no gaps and no negative strides."""
    if dense.is_meta:
        refuse_meta()
    if dense.high <= SLAB_LARGEST - HEADER_BYTES:
        return new_header(dense, None, OWNS_DATA | COUNTS, dense.high)
    cdef Array array = new_header(dense, None, OWNS_DATA | COUNTS, 0)
    array.data = <char*>allocate_block(dense.high)
    if array.data == NULL:
        raise MemoryError(f"cannot allocate {dense.high} bytes for shape {dense.describe()}")
    array.flags |= OWNS_BLOCK
    return array


cdef Array meta_array(Layout layout):
    """An array without memory. Its address serves only for the offsets of its views."""
    cdef Array array = new_header(layout_on(layout, True), None, OWNS_DATA | COUNTS | UNALIGNED, 0)
    array.data = <char*>(<size_t>1 << (8 * sizeof(size_t) - 2))
    return array


cdef Array view_array(Array source, char* data, Layout layout):
    """A header for memory of `source`, sharing its version counter. The caller checks bounds."""
    if layout.is_meta != source.layout.is_meta:
        layout = layout_on(layout, source.layout.is_meta)
    cdef Array view = new_header(layout, <object>counter_of(source), source.flags & INHERITED, 0)
    view.data = data if layout.size else source.data
    return view


cdef Array uncounted_alias(Array source):
    """The same elements under a version counter of their own."""
    cdef unsigned int flags = source.flags & INHERITED | COUNTS
    cdef Array alias = new_header(source.layout, storage_of(source), flags, 0)
    alias.data = source.data
    return alias


cdef Array foreign_array(object owner, char* data, Layout layout, unsigned int flags):
    cdef Array array = new_header(layout, owner, flags | FOREIGN | COUNTS, 0)
    array.data = data
    return array


cdef Array storage_of(Array array):
    """The header that spans all the memory that views of `array` may reach."""
    while not array.flags & (OWNS_DATA | FOREIGN):
        array = <Array>array.owner
    return array


cdef bint within_storage(Array source, Py_ssize_t offset, Layout layout) except -1:
    """Whether `layout`, placed `offset` bytes from the start of `source`, is in bounds."""
    cdef Array storage = storage_of(source)
    offset += source.data - storage.data
    return layout.size == 0 or (
        storage.layout.low <= offset + layout.low and offset + layout.high <= storage.layout.high
    )
