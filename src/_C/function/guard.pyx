"""An identity that raises an alarm when it is differentiated.

It also depends on "witnesses": the tensors on which its value truly depends, though by a path that
was not recorded. So no derivative with respect to them can pass it by.
"""

cimport cython

from pyautograd._C.dispatch.apply cimport apply_many
from pyautograd._C.dispatch.levels cimport is_differentiated
from pyautograd._C.dispatch.op cimport JOINT, Op, OpNode
from pyautograd._C.graph.state cimport Switches, ThreadState, current, switch, switch_back
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.memory.array cimport Array


@cython.final
cdef class Guard(Op):
    cdef object run_many(self, tuple arrays, object params):
        return copy_as(arrays[0], (<Array>arrays[0]).layout.code)

    cdef tuple pull_all(self, OpNode call, tuple grads, bytes needed):
        call.params()
        return grads + (None,) * (len(needed) - 1)

    cdef object push_all(self, OpNode call, tuple tangents):
        call.params()
        return tangents[0]


@cython.final
cdef class WitnessGuard(Op):
    """Lets derivatives of the value pass, and raises the alarm only for those of a witness.

    The params are the alarm, and whether the unrecorded path also dropped tangents.
    """

    cdef object run_many(self, tuple arrays, object params):
        return copy_as(arrays[0], (<Array>arrays[0]).layout.code)

    cdef tuple pull_all(self, OpNode call, tuple grads, bytes needed):
        if any(needed[1:]):
            call.params[0]()
        return grads + (None,) * (len(needed) - 1)

    cdef object push_all(self, OpNode call, tuple tangents):
        if call.params[1] and any([tangent is not None for tangent in tangents[1:]]):
            call.params[0]()
        return tangents[0]


cdef Op GUARD = Guard().define("guard", "Error", JOINT)
cdef Op WITNESS_GUARD = WitnessGuard().define("witness_guard", "Error", JOINT)


def guard_witnesses(Tensor value not None, tuple witnesses not None, alarm, bint drops_tangents):
    """`value`, whose derivative with respect to any of `witnesses` calls `alarm()`."""
    return apply_many(WITNESS_GUARD, (value, *witnesses), (alarm, drops_tangents))


def has_guard(Tensor value not None):
    """Whether every derivative of `value` raises an alarm."""
    return is_guarded(value)


def is_tracked(Tensor tensor not None, bint grad, bint forward):
    """Whether a derivative would follow `tensor`, with the two modes of differentiation so set."""
    cdef ThreadState state = current()
    cdef Switches before = switch(state, grad, forward)
    try:
        return is_differentiated(tensor)
    finally:
        switch_back(state, before)


cdef Tensor guarded(Tensor value, tuple witnesses, object alarm):
    return apply_many(GUARD, (value, *witnesses), alarm)


cdef bint is_guarded(Tensor value) noexcept:
    while value is not None:
        if isinstance(value.node, OpNode) and (<OpNode>value.node).op is GUARD:
            return True
        value = value.inner
    return False
