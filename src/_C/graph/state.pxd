cimport cython
from cpython.object cimport PyObject


cdef enum:  # ThreadState.modes; any of them sends operators down the slow path
    LEVELS = 1
    DUAL = 2
    OBSERVED = 4
    INFERENCE_MODE = 8
    SAVE_HOOKS = 16
    ON_META = 32  # factories make meta tensors; see Note [Meta]
    DRY_RUN = 64  # every operator gives meta results, and nothing is written to the CPU


cdef class Level


@cython.final
cdef class ThreadState:
    cdef unsigned int modes
    cdef public bint grad_enabled
    cdef public bint forward_enabled
    cdef public bint multithreading
    cdef readonly Level level         # the innermost transform in progress
    cdef readonly Level dual          # the open `dual_level`, which lies below every transform
    cdef readonly tuple observers     # see observer.py
    cdef readonly tuple save_hooks    # (pack, unpack) pairs, the innermost last
    cdef public object hooks_refusal  # why saved-tensor hooks may not be used now, or None
    cdef public object task           # the backward pass in progress
    cdef public object node           # the node that it is running
    cdef PyObject* inplace_target     # the version counter of memory about to be overwritten

    cdef void update_modes(self) noexcept


# Note [Levels]
# Each transform in progress is a level on its thread's stack, and wraps the tensors that it
# follows. An operator goes to the innermost level, which applies its rule and dispatches again,
# with itself popped off the stack and its wrappers removed. So no level sees another's tensors.
cdef class Level:
    cdef readonly Level parent
    cdef readonly bint active
    cdef readonly bint batches  # a vmap, whose wrappers hide a leading dimension
    cdef bint outer_grad        # the modes outside, which bound what the levels below record
    cdef bint outer_forward

    cdef object apply(self, ThreadState state, object op, tuple operands, object params)


cdef struct GradModes:
    bint grad_enabled
    bint forward_enabled


cdef ThreadState current()


cdef inline bint recording(ThreadState state) noexcept:
    return state.grad_enabled and not state.modes & INFERENCE_MODE


cdef inline bint propagates_tangents(ThreadState state) noexcept:
    """Whether tangents are propagated."""
    return state.forward_enabled and not state.modes & INFERENCE_MODE


cdef inline bint set_on_meta(ThreadState state, bint meta) noexcept:
    """Choose the device of factories, and return what it was."""
    cdef bint before = state.modes & ON_META != 0
    state.modes = state.modes | ON_META if meta else state.modes & ~ON_META
    return before


cdef inline void set_level(ThreadState state, Level level) noexcept:
    state.level = level
    state.modes = state.modes & ~LEVELS if level is None else state.modes | LEVELS


cdef inline GradModes set_grad_modes(ThreadState state, bint grad, bint forward) noexcept:
    """Set both modes of differentiation, and return what they were."""
    cdef GradModes before = GradModes(state.grad_enabled, state.forward_enabled)
    state.grad_enabled, state.forward_enabled = grad, forward
    return before


cdef inline void restore_grad_modes(ThreadState state, GradModes before) noexcept:
    state.grad_enabled, state.forward_enabled = before.grad_enabled, before.forward_enabled


cdef inline GradModes pop_level(ThreadState state, Level level) noexcept:
    set_level(state, level.parent)
    return set_grad_modes(
        state, state.grad_enabled and level.outer_grad,
        state.forward_enabled and level.outer_forward,
    )


cdef inline void restore_level(ThreadState state, Level level, GradModes before) noexcept:
    set_level(state, level)
    restore_grad_modes(state, before)
