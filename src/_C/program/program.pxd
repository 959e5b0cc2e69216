cimport cython

from pyautograd._C.program.execute cimport Code


# A run of operators without side effects, and its backward, for arguments of given layouts.
@cython.final
cdef class Program:
    cdef Code forward
    cdef Code backward
    cdef list slots
    cdef bint records          # whether any result is differentiable
    cdef bytes differentiable  # a byte per result
    cdef bytes seeded          # a byte per result: whether the backward takes its gradient
    cdef bytes reached         # a byte per argument: whether any gradient can arrive there
    cdef list watched          # the arguments, then the results, that the rules would have saved


cdef Program build_program(object replay, tuple arguments, bytes seeded, bytes reached)
