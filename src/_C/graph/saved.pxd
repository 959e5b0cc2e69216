cimport cython
from libc.stdint cimport uint32_t

from pyautograd._C.graph.node cimport Node
from pyautograd._C.graph.state cimport Level, ThreadState
from pyautograd._C.graph.tensor cimport Dual, Tensor
from pyautograd._C.memory.array cimport (
    FOREIGN, KEEPS_SAVES, SAVED, VOLATILE, Array, counter_of, version_of,
)
from pyautograd._C.memory.layout cimport Layout


# Note [Saved outputs]
# An output owns its node. Were that node to own the output, the pair would outlive its last user
# until the cycle collector ran. So the array is kept, and the tensor is rebuilt around it.
@cython.final
cdef class SavedVariable:
    cdef readonly Layout layout  # None if None was saved
    cdef Array array             # None once packed or released
    cdef uint32_t version
    cdef Tensor original         # a leaf, or a tensor of a lower level: unpacks as itself
    cdef Node node               # None for an output, whose node is the one that unpacks it
    cdef int output_nr
    cdef readonly bint is_output
    cdef readonly bint released
    cdef Tensor inner
    cdef bint constant_inner     # `inner` had no history or tangent, so its values rebuild it
    cdef Level level
    cdef Dual dual
    cdef object packed
    cdef object unpack_hook
    cdef size_t counter          # names the version counter of what was packed
    cdef public object note      # for observers
    cdef object __weakref__

    cdef Tensor load(self, ThreadState state, Node owner)
    cdef int pack(self, ThreadState state, Tensor tensor, pack_hook, unpack_hook) except -1
    cdef int release(self) except -1


cdef SavedVariable saved_array(Array array, uint32_t version, Node node, int output_nr)
cdef SavedVariable save_tensor(
    ThreadState state, Level level, Tensor tensor, int output_nr, Dual dual
)
# Whether `tensor`, as the levels below `level` see it, is nothing but values.
cdef bint is_constant_below(ThreadState state, Level level, Tensor tensor) except -1
cdef int refuse_changed(ThreadState state, Node owner, SavedVariable saved, Array array) except -1
cdef int refuse_released(Node owner) except -1

# Note [Snapshots]
# NumPy code overwrites what it has read, so memory that a `pyautograd.numpy.ndarray` has held
# KEEPS_SAVES: a write preserves what nodes have saved, where a tensor's would make backward fail.
# The flags are on the Array that holds the version counter.
#
#   y = exp(x)     # saves y without a copy, and marks its memory SAVED
#   y[0] = 1       # first write since: copies the memory to its `original`, and marks it VOLATILE
#   z = y[1:] * x  # saves a copy of y[1:], since the memory is VOLATILE
#
# A node that finds the version changed reads the original. So memory is copied whole at most once,
# and every other copy is of what an operator reads anyway. Memory that a real ndarray shares can
# change unseen, so it is VOLATILE from the moment that it is shared.
cdef int make_volatile(Array array) except -1
# A copy to save. Large ones are shared for as long as the values stay the same.
cdef Array snapshot(Array array)
# The values that `array` had at `version`, or None if they were not kept.
cdef Array values_at(Array array, uint32_t version)


cdef inline unsigned int memory_flags(Array array) noexcept:
    return (<Array>counter_of(array)).flags


cdef inline uint32_t mark_saved(Array array) noexcept:
    """Note that a node holds `array`, and return the version that it must find."""
    (<Array>counter_of(array)).flags |= SAVED
    return version_of(array)


cdef inline int keep_saves(Array array) except -1:
    (<Array>counter_of(array)).flags |= KEEPS_SAVES
    if memory_flags(array) & (FOREIGN | VOLATILE) == FOREIGN:
        make_volatile(array)
    return 0


cdef inline int before_write(Array array) except -1:
    if memory_flags(array) & (KEEPS_SAVES | SAVED | VOLATILE) == KEEPS_SAVES | SAVED:
        make_volatile(array)
    return 0
