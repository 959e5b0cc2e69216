from pyautograd._C.graph.tensor cimport Tensor


cdef class HookDict(dict):
    cdef object __weakref__


cdef object add_hook(object hooks, object hook)
cdef Tensor run_tensor_hooks(object hooks, Tensor grad)
cdef tuple run_node_hooks(object hooks, tuple grads, tuple context)
cdef int run_leaf_hooks(object hooks, Tensor leaf) except -1
