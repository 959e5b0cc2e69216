cimport cython
from libc.string cimport memcpy

from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.layout cimport Layout
from pyautograd._C.program.lowering cimport Place
from pyautograd._C.program.native.trace cimport FIRST_FREE_SLOT, Address, Bytes


# The code of a trace's regions: machine code, or bytecode for the interpreter.
@cython.final
@cython.no_gc
cdef class Executable:
    cdef char* pages                   # of machine code, or NULL
    cdef Bytes code                    # the bytecode, or machine code for another processor
    cdef size_t size
    cdef Bytes functions               # what the bytecode calls
    cdef set operators                 # which own the loops that it calls
    cdef readonly list entries         # where each region starts
    cdef readonly bytes constants      # what belongs in CONSTANTS_SLOT, after its bytes in use
    cdef size_t used[FIRST_FREE_SLOT]  # the bytes that a run needs in each slot

    cdef int run(self, size_t entry, char** bases, Py_ssize_t nbytes) noexcept nogil


# The memory for any number of runs of a program, by one thread at a time.
@cython.final
@cython.no_gc
cdef class Frame:
    cdef list slots
    cdef char** bases


# Where a run takes an argument from, or leaves a result.
cdef struct Port:
    Address address
    Py_ssize_t low     # of the argument's first byte, from its first element
    Py_ssize_t nbytes  # 0 if there is none
    bint is_lent       # a large argument, which is not copied


cdef inline void copy_bytes(char* target, const char* source, Py_ssize_t nbytes) noexcept nogil:
    if nbytes == sizeof(double):
        memcpy(target, source, sizeof(double))
    else:
        memcpy(target, source, nbytes)


# One direction of a program. It holds no state of a run, so any number of threads can run it.
@cython.final
cdef class Code:
    cdef bytes instructions
    cdef bytes geometries
    cdef list objects     # what the instructions that the interpreter leaves refer to
    cdef Executable executable
    cdef Layout workspace
    cdef int workspace_slot
    cdef list arguments   # Places, or None where there is none
    cdef list results
    cdef bytes ports      # of the arguments, then the results
    cdef bint is_one_region

    cdef Py_ssize_t length(self)
    # `slots` has an Array or None for each slot, and keeps what is still needed afterwards.
    # Returns a list with an Array or None for each result; or None if a guard has failed; or False
    # if only a replay can give the results, or the error.
    cdef object run(self, list slots, list arguments)
    # The same over raw memory, laid out as the Places say; a NULL result is skipped. A large
    # argument must outlast the backward. Returns FINISHED, GUARD_FAILED or NEEDS_REPLAY.
    cdef int run_raw(self, Frame frame, char** arguments, char** results) except -1
    # The parts of that, for a caller that uses the ports itself.
    cdef int take_arguments(self, Frame frame, char** arguments) except -1
    cdef int run_in(self, Frame frame) except -1


cdef Code new_code()
cdef Frame new_frame(list slots, Code forward, Code backward)
cdef Array array_at(list slots, Place place)


# Fill in the two Codes, whose arguments and results are set, and return the slots with which a
# run starts. The steps come from `optimise`.
cdef list assemble(list forward_steps, Code forward, list backward_steps, Code backward)
