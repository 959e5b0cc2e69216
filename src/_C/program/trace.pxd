cimport cython

from pyautograd._C.kernels.iterate cimport Loop
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.layout cimport Layout
from pyautograd._C.program.steps cimport Buffer, Place, Role, Step


# The steps so far, and which buffer each storage is.
@cython.final
cdef class Trace:
    cdef list steps
    cdef dict buffers    # by the serial number of the storage
    cdef dict numbers    # by dtype and bytes
    cdef dict computed   # what a result was computed from -> (its buffer, its contents then)
    cdef Py_ssize_t last_contents
    cdef bint in_backward

    cdef bint knows(self, Array array) except -1
    cdef Buffer buffer(self, Layout layout, Role role)
    cdef Place declare(self, Array array, Role role)
    cdef Place temporary(self, Layout dense)
    cdef Place number(self, Array array, int code)
    cdef Place place(self, Array array)
    cdef Step add(self, Step step)
    cdef int map(self, Loop loop, int direct, list inputs, Place out) except -1
    cdef int copy(self, Place source, Place target) except -1
    cdef Place dense_copy(self, Place source, int code)
    cdef Place cast(self, Place source, int code)
    cdef Place export(self, Array array)
    cdef object key(self, object action, list inputs, Layout result)
    cdef bint reuse(self, object key, Place out) except -1
    cdef int remember(self, object key, Place out) except -1
