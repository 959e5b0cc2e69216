"""Finding values: the nonzero ones, and places in a sorted sequence."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcmp

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.conform cimport cast
from pyautograd._C.dispatch.op cimport CONSTANT, DYNAMIC, Op
from pyautograd._C.dispatch.operands cimport as_operand, pair_code
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport cast_array, copy_as
from pyautograd._C.kernels.iterate cimport Loop, LoopFunction
from pyautograd._C.kernels.lanes cimport lane_dim, run_lanes
from pyautograd._C.memory.array cimport Array, new_array
from pyautograd._C.memory.dtypes cimport BOOL, INT32, INT64
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, dense_layout, dense_like, same_shape
from pyautograd._C.ops.folding cimport flattened
from pyautograd._C.ops.ranking cimport comparable, kind_of, require_real
from pyautograd._C.ops.reshaping cimport reshape_to
from pyautograd._C.ops.selection cimport true_positions

from pyautograd._C.dispatch.export import export
from pyautograd._C.ops.folding import all_of


cdef extern from "pyautograd/_C/kernels/ranks.h":
    ctypedef struct Sequence:
        Py_ssize_t size, step
    const LoopFunction SEARCH_LOOPS[2][3]


@cython.final
cdef class Nonzero(Op):
    cdef Array run(self, Array first, Array second, object params):
        cdef Array mask = copy_as(first, BOOL)
        cdef Layout layout = mask.layout
        cdef Py_ssize_t shape[2]
        cdef Py_ssize_t position[MAX_DIMS]
        cdef Py_ssize_t count = 0, i
        cdef int ndim = layout.ndim, dim
        for i in range(layout.size):
            count += mask.data[i] != 0
        shape[0], shape[1] = count, ndim
        cdef Array out = new_array(dense_layout(INT64, 2, shape))
        cdef int64_t* row = <int64_t*>out.data
        cdef int64_t* end = row + count * ndim
        for dim in range(ndim):
            position[dim] = 0
        i = 0
        # A row that is not wanted is written and overwritten, since a branch would mispredict.
        while row < end:
            for dim in range(ndim):
                row[dim] = position[dim]
            row += ndim * (mask.data[i] != 0)
            i, dim = i + 1, ndim - 1
            position[dim] += 1
            while dim and position[dim] == layout.shape[dim]:
                position[dim], dim = 0, dim - 1
                position[dim] += 1
        return out


@cython.final
cdef class Search(Op):
    """Operands: sorted rows, and a row of values for each. Params: whether ties go right."""

    cdef Array run(self, Array first, Array second, object params):
        cdef Layout rows = first.layout, wanted = (<Array?>second).layout
        cdef int last = lane_dim(rows, -1)
        if wanted.ndim != rows.ndim or memcmp(rows.shape, wanted.shape, last * sizeof(Py_ssize_t)):
            raise RuntimeError(
                "searchsorted needs one sequence, or one for each row of values, but got shapes "
                f"{rows.describe()} and {wanted.describe()}"
            )
        first = comparable(first)
        second = cast_array(second, first.layout.code)
        cdef Array out = new_array(dense_like(wanted, INT64))
        cdef Sequence sequence = Sequence(rows.shape[last], first.layout.strides[last])
        cdef Loop loop = Loop(SEARCH_LOOPS[1 if params else 0][kind_of(first)], &sequence)
        run_lanes(loop, -1, (second, first, out))
        return out


cdef Op NONZERO = Nonzero().define("nonzero", "", CONSTANT | DYNAMIC)
cdef Op SEARCH = Search().define("searchsorted", "", CONSTANT)


@export(method=True)
def nonzero(Tensor input not None, *, bint as_tuple=False):
    """A row of indices for each nonzero element, or with `as_tuple` a vector for each dimension."""
    if as_tuple:
        return true_positions(input if input.array.layout.ndim else flattened(input))
    return apply2(NONZERO, input, None, None)


@export(method=True)
def argwhere(Tensor input not None):
    """A row of indices for each nonzero element."""
    return apply2(NONZERO, input, None, None)


@export(method=True, tensors=2)
def equal(Tensor input not None, Tensor other not None):
    """Whether two tensors have the same shape and the same elements."""
    return same_shape(input.array.layout, other.array.layout) and bool(all_of(input == other))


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
