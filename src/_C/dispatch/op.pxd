from cpython.object cimport PyObject

from pyautograd._C.graph.node cimport Node
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.array cimport Array, version_of
from pyautograd._C.memory.layout cimport Layout


cdef enum:  # what a reverse rule reads
    FIRST = 1
    SECOND = 2
    OTHERS = 4
    INPUTS = 7
    RESULT = 8

cdef enum:  # Op.traits
    CONSTANT = 1     # has no derivative
    LINEAR = 2       # in its inexact operands together, so it is its own forward rule
    VIEW = 4         # a result may share the first operand's memory
    JOINT = 8        # has `vjp_all` in place of `vjp`
    BROADCASTS = 16  # aligns its operands from the right, apart from their `core_dims`
    SCATTERS = 32    # has `add_vjp`
    RANDOM = 64      # has no operands, and params that start with the shape
    DYNAMIC = 128    # the values decide the result's shape, so it cannot be batched

cdef enum:
    RELEASED = 0x7FFFFFFF  # in place of the result's version, once the saved values are freed


cdef class OpNode


# Note [Batching]
# An operator counts dimensions from the right, and carries any extra leading ones through. That
# is its whole batching rule: vmap puts the batch in front of every operand, or, if the operator
# BROADCASTS, of those that have one.
cdef class Op:
    cdef readonly str name
    cdef readonly str node_name
    cdef readonly unsigned int traits
    cdef unsigned char saves[3]  # for the gradient of the first, the second and any other operand
    cdef object node_type

    cdef Op define(self, str name, str node_name, unsigned int traits)

    # The kernel. It must check whatever memory safety needs, and leave its operands unchanged.
    cdef Array kernel(self, Array first, Array second, object params)
    cdef object kernel_many(self, tuple arrays, object params)
    # Write the result into `first` and return True, or decline.
    cdef bint kernel_in_place(self, Array first, Array second) except -1

    # Reverse rules. The engine undoes broadcasting and casts.
    cdef Tensor vjp(self, OpNode call, Tensor grad, int index)
    cdef tuple vjp_all(self, OpNode call, tuple grads, bytes needed)
    # Shortcuts for when nothing records or observes. A `may_overwrite` gradient may be overwritten.
    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite)
    cdef int add_vjp(self, OpNode call, Array grad, Array total) except -1
    # Add an operand's gradient into `total`, which is dense and of that operand's type, or decline.
    cdef bint add_vjp_fast(self, OpNode call, Array grad, int index, Array total) except -1

    # Forward rules. Results are broadcast and cast for them.
    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index)
    cdef object jvp_all(self, OpNode call, tuple tangents)

    cdef int core_dims(self, int index) noexcept
    # The dtype to which this operand is promoted, or -1; a batch dimension must not change it.
    cdef int promoted_code(self, tuple operands, int index) except -2


# One call of an operator, as its rules see it. For each operand it holds a Layout if the rules
# do not need the values, an Array if they do, or a SavedVariable if there is more to keep.
cdef class OpNode(Node):
    cdef Op op
    cdef object params
    cdef object first
    cdef object second        # with more than two operands, a list for all but the first
    cdef object saved_result  # None, an Array, or a tuple of SavedVariables

    cdef Tensor input(self, int index)
    cdef Tensor result(self, int index)
    cdef Layout input_layout(self, int index)
    # The saved values of FIRST, SECOND or RESULT if they are a bare, unchanged Array; else None.
    cdef Array plain(self, int which)
    cdef object saved_variable(self, int index)


cdef OpNode new_op_node(Op op, object params, object layouts)
cdef OpNode live_call(Op op, object params, tuple operands, tuple results)


cdef inline bint is_released(OpNode node) noexcept:
    return node.versions[2] == <unsigned int>RELEASED and type(node.saved_result) is not Array


cdef inline object held_operand(OpNode node, int index):
    if index == 0:
        return node.first
    return (<list>node.second)[index - 1] if type(node.second) is list else node.second


cdef inline int hold_operands(OpNode node, list held) except -1:
    node.first = held[0]
    if len(held) > 1:
        node.second = held[1] if len(held) == 2 else held[1:]
    return 0


cdef inline PyObject* plain_array(OpNode node, int which) noexcept:
    """`node.plain(which)` for a recorded node, borrowed, with NULL for None."""
    cdef PyObject* held = (
        <PyObject*>node.first if which == FIRST else <PyObject*>node.saved_result if which == RESULT
        else <PyObject*>node.second
    )
    if type(<object>held) is Array and version_of(<Array>held) == node.versions[min(which - 1, 2)]:
        return held
    return NULL
