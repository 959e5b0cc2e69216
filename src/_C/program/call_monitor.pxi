# Hearing which code a call runs, at the cost of a lookup for each call. Included by access.pyx.

cdef extern from "frameobject.h":
    ctypedef struct PyFrameObject
    ctypedef int (*Py_tracefunc)(PyObject*, PyFrameObject*, int, PyObject*) except -1
    ctypedef struct PyThreadState:
        int tracing
        Py_tracefunc c_profilefunc
        PyObject* c_profileobj
    ctypedef struct PyCFunctionObject:
        void* m_ml
    enum: PyTrace_CALL, PyTrace_RETURN, PyTrace_C_CALL
    PyThreadState* PyThreadState_Get()
    void PyEval_SetProfile(Py_tracefunc function, PyObject* argument)
    object frame_code "(PyObject*)PyFrame_GetCode"(PyFrameObject* frame)
    bint PyCFunction_Check(PyObject* subject)


cpdef enum Verdict:
    ASK_AGAIN
    KNOWN  # do not tell of this code or this builtin again
    MUTE   # tell of nothing until this frame ends


cdef class CallMonitor:
    """Tells a subclass which Python code and which builtins a call runs on this thread."""

    cdef set known      # the addresses of code objects and of builtins' definitions
    cdef list alive     # so that those addresses are not used again
    cdef PyFrameObject* muted
    cdef PyObject* outer  # the monitor of an enclosing call, which hears everything first

    def __cinit__(self):
        self.known, self.alive = set(), []

    def entered(self, frame):
        """A frame starts or resumes. Gives a `Verdict`."""
        return KNOWN

    def unmuted(self):
        """A muted frame has ended."""

    def called(self, builtin, frame):
        """`frame` calls a builtin. Gives a `Verdict` other than `MUTE`."""
        return KNOWN

    @staticmethod
    def is_available():
        """False at a debugger's prompt, where the interpreter reports no calls."""
        return not PyThreadState_Get().tracing

    def run(self, function, tuple args not None, dict kwargs not None):
        """The result of the call, and whether all of it was heard. A profiler pauses meanwhile."""
        cdef PyThreadState* thread = PyThreadState_Get()
        cdef Py_tracefunc previous = thread.c_profilefunc
        cdef PyObject* argument = thread.c_profileobj
        self.alive.append(or_missing(argument))
        self.outer = argument if previous == hear else NULL
        PyEval_SetProfile(hear, <PyObject*>self)
        try:
            return function(*args, **kwargs), thread.c_profileobj == <PyObject*>self
        finally:
            if thread.c_profileobj == <PyObject*>self or thread.c_profilefunc == NULL:
                PyEval_SetProfile(previous, argument)


cdef int hear(PyObject* listener, PyFrameObject* frame, int event, PyObject* argument) except -1:
    cdef CallMonitor monitor = <CallMonitor>listener
    if monitor.outer != NULL:
        hear(monitor.outer, frame, event, argument)
    if monitor.muted != NULL:
        if event == PyTrace_RETURN and frame == monitor.muted:
            monitor.muted = NULL
            monitor.unmuted()
        return 0
    if event == PyTrace_CALL:
        subject = frame_code(frame)
        address = <size_t><void*>subject
        if address in monitor.known:
            return 0
        verdict = monitor.entered(<object><PyObject*>frame)
    elif event == PyTrace_C_CALL and PyCFunction_Check(argument):
        address = <size_t>(<PyCFunctionObject*>argument).m_ml
        if address in monitor.known:
            return 0
        subject = <object>argument
        verdict = monitor.called(subject, <object><PyObject*>frame)
    else:
        return 0
    if verdict == KNOWN:
        monitor.known.add(address)
        monitor.alive.append(subject)
    elif verdict == MUTE:
        monitor.muted = frame
    return 0
