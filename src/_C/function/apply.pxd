from pyautograd._C.function.pynode cimport PyNode
from pyautograd._C.graph.state cimport ThreadState


# Run a Function with the fresh `ctx`. `forward`, unless None, is called in place of its own.
cdef object run_function(ThreadState state, PyNode ctx, tuple args, object forward)
