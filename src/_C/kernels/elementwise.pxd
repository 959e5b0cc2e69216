cimport cython
from cython cimport floating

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


# Note [Saturation]
# tanh and sigmoid save their result, as in PyTorch, so their operand may be freed or overwritten.
# But tanh(20) rounds to 1, from which its slope of 1.7e-17 cannot be had. So when an element of
# the result is that close to 1, the node also keeps a copy of the operand, and the slope of that
# element comes from the copy.
# What an observer records must hold for other values too, and it cannot follow a copy. There the
# operand itself is kept, whatever its values, and passed over if it has changed by backward.
# Lowering replaces that with a copy that the program makes.
cdef enum:
    FIRST_IF_SATURATED = 16  # in `Op.saves`, beside FIRST, SECOND, OTHERS and RESULT


cdef bint is_saturated(Array result) noexcept
cdef void replace_nonfinite(floating* values, Py_ssize_t count, const double* by) noexcept
