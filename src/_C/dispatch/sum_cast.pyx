"""The operators with which dispatch and the engine fit a tensor to a shape and dtype."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.op cimport CONSTANT, LINEAR, VIEW, Op, OpNode
from pyautograd._C.dispatch.view_map cimport (
    EXPAND, ViewMap, add_axis, expand_to, restride, start_map,
)
from pyautograd._C.graph.tensor cimport Tensor, new_tensor
from pyautograd._C.kernels.copy cimport copy_as, zero_array
from pyautograd._C.kernels.reductions cimport reduced_count, sum_array
from pyautograd._C.memory.array cimport Array, meta_array, view_array
from pyautograd._C.memory.dtypes cimport DTYPE_COUNT
from pyautograd._C.memory.layout cimport Layout, broadcasts_to, dense_like, refuse_meta, same_shape


@cython.final
cdef class Cast(Op):
    """A dense copy in the dtype whose code is the params, or in the same one for None."""

    cdef Array kernel(self, Array first, Array second, object params):
        cdef int code = first.layout.dtype_code if params is None else params
        if not 0 <= code < DTYPE_COUNT:
            raise ValueError(f"{code} is not the code of a dtype")
        return copy_as(first, code)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return grad


@cython.final
cdef class ToMeta(Op):
    cdef Array kernel(self, Array first, Array second, object params):
        return meta_array(dense_like(first.layout, first.layout.dtype_code))

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        refuse_meta()  # the gradient has no values to bring back


@cython.final
cdef class Detach(Op):
    cdef Array kernel(self, Array first, Array second, object params):
        return view_array(first, first.data, first.layout)


@cython.final
cdef class Copy(Op):
    """The history of a tensor, the first operand, that was overwritten with the second."""

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return grad if index == 1 else zeros_for(call.input_layout(0))


@cython.final
cdef class Sum(Op):
    """The params are the mask of reduced dimensions, plus that of dropped ones shifted by 32."""

    cdef bint average

    cdef Array kernel(self, Array first, Array second, object params):
        cdef uint64_t masks = params
        return sum_array(first, <uint32_t>masks, masks >> 32 & masks, self.average)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        cdef uint64_t masks = call.params
        cdef Layout source = call.input_layout(0)
        cdef int kept = 0, dim, bit
        cdef ViewMap view
        if self.average:
            grad = grad / max(reduced_count(source, <uint32_t>masks), 1)
        start_map(&view, grad.array.layout)
        for dim in range(source.ndim):
            bit = source.ndim - 1 - dim
            if masks >> bit & 1:
                add_axis(&view, source.shape[dim], -1, 0)
            elif kept < view.source_ndim:
                add_axis(&view, view.shape[kept], kept, 1)
            kept += not masks >> (32 + bit) & 1
        return restride(EXPAND, grad, &view)


cdef Op sum_op(str name, str node_name, bint average):
    cdef Sum op = Sum()
    op.average = average
    return op.define(name, node_name, LINEAR)


cdef Op CLONE = Cast().define("clone", "CloneBackward0", LINEAR)
cdef Op CAST = Cast().define("to", "ToCopyBackward0", LINEAR)
cdef Op TO_META = ToMeta().define("to_meta", "ToCopyBackward0", LINEAR)
cdef Op DETACH = Detach().define("detach", "DetachBackward0", CONSTANT | VIEW)
cdef Op COPY = Copy().define("copy_", "CopyBackwards", 0)
cdef Op SUM_ALL = sum_op("sum", "SumBackward0", False)
cdef Op SUM = sum_op("sum", "SumBackward1", False)
cdef Op MEAN_ALL = sum_op("mean", "MeanBackward0", True)
cdef Op MEAN = sum_op("mean", "MeanBackward1", True)


cdef Op copy_op():
    return COPY


cdef Tensor clone(Tensor tensor):
    return apply2(CLONE, tensor, None, None)


cdef Tensor detach(Tensor tensor):
    return apply2(DETACH, tensor, None, None)


cdef Tensor cast(Tensor tensor, int code):
    return tensor if tensor.array.layout.dtype_code == code else apply2(CAST, tensor, None, code)


def to_meta(Tensor tensor not None):
    """`tensor` on the meta device."""
    return tensor if tensor.array.layout.is_meta else apply2(TO_META, tensor, None, None)


cdef Tensor zeros_for(Layout layout):
    if layout.is_meta:
        return new_tensor(meta_array(dense_like(layout, layout.dtype_code)))
    return new_tensor(zero_array(dense_like(layout, layout.dtype_code)))


cdef Tensor sum_over(Tensor tensor, uint32_t reduced, uint32_t dropped, bint average):
    cdef bint whole = dropped == (1ULL << tensor.array.layout.ndim) - 1
    cdef Op op = (MEAN_ALL if whole else MEAN) if average else (SUM_ALL if whole else SUM)
    return apply2(op, tensor, None, reduced | <uint64_t>dropped << 32)


cdef Tensor reduce_to(Tensor tensor, Layout layout):
    cdef Layout given = tensor.array.layout
    cdef uint32_t reduced = 0, dropped = 0
    cdef int bit
    if not same_shape(given, layout):
        if not broadcasts_to(layout, given):
            raise RuntimeError(f"shape {given.describe()} cannot be summed to {layout.describe()}")
        for bit in range(given.ndim):
            if bit >= layout.ndim:
                dropped |= 1U << bit
            elif layout.shape[layout.ndim - 1 - bit] != given.shape[given.ndim - 1 - bit]:
                reduced |= 1U << bit
        tensor = sum_over(tensor, reduced | dropped, dropped, False)
    return cast(tensor, layout.dtype_code)


cdef Tensor broadcast_to(Tensor tensor, Layout layout):
    if layout.is_meta and not tensor.array.layout.is_meta:
        tensor = apply2(TO_META, tensor, None, None)
    tensor = cast(tensor, layout.dtype_code)
    if same_shape(tensor.array.layout, layout):
        return tensor
    return expand_to(tensor, layout.ndim, layout.shape)
