from pyautograd._C.graph.tensor cimport Tensor


cdef Tensor as_leaf(Tensor tensor, object requires_grad)
cdef Tensor filled(object sizes, object value, int code)
cdef Tensor fill_value(object value, int code)
cdef object one_size(tuple sizes, object size)
cdef int check_options(device, layout, pin_memory, memory_format) except -1

cdef Tensor from_data(object data, int code)
