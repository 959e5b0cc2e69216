# Flips, rolls, triangles and diagonals. The functions are inline, so that they need no module.

from libc.stdint cimport uint32_t
from libc.string cimport memset

from pyautograd._C.kernels.copy cimport cast_loop, copy_as, zero_array
from pyautograd._C.kernels.iterate cimport (
    ANY_ORDER, Walk, add_operand, add_strided, lane_dim, run_walk, start_walk,
)
from pyautograd._C.memory.array cimport Array, view_array
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, dense_layout, strided_layout


cdef inline Array flip_array(Array source, uint32_t mask):
    cdef Layout layout = source.layout
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef char* start = source.data
    cdef int dim
    for dim in range(layout.ndim):
        strides[dim] = layout.strides[dim]
        if mask >> (layout.ndim - 1 - dim) & 1 and layout.size:
            start, strides[dim] = start + (layout.shape[dim] - 1) * strides[dim], -strides[dim]
    layout = strided_layout(layout.dtype_code, layout.ndim, layout.shape, strides)
    return copy_as(view_array(source, start, layout), layout.dtype_code)


cdef inline void copy_slices(
    Array target, Py_ssize_t to, Array source, Py_ssize_t start, int dim, Py_ssize_t count
) except *:
    cdef Walk walk
    start_walk(&walk, source.layout)
    add_strided(&walk, source.data + start * source.layout.strides[dim], source.layout)
    add_strided(&walk, target.data + to * target.layout.strides[dim], target.layout)
    walk.shape[dim] = count
    run_walk(&walk, cast_loop(source.layout.dtype_code, source.layout.dtype_code), ANY_ORDER)


cdef inline Array triangle_array(Array source, Py_ssize_t diagonal, bint upper):
    cdef Layout layout = source.layout
    cdef int down = lane_dim(layout, -2)
    cdef Py_ssize_t rows = layout.shape[down], width = layout.shape[down + 1]
    cdef Py_ssize_t first_cut = min(max(diagonal, -rows), width) + (not upper)
    cdef Py_ssize_t itemsize = layout.itemsize, row, cut
    cdef Array out = copy_as(source, layout.dtype_code)
    for row in range(layout.size // max(width, 1)):
        cut = min(max(row % rows + first_cut, 0), width)
        if upper:
            memset(out.data + row * width * itemsize, 0, cut * itemsize)
        else:
            memset(out.data + (row * width + cut) * itemsize, 0, (width - cut) * itemsize)
    return out


cdef inline Array diag_embed_array(Array source, object offset):
    cdef Layout layout = source.layout
    cdef int last = lane_dim(layout, -1), dim
    cdef Py_ssize_t distance = min(abs(offset), 1LL << 61)
    cdef Py_ssize_t shape[MAX_DIMS + 1]
    for dim in range(last):
        shape[dim] = layout.shape[dim]
    shape[last] = shape[last + 1] = layout.shape[last] + distance
    cdef Array out = zero_array(dense_layout(layout.dtype_code, last + 2, shape))
    cdef Py_ssize_t* strides = out.layout.strides
    cdef Walk walk
    start_walk(&walk, layout)
    add_operand(&walk, source)
    for dim in range(last + 1):
        walk.strides[dim][1] = strides[dim] + (strides[last + 1] if dim == last else 0)
    walk.data[1] = out.data + distance * strides[last + 1 if offset > 0 else last]
    walk.count = 2
    run_walk(&walk, cast_loop(layout.dtype_code, layout.dtype_code), ANY_ORDER)
    return out
