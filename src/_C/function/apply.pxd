from pyautograd._C.function.pynode cimport PyNode
from pyautograd._C.graph.state cimport ThreadState


# A tangent or None per argument, or None if no argument has one.
cdef tuple input_tangents(ThreadState state, PyNode ctx, tuple args)
cdef int push_tangents(
    ThreadState state, PyNode ctx, tuple args, tuple outputs, tuple tangents, tuple dirty,
    bytes differentiable,
) except -1

# Run a Function with the fresh `ctx`. `forward`, unless None, is called in place of its own.
cdef object run_function(ThreadState state, PyNode ctx, tuple args, object forward)
