from pyautograd._C.graph.tensor cimport Tensor


cdef Tensor from_data(object data, int code)
