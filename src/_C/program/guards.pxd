from pyautograd._C.graph.state cimport ThreadState


# Equal for tensors that a recording cannot tell apart without reading them, in equal modes.
cdef bytes describe_tensors(ThreadState state, tuple tensors)
