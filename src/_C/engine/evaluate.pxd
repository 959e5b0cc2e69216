from pyautograd._C.graph.node cimport Node
from pyautograd._C.graph.state cimport ThreadState
from pyautograd._C.graph.tensor cimport WRAPPED, Tensor
from pyautograd._C.memory.array cimport INFERENCE, UNALIGNED


# Add into `.grad`. A `may_overwrite` gradient has no other user, and may become it.
cdef int accumulate(ThreadState state, Tensor tensor, Tensor grad, bint may_overwrite) except -1
# Without `in_place`, the sum is always a new tensor.
cdef int accumulate_with_operators(
    ThreadState state, Tensor tensor, Tensor grad, bint in_place
) except -1


cdef inline bint is_plain(Tensor tensor) noexcept:
    """Whether kernels may be run on its array directly."""
    return not (tensor.flags & WRAPPED or tensor.array.flags & (UNALIGNED | INFERENCE))


# The steps at a node, in their order: tensor hooks and `retain_grad`; then node hooks and the node.
cdef tuple run_arrival_hooks(ThreadState state, Node node, tuple grads)
cdef tuple run_node(ThreadState state, Node node, tuple grads, bytes needed)
cdef tuple call_node(ThreadState state, Node node, tuple grads, bytes needed)
cdef int accumulate_leaf(ThreadState state, Tensor leaf, Tensor grad, bint may_overwrite) except -1
cdef Tensor validate_grad(Node source, int edge, Tensor grad)
