from libc.stdint cimport uint32_t

from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.layout cimport Layout


cdef Tensor number_tensor(object number)
cdef Tensor operand_or_none(object value)
cdef Tensor as_operand(object value, str user)
cdef Tensor as_tensor_operand(object value, str user)
cdef int pair_code(Array first, Array second) noexcept
cdef int common_code(tuple operands) except -1
cdef int wrap_dim(object dim, int ndim) except -1
cdef Py_ssize_t as_size(object value) except? -1
cdef int read_sizes(object values, Py_ssize_t* into) except -1

# Bit k of a mask stands for the k-th dimension from the right.
cdef uint32_t dims_mask(object dims, int ndim) except? 0xFFFFFFFE
# As above, but None and no dimensions both mean all of them.
cdef uint32_t reduced_mask(object dims, int ndim) except? 0xFFFFFFFE

# The negative number of the dimension `dim`; for a tensor of no dimensions, -1.
cdef int from_right(Layout layout, object dim) except 0


cdef inline uint32_t mask_of(int negative_dim) noexcept:
    return 1U << (-1 - negative_dim)
