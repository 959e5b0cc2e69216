"""Shifting and scaling each row to zero mean and unit variance, as `layer_norm` does."""

cimport cython

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.op cimport FIRST, Op, OpNode
from pyautograd._C.graph.tensor cimport Tensor, new_tensor
from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.kernels.iterate cimport Loop, LoopFunction
from pyautograd._C.kernels.lanes cimport run_lanes
from pyautograd._C.memory.array cimport UNALIGNED, Array, new_array
from pyautograd._C.memory.dtypes cimport FLOAT32, FLOAT64, dtype_of
from pyautograd._C.memory.layout cimport dense_like, same_type


cdef extern from "pyautograd/_C/kernels/standardise.h":
    const LoopFunction STANDARDISE[2]
    const LoopFunction STANDARDISE_BACKWARD[2]


cdef inline Array dense(Array array):
    if array.layout.contiguous and not array.flags & UNALIGNED:
        return array
    return copy_as(array, array.layout.code)


cdef Array over_rows(const LoopFunction* loops, double eps, tuple operands):
    cdef Array rows = operands[0]
    cdef int code = rows.layout.code
    if code != FLOAT32 and code != FLOAT64:
        raise NotImplementedError(f"standardise is not defined for {dtype_of(code)} tensors")
    cdef Array out = new_array(dense_like(rows.layout, code))
    run_lanes(Loop(loops[code == FLOAT64], &eps), -1, operands + (out,))
    return out


@cython.final
cdef class Standardise(Op):
    """Params: eps, which is added to the variance."""

    cdef Array run(self, Array first, Array second, object params):
        return over_rows(STANDARDISE, params, (dense(first),))

    cdef Tensor pull(self, OpNode call, Tensor grad, int index):
        rows = call.input(0)
        centred = rows - rows.mean(-1, True)
        if not grad.array.layout.size:
            return grad
        # Any constant unit cancels, and this one keeps the squares in range.
        unit = centred.detach().abs().amax(-1, True).clamp_min(abs(call.params) ** 0.5)
        centred = centred / unit
        scale = (centred.square().mean(-1, True) + call.params / unit / unit).rsqrt()
        out = centred * scale
        across = grad - (<object>grad).mean(-1, True) - out * (grad * out).mean(-1, True)
        return across * (scale / unit)

    cdef Tensor pull_plain(self, OpNode call, Tensor grad, int index, bint spare):
        cdef Array rows = call.plain(FIRST)
        if rows is None or not same_type(rows.layout, grad.array.layout):
            return self.pull(call, grad, index)
        return new_tensor(
            over_rows(STANDARDISE_BACKWARD, call.params, (dense(rows), dense(grad.array)))
        )

    cdef Tensor push(self, OpNode call, Tensor tangent, int index):
        return self.pull(call, tangent, index)  # the Jacobian is symmetric


cdef Op OPERATOR = Standardise().define("standardise", "NativeLayerNormBackward0", 0)
OPERATOR.saves[0] = FIRST


def standardise(Tensor input not None, double eps):
    """`(input - mean) / sqrt(variance + eps)` along the last dimension."""
    return apply2(OPERATOR, input, None, eps)
