from pyautograd._C.graph.tensor cimport Tensor


cdef Tensor get_item(Tensor tensor, object key)
cdef int set_item(Tensor tensor, object key, object value, bint accumulate) except -1
