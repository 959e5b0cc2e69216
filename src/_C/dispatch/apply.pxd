from pyautograd._C.dispatch.op cimport Op, OpNode
from pyautograd._C.graph.state cimport Level, ThreadState
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.array cimport Array


# `second` may be None. The operator must have one result.
cdef Tensor apply2(Op op, Tensor first, Tensor second, object params)
# Returns a tensor, or a tuple of them if the kernel does.
cdef object apply_many(Op op, tuple operands, object params)
# A new tensor from a factory, joined to the modes and transforms in progress.
cdef Tensor created(Array array, object source)

cdef Tensor unwrap_dead(Tensor tensor)
cdef int refuse_foreign(Tensor tensor) except -1
cdef object run_kernel(ThreadState state, Op op, tuple operands, object params)
cdef OpNode record(
    ThreadState state, Level level, Op op, tuple operands, object params, object results
)
cdef int save_values(
    ThreadState state, Level level, OpNode node, tuple operands, object results, tuple duals
) except -1
cdef Tensor safe_to_save(ThreadState state, Level level, Tensor tensor)


cdef inline tuple as_results(object results):
    return <tuple>results if type(results) is tuple else (results,)
