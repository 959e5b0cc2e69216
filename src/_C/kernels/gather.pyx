"""Reading and writing at the positions that an index gives along one dimension."""

from libc.stdint cimport int64_t

from pyautograd._C.kernels.buffered cimport Buffered, scatters_wide, widening, widest_code
from pyautograd._C.kernels.copy cimport cast_array, copy_as, copy_into
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.iterate cimport (
    ANY_ORDER, IN_ORDER, Loop, LoopFunction, Walk, add_operand, run_walk, start_walk,
)
from pyautograd._C.kernels.lanes cimport lane_dim
from pyautograd._C.memory.array cimport UNALIGNED, Array, new_array, overlaps
from pyautograd._C.memory.dtypes cimport FLOAT32, FLOAT64, INT64
from pyautograd._C.memory.layout cimport Layout, dense_like, same_shape


cdef extern from "pyautograd/_C/kernels/gather.h" nogil:
    ctypedef struct Reach:
        int64_t size, stride, offender
        int failed
        Loop add

    const LoopFunction READ_LOOPS[17]
    const LoopFunction WRITE_LOOPS[17]
    const LoopFunction ADD_LOOPS[3]
    LoopFunction add_f32_wide_at

cdef Elementwise ADD = Elementwise("add")


class BadIndexError(IndexError, RuntimeError):
    """An index does not fit. PyTorch raises one type or the other, depending on the shapes."""


cdef int reach_along(
    LoopFunction loop, int how, Array indexed, Array index, Array values, int dim
) except -1:
    """Run a loop of gather.h. The values have the shape of the index."""
    cdef Layout layout = indexed.layout, places = index.layout
    cdef int along = lane_dim(layout, dim), lacking = layout.ndim - places.ndim, each, own
    cdef Walk walk
    if not 0 <= lacking <= 1 or not same_shape(places, values.layout):
        raise BadIndexError(f"an index of shape {places.describe()} does not fit its operands")
    start_walk(&walk, places)
    for each in range(places.ndim):
        own = each + (lacking and each >= along)
        walk.strides[each][0] = 0 if own == along else layout.strides[own]
        if own != along and places.shape[each] > layout.shape[own] and places.size:
            raise BadIndexError(
                f"an index of shape {places.describe()} must be no larger than the tensor, "
                f"{layout.describe()}, apart from dimension {along}"
            )
    walk.data[0], walk.count = indexed.data, 1
    index = copy_as(index, INT64) if index.flags & UNALIGNED else cast_array(index, INT64)
    add_operand(&walk, index)
    add_operand(&walk, values)
    cdef Reach reach = Reach(
        layout.shape[along], layout.strides[along], 0, False, ADD.loops[layout.code]
    )
    cdef Loop reaching = Loop(loop, &reach)
    cdef Buffered state
    if values.layout.code == FLOAT32 and layout.code == FLOAT64:
        reaching.function = add_f32_wide_at
    elif values.layout.code != layout.code:
        reaching = widening(&state, reaching, 2, 3, values.layout.code)
    run_walk(&walk, reaching, how)
    if reach.failed:
        raise BadIndexError(
            f"index {reach.offender} is out of bounds for dimension {along} with size {reach.size}"
        )
    return 0


cdef Array gather_array(Array source, Array index, int dim):
    cdef Array out = new_array(dense_like(index.layout, source.layout.code))
    reach_along(READ_LOOPS[out.layout.itemsize], ANY_ORDER, source, index, out, dim)
    return out


cdef int add_along(Array totals, Array index, Array values, int dim) except -1:
    cdef int code = totals.layout.code
    cdef LoopFunction loop = ADD_LOOPS[1 if code == FLOAT32 else 2 if code == FLOAT64 else 0]
    return reach_along(loop, IN_ORDER, totals, index, values, dim)


cdef int add_along_wide(Array target, Array index, Array values, int dim) except -1:
    """Add in wider totals, and round once. Of a large target, only what is indexed is widened."""
    cdef Array totals = new_array(dense_like(target.layout, widest_code(target.layout.code)))
    if target.layout.size <= 4 * index.layout.size:
        copy_into(totals, target)
        add_along(totals, index, values, dim)
        return copy_into(target, totals)
    scatter_into(totals, index, gather_array(target, index, dim), dim, False)
    add_along(totals, index, values, dim)
    return scatter_into(target, index, gather_array(totals, index, dim), dim, False)


cdef int scatter_into(Array target, Array index, Array values, int dim, bint accumulate) except -1:
    cdef int code = target.layout.code
    values = copy_as(values, code) if overlaps(values, target) else cast_array(values, code)
    if overlaps(index, target):
        index = copy_as(index, INT64)
    if not accumulate:
        return reach_along(
            WRITE_LOOPS[target.layout.itemsize], IN_ORDER, target, index, values, dim
        )
    if scatters_wide(target.layout, index.layout.size):
        return add_along_wide(target, index, values, dim)
    return add_along(target, index, values, dim)
