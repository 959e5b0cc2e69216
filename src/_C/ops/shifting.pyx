"""Copies with the elements reversed or shifted round."""

cimport cython
from libc.stdint cimport uint32_t

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.conform cimport clone
from pyautograd._C.dispatch.op cimport LINEAR, Op, OpNode
from pyautograd._C.dispatch.operands cimport read_sizes
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport cast_loop, copy_as
from pyautograd._C.kernels.iterate cimport ANY_ORDER, Walk, add_strided, run_walk, start_walk
from pyautograd._C.kernels.lanes cimport lane_dim
from pyautograd._C.memory.array cimport Array, new_array, view_array
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, dense_like, strided_layout
from pyautograd._C.ops.folding cimport flattened, from_right
from pyautograd._C.ops.reduction cimport dims_mask
from pyautograd._C.ops.reshaping cimport reshape_to

from pyautograd._C.dispatch.export import export


@cython.final
cdef class Flip(Op):
    """Params: the mask of the reversed dimensions, as for a sum."""

    cdef Array run(self, Array first, Array second, object params):
        cdef Layout layout = first.layout
        cdef uint32_t mask = params
        cdef Py_ssize_t strides[MAX_DIMS]
        cdef char* start = first.data
        cdef int dim
        for dim in range(layout.ndim):
            strides[dim] = layout.strides[dim]
            if mask >> (layout.ndim - 1 - dim) & 1 and layout.size:
                start, strides[dim] = start + (layout.shape[dim] - 1) * strides[dim], -strides[dim]
        layout = strided_layout(layout.code, layout.ndim, layout.shape, strides)
        return copy_as(view_array(first, start, layout), layout.code)

    cdef Tensor pull(self, OpNode call, Tensor grad, int index):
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

    cdef Array run(self, Array first, Array second, object params):
        cdef int along = lane_dim(first.layout, params[0])
        cdef Array out = new_array(dense_like(first.layout, first.layout.code))
        cdef Py_ssize_t size = first.layout.shape[along], shift = params[1] % max(size, 1)
        copy_slices(out, 0, first, size - shift, along, shift)
        copy_slices(out, shift, first, 0, along, size - shift)
        return out

    cdef Tensor pull(self, OpNode call, Tensor grad, int index):
        return apply2(self, grad, None, (call.params[0], -call.params[1]))


cdef void copy_slices(
    Array target, Py_ssize_t to, Array source, Py_ssize_t start, int dim, Py_ssize_t count
) noexcept:
    cdef Walk walk
    start_walk(&walk, source.layout)
    add_strided(&walk, source.data + start * source.layout.strides[dim], source.layout)
    add_strided(&walk, target.data + to * target.layout.strides[dim], target.layout)
    walk.shape[dim] = count
    run_walk(&walk, cast_loop(source.layout.code, source.layout.code), ANY_ORDER)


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
