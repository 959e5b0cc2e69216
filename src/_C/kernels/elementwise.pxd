cimport cython

from pyautograd._C.kernels.iterate cimport Loop
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.dtypes cimport DTYPE_COUNT


# One function of one or two elements, as an inner loop for each dtype that has one.
@cython.final
cdef class Elementwise:
    cdef str name
    cdef Loop loops[DTYPE_COUNT]        # by the dtype of the inputs; a NULL function if none
    cdef int result_codes[DTYPE_COUNT]
    cdef Elementwise inner              # keeps alive the loops that ours call

    cdef Array compute(self, int code, Array first, Array second)
    cdef int compute_into(self, int code, Array first, Array second, Array out, int how) except -1


cdef Loop ufunc_loop(object ufunc, int code, int* result_code) except *
cdef int add_into(Array target, Array addend, int how) except -1
