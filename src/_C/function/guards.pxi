# Identities that raise or warn when differentiated, for results whose history lacks a term.

cimport cython

from pyautograd._C.dispatch.apply cimport apply_many
from pyautograd._C.dispatch.levels cimport is_differentiated
from pyautograd._C.dispatch.op cimport JOINT, Op, OpNode
from pyautograd._C.graph.history cimport start_history
from pyautograd._C.graph.node cimport Node, edge_at, number_at
from pyautograd._C.graph.state cimport (
    GradModes, ThreadState, current, recording, restore_grad_modes, set_grad_modes,
)
from pyautograd._C.graph.tensor cimport Tensor, new_tensor, new_wrapper
from pyautograd._C.kernels.copy cimport copy_as, number_array
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.dtypes cimport is_inexact


@cython.final
cdef class ErrorOnDerivative(Op):
    """An identity that calls its params, which raise, when it is differentiated.

    Its further operands are the tensors on which the value depends by a path that was not
    recorded, so no derivative with respect to them can pass it by.
    """

    cdef object kernel_many(self, tuple arrays, object params):
        return copy_as(arrays[0], (<Array>arrays[0]).layout.dtype_code)

    cdef tuple vjp_all(self, OpNode call, tuple grads, bytes needed):
        call.params()
        return grads + (None,) * (len(needed) - 1)

    cdef object jvp_all(self, OpNode call, tuple tangents):
        call.params()
        return tangents[0]


@cython.final
cdef class WitnessGuard(Op):
    """Lets derivatives of the value pass, and raises only for those of a dependency.

    The params are the alarm, and whether the unrecorded path also dropped tangents.
    """

    cdef object kernel_many(self, tuple arrays, object params):
        return copy_as(arrays[0], (<Array>arrays[0]).layout.dtype_code)

    cdef tuple vjp_all(self, OpNode call, tuple grads, bytes needed):
        if any(needed[1:]):
            call.params[0]()
        return grads + (None,) * (len(needed) - 1)

    cdef object jvp_all(self, OpNode call, tuple tangents):
        if call.params[1] and any([tangent is not None for tangent in tangents[1:]]):
            call.params[0]()
        return tangents[0]


cdef Op ERROR_ON_DERIVATIVE = ErrorOnDerivative().define("guard", "Error", JOINT)
cdef Op WITNESS_GUARD = WitnessGuard().define("witness_guard", "Error", JOINT)


def guard_witnesses(
    Tensor value not None, tuple dependencies not None, on_error, bint drops_tangents
):
    """`value`, whose derivative with respect to any of `dependencies` calls `on_error()`."""
    return apply_many(WITNESS_GUARD, (value, *dependencies), (on_error, drops_tangents))


def has_guard(Tensor value not None):
    """Whether every derivative of `value` is an error."""
    return errors_on_derivative(value)


def is_tracked(Tensor tensor not None, bint grad, bint forward):
    """Whether a derivative would follow `tensor`, with the two modes of differentiation so set."""
    cdef ThreadState state = current()
    cdef GradModes before = set_grad_modes(state, grad, forward)
    try:
        return is_differentiated(tensor)
    finally:
        restore_grad_modes(state, before)


cdef Tensor error_on_derivative(Tensor value, tuple dependencies, object on_error):
    return apply_many(ERROR_ON_DERIVATIVE, (value, *dependencies), on_error)


cdef bint errors_on_derivative(Tensor value) noexcept:
    while value is not None:
        if isinstance(value.node, OpNode) and (<OpNode>value.node).op is ERROR_ON_DERIVATIVE:
            return True
        value = value.inner
    return False


cdef tuple forbid_derivatives(
    ThreadState state, PyNode node, tuple results, tuple grads, object on_error
):
    cdef list dependencies = [grad for grad in grads if isinstance(grad, Tensor)]
    cdef Node target
    cdef Tensor witness
    cdef int edge
    if not recording(state) and node.dependencies is None:
        return results
    dependencies.extend(node.dependencies or ())
    for edge in range(node.edge_count if node.level is None or node.level.active else 0):
        target = <Node>edge_at(node, edge)
        if target is not None:  # the guard gives it no gradient, so its shape is of no account
            witness = new_tensor(number_array(0.0))
            if node.level is not None:
                witness = new_wrapper(node.level, witness, witness.array)
            start_history(witness, target, number_at(node, edge))
            dependencies.append(witness)
    return tuple([
        error_on_derivative(value, tuple(dependencies), on_error)
        if isinstance(value, Tensor) and is_inexact((<Tensor>value).array.layout.dtype_code)
        and not errors_on_derivative(value) else value
        for value in results
    ])
