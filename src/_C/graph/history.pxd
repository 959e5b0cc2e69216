cimport cython

from pyautograd._C.graph.node cimport Node, add_edge
from pyautograd._C.graph.state cimport ThreadState
from pyautograd._C.graph.tensor cimport REQUIRES_GRAD, VIEW_KIND, Tensor
from pyautograd._C.memory.array cimport Array, counter_of


@cython.final
cdef class AccumulateGrad(Node):
    cdef readonly Tensor variable
    cdef object __weakref__


# Note [Views]
# A view and its base share memory, so a recorded write to either changes the history of both.
# The write rewrites the base's history and raises its epoch. A view that has seen an older epoch
# is stale: before its history is next used, it is derived again from the base's. That would lose
# whatever made the view special (no_grad, a Function's backward), so those kinds raise instead.
ctypedef Node (*DeriveView)(Tensor view)

cdef void set_view_deriver(DeriveView function) noexcept
cdef int derive_again(Tensor view) except -1
cdef Node accumulator_of(Tensor leaf)
cdef int link_view(ThreadState state, Tensor view, Tensor source, unsigned int kind) except -1
cdef int replace_history(Tensor tensor, Node node, int output_nr) except -1
cdef int check_rewritable(Tensor tensor) except -1
cdef Tensor tensor_on_edge(Array array, Node node, int output_nr)
cdef int announce(ThreadState state, Node node) except -1


cdef inline bint requires_grad(Tensor tensor) except -1:
    if tensor.base is not None and tensor.epoch != tensor.base.epoch:
        derive_again(tensor)
    return tensor.flags & REQUIRES_GRAD


cdef inline Node gradient_node(Tensor tensor):
    """Where the gradient goes, for a tensor of which `requires_grad` has just said so."""
    return tensor.node if tensor.node is not None else accumulator_of(tensor)


cdef inline bint connect(Node node, Tensor tensor) except -1:
    """Add an edge for `tensor`, and say whether it leads anywhere."""
    if not requires_grad(tensor):
        return add_edge(node, None, 0)
    add_edge(node, gradient_node(tensor), tensor.output_nr)
    return True


cdef inline void start_history(Tensor tensor, Node node, int output_nr) noexcept:
    tensor.node, tensor.output_nr = node, output_nr
    tensor.flags |= REQUIRES_GRAD


cdef inline void unlink_view(Tensor tensor) noexcept:
    tensor.flags &= ~VIEW_KIND
    tensor.base = None


cdef inline Tensor base_of(Tensor tensor):
    """The base of a view, unless one of the two has since been given other memory."""
    if tensor.base is not None and counter_of(tensor.array) != counter_of(tensor.base.array):
        unlink_view(tensor)
    return tensor.base
