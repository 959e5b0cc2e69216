"""Finding the results of tanh and sigmoid that cannot give their slope. See Note [Saturation]."""

from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.dtypes cimport FLOAT32, FLOAT64


cdef extern from "pyautograd/_C/kernels/slopes.h":
    bint any_saturated_f32(const float* results, Py_ssize_t count) noexcept
    bint any_saturated_f64(const double* results, Py_ssize_t count) noexcept


cdef bint is_saturated(Array result) noexcept:
    """Whether any element of a dense result is too close to 1 or -1."""
    if result.layout.code == FLOAT64:
        return any_saturated_f64(<double*>result.data, result.layout.size)
    if result.layout.code == FLOAT32:
        return any_saturated_f32(<float*>result.data, result.layout.size)
    return False
