from pyautograd._C.graph.node cimport Node
from pyautograd._C.graph.state cimport Level, ThreadState
from pyautograd._C.graph.tensor cimport Tensor


cdef Tensor error_on_derivative(Tensor value, tuple dependencies, object on_error)
cdef bint errors_on_derivative(Tensor value) noexcept


cdef enum:  # PyNode.kinds
    NOT_A_TENSOR = 0
    CONSTANT_TENSOR = 1
    NEEDS_GRAD = 2


# The node of a Function that a user wrote, and its ctx. It has an edge per tensor argument.
cdef class PyNode(Node):
    cdef bytes kinds             # of each argument
    cdef bytes non_differentiable_outputs  # a byte per output, or None if there are none
    cdef object needs
    cdef list saved              # SavedVariables
    # What the user tells forward's ctx; all are dropped when `apply` returns.
    cdef public object to_save
    cdef public object non_differentiable
    cdef public object dirty_tensors
    cdef public object saved_for_forward
    # Stand-ins for the inputs, where the edges cannot supply them; see ErrorOnDerivative.
    cdef tuple dependencies
    cdef Level level             # the transform that recorded it, if any
    cdef bint skips_zeros
    cdef bint skips_non_differentiable_zeros
    cdef bint in_jvp
    cdef bint separate_setup     # forward takes no ctx
    cdef bint saves_intermediate
    cdef bint read_intermediate

    cdef str function_name(self)
    cdef object call_forward(self, tuple args)
    cdef int call_setup(self, tuple args, object output) except -1
    cdef object call_backward(self, tuple grads)
    cdef object call_jvp(self, tuple tangents)
    cdef tuple unpack(self)


cdef class _FunctionBase(PyNode):
    cdef tuple keywords  # the names of the last arguments, if forward takes them by keyword only


cdef tuple forbid_derivatives(
    ThreadState state, PyNode node, tuple results, tuple grads, object on_error
)
