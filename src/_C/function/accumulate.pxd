from pyautograd._C.graph.state cimport ThreadState
from pyautograd._C.graph.tensor cimport WRAPPED, Tensor
from pyautograd._C.memory.array cimport INFERENCE, UNALIGNED


# Add into `.grad`. A `spare` gradient has no other user, and may become it.
cdef int accumulate(ThreadState state, Tensor tensor, Tensor grad, bint spare) except -1
# Without `in_place`, the sum is always a new tensor.
cdef int accumulate_with_operators(
    ThreadState state, Tensor tensor, Tensor grad, bint in_place
) except -1


cdef inline bint is_plain(Tensor tensor) noexcept:
    """Whether kernels may be run on its array directly."""
    return not (tensor.flags & WRAPPED or tensor.array.flags & (UNALIGNED | INFERENCE))
