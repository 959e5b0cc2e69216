from pyautograd._C.graph.state cimport ThreadState


# Equal for tensors that a recording cannot tell apart without reading them, in equal modes.
cdef bytes signature_in(ThreadState state, tuple tensors)
