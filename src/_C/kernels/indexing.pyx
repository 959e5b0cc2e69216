"""Reading and writing through index arrays and masks. See Note [Indexed dimensions]."""

from libc.stdint cimport int64_t

from pyautograd._C.kernels.buffered cimport Buffered, scatters_wide, widening, widest_code
from pyautograd._C.kernels.copy cimport cast_array, copy_as, copy_into, zero_array
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.iterate cimport (
    ANY_ORDER, IN_ORDER, ONE_THREAD, Loop, LoopFunction, Walk, add_operand, lane_dim, run_walk,
    start_walk,
)
from pyautograd._C.memory.array cimport UNALIGNED, Array, new_array, overlaps
from pyautograd._C.memory.dtypes cimport BOOL, FLOAT32, FLOAT64, INT64, itemsize_of
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, broadcast_layout, broadcasts_to, check_ndim, dense_layout, dense_like,
    same_shape,
)


cdef extern from "pyautograd/_C/kernels/selection.h" nogil:
    const LoopFunction TAKE_LOOPS[17]
    const LoopFunction PUT_LOOPS[17]
    const LoopFunction WHERE_LOOPS[17]
    void put_add(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept
    void put_add_f32(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept
    void put_add_f64(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept
    void put_add_f32_wide(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept
    void add_offsets(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept

    ctypedef struct IndexedDim:
        int64_t size, stride, offender
        int failed


cdef Elementwise ADD = Elementwise("add")


cdef Layout positions_layout(tuple indices):
    cdef Layout layout = dense_like((<Array?>indices[0]).layout, INT64)
    cdef Array index
    try:
        for index in indices:
            layout = broadcast_layout(INT64, layout, index.layout)
    except RuntimeError:
        shapes = ", ".join([index.layout.describe() for index in indices])
        raise IndexError(f"index tensors of shapes {shapes} do not broadcast together") from None
    return layout


cdef Layout selected(Layout source, Layout positions, int count, int before, int after):
    cdef int lead = source.ndim - before - count - after, dim
    cdef int ndim = positions.ndim + before + after
    cdef Py_ssize_t shape[MAX_DIMS]
    if min(lead, before, after) < 0 or positions.ndim < lead:
        raise IndexError(f"too many indices for a tensor of shape {source.describe()}")
    check_ndim(ndim)
    for dim in range(lead):
        if positions.shape[dim] != 1 and positions.shape[dim] != source.shape[dim]:
            raise IndexError(
                f"indices of shape {positions.describe()} do not match the leading dimensions "
                f"of shape {source.describe()}"
            )
    for dim in range(ndim):
        if dim < lead + before:
            shape[dim] = source.shape[dim]
        elif dim < ndim - after:
            shape[dim] = positions.shape[dim - before]
        else:
            shape[dim] = source.shape[dim - ndim + source.ndim]
    return dense_layout(source.dtype_code, ndim, shape)


cdef Layout selection_layout(Layout source, tuple indices, int before, int after):
    return selected(source, positions_layout(indices), len(indices), before, after)


cdef Array byte_offsets(Layout source, Layout positions, tuple indices, int after):
    cdef Array offsets = zero_array(positions), index
    cdef int dim = source.ndim - after - len(indices)
    cdef IndexedDim indexed
    cdef Walk walk
    for index in indices:
        index = cast_array(index, INT64)
        indexed = IndexedDim(source.shape[dim], source.strides[dim], 0, False)
        start_walk(&walk, positions)
        add_operand(&walk, index)
        add_operand(&walk, offsets)
        run_walk(&walk, Loop(add_offsets, &indexed), ONE_THREAD)
        if indexed.failed:
            raise IndexError(
                f"index {indexed.offender} is out of bounds for a dimension with size "
                f"{indexed.size} (in shape {source.describe()})"
            )
        dim += 1
    return offsets


cdef void add_indexed(Walk* walk, Array array, int count, int after) noexcept:
    """Add the indexed array to a walk over the selection; it stands still along the positions."""
    cdef Layout layout = array.layout
    cdef int dim
    for dim in range(walk.ndim):
        if dim < layout.ndim - count - after:
            walk.strides[dim][walk.count] = layout.strides[dim]
        elif dim < walk.ndim - after:
            walk.strides[dim][walk.count] = 0
        else:
            walk.strides[dim][walk.count] = layout.strides[dim - walk.ndim + layout.ndim]
    walk.data[walk.count] = array.data
    walk.count += 1


cdef void add_positions(Walk* walk, Array offsets, int lead, int before) noexcept:
    cdef int dim, place
    for dim in range(walk.ndim):
        walk.strides[dim][walk.count] = 0
    for dim in range(offsets.layout.ndim):
        place = dim if dim < lead else dim + before
        if offsets.layout.shape[dim] != 1:
            walk.strides[place][walk.count] = offsets.layout.strides[dim]
    walk.data[walk.count] = offsets.data
    walk.count += 1


cdef Array take_array(Array source, tuple indices, int before, int after):
    cdef int count = len(indices)
    cdef Layout positions = positions_layout(indices)
    cdef Array out = new_array(selected(source.layout, positions, count, before, after))
    cdef Array offsets = byte_offsets(source.layout, positions, indices, after)
    cdef Walk walk
    start_walk(&walk, out.layout)
    add_indexed(&walk, source, count, after)
    add_positions(&walk, offsets, source.layout.ndim - before - count - after, before)
    add_operand(&walk, out)
    run_walk(&walk, Loop(TAKE_LOOPS[out.layout.itemsize], NULL), ANY_ORDER)
    return out


cdef int put_directly(
    Array target, Array values, tuple indices, int before, int after, bint accumulate
) except -1:
    """`values` have the dtype of `target` or, if they accumulate, a narrower one."""
    cdef int count = len(indices), code = target.layout.dtype_code
    cdef Layout positions = positions_layout(indices)
    cdef Layout selection = selected(target.layout, positions, count, before, after)
    if not broadcasts_to(values.layout, selection):
        raise RuntimeError(
            f"values of shape {values.layout.describe()} cannot be broadcast to the indexed "
            f"elements, which have shape {selection.describe()}"
        )
    cdef Array offsets = byte_offsets(target.layout, positions, indices, after)
    cdef Walk walk
    start_walk(&walk, selection)
    add_operand(&walk, values)
    add_positions(&walk, offsets, target.layout.ndim - before - count - after, before)
    add_indexed(&walk, target, count, after)
    cdef Loop loop = Loop(put_add, &ADD.loops[code])
    cdef Buffered state
    if not accumulate:
        loop = Loop(PUT_LOOPS[target.layout.itemsize], NULL)
    elif code == FLOAT32 or code == FLOAT64:
        loop.function = put_add_f32 if code == FLOAT32 else put_add_f64
    if values.layout.dtype_code == FLOAT32 and code == FLOAT64:
        loop.function = put_add_f32_wide
    elif values.layout.dtype_code != code:
        loop = widening(&state, loop, 0, 3, values.layout.dtype_code)
    run_walk(&walk, loop, IN_ORDER)
    return 0


cdef int put_into(
    Array target, Array values, tuple indices, int before, int after, bint accumulate
) except -1:
    """Write or add `values` at the selection. Of repeated positions, the last write wins."""
    cdef int code = target.layout.dtype_code
    cdef Py_ssize_t count = 0
    values = copy_as(values, code) if overlaps(values, target) else cast_array(values, code)
    if accumulate and code != widest_code(code):
        count = selection_layout(target.layout, indices, before, after).size
    if not (count and scatters_wide(target.layout, count)):
        return put_directly(target, values, indices, before, after, accumulate)
    # Add in wider totals, and round once. Of a large target, only the selection is widened.
    cdef Array totals = new_array(dense_like(target.layout, widest_code(code)))
    if target.layout.size <= 4 * count:
        copy_into(totals, target)
        put_directly(totals, values, indices, before, after, True)
        return copy_into(target, totals)
    put_into(totals, take_array(target, indices, before, after), indices, before, after, False)
    put_directly(totals, values, indices, before, after, True)
    values = take_array(totals, indices, before, after)
    return put_into(target, values, indices, before, after, False)


cdef Loop where_loop(int code) noexcept nogil:
    return Loop(WHERE_LOOPS[itemsize_of(code)], NULL)


cdef Array where_array(Array condition, Array chosen, Array otherwise, int code):
    cdef Layout layout = broadcast_layout(code, chosen.layout, otherwise.layout)
    cdef Array out = new_array(broadcast_layout(code, condition.layout, layout))
    chosen, otherwise = cast_array(chosen, code), cast_array(otherwise, code)
    cdef Walk walk
    start_walk(&walk, out.layout)
    add_operand(&walk, condition)
    add_operand(&walk, chosen)
    add_operand(&walk, otherwise)
    add_operand(&walk, out)
    run_walk(&walk, where_loop(code), ANY_ORDER)
    return out


cdef extern from "pyautograd/_C/kernels/gather.h" nogil:
    ctypedef struct Reach:
        int64_t size, stride, offender
        int failed
        Loop add

    const LoopFunction READ_LOOPS[17]
    const LoopFunction WRITE_LOOPS[17]
    const LoopFunction ADD_LOOPS[3]
    LoopFunction add_f32_wide_at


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
        layout.shape[along], layout.strides[along], 0, False, ADD.loops[layout.dtype_code]
    )
    cdef Loop reaching = Loop(loop, &reach)
    cdef Buffered state
    if values.layout.dtype_code == FLOAT32 and layout.dtype_code == FLOAT64:
        reaching.function = add_f32_wide_at
    elif values.layout.dtype_code != layout.dtype_code:
        reaching = widening(&state, reaching, 2, 3, values.layout.dtype_code)
    run_walk(&walk, reaching, how)
    if reach.failed:
        raise BadIndexError(
            f"index {reach.offender} is out of bounds for dimension {along} with size {reach.size}"
        )
    return 0


cdef Array gather_array(Array source, Array index, int dim):
    cdef Array out = new_array(dense_like(index.layout, source.layout.dtype_code))
    reach_along(READ_LOOPS[out.layout.itemsize], ANY_ORDER, source, index, out, dim)
    return out


cdef int add_along(Array totals, Array index, Array values, int dim) except -1:
    cdef int code = totals.layout.dtype_code
    cdef LoopFunction loop = ADD_LOOPS[1 if code == FLOAT32 else 2 if code == FLOAT64 else 0]
    return reach_along(loop, IN_ORDER, totals, index, values, dim)


cdef int add_along_wide(Array target, Array index, Array values, int dim) except -1:
    """Add in wider totals, and round once. Of a large target, only what is indexed is widened."""
    cdef Array totals = new_array(dense_like(target.layout, widest_code(target.layout.dtype_code)))
    if target.layout.size <= 4 * index.layout.size:
        copy_into(totals, target)
        add_along(totals, index, values, dim)
        return copy_into(target, totals)
    scatter_into(totals, index, gather_array(target, index, dim), dim, False)
    add_along(totals, index, values, dim)
    return scatter_into(target, index, gather_array(totals, index, dim), dim, False)


cdef int scatter_into(Array target, Array index, Array values, int dim, bint accumulate) except -1:
    cdef int code = target.layout.dtype_code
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


cdef Array nonzero_array(Array source):
    cdef Array mask = copy_as(source, BOOL)
    cdef Layout layout = mask.layout
    cdef Py_ssize_t shape[2]
    cdef Py_ssize_t counter[MAX_DIMS]
    cdef Py_ssize_t count = 0, i
    cdef int ndim = layout.ndim, dim
    for i in range(layout.size):
        count += mask.data[i] != 0
    shape[0], shape[1] = count, ndim
    cdef Array out = new_array(dense_layout(INT64, 2, shape))
    cdef int64_t* row = <int64_t*>out.data
    cdef int64_t* end = row + count * ndim
    for dim in range(ndim):
        counter[dim] = 0
    if not count or not ndim:
        return out
    cdef Py_ssize_t length = layout.shape[ndim - 1]
    cdef const char* lane = mask.data
    cdef int64_t* first
    while row < end:
        first, i = row, 0
        # A position that is not wanted is written and overwritten, since a branch would mispredict.
        while i < length and row < end:
            row[ndim - 1] = i
            row += ndim * (lane[i] != 0)
            i += 1
        while first < row:
            for dim in range(ndim - 1):
                first[dim] = counter[dim]
            first += ndim
        lane += length
        for dim in reversed(range(ndim - 1)):
            counter[dim] += 1
            if counter[dim] < layout.shape[dim]:
                break
            counter[dim] = 0
    return out
