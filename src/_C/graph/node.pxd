cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint32_t, uint64_t

from pyautograd._C.graph.state cimport ThreadState
from pyautograd._C.memory.layout cimport Layout


cdef enum:
    INLINE_EDGES = 2
    NODE_REFERENCES = 5  # the fields of Node before `sequence_nr`


# What few nodes have, allocated on first use.
@cython.final
cdef class NodeExtras:
    cdef list tensor_hooks  # (gradient number, HookDict) pairs
    cdef dict retained      # gradient number -> weak reference to a tensor that retains it
    cdef object pre_hooks
    cdef object post_hooks
    cdef dict metadata


# A node takes one gradient per output of its operation, and gives one per edge. An edge is a
# node, or None, and the number of the gradient that it feeds there.
cdef class Node:
    cdef Node edge0
    cdef Node edge1
    # A third and last edge's node, if its number is zero; or a list of nodes and numbers, in turn.
    cdef object more_edges
    cdef object layouts     # the one output's Layout, or a tuple with None for non-tensors
    cdef NodeExtras extras
    cdef uint64_t sequence_nr
    cdef int numbers[INLINE_EDGES]
    cdef int edge_count
    cdef int depth          # greater than that of every node that the edges lead to
    cdef int slot           # scratch for planning a pass; see Note [Planning]
    cdef uint32_t versions[3]  # of the bare arrays that an OpNode holds; here they fill padding

    cdef str label(self)
    # `needed` has a byte per edge; gradients for the others may be left as None.
    cdef tuple backward(self, ThreadState state, tuple grads, bytes needed)
    cdef int release(self) except -1
    cdef object exposed(self)


cdef uint64_t next_sequence_nr() noexcept
cdef int add_further_edge(Node node, Node target, int number) except -1
cdef NodeExtras node_extras(Node node)
cdef int check_alive(Node node) except -1


cdef inline PyObject** node_references(Node node) noexcept:
    return <PyObject**>&node.sequence_nr - NODE_REFERENCES


cdef inline int add_edge(Node node, Node target, int number) except -1:
    if node.edge_count == 0:
        node.edge0, node.numbers[0] = target, number
    elif node.edge_count == 1:
        node.edge1, node.numbers[1] = target, number
    else:
        add_further_edge(node, target, number)
    node.edge_count += 1
    if target is not None and target.depth >= node.depth:
        node.depth = target.depth + 1
    return 0


cdef inline PyObject* edge_at(Node node, int index) noexcept:
    """The node, borrowed, or None."""
    if index < INLINE_EDGES:
        return node_references(node)[index]
    if type(node.more_edges) is not list:
        return <PyObject*>node.more_edges
    return <PyObject*>(<list>node.more_edges)[2 * (index - INLINE_EDGES)]


cdef inline int number_at(Node node, int index) except -1:
    if index < INLINE_EDGES:
        return node.numbers[index]
    if type(node.more_edges) is not list:
        return 0
    return (<list>node.more_edges)[2 * (index - INLINE_EDGES) + 1]


cdef inline int output_count(Node node) noexcept:
    return len(<tuple>node.layouts) if type(node.layouts) is tuple else node.layouts is not None


cdef inline Layout output_layout(Node node, int number):
    return <Layout>((<tuple>node.layouts)[number] if type(node.layouts) is tuple else node.layouts)
