from pyautograd._C.memory.array cimport Array


cdef enum Kind:
    FFT, IFFT, RFFT, IRFFT


# The transform of length `n` along the negative `dim`. `norm` is as in `numpy.fft`.
cdef Array transform_array(Kind kind, Array source, Py_ssize_t n, int dim, str norm)
