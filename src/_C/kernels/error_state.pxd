cimport cython


# `numpy.errstate` with fixed settings, at a small part of its cost.
@cython.final
cdef class ErrorState:
    cdef dict settings
    cdef object variable  # the context variable in which NumPy keeps them; None before NumPy 2
    cdef object value

    cdef object run(self, object function, tuple args)
