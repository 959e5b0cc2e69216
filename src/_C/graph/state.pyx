"""The modes of each thread, and setting them for the length of a `with` block."""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from pyautograd._C.memory.cpython cimport seal


cdef extern from "Python.h":
    ctypedef struct PyThreadState:
        uint64_t id
    PyThreadState* PyThreadState_Get()
    PyObject* PyThreadState_GetDict()


# The last state asked for. The thread's dict owns it, and no two threads ever share an id.
cdef PyObject* cached_state = NULL
cdef uint64_t cached_id = 0


@cython.final
cdef class ThreadState:
    """What is switched on in one thread."""

    def __cinit__(self):
        self.grad_enabled = self.forward_enabled = self.multithreading = True
        self.observers = self.save_hooks = ()

    def __dealloc__(self):
        global cached_state
        if cached_state == <PyObject*>self:
            cached_state = NULL

    cdef void update_modes(self) noexcept:
        self.modes = (
            self.modes & (INFERENCE_MODE | ON_META | DRY_RUN) | LEVELS * (self.level is not None)
            | DUAL * (self.dual is not None) | OBSERVED * (len(self.observers) > 0)
            | SAVE_HOOKS * (len(self.save_hooks) > 0)
        )

    @property
    def inference(self):
        return self.modes & INFERENCE_MODE != 0

    @inference.setter
    def inference(self, bint enabled):
        self.modes = self.modes & ~INFERENCE_MODE | INFERENCE_MODE * (enabled != 0)

    def set_observers(self, tuple observers not None):
        self.observers = observers
        self.update_modes()

    def set_save_hooks(self, tuple pairs not None):
        self.save_hooks = pairs
        self.update_modes()

    def copy_from(self, ThreadState other not None):
        """Take on every mode of another thread, to continue its work."""
        self.modes, self.multithreading = other.modes, other.multithreading
        self.grad_enabled, self.forward_enabled = other.grad_enabled, other.forward_enabled
        self.level, self.dual, self.observers = other.level, other.dual, other.observers
        self.save_hooks, self.hooks_refusal = other.save_hooks, other.hooks_refusal
        self.task, self.node = other.task, other.node


cdef class Level:
    """A transform in progress. See Note [Levels]."""

    cdef object apply(self, ThreadState state, object op, tuple operands, object params):
        raise NotImplementedError


seal(ThreadState)


cdef ThreadState look_up():
    global cached_state, cached_id
    cdef PyObject* storage = PyThreadState_GetDict()
    if storage == NULL:
        raise MemoryError()
    cdef ThreadState state = (<dict>storage).get(ThreadState)
    if state is None:
        state = (<dict>storage).setdefault(ThreadState, ThreadState.__new__(ThreadState))
    cached_state, cached_id = <PyObject*>state, PyThreadState_Get().id
    return state


cdef ThreadState current():
    if cached_state != NULL and cached_id == PyThreadState_Get().id:
        return <ThreadState>cached_state
    return look_up()


def thread_state():
    """The calling thread's modes."""
    return current()


def blank_state():
    """The modes of a new thread, in an object that belongs to none."""
    return ThreadState.__new__(ThreadState)


def is_grad_enabled():
    """Whether operators record their history in this thread."""
    return current().grad_enabled


def is_inference_mode_enabled():
    """Whether this thread is inside `inference_mode`."""
    return current().inference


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
