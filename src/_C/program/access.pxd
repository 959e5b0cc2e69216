cimport cython
from cpython.ref cimport PyObject

from pyautograd._C.graph.state cimport ThreadState


# Equal for tensors that a recording cannot tell apart without reading them, in equal modes.
cdef bytes signature_in(ThreadState state, tuple tensors)
cdef bint has_signature(ThreadState state, tuple tensors, bytes signature) except -1

cpdef bint is_same_constant(first, second) except -1


cdef struct GuardStep:
    int load
    int check
    Py_ssize_t parent   # the earlier step whose value this one loads from
    PyObject* key       # borrowed from `StateGuards.steps`, as is `expected`
    PyObject* expected
    Py_ssize_t number   # `key`, for a load by position
    void* address       # of the value when the values were last found to be distinct


@cython.final
cdef class StateGuards:
    cdef GuardStep* table
    cdef tuple steps
    cdef tuple lifted   # the steps whose values are further inputs of the graph
    cdef readonly bint lifts

    cpdef bint holds(self, tuple roots) except -1
    cdef Py_ssize_t run(self, tuple roots, list values) except -2
    cdef Py_ssize_t fill(self, tuple roots, PyObject** values) except -2
