cimport cython

from pyautograd._C.graph.state cimport GradModes, Level, ThreadState
from pyautograd._C.graph.tensor cimport Tensor


cdef class Transform(Level):
    cdef ThreadState state  # of the thread that entered it
    cdef bint used


@cython.final
cdef class DiffLevel(Transform):
    cdef bint reverse
    cdef bint outer_inference
    cdef GradModes outside


@cython.final
cdef class BatchLevel(Transform):
    cdef readonly Py_ssize_t size
    cdef readonly str randomness


cdef Tensor aligned(BatchLevel level, Tensor tensor, int ndim)
cdef bint has_derivative(ThreadState state, Tensor tensor) except -1
cdef Tensor bare(Tensor tensor, str purpose)
cdef bint is_differentiated(Tensor tensor) except -1
