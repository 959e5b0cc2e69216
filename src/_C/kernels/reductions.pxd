from libc.stdint cimport uint32_t

from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.iterate cimport Loop, Walk
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.layout cimport Layout


# Bit k of a mask stands for the k-th dimension from the right.
cdef Layout reduced_layout(Layout source, int code, uint32_t reduced, uint32_t dropped)
cdef void add_reduced(Walk* walk, Array out, uint32_t reduced, uint32_t dropped) noexcept
cdef Py_ssize_t reduced_count(Layout source, uint32_t reduced) noexcept
cdef Loop sum_loop(int code) noexcept nogil
cdef Array sum_array(Array source, uint32_t reduced, uint32_t dropped, bint average)

# Combine the elements by a ufunc's loop, starting from `start` or, if None, from the first.
cdef Array fold(Elementwise ufunc, Array source, uint32_t reduced, uint32_t dropped, Array start)
cdef Array window_argmax_array(Array source, tuple slides)
