cimport cython
from libc.stdint cimport uint32_t

from pyautograd._C.graph.node cimport Node
from pyautograd._C.graph.state cimport Level, ThreadState
from pyautograd._C.graph.tensor cimport Dual, Tensor
from pyautograd._C.memory.array cimport Array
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
