from pyautograd._C.kernels.iterate cimport Loop
from pyautograd._C.memory.array cimport Array


cdef Loop matmul_loop(int code, Py_ssize_t rows, Py_ssize_t inner, Py_ssize_t columns) noexcept
cdef Array matmul_arrays(Array left, int left_dims, Array right, int right_dims)
