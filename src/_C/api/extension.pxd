# Functions written in Cython. This file is all that a third-party module needs to cimport.

from pyautograd._C.function.pynode cimport PyNode
from pyautograd._C.graph.tensor cimport Tensor


cdef class Function


# The ctx of one call, which is also its node. The Python members of any ctx work here too.
cdef class Context(PyNode):
    cdef Function function

    # For forward. Each call adds one tensor; `save` also takes None.
    cdef int save(self, object tensor) except -1
    cdef int mark_dirty(self, object tensor) except -1
    cdef int mark_non_differentiable(self, object tensor) except -1
    cdef void materialize(self, bint zeros) noexcept
    # For backward, with `unpack()`, which gives the saved tensors.
    cdef bint needs_grad(self, Py_ssize_t position) except -1


# A subclass has one instance, shared by all calls; what belongs to a call goes on the ctx.
cdef class Function:
    cdef bint higher_order  # set it in __cinit__ if backward is written in tensor operators
    cdef type context_type

    cdef object forward(self, Context ctx, tuple args)
    cdef object backward(self, Context ctx, tuple grads)
    cdef object jvp(self, Context ctx, tuple tangents)


# `value` if it is a contiguous float64 tensor, or else a copy that is. Its elements may be read.
cdef Tensor dense_float64(object value)
# `value`, which must be a contiguous float64 tensor whose elements may be written.
cdef Tensor writable_float64(object value)
# A new contiguous tensor with the shape and dtype of `model`, and arbitrary elements.
cdef Tensor empty_like(Tensor model)
cdef int check_same_shape(Tensor first, Tensor second) except -1


cdef inline double* elements(Tensor tensor) noexcept:
    """Those of a float64 tensor from one of the functions above, for as long as it lives."""
    return <double*>tensor.array.data


cdef inline Py_ssize_t numel(Tensor tensor) noexcept:
    return tensor.array.layout.size
