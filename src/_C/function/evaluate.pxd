from pyautograd._C.graph.node cimport Node
from pyautograd._C.graph.state cimport ThreadState
from pyautograd._C.graph.tensor cimport Tensor


# The steps at a node, in their order: tensor hooks and `retain_grad`; then node hooks and the node.
cdef tuple run_arrival_hooks(ThreadState state, Node node, tuple grads)
cdef tuple run_node(ThreadState state, Node node, tuple grads, bytes needed)
cdef tuple call_node(ThreadState state, Node node, tuple grads, bytes needed)
cdef int accumulate_leaf(ThreadState state, Tensor leaf, Tensor grad, bint spare) except -1
cdef Tensor fitted(Node source, int edge, Tensor grad)
