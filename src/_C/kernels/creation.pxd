# Evenly spaced values. The functions are inline, so that they need no module.

from libc.stdint cimport int64_t

from pyautograd._C.memory.array cimport Array, new_array
from pyautograd._C.memory.dtypes cimport FLOAT32, FLOAT64, INT64
from pyautograd._C.memory.layout cimport dense_layout


cdef inline Array whole_steps(int64_t start, int64_t step, Py_ssize_t count):
    cdef Array values = new_array(dense_layout(INT64, 1, &count))
    cdef Py_ssize_t i
    for i in range(count):
        (<int64_t*>values.data)[i] = start + i * step
    return values


cdef inline Array real_steps(double start, double step, Py_ssize_t count, int code):
    """In float32 if that is the dtype asked for, and otherwise in float64."""
    cdef Array values = new_array(dense_layout(FLOAT32 if code == FLOAT32 else FLOAT64, 1, &count))
    cdef Py_ssize_t i
    if code == FLOAT32:
        for i in range(count):
            (<float*>values.data)[i] = start + i * step
    else:
        for i in range(count):
            (<double*>values.data)[i] = start + i * step
    return values


cdef inline Array evenly_spaced(double start, double end, Py_ssize_t count):
    """The second half counts from the end, so that both ends are exact."""
    cdef double step = (end - start) / (count - 1) if count > 1 else 0
    cdef Array values = real_steps(start, step, count, FLOAT64)
    cdef Py_ssize_t i
    for i in range(count // 2):
        (<double*>values.data)[count - 1 - i] = end - i * step
    return values
