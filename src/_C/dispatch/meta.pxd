from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.graph.state cimport ThreadState
from pyautograd._C.memory.layout cimport Layout


# Whether a call gives meta results. Refuses operands on two devices.
cdef bint goes_to_meta(ThreadState state, Op op, tuple operands) except -1
# What the kernel would return: an Array, or a tuple of them.
cdef object meta_results(Op op, tuple operands, object params)
cdef bint has_meta(object values) except -1
# Refuse `given`, which `what` describes, unless it is on the device of `wanted`.
cdef int check_device(Layout given, Layout wanted, str what) except -1
# Have factories make meta tensors or not. Returns what to give `set_on_meta` afterwards.
cdef bint enter_device(ThreadState state, bint meta) noexcept
