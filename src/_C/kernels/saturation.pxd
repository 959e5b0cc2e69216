from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.dtypes cimport FLOAT16, FLOAT32, FLOAT64

# Note [Saturation]
# tanh and sigmoid save their result, as in PyTorch, so their operand may be freed or overwritten.
# But tanh(20) rounds to 1, from which its slope of 1.7e-17 cannot be had. So when an element of
# the result is that close to 1, the node also keeps a copy of the operand, and the slope of that
# element comes from the copy.
# What an observer records must hold for other values too, and it cannot follow a copy. There the
# operand itself is kept, whatever its values, and passed over if it has changed by backward.
cdef enum:
    FIRST_IF_SATURATED = 16  # in `Op.saves`, beside FIRST, SECOND, OTHERS and RESULT


cdef extern from "pyautograd/_C/kernels/slopes.h":
    bint float_saturated "SATURATED"(float result) noexcept
    bint double_saturated "SATURATED"(double result) noexcept


cdef inline bint is_saturated(Array result) noexcept:
    """Whether any element of a dense result is too close to 1 or -1 to give its slope."""
    cdef Py_ssize_t i
    cdef int found = 0
    if result.layout.code == FLOAT64:
        for i in range(result.layout.size):
            found |= double_saturated((<double*>result.data)[i])
    elif result.layout.code == FLOAT32:
        for i in range(result.layout.size):
            found |= float_saturated((<float*>result.data)[i])
    return found or result.layout.code == FLOAT16
