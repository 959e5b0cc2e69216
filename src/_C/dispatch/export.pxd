cimport cython

from pyautograd._C.dispatch.op cimport Op


@cython.final
cdef class Operator:
    cdef void* call           # the vectorcall entry
    cdef readonly object function
    cdef readonly Op direct   # what `arity` bare operands go to, without calling `function`
    cdef int arity
    cdef readonly bint in_place
    cdef bint takes_out
    cdef tuple tensors        # (position, keyword) of the parameters that must be tensors
    cdef int leading_tensors  # their count if they come first, or -1
    cdef str label
    cdef dict __dict__
    cdef object __weakref__
