"""What the reductions other than sums share, and the logical ones."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

import numpy as np

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.conform cimport cast, sum_over
from pyautograd._C.dispatch.op cimport CONSTANT, Op, OpNode
from pyautograd._C.dispatch.operands cimport wrap_dim
from pyautograd._C.dispatch.restride cimport UNSQUEEZE, ViewMap, add_axis, restride, start_map
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport cast_array, cast_loop, copy_into, number_array
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.iterate cimport ANY_ORDER, Walk, add_operand, run_walk, start_walk
from pyautograd._C.kernels.reduce cimport add_reduced, reduced_count, reduced_layout
from pyautograd._C.memory.array cimport Array, new_array
from pyautograd._C.memory.dtypes cimport BOOL, UINT8
from pyautograd._C.memory.layout cimport Layout
from pyautograd._C.ops.pointwise cimport conjugate
from pyautograd._C.ops.reduction cimport dims_mask, reduced_mask
from pyautograd._C.ops.reshaping cimport reshape_to

from pyautograd._C.dispatch.export import export


cdef inline uint64_t masks_in(object params) except? 0xFFFFFFFFFFFFFFFE:
    return (<tuple>params)[0] if type(params) is tuple else params


cdef Tensor with_dropped_dims(Tensor tensor, uint32_t dropped):
    """A reduction's result in a shape that broadcasts against its source."""
    cdef int ndim = tensor.array.layout.ndim, kept = 0, bits = 0
    if not dropped & ((1ULL << ndim) - 1):
        return tensor
    while kept < ndim:
        kept += not dropped >> bits & 1
        bits += 1
    cdef ViewMap view
    start_map(&view, tensor.array.layout)
    while bits:
        bits -= 1
        if dropped >> bits & 1:
            add_axis(&view, 1, -1, 0)
        else:
            add_axis(&view, view.shape[ndim - kept], ndim - kept, 1)
            kept -= 1
    return restride(UNSQUEEZE, tensor, &view)


cdef Tensor kept_result(OpNode call):
    return with_dropped_dims(call.result(0), masks_in(call.params) >> 32)


cdef class Reduction(Op):
    cdef Array reduce(self, Array source, uint32_t reduced, uint32_t dropped, object params):
        raise NotImplementedError

    cdef Tensor weighted(self, OpNode call, Tensor vector, uint32_t reduced):
        raise NotImplementedError

    cdef Array run(self, Array first, Array second, object params):
        cdef uint64_t masks = masks_in(params)
        return self.reduce(first, <uint32_t>masks, masks >> 32 & masks, params)

    cdef Tensor pull(self, OpNode call, Tensor grad, int index):
        cdef uint64_t masks = masks_in(call.params)
        grad = with_dropped_dims(conjugate(grad), masks >> 32)
        return conjugate(self.weighted(call, grad, <uint32_t>masks))

    cdef Tensor push(self, OpNode call, Tensor tangent, int index):
        cdef uint64_t masks = masks_in(call.params)
        tangent = self.weighted(call, tangent, <uint32_t>masks)
        return sum_over(tangent, <uint32_t>masks, masks >> 32, False)


cdef Array fold(Elementwise ufunc, Array source, uint32_t reduced, uint32_t dropped, Array start):
    cdef Layout layout = source.layout
    cdef Array out = new_array(reduced_layout(layout, layout.code, reduced, dropped))
    cdef Walk walk
    cdef int dim
    if start is not None:
        copy_into(out, start)
    elif reduced_count(layout, reduced) == 0:
        raise IndexError(
            f"a reduction with no identity needs its dimensions to have non-zero size, but got "
            f"shape {layout.describe()}"
        )
    else:
        start_walk(&walk, layout)
        for dim in range(layout.ndim):
            if reduced >> (layout.ndim - 1 - dim) & 1:
                walk.shape[dim] = 1
        add_operand(&walk, source)
        add_reduced(&walk, out, reduced, dropped)
        run_walk(&walk, cast_loop(layout.code, layout.code), ANY_ORDER)
    start_walk(&walk, layout)
    add_reduced(&walk, out, reduced, dropped)
    add_operand(&walk, source)
    add_reduced(&walk, out, reduced, dropped)
    run_walk(&walk, ufunc.loops[layout.code], ANY_ORDER)
    return out


cdef int from_right(Layout layout, object dim) except 0:
    return wrap_dim(dim, layout.ndim) - max(layout.ndim, 1)


cdef Tensor flattened(Tensor tensor):
    cdef Layout layout = tensor.array.layout
    return tensor if layout.ndim == 1 else reshape_to(tensor, 1, &layout.size)


@cython.final
cdef class Logical(Reduction):
    cdef Elementwise ufunc
    cdef Array identity

    def __cinit__(self, ufunc):
        self.ufunc = Elementwise(ufunc.__name__)
        self.identity = number_array(bool(ufunc.identity))

    cdef Array reduce(self, Array source, uint32_t reduced, uint32_t dropped, object params):
        return fold(self.ufunc, cast_array(source, BOOL), reduced, dropped, self.identity)


cdef Op ALL = Logical(np.logical_and).define("all", "", CONSTANT)
cdef Op ANY = Logical(np.logical_or).define("any", "", CONSTANT)


cdef Tensor logical(Op op, Tensor input, object dim, bint keepdim):
    cdef Layout layout = input.array.layout
    cdef uint32_t mask = (reduced_mask if dim is None else dims_mask)(dim, layout.ndim)
    cdef Tensor result = apply2(op, input, None, masks_for(mask, keepdim))
    return cast(result, UINT8) if layout.code == UINT8 else result


@export("all", method=True)
def all_of(Tensor input not None, dim=None, bint keepdim=False):
    """Whether every element is nonzero, over the given dimensions, by default all."""
    return logical(ALL, input, dim, keepdim)


@export("any", method=True)
def any_of(Tensor input not None, dim=None, bint keepdim=False):
    """Whether some element is nonzero, over the given dimensions, by default all."""
    return logical(ANY, input, dim, keepdim)


@export(method=True)
def count_nonzero(Tensor input not None, dim=None):
    """The number of nonzero elements, over the given dimensions, by default all."""
    cdef uint32_t mask = reduced_mask(dim, input.array.layout.ndim)
    return sum_over(cast(input, BOOL), mask, mask, False)
