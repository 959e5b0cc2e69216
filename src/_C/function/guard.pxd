from pyautograd._C.graph.tensor cimport Tensor


cdef Tensor guarded(Tensor value, tuple witnesses, object alarm)
cdef bint is_guarded(Tensor value) noexcept
