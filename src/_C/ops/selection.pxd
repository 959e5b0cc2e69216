from pyautograd._C.graph.tensor cimport Tensor


cdef Tensor choose(Tensor condition, Tensor chosen, Tensor otherwise)
# See Note [Indexed dimensions].
cdef Tensor take(Tensor source, tuple indices, int before, int after)
cdef Tensor put(Tensor target, Tensor values, tuple indices, int before, int after, bint accumulate)
cdef tuple true_positions(Tensor mask)
