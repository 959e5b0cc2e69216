from pyautograd._C.graph.tensor cimport Tensor


cdef Tensor matrix_product(Tensor left, Tensor right)
# The last `dims` (1 or 2) dimensions of each are a vector or a matrix; the others broadcast.
cdef Tensor product(Tensor left, int left_dims, Tensor right, int right_dims)
cdef Tensor outer_product(Tensor left, Tensor right)
cdef Tensor swap_last(Tensor matrices)
cdef Tensor adjoint(Tensor matrices)
