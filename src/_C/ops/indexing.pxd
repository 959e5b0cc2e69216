from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.graph.tensor cimport Tensor


# See Note [Indexed dimensions].
cdef Tensor take(Tensor source, tuple indices, int before, int after)
cdef Tensor put(Tensor target, Tensor values, tuple indices, int before, int after, bint accumulate)
cdef tuple true_positions(Tensor mask)

cdef Tensor get_item(Tensor tensor, object key)
cdef int set_item(Tensor tensor, object key, object value, bint accumulate) except -1

# `gather` under a node name of its own. Apply it to (source, index) with a negative dimension as
# params. The index may lack that dimension, and then the result does too.
cdef Op gather_op(str node_name)
