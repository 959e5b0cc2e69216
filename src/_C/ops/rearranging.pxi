# Copies of one tensor with its elements repeated, flipped or rolled.


cdef Tensor repeated(Tensor input, int ndim, const Py_ssize_t* counts, bint adjacent):
    """Each dimension so many times: as a whole or, if `adjacent`, each position in turn."""
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef int dim, own
    cdef ViewMap view
    start_map(&view, input.array.layout)
    for dim in range(ndim):
        own = dim - ndim + view.source_ndim
        shape[dim] = view.shape[own] if own >= 0 else 1
        if not 0 <= <double>counts[dim] * max(shape[dim], 1) < 2.0 ** 60:
            raise RuntimeError(f"repeats {as_tuple(ndim, counts)} are negative or too large")
        shape[dim] *= counts[dim]
        if counts[dim] != 1 and not adjacent:
            add_axis(&view, counts[dim], -1, 0)
        if own >= 0:
            keep_axes(&view, own, own + 1)
        if counts[dim] != 1 and adjacent:
            add_axis(&view, counts[dim], -1, 0)
    cdef Tensor result = reshape_to(restride(EXPAND, input, &view), ndim, shape)
    return clone(result) if counter_of(result.array) == counter_of(input.array) else result


@export(function=False, method=True)
def repeat(Tensor input not None, *sizes, repeats=None):
    """Copies of the whole tensor, so many along each dimension."""
    cdef Py_ssize_t counts[MAX_DIMS]
    cdef int ndim = read_sizes(one_size(sizes, repeats), counts)
    if ndim < input.array.layout.ndim:
        raise RuntimeError(
            f"repeat needs a count for each dimension of shape {input.array.layout.describe()}, "
            f"but got {ndim}"
        )
    return repeated(input, ndim, counts, False)


@export(method=True)
def tile(Tensor input not None, *sizes, dims=None):
    """`repeat`, where the counts of leading dimensions may be left out."""
    cdef Py_ssize_t counts[2 * MAX_DIMS]
    cdef int given = read_sizes(one_size(sizes, dims), counts + MAX_DIMS), dim
    cdef int missing = max(input.array.layout.ndim - given, 0)
    for dim in range(missing):
        counts[MAX_DIMS - 1 - dim] = 1
    return repeated(input, given + missing, counts + MAX_DIMS - missing, False)


def repeat_each(Tensor input not None, dim, Py_ssize_t count):
    """Each slice along `dim`, `count` times in turn."""
    cdef Py_ssize_t counts[MAX_DIMS]
    cdef int ndim = input.array.layout.ndim, along = wrap_dim(dim, ndim), each
    for each in range(ndim):
        counts[each] = count if each == along else 1
    return repeated(input, ndim, counts, True)


@cython.final
cdef class Flip(Op):
    """Params: the mask of the reversed dimensions, as for a sum."""

    cdef Array kernel(self, Array first, Array second, object params):
        return flip_array(first, params)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return apply2(self, grad, None, call.params)


cdef Op FLIP = Flip().define("flip", "FlipBackward0", LINEAR)


@export(method=True)
def flip(Tensor input not None, *order, dims=None):
    """A copy with the given dimensions reversed."""
    if (dims is None) == (len(order) == 0):
        raise TypeError("flip() needs its dimensions, once")
    return apply2(FLIP, input, None, dims_mask(order or dims, input.array.layout.ndim))


@cython.final
cdef class Roll(Op):
    """Params: the dimension, as a negative number, and the shift."""

    cdef Array kernel(self, Array first, Array second, object params):
        cdef int along = lane_dim(first.layout, params[0])
        cdef Array out = new_array(dense_like(first.layout, first.layout.dtype_code))
        cdef Py_ssize_t size = first.layout.shape[along], shift = params[1] % max(size, 1)
        cdef Py_ssize_t lane, head, start
        if first.layout.contiguous and 0 < first.layout.size < LARGE:
            lane = size * out.layout.strides[along]
            head = shift * out.layout.strides[along]
            for start in range(out.layout.high // lane):
                memcpy(out.data + start * lane, first.data + (start + 1) * lane - head, head)
                memcpy(out.data + start * lane + head, first.data + start * lane, lane - head)
            return out
        copy_slices(out, 0, first, size - shift, along, shift)
        copy_slices(out, shift, first, 0, along, size - shift)
        return out

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return apply2(self, grad, None, (call.params[0], -call.params[1]))


cdef Op ROLL = Roll().define("roll", "RollBackward0", LINEAR)


@export(method=True)
def roll(Tensor input not None, shifts, dims=None):
    """Shift the elements round along `dims`, or without them in their flattened order."""
    cdef Layout layout = input.array.layout
    cdef Py_ssize_t steps[MAX_DIMS]
    cdef Py_ssize_t along[MAX_DIMS]
    cdef int count = read_sizes(shifts, steps), i
    cdef int given = 0 if dims is None else read_sizes(dims, along)
    if count != max(given, 1):
        raise RuntimeError(f"roll needs one shift for each dim, but got {shifts} and {dims}")
    if given == 0:
        input = apply2(ROLL, flattened(input), None, (-1, steps[0]))
        return input if layout.ndim == 1 else clone(reshape_to(input, layout.ndim, layout.shape))
    for i in range(count):
        input = apply2(ROLL, input, None, (from_right(layout, along[i]), steps[i]))
    return input


def cross_along(Tensor input not None, Tensor other not None, dim):
    """The cross product along `dim`, which has size 3 in both."""
    cdef tuple back = (from_right(input.array.layout, dim), -1)
    rolled = input * apply2(ROLL, other, None, back) - apply2(ROLL, input, None, back) * other
    return apply2(ROLL, rolled, None, back)
