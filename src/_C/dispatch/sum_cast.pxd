from libc.stdint cimport uint32_t

from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.layout cimport Layout


cdef Tensor clone(Tensor tensor)
cdef Tensor detach(Tensor tensor)
cdef Tensor cast(Tensor tensor, int code)
cdef Tensor zeros_for(Layout layout)
# Bit k of a mask stands for the k-th dimension from the right.
cdef Tensor sum_over(Tensor tensor, uint32_t reduced, uint32_t dropped, bint average)
# Undo broadcasting and casts, for a gradient; do them, for a tangent or a value to be written.
cdef Tensor reduce_to(Tensor tensor, Layout layout)
cdef Tensor broadcast_to(Tensor tensor, Layout layout)
cdef Op copy_op()
