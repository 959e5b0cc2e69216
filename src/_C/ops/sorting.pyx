"""Extremes, medians, sorting and searching. Those that find positions take `gather`'s rules."""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport INT64_MIN, uint32_t
from libc.string cimport memcmp

import numpy as np

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.op cimport CONSTANT, FIRST, RESULT, Op, OpNode
from pyautograd._C.dispatch.operands cimport (
    as_operand, as_size, from_right, mask_of, number_tensor, pair_code, reduced_mask,
)
from pyautograd._C.dispatch.sum_cast cimport cast, clone, sum_over
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport cast_array, copy_as, number_array
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.iterate cimport LARGE, Loop, LoopFunction, lane_dim, run_lanes
from pyautograd._C.kernels.reductions cimport fold, reduced_layout
from pyautograd._C.memory.array cimport UNALIGNED, Array, new_array
from pyautograd._C.memory.dtypes cimport (
    FLOAT32, FLOAT64, INT32, INT64, UINT64, dtype_of, is_complex, is_inexact,
)
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, dense_layout, dense_like
from pyautograd._C.memory.ndarrays cimport is_ndarray, share_ndarray, to_ndarray
from pyautograd._C.ops.indexing cimport gather_op
from pyautograd._C.ops.pointwise.core cimport choose
from pyautograd._C.ops.reductions cimport Reduction, kept_result, masks_for
from pyautograd._C.ops.views cimport flattened, reshape_to

from pyautograd._C import callbacks
from pyautograd._C.dispatch.export import export


cdef extern from "pyautograd/_C/kernels/ranks.h":
    enum: FEW
    const LoopFunction POSITION_LOOPS[2][3]
    const LoopFunction COLUMN_LOOPS[2][2]
    const LoopFunction RECORD_LOOPS[2][3]
    const LoopFunction ORDER_LOOPS[2][3]
    const LoopFunction MIDDLE_LOOPS[3]

cdef enum:
    LONG_LANE = 256  # from this length, NumPy's vectorised searches repay the cost of calling them

cdef Tensor ZERO = number_tensor(0)
cdef object new_tuple = tuple.__new__


cdef int require_real(Layout layout, str user) except -1:
    if is_complex(layout.dtype_code):
        raise NotImplementedError(f"{user} cannot order {dtype_of(layout.dtype_code)} values")
    return 0


cdef int kind_of(Array values) noexcept:
    return 2 if values.layout.dtype_code == FLOAT64 else is_inexact(values.layout.dtype_code)


cdef Elementwise FLIP_BITS = Elementwise("bitwise_xor")


cdef Array comparable(Array values):
    cdef int kind = kind_of(values)
    if values.layout.dtype_code == UINT64:  # flipping the top bit maps its order onto that of int64
        return FLIP_BITS.compute(INT64, values, number_array(INT64_MIN))
    return cast_array(values, FLOAT64 if kind == 2 else FLOAT32 if kind else INT64)


cdef inline Array as_positions(object ndarray):
    return copy_as(share_ndarray(np.asarray(ndarray), 0), INT64)


cdef class Extreme(Reduction):
    """Equal extremes share the gradient evenly, and so do NaNs."""

    cdef Elementwise ufunc

    def __init__(self, str ufunc=None):
        self.ufunc = Elementwise(ufunc) if ufunc else None

    cdef Array reduce(self, Array source, uint32_t reduced, uint32_t dropped, object params):
        require_real(source.layout, self.name)
        return fold(self.ufunc, source, reduced, dropped, None)

    cdef Tensor ties(self, Tensor values, Tensor out):
        return (values == out) | (values != values)

    cdef Tensor weighted(self, OpNode call, Tensor vector, uint32_t reduced):
        cdef Tensor ties = self.ties(call.input(0), kept_result(call))
        return choose(ties, vector / sum_over(ties, reduced, 0, False), ZERO)


cdef class Position(Op):
    """Finds one position in each lane. Params: the negative dimension, and whether to keep it."""

    cdef bint variant

    def __cinit__(self, bint variant):
        self.variant = variant

    cdef Array find(self, Array values, int dim, Layout result):
        raise NotImplementedError

    cdef Array kernel(self, Array first, Array second, object params):
        cdef int dim = params[0]
        cdef Layout layout = first.layout
        require_real(layout, self.name)
        if layout.shape[lane_dim(layout, dim)] == 0:
            raise IndexError(
                f"{self.name} needs its dimension to have non-zero size, but got shape "
                f"{layout.describe()}"
            )
        cdef uint32_t mask = mask_of(dim)
        return self.find(first, dim, reduced_layout(layout, INT64, mask, 0 if params[1] else mask))


cdef bint finds_down_columns(int variant, Array values, int dim, Array out) noexcept:
    """Write the extremes' positions, if the lanes are the columns of dense float matrices."""
    cdef Layout layout = values.layout
    cdef int code = layout.dtype_code, later
    cdef Py_ssize_t rows = layout.shape[layout.ndim + dim], columns = 1
    for later in range(layout.ndim + dim + 1, layout.ndim):
        columns *= layout.shape[later]
    if (
        code != FLOAT32 and code != FLOAT64 or not layout.contiguous or values.flags & UNALIGNED
        or columns < 8 or rows >> 31
    ):
        return False
    cdef Py_ssize_t[3] shape = [out.layout.size // columns, rows, columns]
    cdef char* data[2]
    data[0], data[1] = values.data, out.data
    cdef LoopFunction loop = COLUMN_LOOPS[variant][code == FLOAT64]
    with nogil:
        loop(data, shape, NULL, NULL)
    return True


@cython.final
cdef class ExtremePosition(Position):
    """Of the least value or, as its variant, the greatest."""

    cdef Array find(self, Array values, int dim, Layout result):
        cdef Layout layout = values.layout
        if (
            dim == -1 and layout.shape[layout.ndim - 1] >= LONG_LANE
            # our loops would widen a copy
            or layout.dtype_code < INT64 and layout.size >= 64 * LARGE
        ):
            rows = to_ndarray(values, True)  # NumPy would copy one that is read-only
            found = rows.argmax(dim) if self.variant else rows.argmin(dim)
            return as_positions(found.reshape(result.sizes()))
        cdef Array out = new_array(result)
        if layout.size >= LARGE and finds_down_columns(self.variant, values, dim, out):
            return out
        cdef Loop loop = Loop(POSITION_LOOPS[self.variant][kind_of(values)], NULL)
        run_lanes(loop, dim, (comparable(values), out))
        return out


@cython.final
cdef class MiddlePosition(Position):
    """Of the median. Its variant ignores NaN."""

    cdef Array find(self, Array values, int dim, Layout result):
        cdef Py_ssize_t size = values.layout.shape[values.layout.ndim + dim]
        if size >= LONG_LANE:
            rows = to_ndarray(values, False)
            if not np.isnan(rows).any():
                found = rows.argpartition((size - 1) // 2, dim).take((size - 1) // 2, dim)
                return as_positions(found.reshape(result.sizes()))
        cdef Array out = new_array(result), order = ARGSORT.kernel(values, None, (dim, False, size))
        cdef Loop loop = Loop(MIDDLE_LOOPS[kind_of(values)], &self.variant)
        run_lanes(loop, dim, (comparable(values), order, out))
        return out


@cython.final
cdef class Middle(Extreme):
    """The median of the last dimension, whose ties share the gradient as extremes do."""

    cdef Op position

    cdef Array reduce(self, Array source, uint32_t reduced, uint32_t dropped, object params):
        return MEDIAN.kernel(source, self.position.kernel(source, None, (-1, False)), -1)

    cdef Tensor ties(self, Tensor values, Tensor out):
        return (values == out) | ((values != values) & (out != out))  # NaN may have been ignored


cdef object rising_order(values):
    if values.dtype != np.float32 or values.size < LARGE or values.shape[-1] >> 32:
        return values.argsort(kind="stable")
    # Integers that hold each value's rank above its position sort several times as fast.
    bits = np.where(values == values, values, np.float32(NAN)).view(np.int32)
    signs = bits >> 31
    keys = (((bits & 0x7FFFFFFF) ^ signs) - signs).astype(np.int64, order="C")
    keys <<= 32
    keys |= np.arange(values.shape[-1])
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys


cdef object stable_order(values, bint descending):
    if not descending:
        return rising_order(values)
    # Reversing before and after keeps equal values in their order.
    return values.shape[-1] - 1 - rising_order(values[..., ::-1])[..., ::-1]


cdef object long_order(values, bint descending, Py_ssize_t count):
    cdef Py_ssize_t size = values.shape[-1]
    if size < LONG_LANE or count >= size // 2:
        return stable_order(values, descending)[..., :count]
    if descending:
        chosen = np.sort(values.argpartition(size - count)[..., size - count:])
    else:
        chosen = np.sort(values.argpartition(count - 1)[..., :count])
    ranks = stable_order(np.take_along_axis(values, chosen, -1), descending)
    return np.take_along_axis(chosen, ranks, -1)


@cython.final
cdef class Argsort(Op):
    """Params: the dimension, as a negative number, whether to descend, and how many to keep."""

    cdef Array kernel(self, Array first, Array second, object params):
        cdef Layout layout = first.layout
        cdef int dim = params[0], along = lane_dim(layout, dim), each
        cdef bint descending = params[1]
        cdef Py_ssize_t count = params[2]
        cdef Py_ssize_t shape[MAX_DIMS]
        if not 0 <= count <= layout.shape[along]:
            raise RuntimeError(f"k is out of range: cannot take {count} of {layout.shape[along]}")
        if count > FEW:
            order = long_order(to_ndarray(first, False).swapaxes(dim, -1), descending, count)
            return as_positions(order.swapaxes(dim, -1))
        for each in range(layout.ndim):
            shape[each] = count if each == along else layout.shape[each]
        cdef Array out = new_array(dense_layout(INT64, layout.ndim, shape))
        cdef Loop loop = Loop(ORDER_LOOPS[descending][kind_of(first)], &count)
        if count:
            run_lanes(loop, dim, (comparable(first), out))
        return out


@cython.final
cdef class RunningExtreme(Op):
    """Params: the dimension, as a negative number, and whether to follow the largest value."""

    cdef Array kernel(self, Array first, Array second, object params):
        require_real(first.layout, self.name)
        cdef Array out = new_array(dense_like(first.layout, INT64))
        cdef Loop loop = Loop(RECORD_LOOPS[1 if params[1] else 0][kind_of(first)], NULL)
        run_lanes(loop, params[0], (comparable(first), out))
        return out


cdef Op RUNNING_EXTREME = RunningExtreme().define("running_extreme", "", CONSTANT)


def running_extreme(Tensor input not None, int dim, bint largest):
    """The last position, up to each one along a negative `dim`, of the extreme so far."""
    return apply2(RUNNING_EXTREME, input, None, (dim, largest))


cdef Op extreme_op(str name, Extreme op, str node_name):
    op.saves[0] = FIRST | RESULT
    return op.define(name, node_name, 0)


cdef Op middle_op(str name, Op position):
    cdef Middle op = Middle()
    op.position = position
    return extreme_op(name, op, f"{name.title()}Backward0")


cdef Op AMAX = extreme_op("amax", Extreme("maximum"), "AmaxBackward0")
cdef Op AMIN = extreme_op("amin", Extreme("minimum"), "AminBackward0")
cdef Op MAX_ALL = extreme_op("amax", Extreme("maximum"), "MaxBackward1")
cdef Op MIN_ALL = extreme_op("amin", Extreme("minimum"), "MinBackward1")
cdef Op ARGMAX = ExtremePosition(True).define("argmax", "", CONSTANT)
cdef Op ARGMIN = ExtremePosition(False).define("argmin", "", CONSTANT)
cdef Op ARGMEDIAN = MiddlePosition(False).define("argmedian", "", CONSTANT)
cdef Op ARGNANMEDIAN = MiddlePosition(True).define("argnanmedian", "", CONSTANT)
cdef Op MEDIAN_ALL = middle_op("median", ARGMEDIAN)
cdef Op NANMEDIAN_ALL = middle_op("nanmedian", ARGNANMEDIAN)
cdef Op ARGSORT = Argsort().define("argsort", "", CONSTANT)
cdef Op MAX = gather_op("MaxBackward0"), MIN = gather_op("MinBackward0")
cdef Op SORT = gather_op("SortBackward0"), TOPK = gather_op("TopkBackward0")
cdef Op MEDIAN = gather_op("MedianBackward1"), NANMEDIAN = gather_op("NanmedianBackward1")


cdef Tensor extreme(Op op, Tensor input, object dim, bint keepdim):
    cdef Layout layout = input.array.layout
    cdef uint32_t mask = reduced_mask(dim, layout.ndim)
    if layout.size == 0 and (dim is None or dim == () or dim == []):
        raise RuntimeError("a tensor with no elements has no extreme; give a dim of non-zero size")
    return apply2(op, input, None, masks_for(mask, keepdim))


cdef Tensor position(Op op, Tensor input, object dim, bint keepdim):
    cdef Layout layout = input.array.layout
    cdef int along = -1 if dim is None else from_right(layout, dim)
    if dim is not None and layout.ndim:
        return apply2(op, input, None, (along, keepdim))
    cdef Tensor found = apply2(op, flattened(input), None, (-1, False))
    return found.reshape((1,) * layout.ndim) if keepdim else found


cdef object with_values(str name, Op picker, Tensor input, object dim, Tensor indices):
    kind = getattr(callbacks.return_types, name)
    cdef Layout layout = input.array.layout
    if layout.ndim == 0:
        return kind(clone(input), indices)
    return new_tuple(kind, (apply2(picker, input, indices, from_right(layout, dim)), indices))


cdef Tensor without_dim(Op whole, str pairwise, Tensor input, object other, object keepdim):
    if keepdim is not None:
        raise TypeError("keepdim needs a dim")
    return extreme(whole, input, None, False) if other is None else getattr(input, pairwise)(other)


cdef inline bint is_dim(object dim, object other) except -1:
    if dim is not None and other is not None:
        raise TypeError("expected a dim or another tensor, but not both")
    return not (dim is None or isinstance(dim, Tensor) or is_ndarray(dim))


@export(method=True)
def amax(Tensor input not None, dim=None, bint keepdim=False):
    """The greatest value over the given dimensions, by default all. Ties share the gradient."""
    return extreme(AMAX, input, dim, keepdim)


@export(method=True)
def amin(Tensor input not None, dim=None, bint keepdim=False):
    """The least value over the given dimensions, by default all. Ties share the gradient."""
    return extreme(AMIN, input, dim, keepdim)


@export(method=True)
def argmax(Tensor input not None, dim=None, bint keepdim=False):
    """The position of the first greatest value along `dim`, or in the flattened tensor."""
    return position(ARGMAX, input, dim, keepdim)


@export(method=True)
def argmin(Tensor input not None, dim=None, bint keepdim=False):
    """The position of the first least value along `dim`, or in the flattened tensor."""
    return position(ARGMIN, input, dim, keepdim)


@export("max", method=True)
def greatest(Tensor input not None, dim=None, keepdim=None, *, other=None):
    """The greatest value; along `dim`, with its position; or with another tensor, `maximum`."""
    if not is_dim(dim, other):
        return without_dim(MAX_ALL, "maximum", input, other if dim is None else dim, keepdim)
    return with_values("max", MAX, input, dim, position(ARGMAX, input, dim, keepdim))


@export("min", method=True)
def least(Tensor input not None, dim=None, keepdim=None, *, other=None):
    """The least value; along `dim`, with its position; or with another tensor, `minimum`."""
    if not is_dim(dim, other):
        return without_dim(MIN_ALL, "minimum", input, other if dim is None else dim, keepdim)
    return with_values("min", MIN, input, dim, position(ARGMIN, input, dim, keepdim))


cdef Tensor overall_median(Op op, Tensor input, object keepdim):
    cdef int code = input.array.layout.dtype_code
    if keepdim is not None:
        raise TypeError("keepdim needs a dim")
    if input.array.layout.size == 0:
        return input.sum(dtype=dtype_of(code)) + (NAN if is_inexact(code) else <object>0)
    return apply2(op, flattened(input), None, masks_for(1, False))


@export(method=True)
def median(Tensor input not None, dim=None, keepdim=None):
    """The median, or the lower of the two middle values. With `dim`, also its position."""
    if dim is None:
        return overall_median(MEDIAN_ALL, input, keepdim)
    cdef Tensor indices = position(ARGMEDIAN, input, dim, keepdim)
    return with_values("median", MEDIAN, input, dim, indices)


@export(method=True)
def nanmedian(Tensor input not None, dim=None, keepdim=None):
    """`median`, ignoring NaN."""
    if dim is None:
        return overall_median(NANMEDIAN_ALL, input, keepdim)
    cdef Tensor indices = position(ARGNANMEDIAN, input, dim, keepdim)
    return with_values("nanmedian", NANMEDIAN, input, dim, indices)


cdef Tensor order(Tensor input, object dim, bint descending, object count):
    cdef Layout layout = input.array.layout
    cdef int along = from_right(layout, dim)
    if is_complex(layout.dtype_code):
        raise ValueError("complex values have no order; sort by abs() or by real")
    if layout.ndim == 0:
        count = 1 if count is None or count == 0 else count
        return reshape_to(apply2(ARGSORT, flattened(input), None, (-1, False, count)), 0, NULL)
    if count is None:
        count = layout.shape[layout.ndim + along]
    return apply2(ARGSORT, input, None, (along, descending, count))


@export(method=True)
def argsort(Tensor input not None, dim=-1, bint descending=False, stable=False):
    """The positions that sort along `dim`. The order is always stable, and NaN is largest."""
    return order(input, dim, descending, None)


@export(method=True)
def sort(Tensor input not None, dim=-1, bint descending=False, *, stable=False):
    """The values sorted along `dim` as by `argsort`, and their positions."""
    return with_values("sort", SORT, input, dim, order(input, dim, descending, None))


@export(method=True)
def topk(Tensor input not None, k, dim=-1, bint largest=True, bint sorted=True):
    """The `k` largest or smallest values along `dim`, always in order, and their positions."""
    require_real(input.array.layout, "topk")
    return with_values("topk", TOPK, input, dim, order(input, dim, largest, as_size(k)))


cdef extern from "pyautograd/_C/kernels/ranks.h":
    ctypedef struct Sequence:
        Py_ssize_t size, step
    const LoopFunction SEARCH_LOOPS[2][3]


@cython.final
cdef class Search(Op):
    """Operands: sorted rows, and a row of values for each. Params: whether ties go right."""

    cdef Array kernel(self, Array first, Array second, object params):
        cdef Layout rows = first.layout, wanted = (<Array?>second).layout
        cdef int last = lane_dim(rows, -1)
        if wanted.ndim != rows.ndim or memcmp(rows.shape, wanted.shape, last * sizeof(Py_ssize_t)):
            raise RuntimeError(
                "searchsorted needs one sequence, or one for each row of values, but got shapes "
                f"{rows.describe()} and {wanted.describe()}"
            )
        first, second = comparable(first), comparable(cast_array(second, first.layout.dtype_code))
        cdef Array out = new_array(dense_like(wanted, INT64))
        cdef Sequence sequence = Sequence(rows.shape[last], first.layout.strides[last])
        cdef Loop loop = Loop(SEARCH_LOOPS[1 if params else 0][kind_of(first)], &sequence)
        run_lanes(loop, -1, (second, first, out))
        return out
cdef Op SEARCH = Search().define("searchsorted", "", CONSTANT)


@export(tensors=1)
def searchsorted(
    Tensor sorted_sequence not None, input, *, bint out_int32=False, bint right=False, side=None,
    Tensor sorter=None,
):
    """Where each value would go in the last dimension of `sorted_sequence` to keep it sorted."""
    cdef Tensor rows = sorted_sequence, values = as_operand(input, "searchsorted"), places
    cdef Layout layout = rows.array.layout, wanted = values.array.layout
    cdef int code = pair_code(rows.array, values.array)
    if side not in (None, "left", "right") or right and side == "left":
        raise RuntimeError(f"searchsorted cannot use side={side!r} with right={right}")
    if layout.ndim == 0 or sorter is not None and sorter.shape != layout.sizes():
        raise RuntimeError("searchsorted needs a sequence, and any sorter in the same shape")
    if sorter is not None:
        rows = rows.gather(-1, sorter)
    rows, values, right = cast(rows, code), cast(values, code), right or side == "right"
    require_real(rows.array.layout, "searchsorted")
    if layout.ndim == 1 and wanted.ndim != 1:
        places = apply2(SEARCH, rows, flattened(values), right)
        places = reshape_to(places, wanted.ndim, wanted.shape)
    else:
        places = apply2(SEARCH, rows, values, right)
    return cast(places, INT32) if out_int32 else places


@export()
def bucketize(input, boundaries, *, bint out_int32=False, bint right=False):
    """The bucket between sorted `boundaries` that each value falls in."""
    if as_operand(boundaries, "bucketize").array.layout.ndim != 1:
        raise RuntimeError("bucketize needs a vector of boundaries")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)
