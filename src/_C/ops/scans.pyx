"""Running sums and products, and whole products. No rule divides by an element that may be zero."""

cimport cython
from libc.stdint cimport uint32_t

import numpy as np

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.op cimport FIRST, LINEAR, RESULT, Op, OpNode
from pyautograd._C.dispatch.operands cimport from_right, mask_of
from pyautograd._C.dispatch.sum_cast cimport cast, clone
from pyautograd._C.graph.tensor cimport Tensor, new_tensor
from pyautograd._C.kernels.buffered cimport Buffered, widening, widest_code
from pyautograd._C.kernels.copy cimport cast_array, copy_into, number_array
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.iterate cimport (
    ANY_ORDER, LARGE, Loop, LoopFunction, Walk, add_operand, run_lanes, run_walk, start_walk,
)
from pyautograd._C.kernels.reductions cimport add_reduced, reduced_layout
from pyautograd._C.memory.array cimport UNALIGNED, Array, new_array
from pyautograd._C.memory.dtypes cimport (
    COMPLEX128, FLOAT32, FLOAT64, INT64, code_of, is_complex, is_inexact,
)
from pyautograd._C.memory.layout cimport Layout, dense_like, same_shape
from pyautograd._C.ops.pointwise.core cimport conjugate
from pyautograd._C.ops.reductions cimport Reduction, masks_for
from pyautograd._C.ops.views cimport flattened

from pyautograd._C.dispatch.export import export


cdef extern from "pyautograd/_C/kernels/scans.h":
    const LoopFunction RUNNING_SUM[4]
    const LoopFunction RUNNING_PRODUCT[4]
    const LoopFunction PRODUCT_BEFORE[4]
    const LoopFunction RECURRENCE[4]
    const LoopFunction DELAY[4]
    const LoopFunction PRODUCT_LOOPS[2]

cdef Elementwise MULTIPLY = Elementwise("product", np.multiply)  # NumPy's loops can reduce
cdef Array ONE = number_array(1)


cdef class Scan(Op):
    """Params: the dimension, as a negative number, and whether to start from its far end."""

    cdef const LoopFunction* loops

    cdef Array kernel(self, Array first, Array second, object params):
        cdef int given = first.layout.dtype_code, code = INT64, kind = 0
        if is_complex(given):
            code, kind = COMPLEX128, 3
        elif is_inexact(given):
            code, kind = (FLOAT64, 2) if given == FLOAT64 else (FLOAT32, 1)
        cdef Array out = new_array(dense_like(first.layout, code))
        cdef bint backwards = params[1]
        if second is not None and not same_shape(first.layout, second.layout):
            raise RuntimeError(f"{self.name} needs two operands of one shape")
        first = cast_array(first, code)
        second = first if second is None else cast_array(second, code)
        run_lanes(Loop(self.loops[kind], &backwards), params[0], (first, second, out))
        return cast_array(out, given)


cdef inline tuple turned(object params):
    return params[0], not params[1]


cdef inline Tensor scan(Op op, Tensor values, object params):
    return apply2(op, values, None, params)


@cython.final
cdef class LinearScan(Scan):
    """A running sum, or a delay by one place. Its transpose is itself, from the other end."""

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return scan(self, grad, turned(call.params))


@cython.final
cdef class Recurrence(Scan):
    """`out[i] = first[i] * out[i - 1] + second[i]`. Every derivative of a product is one."""

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        grad = carried_back(call.input(0), grad, call.params)
        return grad if index else grad * conjugate(scan(DELAYED, call.result(0), call.params))

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        if index == 0:
            tangent = tangent * scan(DELAYED, call.result(0), call.params)
        return apply2(self, call.input(0), tangent, call.params)


cdef Tensor carried_back(Tensor factors, Tensor grad, object params):
    """The transpose of a recurrence with these factors."""
    params = turned(params)
    return apply2(RECUR, scan(DELAYED, conjugate(factors), params), grad, params)


cdef inline Tensor wide_factors(OpNode call):
    return cast(call.input(0), widest_code(call.input_layout(0).dtype_code))


@cython.final
cdef class Cumprod(Scan):
    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        cdef Tensor factors = wide_factors(call)
        grad = carried_back(factors, cast(grad, factors.array.layout.dtype_code), call.params)
        return grad * conjugate(scan(BEFORE, factors, call.params))

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        cdef Tensor factors = wide_factors(call)
        return apply2(RECUR, factors, tangent * scan(BEFORE, factors, call.params), call.params)


@cython.final
cdef class ProductBefore(Scan):
    """The product of the elements before each one: a running product, delayed by one place."""

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return CUMPROD.vjp(call, scan(DELAYED, grad, turned(call.params)), index)

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        return scan(DELAYED, CUMPROD.jvp(call, tangent, index), call.params)


cdef Array wide_products(Array source, uint32_t reduced, uint32_t dropped):
    cdef int code = source.layout.dtype_code, wide = widest_code(code)
    cdef Array totals = new_array(reduced_layout(source.layout, wide, reduced, dropped))
    cdef Buffered state
    cdef Loop in_order = widening(&state, MULTIPLY.loops[wide], 1, 3, code), loop = in_order
    cdef Walk walk
    if code == FLOAT32 or code == FLOAT64:
        loop = Loop(PRODUCT_LOOPS[code == FLOAT64], &in_order)
    copy_into(totals, ONE)
    start_walk(&walk, source.layout)
    add_reduced(&walk, totals, reduced, dropped)
    add_operand(&walk, source)
    add_reduced(&walk, totals, reduced, dropped)
    run_walk(&walk, loop, ANY_ORDER)
    return totals


@cython.final
cdef class Prod(Reduction):
    """Over one dimension, which follows the masks in its params."""

    cdef Array reduce(self, Array source, uint32_t reduced, uint32_t dropped, object params):
        cdef int code = source.layout.dtype_code
        cdef Array totals = wide_products(source, reduced, dropped)
        return cast_array(totals, code) if is_inexact(code) else totals

    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite):
        cdef Array x = call.plain(FIRST)
        cdef int code = grad.array.layout.dtype_code
        if (
            x is None or x.flags & UNALIGNED or x.layout.size < LARGE
            or code != FLOAT32 and code != FLOAT64
        ):
            return self.vjp(call, grad, index)
        # A product that is an ordinary number has no zero among its factors, so it may be divided.
        totals = new_tensor(wide_products(x, mask_of(call.params[1]), 0))
        scaled = totals * grad.reshape(totals.shape)
        limit = 1e250 if code == FLOAT64 else 1e30
        for sizes in (abs(totals), abs(scaled)):
            if not 1 / limit < sizes.min().item() <= sizes.max().item() < limit:
                return self.vjp(call, grad, index)
        return cast(scaled, code) / new_tensor(x)

    cdef Tensor weighted(self, OpNode call, Tensor vector, uint32_t reduced):
        cdef Tensor factors = wide_factors(call)
        dim = call.params[1]
        others = scan(BEFORE, factors, (dim, False)) * scan(BEFORE, factors, (dim, True))
        return cast(vector * others, call.input_layout(0).dtype_code)


cdef Op define(Scan op, const LoopFunction* loops, str name, unsigned int traits):
    op.loops = loops
    return op.define(name, f"{name.title().replace('_', '')}Backward0", traits)


cdef Op CUMSUM = define(LinearScan(), RUNNING_SUM, "cumsum", LINEAR)
cdef Op DELAYED = define(LinearScan(), DELAY, "delay", LINEAR)
cdef Op RECUR = define(Recurrence(), RECURRENCE, "recurrence", 0)
cdef Op CUMPROD = define(Cumprod(), RUNNING_PRODUCT, "cumprod", 0)
cdef Op BEFORE = define(ProductBefore(), PRODUCT_BEFORE, "product_before", 0)
cdef Op PROD_ALL = Prod().define("prod", "ProdBackward0", 0)
cdef Op PROD = Prod().define("prod", "ProdBackward1", 0)
CUMPROD.saves[0] = BEFORE.saves[0] = PROD_ALL.saves[0] = PROD.saves[0] = RECUR.saves[1] = FIRST
RECUR.saves[0] = FIRST | RESULT


cdef int accumulating_code(int code, object dtype) except -1:
    """The dtype asked for, which for integers and bools is by default int64."""
    return code_of(dtype, code if is_inexact(code) else INT64)


cdef Tensor running(Op op, Tensor input, object dim, object dtype):
    cdef int along = from_right(input.array.layout, dim)
    input = cast(input, accumulating_code(input.array.layout.dtype_code, dtype))
    return scan(op, input, (along, False)) if input.array.layout.ndim else clone(input)


@export(method=True, inplace=True)
def cumsum(Tensor input not None, dim, *, dtype=None):
    """The running sum along `dim`. Integers and bools give int64."""
    return running(CUMSUM, input, dim, dtype)


@export(method=True, inplace=True)
def cumprod(Tensor input not None, dim, *, dtype=None):
    """The running product along `dim`. Integers and bools give int64."""
    return running(CUMPROD, input, dim, dtype)


@export(method=True)
def prod(Tensor input not None, dim=None, bint keepdim=False, *, dtype=None):
    """The product along `dim`, or of all the elements. Integers and bools give int64."""
    cdef Layout layout = input.array.layout
    cdef int along = -1 if dim is None else from_right(layout, dim)
    cdef int code = accumulating_code(layout.dtype_code, dtype)
    if code != INT64 or is_inexact(layout.dtype_code):  # the kernel widens integers as it goes
        input = cast(input, code)
    if dim is not None and layout.ndim:
        return cast(apply2(PROD, input, None, (masks_for(mask_of(along), keepdim), along)), code)
    if keepdim and dim is None:
        raise TypeError("prod needs a dim to keep")
    return cast(apply2(PROD_ALL, flattened(input), None, (masks_for(1, False), along)), code)
