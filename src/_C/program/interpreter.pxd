cimport cython

from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.layout cimport Layout
from pyautograd._C.program.lowering cimport Place


# One direction of a program. It holds no state of a run, so any number of threads can run it.
@cython.final
cdef class Code:
    cdef bytes instructions
    cdef bytes geometries
    cdef list objects     # what the instructions that the interpreter leaves refer to
    cdef Layout workspace
    cdef int workspace_slot
    cdef list arguments   # Places, or None where there is none
    cdef list results

    cdef Py_ssize_t length(self)
    # `slots` has an Array or None for each slot, and keeps what is still needed afterwards.
    # Returns an Array or None for each result, or None if a guard has failed.
    cdef list run(self, list slots, list arguments)


cdef Code new_code()
cdef Array array_at(list slots, Place place)


# Fill in the two Codes, whose arguments and results are set, and return the slots with which a
# run starts. The steps come from `optimise`.
cdef list assemble(list forward_steps, Code forward, list backward_steps, Code backward)
