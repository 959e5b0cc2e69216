"""An identity that raises an alarm when it is differentiated.

It also depends on "witnesses": the tensors on which its value truly depends, though by a path that
was not recorded. So no derivative with respect to them can pass it by.
"""

cimport cython

from pyautograd._C.dispatch.apply cimport apply_many
from pyautograd._C.dispatch.op cimport JOINT, Op, OpNode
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


cdef Op GUARD = Guard().define("guard", "Error", JOINT)


cdef Tensor guarded(Tensor value, tuple witnesses, object alarm):
    return apply_many(GUARD, (value, *witnesses), alarm)


cdef bint is_guarded(Tensor value) noexcept:
    while value is not None:
        if isinstance(value.node, OpNode) and (<OpNode>value.node).op is GUARD:
            return True
        value = value.inner
    return False
