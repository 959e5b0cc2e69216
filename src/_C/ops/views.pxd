from pyautograd._C.graph.tensor cimport Tensor


cdef Tensor reshape_to(Tensor tensor, int ndim, const Py_ssize_t* shape)

cdef Tensor flattened(Tensor tensor)
