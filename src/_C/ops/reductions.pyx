"""Sums, logical reductions, variances, norms, and `logsumexp` with the softmaxes."""

cimport cython
from libc.math cimport INFINITY, NAN, fabs, isinf, pow, sqrt
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport llabs

from warnings import warn

import numpy as np

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.op cimport CONSTANT, FIRST, RESULT, Op, OpNode
from pyautograd._C.dispatch.operands cimport (
    dims_mask, from_right, mask_of, number_tensor, read_sizes, reduced_mask,
)
from pyautograd._C.dispatch.sum_cast cimport cast, clone, detach, reduce_to, sum_over
from pyautograd._C.dispatch.view_map cimport UNSQUEEZE, ViewMap, add_axis, restride, start_map
from pyautograd._C.graph.state cimport DUAL, current
from pyautograd._C.graph.tensor cimport WRAPPED, Tensor, new_tensor
from pyautograd._C.kernels.copy cimport cast_array, copy_as, copy_into, number_array, zero_array
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.indexing cimport where_array
from pyautograd._C.kernels.iterate cimport (
    ANY_ORDER, LARGE, ChunkFunction, Loop, LoopFunction, Walk, add_operand, run_chunks, run_lanes,
    run_walk, start_walk,
)
from pyautograd._C.kernels.reductions cimport (
    add_reduced, fold, reduced_count, reduced_layout, sum_array,
)
from pyautograd._C.memory.array cimport UNALIGNED, Array, new_array, view_array
from pyautograd._C.memory.dtypes cimport (
    BOOL, COMPLEX128, FLOAT16, FLOAT32, FLOAT64, INT64, UINT8, category, code_of, default_float,
    dtype_of, is_complex, is_inexact, promote,
)
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, dense_layout, dense_like, same_shape, same_type,
)
from pyautograd._C.ops.pointwise.core cimport choose, conjugate
from pyautograd._C.ops.views cimport flattened, reshape_to

from pyautograd._C import callbacks
from pyautograd._C.dispatch.export import export
from pyautograd._C.ops.pointwise.kinks import kink
from pyautograd._C.ops.views import view_as_real

cdef Tensor ZERO = number_tensor(0.0), ONE = number_tensor(1)
cdef Elementwise DIVIDE = Elementwise("divide"), SUBTRACT = Elementwise("subtract")
cdef Elementwise MAXIMUM = Elementwise("maximum"), MINIMUM = Elementwise("minimum")


cdef inline bint sums_uncast(Tensor input, int code) noexcept:
    """Whether the exact int64 sum can be cast to `code` in place of each narrow integer."""
    return input.array.layout.dtype_code < INT64 and code != BOOL


@export(method=True)
def sum(Tensor input not None, dim=None, bint keepdim=False, *, dtype=None):
    """The sum over the given dimensions, by default all. Integers and bools give int64."""
    cdef uint32_t mask = reduced_mask(dim, input.array.layout.ndim)
    if dtype is None:
        return sum_over(input, mask, 0 if keepdim else mask, False)
    cdef int code = code_of(dtype, -1)
    input = input if sums_uncast(input, code) else cast(input, code)
    return cast(sum_over(input, mask, 0 if keepdim else mask, False), code)


@export(method=True)
def mean(Tensor input not None, dim=None, bint keepdim=False, *, dtype=None):
    """The mean over the given dimensions, by default all."""
    cdef uint32_t mask = reduced_mask(dim, input.array.layout.ndim)
    cdef int code = code_of(dtype, input.array.layout.dtype_code)
    if not is_inexact(code):
        raise RuntimeError(
            f"mean needs a floating point or complex dtype, but got {dtype_of(code)}"
        )
    if sums_uncast(input, code):
        total = cast(sum_over(input, mask, 0 if keepdim else mask, False), FLOAT64)
        return cast(total / reduced_count(input.array.layout, mask), code)
    return sum_over(cast(input, code), mask, 0 if keepdim else mask, True)


@export(function=False, method=True)
def sum_to_size(Tensor input not None, *sizes, size=None):
    """Sum down to a shape that broadcasts to this tensor's."""
    cdef Py_ssize_t shape[MAX_DIMS]
    if sizes and size is not None:
        raise TypeError("sum_to_size() got its size twice")
    cdef int ndim = read_sizes(sizes if size is None else size, shape)
    cdef Layout given = input.array.layout
    cdef Layout wanted = dense_layout(
        given.dtype_code if is_inexact(given.dtype_code) else INT64, ndim, shape
    )
    return input if same_shape(given, wanted) else reduce_to(input, wanted)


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

    cdef Array kernel(self, Array first, Array second, object params):
        cdef uint64_t masks = masks_in(params)
        return self.reduce(first, <uint32_t>masks, masks >> 32 & masks, params)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        cdef uint64_t masks = masks_in(call.params)
        grad = with_dropped_dims(conjugate(grad), masks >> 32)
        return conjugate(self.weighted(call, grad, <uint32_t>masks))

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        cdef uint64_t masks = masks_in(call.params)
        tangent = self.weighted(call, tangent, <uint32_t>masks)
        return sum_over(tangent, <uint32_t>masks, masks >> 32, False)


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
    return cast(result, UINT8) if layout.dtype_code == UINT8 else result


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


@export(method=True, tensors=2)
def equal(Tensor input not None, Tensor other not None):
    """Whether two tensors have the same shape and the same elements."""
    return same_shape(input.array.layout, other.array.layout) and bool(all_of(input == other))


include "norms.pxi"
include "softmax.pxi"
