from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.array cimport Array


cdef Tensor number_tensor(object number)
cdef Tensor operand_or_none(object value)
cdef Tensor as_operand(object value, str user)
cdef Tensor as_tensor_operand(object value, str user)
cdef int pair_code(Array first, Array second) noexcept
cdef int common_code(tuple operands) except -1
cdef int wrap_dim(object dim, int ndim) except -1
cdef Py_ssize_t as_size(object value) except? -1
cdef int read_sizes(object values, Py_ssize_t* into) except -1
