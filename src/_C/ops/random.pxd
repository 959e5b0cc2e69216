from pyautograd._C.graph.tensor cimport Tensor


# `rand` and `randn`. A generator of None is the default one.
cdef Tensor uniform_noise(object size, int code, object generator)
cdef Tensor normal_noise(object size, int code, object generator)
