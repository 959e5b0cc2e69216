cimport cython

from pyautograd._C.memory.array cimport Array


cdef bint is_ndarray(object value) noexcept
cdef object to_ndarray(Array array, bint writable)
cdef Array share_ndarray(object ndarray, unsigned int flags)
cdef object shareable(object ndarray)


# `numpy.errstate` with fixed settings, at a small part of its cost.
@cython.final
cdef class ErrorState:
    cdef dict settings
    cdef object variable  # the context variable in which NumPy keeps them; None before NumPy 2
    cdef object value

    cdef object run(self, object function, tuple args)
