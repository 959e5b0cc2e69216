cimport cython

from pyautograd._C.kernels.iterate cimport Loop
from pyautograd._C.program.steps cimport Address, Step


cdef struct Member:
    Loop loop
    int count         # of operands
    int total         # which of the run's totals it adds to, or -1
    Address at[4]     # for a local operand, its offset in the scratch memory, per element
    Py_ssize_t steps[4]
    bint local[4]
    bint leads[4]     # whether no earlier member uses that buffer


# A FUSED step, ready to run. Its local buffers are blocks that never leave the cache.
@cython.final
cdef class Fusion:
    cdef Member* members
    cdef int member_count
    cdef int total_count
    cdef Py_ssize_t length
    cdef Py_ssize_t block

    cdef int run(self, char** bases) except -1


cdef Fusion new_fusion(Step step)
