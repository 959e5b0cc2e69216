from pyautograd._C.graph.tensor cimport Tensor


cdef Tensor power(Tensor base, Tensor exponent)
