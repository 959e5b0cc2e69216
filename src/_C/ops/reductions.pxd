from libc.stdint cimport uint32_t, uint64_t

from pyautograd._C.dispatch.op cimport Op, OpNode
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.array cimport Array


# A reduction other than a sum. Its params are masks, as for a sum, or a tuple that starts with
# them. One formula gives both modes.
cdef class Reduction(Op):
    cdef Array reduce(self, Array source, uint32_t reduced, uint32_t dropped, object params)
    # `vector` times each element's derivative of the result that it goes into.
    cdef Tensor weighted(self, OpNode call, Tensor vector, uint32_t reduced)


# The saved result, with size one where dimensions were dropped.
cdef Tensor kept_result(OpNode call)


cdef inline object masks_for(uint32_t reduced, bint keepdim):
    return reduced if keepdim else reduced | <uint64_t>reduced << 32
