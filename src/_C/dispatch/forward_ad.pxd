cimport cython

from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.graph.state cimport (
    GradModes, Level, ThreadState, pop_level, set_grad_modes, set_level,
)
from pyautograd._C.graph.tensor cimport Dual, Tensor


@cython.final
cdef class DualLevel(Level):
    cdef Dual ring


# A tensor's tangent at the tensor's own level, or None. It belongs to the level below.
cdef Tensor tangent_of(ThreadState state, Tensor tensor)
cdef int attach_tangent(ThreadState state, Tensor tensor, Tensor tangent, Tensor viewed) except -1
cdef int write_tangent(ThreadState state, Tensor target, Tensor tangent) except -1
cdef Dual snapshot_tangent(ThreadState state, Level level, Tensor tensor)
cdef int differentiate(
    ThreadState state, Level level, Op op, tuple operands, object params, object results
) except -1


cdef inline GradModes go_below(ThreadState state, Level level) noexcept:
    """Enter the modes in which the tangents of `level` are computed, until `restore_level`."""
    if level is not None:
        return pop_level(state, level)
    set_level(state, None)
    return set_grad_modes(state, state.grad_enabled, False)


cdef inline Tensor unwrapped(Level level, Tensor tensor):
    return tensor.inner if level is not None and tensor.level is level else tensor
