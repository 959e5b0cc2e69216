from pyautograd._C.engine.task cimport GraphTask
from pyautograd._C.graph.node cimport Node
from pyautograd._C.graph.saved cimport SavedVariable

# How a node can take part in a compiled backward program.
cpdef enum Part:
    CALLED = 0    # the engine evaluates it
    SINK = 1      # the same, but it may wait: it runs none of the user's code, and feeds nothing
    OPERATOR = 2  # its rules can be traced
    FUNCTION = 3  # its backward can be traced, if its class allows that


cdef int held_count(Node node) noexcept
cdef object held_at(Node node, int slot)
cdef bint shows_history(Node node, SavedVariable saved) noexcept
cdef bint is_unobserved(Node node) except -1
cdef bint holds_bare_values(Node node) except -1
# Fills `parts`, a byte for each node in `order`.
cdef tuple signature(GraphTask task, list order, bint quiet, bytearray parts)
