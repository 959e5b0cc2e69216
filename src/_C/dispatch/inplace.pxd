from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.graph.state cimport ThreadState
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.array cimport Array


# Copy `source` into `target`, broadcasting and casting. With `adopt`, the source is a fresh
# result that nobody else holds, and its node may become the target's.
cdef int overwrite(Tensor target, Tensor source, bint adopt) except -1
# The in-place form of `op`, or of any function whose first argument is the target.
cdef Tensor update(Op op, Tensor target, Tensor other)
cdef Tensor update_with(object function, tuple args, dict kwargs)
cdef Tensor write_out(Tensor out, Tensor result)
cdef Tensor reshape_in_place(Tensor target, Tensor view)

# Whether a kernel may simply write into `target`, which is then writable. It raises the version.
cdef bint claim_for_writing(Tensor target, Tensor source) except -1
cdef int check_writable(ThreadState state, Array array, bint repeats_allowed) except -1
cdef int rewrite_history(ThreadState state, Tensor target, Tensor source, bint adopt) except -1
cdef int raise_version(ThreadState state, Tensor tensor) except -1
cdef int swap_array(Tensor tensor, Array array) except -1
