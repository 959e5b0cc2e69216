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


cdef extern from "pyautograd/_C/kernels/deviations.h":
    const LoopFunction DEVIATION_LOOPS[2]
    const LoopFunction SCALED_DEVIATIONS

cdef Tensor ZERO = number_tensor(0.0), ONE = number_tensor(1), INFINITE = number_tensor(INFINITY)
cdef Tensor UNDEFINED = number_tensor(NAN)
cdef Elementwise ABSOLUTE = Elementwise("absolute"), DIVIDE = Elementwise("divide")
cdef Elementwise MAXIMUM = Elementwise("maximum"), MINIMUM = Elementwise("minimum")
cdef Elementwise POWER = Elementwise("power"), SUBTRACT = Elementwise("subtract")

# A sum of squares below the first may have lost terms to underflow. The second, or its inverse,
# brings the deviations of such a sum, or of one that overflowed, into range.
cdef double SMALLEST_TOTAL = pow(2, -900), RESCALE = pow(2, 600)


cdef Array rescaling(Array pairs):
    """A scale for each total, or None if all are in range. Clears the totals to be done again."""
    cdef Array scales = None
    cdef double* sums = <double*>pairs.data
    cdef Py_ssize_t i
    for i in range(pairs.layout.size):
        if sums[2 * i] < SMALLEST_TOTAL or sums[2 * i] == INFINITY:
            if scales is None:
                scales = new_array(dense_like(pairs.layout, FLOAT64))
                copy_into(scales, ONE.array)
            (<double*>scales.data)[i] = 1 / RESCALE if sums[2 * i] == INFINITY else RESCALE
            sums[2 * i] = sums[2 * i + 1] = 0
    return scales


cdef Array mean_square(
    Array source, uint32_t reduced, uint32_t dropped, bint from_mean, double divisor, bint root
):
    """The sum of the squared distances from the mean or from zero, over `divisor`, or its root."""
    cdef Layout layout = source.layout
    cdef bint is_double = layout.dtype_code == FLOAT64
    cdef Array values = source if is_double else cast_array(source, FLOAT32)
    cdef Array pairs = zero_array(reduced_layout(layout, COMPLEX128, reduced, dropped))
    cdef Array centres = sum_array(values, reduced, 0, True) if from_mean else ZERO.array
    cdef Walk walk
    start_deviations(&walk, values, centres, pairs, reduced, dropped)
    run_walk(&walk, Loop(DEVIATION_LOOPS[is_double], NULL), ANY_ORDER)
    cdef Array scales = rescaling(pairs) if is_double else None
    if scales is not None:
        start_deviations(&walk, values, centres, pairs, reduced, dropped)
        add_reduced(&walk, scales, reduced, dropped)
        run_walk(&walk, Loop(SCALED_DEVIATIONS, NULL), ANY_ORDER)

    cdef Array out = new_array(dense_like(pairs.layout, FLOAT64))
    cdef double* sums = <double*>pairs.data
    cdef double total, scale, count = reduced_count(layout, reduced)
    cdef Py_ssize_t i
    for i in range(out.layout.size):
        total = sums[2 * i]
        if from_mean and total != INFINITY:
            total -= sums[2 * i + 1] * (sums[2 * i + 1] / count)
        total = (0 if total < 0 else total) / divisor
        if root:
            total = sqrt(total)
        if scales is not None:
            scale = (<double*>scales.data)[i]
            total = total / scale if root else total / scale / scale
        (<double*>out.data)[i] = total
    return cast_array(out, layout.dtype_code)


cdef inline int start_deviations(
    Walk* walk, Array values, Array centres, Array pairs, uint32_t reduced, uint32_t dropped
) except -1:
    start_walk(walk, values.layout)
    add_operand(walk, values)
    add_operand(walk, centres)
    add_reduced(walk, pairs, reduced, dropped)
    return 0


cdef bint is_moderate(Array values) except -1:
    """Whether each value is zero or so near to 1 that a quotient of two stays in range."""
    if values.layout.dtype_code == FLOAT16:
        return False
    cdef double size, limit = 1e150 if values.layout.dtype_code == FLOAT64 else 1e18
    cdef Py_ssize_t i
    if values.layout.dtype_code != FLOAT64 or not values.layout.contiguous:
        values = copy_as(values, FLOAT64)
    for i in range(values.layout.size):
        size = fabs((<double*>values.data)[i])
        if size > limit or 0 < size * limit < 1:
            return False
    return True


cdef inline bint is_differentiated(Tensor x):
    """Whether a rule's result may be differentiated by `x`."""
    return current().grad_enabled or current().modes & DUAL or x.flags & WRAPPED


cdef tuple dims_of(uint32_t reduced):
    return tuple([-1 - bit for bit in range(32) if reduced >> bit & 1])


cdef Tensor norm_slope(Tensor x, double order, uint32_t reduced):
    """The gradient of a norm, from `x` in units of its dominant element, so it stays in range."""
    if order == 1 or not x.array.layout.size:
        return x.sign()
    dims = dims_of(reduced)
    if isinf(order):
        sizes = abs(detach(x))
        chosen = sizes == (sizes.amax(dims, True) if order > 0 else sizes.amin(dims, True))
        return x.sign() * chosen / chosen.sum(dims, True)
    cdef int code = x.array.layout.dtype_code
    # The unit cancels. Differentiating it gives the curvature by a dominant element from the other
    # elements, where its own formula would subtract two near numbers.
    x = cast(x, FLOAT64 if order < 2 else max(code, FLOAT32))  # low powers of tiny ratios count
    sizes = abs(x)
    cdef Tensor unit = sizes.amax(dims, True) if order > 0 else sizes.amin(dims, True)
    x = x / choose((unit == 0) | unit.isinf(), ONE, unit)
    cdef Tensor length = apply2(NORM, x, None, (masks_for(reduced, True), order))
    cdef Tensor ratios = x / choose(length, length, INFINITE)
    if order > 0 and order % 2 == 0:
        return cast(ratios ** (order - 1), code)
    return cast(ratios.sign() * flat_power(abs(ratios), order - 1), code)


cdef class Cone(Reduction):
    """A reduction with a kink where it is zero. Its slope there is zero; see Note [Kinks]."""

    cdef Tensor sloped(self, OpNode call, Tensor vector, uint32_t reduced):
        raise NotImplementedError

    cdef Tensor marked(self, OpNode call, Tensor vector, uint32_t reduced, bint is_tangent):
        cdef Tensor x = call.input(0), product = self.sloped(call, vector, reduced)
        if not is_differentiated(x):
            return product
        return kink(product, x, vector, self.at_kink(call, x, reduced), reduced, is_tangent)

    cdef Tensor at_kink(self, OpNode call, Tensor x, uint32_t reduced):
        return kept_result(call) == 0

    cdef Tensor weighted(self, OpNode call, Tensor vector, uint32_t reduced):
        return self.marked(call, vector, reduced, False)

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        cdef uint64_t masks = call.params[0] if type(call.params) is tuple else call.params
        tangent = self.marked(call, tangent, <uint32_t>masks, True)
        return sum_over(tangent, <uint32_t>masks, masks >> 32, False)


cdef inline Tensor centred(Tensor values, uint32_t reduced):
    """The deviations from the mean. The second mean is the rounding error of the first."""
    values = values - sum_over(values, reduced, 0, True)
    if current().modes or is_differentiated(values):
        return values - sum_over(values, reduced, 0, True)
    cdef Array array = values.array, error = sum_array(array, reduced, 0, True)
    SUBTRACT.compute_into(array.layout.dtype_code, array, error, array, ANY_ORDER)
    return values


@cython.final
cdef class Variance(Reduction):
    """Params: the masks and the degrees of freedom."""

    cdef Array reduce(self, Array source, uint32_t reduced, uint32_t dropped, object params):
        return mean_square(source, reduced, dropped, True, params[1], False)

    cdef Tensor weighted(self, OpNode call, Tensor vector, uint32_t reduced):
        return vector * (2 / <double>call.params[1]) * centred(call.input(0), reduced)


@cython.final
cdef class Length(Cone):
    """The 2-norm, or from the mean the standard deviation, which has the params of `Variance`."""

    cdef bint from_mean

    def __cinit__(self, bint from_mean):
        self.from_mean = from_mean

    cdef Array reduce(self, Array source, uint32_t reduced, uint32_t dropped, object params):
        cdef double divisor = params[1] if self.from_mean else 1
        return mean_square(source, reduced, dropped, self.from_mean, divisor, True)

    cdef Tensor sloped(self, OpNode call, Tensor vector, uint32_t reduced):
        cdef Tensor x = call.input(0), out = kept_result(call)
        if self.from_mean:
            x, vector = centred(x, reduced), vector / call.params[1]
        # The values may choose the formula only if nothing records or transforms it.
        if not (current().modes or vector.flags & WRAPPED or is_differentiated(x)):
            if is_moderate(out.array) and is_moderate(vector.array):
                return vector / choose(out, out, INFINITE) * x
            if not self.from_mean:
                return vector * norm_slope(x, 2, reduced)
        # Dividing by a length that overflowed would give a slope of zero.
        return vector * (x / choose(out, choose(out == INFINITE, UNDEFINED, out), INFINITE))


@cython.final
cdef class Norm(Cone):
    """Params: the masks and the order, which is not zero."""

    cdef Array reduce(self, Array source, uint32_t reduced, uint32_t dropped, object params):
        cdef double order = params[1]
        cdef int given = source.layout.dtype_code
        cdef Array sizes = ABSOLUTE.compute(given, source, None)
        if order == 1 or not source.layout.size:
            return sum_array(sizes, reduced, dropped, False)
        if isinf(order):
            return fold(MAXIMUM if order > 0 else MINIMUM, sizes, reduced, dropped, None)
        # In units of the size with the greatest power, the powers sum to between 1 and their count.
        cdef Array units = fold(MAXIMUM if order > 0 else MINIMUM, sizes, reduced, 0, None)
        cdef int code = FLOAT64 if order < 2 else max(given, FLOAT32)
        sizes = DIVIDE.compute(code, cast_array(sizes, code), cast_array(units, code))
        sizes = POWER.compute(code, sizes, cast_array(number_tensor(order).array, code))
        cdef Array out = copy_as(sum_array(sizes, reduced, dropped, False), FLOAT64)
        cdef double* totals = <double*>out.data
        cdef double unit
        cdef Py_ssize_t i
        units = cast_array(units, FLOAT64)
        for i in range(out.layout.size):
            unit = (<double*>units.data)[i]
            totals[i] = unit if unit == 0 or isinf(unit) else unit * pow(totals[i], 1 / order)
        return cast_array(out, given)

    cdef Tensor sloped(self, OpNode call, Tensor vector, uint32_t reduced):
        cdef double order = call.params[1]
        cdef Tensor x = call.input(0), product = vector * norm_slope(x, order, reduced)
        if order < 2 and order != 1 and not isinf(order) and is_differentiated(x):
            # The curvature by an element that is zero is infinite.
            return kink(product, x, detach(vector), x == 0, 0, False)
        return product

    cdef Tensor at_kink(self, OpNode call, Tensor x, uint32_t reduced):
        # Computed again, so that the result is not saved and may be changed in place.
        dims = dims_of(reduced)
        return (x == 0).all(dims, True) if call.params[1] > 0 else (x == 0).any(dims, True)


cdef Op VAR = Variance().define("var", "VarBackward0", 0)
cdef Op STD = Length(True).define("std", "StdBackward0", 0)
cdef Op LENGTH = Length(False).define("norm", "LinalgVectorNormBackward0", 0)
cdef Op NORM = Norm().define("vector_norm", "LinalgVectorNormBackward0", 0)
VAR.saves[0] = NORM.saves[0] = FIRST
STD.saves[0] = LENGTH.saves[0] = FIRST | RESULT


cdef int require_inexact(int code, str user) except -1:
    if not is_inexact(code):
        raise RuntimeError(f"{user} needs a floating point or complex dtype, not {dtype_of(code)}")
    return 0


cdef Tensor flat_power(Tensor base, double exponent):
    """`base ** exponent`, but zero and flat where `base` is zero."""
    return choose(base, choose(base, base, ONE) ** exponent, ZERO)


cdef Tensor spread(Op op, Tensor input, dim, unbiased, bint keepdim, correction):
    cdef Layout layout = input.array.layout
    require_inexact(layout.dtype_code, op.name)
    if type(dim) is bool and unbiased is None:
        dim, unbiased = None, dim
    if unbiased is not None:
        if correction is not None or type(unbiased) is not bool:
            raise TypeError(f"{op.name} takes a bool as unbiased, or else a correction")
        correction = unbiased
    cdef uint32_t mask = reduced_mask(dim, layout.ndim)
    cdef double lost = 1 if correction is None else correction
    cdef double freedom = reduced_count(layout, mask) - lost
    if freedom <= 0 and reduced_layout(layout, layout.dtype_code, mask, mask).size:
        warn(f"{op.name}(): degrees of freedom is <= 0; there are too few elements", UserWarning)
    params = masks_for(mask, keepdim), max(freedom, 0.0)
    if not is_complex(layout.dtype_code):
        return apply2(op, input, None, params)
    if op is VAR or freedom <= 0:  # then the variance is inf or NaN, as is its root
        return apply2(VAR, input.real, None, params) + apply2(VAR, input.imag, None, params)
    return norm(centred(input, mask), 2, dim, keepdim) / sqrt(freedom)


cdef Tensor mean_beside(Tensor input, dim, bint keepdim):
    cdef uint32_t mask = reduced_mask(None if type(dim) is bool else dim, input.array.layout.ndim)
    return sum_over(input, mask, 0 if keepdim else mask, True)


@export(method=True)
def var(Tensor input not None, dim=None, unbiased=None, bint keepdim=False, *, correction=None):
    """The variance: the squared deviations over their count less `correction`, by default 1."""
    return spread(VAR, input, dim, unbiased, keepdim, correction)


@export(method=True)
def std(Tensor input not None, dim=None, unbiased=None, bint keepdim=False, *, correction=None):
    """The square root of `var`. Where all the values are equal, its gradient is zero."""
    return spread(STD, input, dim, unbiased, keepdim, correction)


@export(tensors=1)
def var_mean(
    Tensor input not None, dim=None, unbiased=None, bint keepdim=False, *, correction=None
):
    """`var` and `mean` over the same dimensions."""
    return spread(VAR, input, dim, unbiased, keepdim, correction), mean_beside(input, dim, keepdim)


@export(tensors=1)
def std_mean(
    Tensor input not None, dim=None, unbiased=None, bint keepdim=False, *, correction=None
):
    """`std` and `mean` over the same dimensions."""
    return spread(STD, input, dim, unbiased, keepdim, correction), mean_beside(input, dim, keepdim)


cdef Tensor nuclear_norm(Tensor input, dim, bint keepdim):
    if dim is None and input.array.layout.ndim != 2:
        raise RuntimeError("the nuclear norm needs a matrix, or two dimensions as dim")
    return callbacks.matrix_norm(input, "nuc", (-2, -1) if dim is None else dim, keepdim)


@export(method=True)
def norm(Tensor input not None, p="fro", dim=None, bint keepdim=False, *, dtype=None):
    """The `p`-norm of the elements, or for "nuc" that of a matrix. Its gradient at zero is zero."""
    cdef Layout layout = input.array.layout
    cdef int code = code_of(dtype, layout.dtype_code)
    require_inexact(layout.dtype_code, "norm")
    if (
        promote(code, layout.dtype_code) != code
        or is_complex(code) != is_complex(layout.dtype_code)
    ):
        raise RuntimeError(f"norm cannot compute {dtype_of(layout.dtype_code)} values in {dtype}")
    input = cast(input, code)
    if isinstance(p, str) and p != "fro":
        if p != "nuc":
            raise RuntimeError(f'norm needs a number, "fro" or "nuc" as p, but got {p!r}')
        return nuclear_norm(input, dim, keepdim)
    cdef double order = 2 if p is None or isinstance(p, str) else p
    cdef uint32_t mask = reduced_mask(dim, layout.ndim), dropped = 0 if keepdim else mask
    if order == 2 and not is_complex(code):
        return apply2(LENGTH, input, None, masks_for(mask, keepdim))
    if order == 2 and layout.ndim < 32:
        parts = view_as_real(input)
        masks = mask << 1 | 1 | <object>(dropped << 1 | 1) << 32
        return apply2(LENGTH, parts, None, masks)
    if (order < 0 or order == INFINITY) and reduced_count(layout, mask) == 0:
        raise RuntimeError(f"the norm of order {p} is not defined over an empty dimension")
    if order == 0:
        return sum_over(abs(input).sign(), mask, dropped, False)
    params = masks_for(mask, keepdim), order
    return apply2(NORM, abs(input) if is_complex(code) else input, None, params)


cdef extern from "pyautograd/_C/kernels/softmax.h":
    const LoopFunction CENTRE[2]
    const LoopFunction NORMALISE[2]
    const LoopFunction SUBTRACT_LOG_TOTAL[2]
    const LoopFunction ADD_LOG_TOTAL[2]
    const LoopFunction SUM_APART_LOOPS[2]
    const LoopFunction SOFTMAX_BACKWARD[2]
    const LoopFunction LOG_SOFTMAX_BACKWARD[2]
    enum:
        ROWS_SOFTMAX, ROWS_LOG_SOFTMAX, ROWS_LOGSUMEXP, ROWS_LOG_SOFTMAX_BACKWARD
        ROWS_LOGSUMEXP_BACKWARD, LONGEST_ROW
    ctypedef struct Rows:
        int kind
        char* x
        char* grad
        char* totals
        char* out
        Py_ssize_t rows, length, per_chunk
        Loop exp
    const ChunkFunction ROW_LOOPS[2]

cdef enum:
    CACHE_LINE = 64

cdef Elementwise EXP = Elementwise("exp"), LOG1P = Elementwise("log1p"), ADD = Elementwise("add")
cdef Elementwise ISINF = Elementwise("isinf")
cdef Array ZERO_ARRAY = number_array(0), ONE_ARRAY = number_array(1)
cdef Tensor NOTHING = number_tensor(0.0), WHOLE = number_tensor(1.0)


cdef inline int run_step(const LoopFunction* loops, int dim, tuple arrays) except -1:
    return run_lanes(
        Loop(loops[(<Array>arrays[0]).layout.dtype_code == FLOAT64], NULL), dim, arrays
    )


cdef inline Array widened(Array source):
    return source if source.layout.dtype_code == FLOAT64 else cast_array(source, FLOAT32)


cdef inline bint goes_by_rows(Layout layout, int dim) noexcept:
    """Whether lanes would be so scattered that it is better to take all of them a row at a time."""
    if layout.size < LARGE // 16 or not -layout.ndim <= dim < 0:
        return False
    return llabs(layout.strides[layout.ndim + dim]) >= CACHE_LINE


cdef inline bint has_dense_rows(Array array, int dim) noexcept:
    cdef Layout layout = array.layout
    return (
        dim == -1 and layout.size >= LARGE and layout.contiguous and not array.flags & UNALIGNED
        and (layout.dtype_code == FLOAT32 or layout.dtype_code == FLOAT64)
        and layout.shape[layout.ndim - 1] <= LONGEST_ROW
    )


cdef Array in_rows(int kind, Array x, Array grad=None, Array totals=None):
    """The result for an `x` that `has_dense_rows`. The others have its dtype."""
    cdef Py_ssize_t length = x.layout.shape[x.layout.ndim - 1]
    cdef int code = x.layout.dtype_code
    cdef Array out = totals if kind == ROWS_LOGSUMEXP else new_array(dense_like(x.layout, code))
    if grad is not None and not grad.layout.contiguous:
        grad = copy_as(grad, code)
    cdef Rows job = Rows(
        kind, x.data, NULL, NULL, out.data, x.layout.size // length, length, 2 * LARGE // length,
        EXP.loops[code],
    )
    if grad is not None:
        job.grad = grad.data
    if totals is not None:
        job.totals = totals.data
    cdef Py_ssize_t chunks = (job.rows + job.per_chunk - 1) // job.per_chunk
    with nogil:
        run_chunks(ROW_LOOPS[code == FLOAT64], &job, chunks)
    return out


cdef inline Array apply_into(Elementwise function, Array array, Array operand):
    function.compute_into(array.layout.dtype_code, array, operand, array, ANY_ORDER)
    return array


cdef Array less_maximum(Array source, int dim, Array tops):
    """`source` less the greatest of each lane. Any `tops` gets those, with 0 for infinity."""
    cdef int code = source.layout.dtype_code
    cdef Array out
    if goes_by_rows(source.layout, dim):
        out = fold(MAXIMUM, source, mask_of(dim), 0, None)
        if tops is not None:
            out = where_array(ISINF.compute(code, out, None), ZERO_ARRAY, out, code)
            copy_into(tops, out)
        return SUBTRACT.compute(code, source, out)
    out = new_array(dense_like(source.layout, code))
    if tops is None:
        run_step(CENTRE, dim, (source, out))
    else:
        run_lanes(Loop(CENTRE[code == FLOAT64], tops.data), dim, (source, out, tops))
    return out


cdef Array log_totals_by_rows(Array terms, int dim):
    cdef uint32_t mask = mask_of(dim)
    cdef Array rest = zero_array(reduced_layout(terms.layout, FLOAT64, mask, 0))
    cdef Array ones = zero_array(rest.layout)
    cdef Walk walk
    start_walk(&walk, terms.layout)
    add_operand(&walk, terms)
    add_reduced(&walk, rest, mask, 0)
    add_reduced(&walk, ones, mask, 0)
    run_walk(&walk, Loop(SUM_APART_LOOPS[terms.layout.dtype_code == FLOAT64], NULL), ANY_ORDER)
    return apply_into(LOG1P, apply_into(ADD, rest, apply_into(SUBTRACT, ones, ONE_ARRAY)), None)


cdef Array fusable_result(OpNode call, Array grad):
    """The saved result, if a fused loop can take it with `grad`."""
    cdef Array out = call.plain(RESULT)
    if out is None or (grad.flags | out.flags) & UNALIGNED or grad.layout.dtype_code < FLOAT32:
        return None
    return out if same_type(grad.layout, out.layout) else None


cdef inline Tensor lane_sum(Tensor tensor, OpNode call):
    return sum_over(tensor, mask_of(call.params), 0, False)


# Note [Softmax gradients]
# A gradient through softmax sums to zero along each lane. Where one probability is near 1, its own
# element is the difference of two near numbers, so it is taken from the others, which are accurate.
# A lane that is all -inf has NaN for its probabilities. If the loss ignores it, its gradient is 0.
cdef inline Tensor balanced(Tensor pulled, Tensor probabilities, OpNode call):
    return pulled - probabilities * lane_sum(pulled, call)


cdef Tensor unless_ignored(Tensor out, Tensor ignored, double fill, OpNode call):
    """`out`, with `fill` for the lanes that are NaN and `ignored`."""
    if not out.array.layout.size:
        return out
    return choose(out.narrow(call.params, 0, 1).isnan() & ignored, number_tensor(fill), out)


cdef Elementwise PRODUCT = Elementwise("multiply"), LESS_PRODUCT = Elementwise("subtract_product")


cdef Array less_shares(Array values, Array probabilities, Array totals, Array out):
    cdef Walk walk
    start_walk(&walk, out.layout)
    add_operand(&walk, values)
    add_operand(&walk, probabilities)
    add_operand(&walk, totals)
    add_operand(&walk, out)
    run_walk(&walk, LESS_PRODUCT.loops[out.layout.dtype_code], ANY_ORDER)
    return out


cdef Tensor pull_by_rows(OpNode call, Array probabilities, Tensor grad):
    """The gradient through either softmax, with one new array, for lanes that go by rows."""
    cdef int code = probabilities.layout.dtype_code
    cdef uint32_t mask = mask_of(call.params)
    cdef Array pulled = grad.array, out, totals
    if call.op is SOFTMAX:
        out = pulled = PRODUCT.compute(code, pulled, probabilities)
    else:
        out = new_array(dense_like(probabilities.layout, code))
    less_shares(pulled, probabilities, sum_array(pulled, mask, 0, False), out)
    totals = sum_array(out, mask, 0, False)
    if not is_above_minus_infinity(totals):  # NaN may mark a lane to ignore
        return call.op.vjp(call, grad, 0)
    return new_tensor(less_shares(out, probabilities, totals, out))


@cython.final
cdef class Softmax(Op):
    """Params: the dimension, as a negative number."""

    cdef Array kernel(self, Array first, Array second, object params):
        if has_dense_rows(first, params):
            return in_rows(ROWS_SOFTMAX, first)
        cdef Array out = apply_into(EXP, less_maximum(widened(first), params, None), None)
        if goes_by_rows(out.layout, params):
            apply_into(DIVIDE, out, sum_array(out, mask_of(params), 0, False))
        else:
            run_step(NORMALISE, params, (out,))
        return cast_array(out, first.layout.dtype_code)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        cdef Tensor out = unless_ignored(call.result(0), ~grad.any(call.params, True), 0, call)
        return balanced(out * (grad - lane_sum(grad * out, call)), out, call)

    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite):
        cdef Array out = fusable_result(call, grad.array)
        if out is None:
            return self.vjp(call, grad, index)
        if goes_by_rows(out.layout, call.params):
            return pull_by_rows(call, out, grad)
        cdef Array pulled = new_array(dense_like(out.layout, out.layout.dtype_code))
        run_step(SOFTMAX_BACKWARD, call.params, (grad.array, out, pulled))
        return new_tensor(pulled)

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        return self.vjp(call, tangent, index)  # the Jacobian is symmetric


@cython.final
cdef class LogSoftmax(Op):
    """Params: the dimension, as a negative number."""

    cdef Array kernel(self, Array first, Array second, object params):
        if has_dense_rows(first, params):
            return in_rows(ROWS_LOG_SOFTMAX, first)
        cdef Array out = less_maximum(widened(first), params, None)
        cdef Array terms = EXP.compute(out.layout.dtype_code, out, None)
        if goes_by_rows(out.layout, params):
            apply_into(SUBTRACT, out, log_totals_by_rows(terms, params))
        else:
            run_step(SUBTRACT_LOG_TOTAL, params, (terms, out))
        return cast_array(out, first.layout.dtype_code)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        cdef Tensor total = lane_sum(grad, call)
        probabilities = unless_ignored(call.result(0), total == 0, -INFINITY, call).exp()
        return balanced(grad - probabilities * total, probabilities, call)

    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite):
        cdef Array out = fusable_result(call, grad.array)
        if out is None:
            return self.vjp(call, grad, index)
        if goes_by_rows(out.layout, call.params):
            return pull_by_rows(call, EXP.compute(out.layout.dtype_code, out, None), grad)
        if has_dense_rows(out, call.params):
            return new_tensor(in_rows(ROWS_LOG_SOFTMAX_BACKWARD, out, grad.array))
        cdef Array pulled = EXP.compute(out.layout.dtype_code, out, None)
        run_step(LOG_SOFTMAX_BACKWARD, call.params, (grad.array, pulled))
        return new_tensor(pulled)

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        cdef Tensor probabilities = call.result(0).exp()
        tangent = tangent - lane_sum(probabilities * tangent, call)
        return tangent - lane_sum(probabilities * tangent, call)  # what rounding left of the mean


cdef bint is_above_minus_infinity(Array values) except -1:
    """Whether the total of the values shows that none is -inf."""
    if values.layout.size != 1:
        values = sum_array(values, <uint32_t>((1ULL << values.layout.ndim) - 1), 0, False)
    values = cast_array(values, FLOAT64)
    return (<double*>values.data)[0] > -INFINITY


@cython.final
cdef class LogSumExp(Reduction):
    cdef Array reduce(self, Array source, uint32_t reduced, uint32_t dropped, object params):
        cdef Array values = widened(source), totals
        cdef int code = values.layout.dtype_code, bit
        if reduced == 1 and has_dense_rows(source, -1):
            totals = new_array(reduced_layout(source.layout, code, reduced, dropped))
            return in_rows(ROWS_LOGSUMEXP, source, None, totals)
        for bit in range(source.layout.ndim):
            if reduced >> bit & 1:
                totals = new_array(reduced_layout(values.layout, code, 1U << bit, 0))
                values = apply_into(EXP, less_maximum(values, -1 - bit, totals), None)
                if goes_by_rows(values.layout, -1 - bit):
                    apply_into(ADD, totals, log_totals_by_rows(values, -1 - bit))
                else:
                    run_step(ADD_LOG_TOTAL, -1 - bit, (values, totals))
                values = totals
        code = source.layout.dtype_code
        cdef Array out = new_array(reduced_layout(source.layout, code, reduced, dropped))
        copy_into(view_array(out, out.data, dense_like(values.layout, code)), values)
        return out

    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite):
        cdef Array x = call.plain(FIRST), out = call.plain(RESULT)
        if (
            x is None or out is None or <uint32_t>masks_in(call.params) != 1
            or not has_dense_rows(x, -1) or grad.array.flags & UNALIGNED
            or not same_type(grad.array.layout, out.layout) or not is_above_minus_infinity(out)
        ):
            return self.vjp(call, grad, index)
        return new_tensor(in_rows(ROWS_LOGSUMEXP_BACKWARD, x, grad.array, out))

    cdef Tensor weighted(self, OpNode call, Tensor vector, uint32_t reduced):
        # A large result is rounded coarsely, so the shares need to be normalised again.
        cdef Tensor out = kept_result(call), shares
        if not (current().modes or out.flags & WRAPPED) and is_above_minus_infinity(out.array):
            shares = (call.input(0) - out).exp()
            return vector / sum_over(shares, reduced, 0, False) * shares
        # Where all the terms are -inf, each has a share of zero.
        shares = (call.input(0) - choose(out == -INFINITY, NOTHING, out)).exp()
        cdef Tensor total = sum_over(shares, reduced, 0, False)
        return vector / choose(total, total, WHOLE) * shares


cdef Op SOFTMAX = Softmax().define("softmax", "SoftmaxBackward0", 0)
cdef Op LOG_SOFTMAX = LogSoftmax().define("log_softmax", "LogSoftmaxBackward0", 0)
cdef Op LOGSUMEXP = LogSumExp().define("logsumexp", "LogsumexpBackward0", 0)
SOFTMAX.saves[0] = LOG_SOFTMAX.saves[0] = RESULT
LOGSUMEXP.saves[0] = FIRST | RESULT


cdef Tensor normalised(Op op, Tensor input, object dim, object dtype):
    cdef Layout layout = input.array.layout
    cdef int along = from_right(layout, dim), code = code_of(dtype, layout.dtype_code)
    if category(code) != 2:
        raise NotImplementedError(f"{op.name} needs a real floating dtype, not {dtype_of(code)}")
    if layout.ndim:
        return apply2(op, cast(input, code), None, along)
    return clone(reshape_to(apply2(op, cast(flattened(input), code), None, along), 0, NULL))


@export(method=True)
def softmax(Tensor input not None, dim, dtype=None):
    """The exponentials, scaled to sum to one along `dim`."""
    return normalised(SOFTMAX, input, dim, dtype)


@export(method=True)
def log_softmax(Tensor input not None, dim, dtype=None):
    """The logarithm of `softmax`, accurate where that rounds to zero or one."""
    return normalised(LOG_SOFTMAX, input, dim, dtype)


@export(method=True)
def logsumexp(Tensor input not None, dim, bint keepdim=False):
    """`log(sum(exp(input)))` over the given dimensions, without overflow."""
    cdef int code = input.array.layout.dtype_code
    cdef uint32_t mask = reduced_mask(dim, input.array.layout.ndim)
    if is_complex(code):
        shift = logsumexp(detach(input).real, dim, True).nan_to_num(0, 0, 0)
        return ((input - shift).exp().sum(dim, True).log() + shift).sum(dim, keepdim)
    if not is_inexact(code):
        input = cast(input, default_float())
    return apply2(LOGSUMEXP, input, None, masks_for(mask, keepdim))
