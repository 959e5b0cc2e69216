from pyautograd._C.graph.state cimport ThreadState


# Each returns (node, gradient number, ...) tuples, for tensors or GradientEdges.
cdef list input_edges(tuple inputs)
cdef list seeded_roots(
    ThreadState state, tuple outputs, tuple grads, list inputs, bint create_graph
)
