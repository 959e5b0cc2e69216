"""Setting some of a thread's modes for the length of a `with` block."""

from pyautograd._C.graph.state cimport INFERENCE_MODE, ThreadState, current


cdef enum:
    GRAD_BIT = 1
    FORWARD_BIT = 2
    MULTITHREADING_BIT = 4
    INFERENCE_BIT = INFERENCE_MODE

GRAD, FORWARD, MULTITHREADING, INFERENCE = GRAD_BIT, FORWARD_BIT, MULTITHREADING_BIT, INFERENCE_BIT


cdef int exchange(ThreadState state, int mask, int values) noexcept:
    """Set the modes in `mask`, and return what all were."""
    cdef int before = (
        GRAD_BIT * (state.grad_enabled != 0) | FORWARD_BIT * (state.forward_enabled != 0)
        | MULTITHREADING_BIT * (state.multithreading != 0) | state.modes & INFERENCE_BIT
    )
    values = before & ~mask | values & mask
    state.grad_enabled, state.forward_enabled = values & GRAD_BIT != 0, values & FORWARD_BIT != 0
    state.multithreading = values & MULTITHREADING_BIT != 0
    state.modes = state.modes & ~INFERENCE_BIT | values & INFERENCE_BIT
    return before


cdef class ModeSwitch:
    """Inside its block, the modes in `_mask` are as in `_values`. Subclasses set both."""

    cdef list outside  # (thread, modes), for each block that is open

    def __cinit__(self):
        self.outside = []

    def __enter__(self):
        cdef ThreadState state = current()
        cdef int mask = (<object>self)._mask, values = (<object>self)._values
        self.outside.append((state, exchange(state, mask, values)))

    def __exit__(self, kind, error, traceback):
        cdef ThreadState state = current()
        cdef Py_ssize_t i
        for i in reversed(range(len(self.outside))):
            if self.outside[i][0] is state:
                exchange(state, (<object>self)._mask, self.outside.pop(i)[1])
                return
        raise RuntimeError(f"this {type(self).__name__} block was not entered in this thread")
