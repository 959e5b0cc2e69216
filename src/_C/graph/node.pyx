"""The nodes of the backward graph. Their Python methods are in api/nodes.pyx."""

cimport cython
from libc.stdint cimport uint64_t

from pyautograd._C.graph.state cimport ThreadState
from pyautograd._C.memory.cpython cimport drop_references, seal, set_public_name
from pyautograd._C.memory.objects cimport join_slab, keep_in_slab

from pyautograd._C.memory.array import SLAB

cdef uint64_t sequence_count = 0


@cython.final
cdef class NodeExtras:
    pass


cdef class Node:
    """One step of a backward pass."""

    def __dealloc__(self):
        drop_references(node_references(self), NODE_REFERENCES)

    cdef str label(self):
        return type(self).__name__

    cdef tuple backward(self, ThreadState state, tuple grads, bytes needed):
        raise NotImplementedError(f"{self.label()} has no backward")

    cdef int release(self) except -1:
        """Free the saved tensors."""
        return 0

    cdef object exposed(self):
        """This node, ready to be handed to Python."""
        return self


seal(NodeExtras)
join_slab(SLAB)
keep_in_slab(NodeExtras)


cdef uint64_t next_sequence_nr() noexcept:
    global sequence_count
    sequence_count += 1
    return sequence_count - 1


def peek_sequence_nr():
    """The sequence number that the next node will get."""
    return sequence_count


cdef int add_further_edge(Node node, Node target, int number) except -1:
    if node.edge_count == INLINE_EDGES:
        node.more_edges = target if number == 0 else [target, number]
    elif type(node.more_edges) is list:
        (<list>node.more_edges).append(target)
        (<list>node.more_edges).append(number)
    else:
        node.more_edges = [node.more_edges, 0, target, number]
    return 0


cdef NodeExtras node_extras(Node node):
    cdef NodeExtras extras
    if node.extras is None:
        extras = NodeExtras.__new__(NodeExtras)
        if node.extras is None:  # allocating may have let another thread in
            node.extras = extras
    return node.extras


cdef int check_alive(Node node) except -1:
    if node.layouts is None:
        raise RuntimeError(
            f"this {type(node).__name__} is not part of a graph: it was never recorded, or the "
            "garbage collector has cleared it"
        )
    return 0


set_public_name(Node, "pyautograd.autograd.graph.Node")
