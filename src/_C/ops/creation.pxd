from pyautograd._C.graph.tensor cimport Tensor


cdef Tensor as_leaf(Tensor tensor, object requires_grad)
cdef Tensor filled(object sizes, object value, int code)
cdef Tensor from_data(object data, int code)
