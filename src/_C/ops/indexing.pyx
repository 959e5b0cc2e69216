"""Reading and writing elements: by masks and indices, by `tensor[key]`, and along a dimension."""

cimport cython
from cpython.number cimport PyIndex_Check, PyNumber_AsSsize_t
from cpython.slice cimport PySlice_GetIndicesEx
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from warnings import warn

import numpy as np

from pyautograd._C.dispatch.apply cimport apply2, apply_many
from pyautograd._C.dispatch.eager cimport dense_as, is_eager, is_readable, is_untransformed
from pyautograd._C.dispatch.inplace cimport claim_for_writing, overwrite
from pyautograd._C.dispatch.op cimport (
    CONSTANT, DYNAMIC, LINEAR, OTHERS, SCATTERS, SECOND, Op, OpNode,
)
from pyautograd._C.dispatch.operands cimport (
    as_operand, as_tensor_operand, from_right, number_tensor, operand_or_none, wrap_dim,
)
from pyautograd._C.dispatch.sum_cast cimport broadcast_to, cast, clone, zeros_for
from pyautograd._C.dispatch.view_map cimport (
    ALIAS, EXPAND, SELECT, SLICE, UNSQUEEZE, Axis, ViewMap, ViewName, add_axis, expand_to,
    insert_dims, keep_axes, pack_map, restride, restride_array, select_along, slice_along,
    start_map,
)
from pyautograd._C.graph.history cimport link_view
from pyautograd._C.graph.state cimport DRY_RUN, ThreadState, current
from pyautograd._C.graph.tensor cimport PLAIN_VIEW, WRAPPED, Tensor, new_tensor, tensor_in
from pyautograd._C.kernels.copy cimport copy_as, zero_array
from pyautograd._C.kernels.indexing cimport (
    gather_array, nonzero_array, put_into, scatter_into, selection_layout, take_array,
)
from pyautograd._C.kernels.iterate cimport LARGE, lane_dim
from pyautograd._C.kernels.reductions cimport reduced_layout
from pyautograd._C.memory.array cimport UNALIGNED, Array, bump_version, new_array
from pyautograd._C.memory.dtypes cimport (
    BOOL, FLOAT64, INT32, INT64, UINT8, dtype_of, is_complex, is_inexact,
)
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, broadcast_layout, broadcasts_to, dense_layout, dense_like, layout_on,
    same_shape,
)
from pyautograd._C.memory.ndarrays cimport is_ndarray, share_ndarray, to_ndarray
from pyautograd._C.ops.creation cimport fill_value
from pyautograd._C.ops.pointwise.core cimport choose
from pyautograd._C.ops.views cimport flattened, reshape_to

from pyautograd._C.dispatch.export import export
from pyautograd._C.kernels.indexing import BadIndexError
from pyautograd._C.memory.foreign import check_operand, exceeds_int64

cdef Tensor ZERO = number_tensor(0)


cdef tuple saved_indices(OpNode call, int first):
    return tuple([call.input(index) for index in range(first, call.edge_count)])


@cython.final
cdef class Take(Op):
    """Operands: the source and the indices. Params: (before, after)."""

    cdef object kernel_many(self, tuple arrays, object params):
        return take_array(arrays[0], arrays[1:], params[0], params[1])

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        before, after = call.params
        return put(
            zeros_for(call.input_layout(0)), grad, saved_indices(call, 1), before, after, True
        )

    cdef int add_vjp(self, OpNode call, Array grad, Array total) except -1:
        cdef list indices = [(<Tensor>saved).array for saved in saved_indices(call, 1)]
        cdef Array index
        indices = [copy_as(index, INT64) if index.flags & UNALIGNED else index for index in indices]
        return put_into(total, grad, tuple(indices), call.params[0], call.params[1], True)


@cython.final
cdef class Put(Op):
    """Operands: the target, the values and the indices. Params: (before, after, accumulate)."""

    cdef object kernel_many(self, tuple arrays, object params):
        cdef Array result = copy_as(arrays[0], (<Array>arrays[0]).layout.dtype_code)
        put_into(result, arrays[1], arrays[2:], params[0], params[1], params[2])
        return result

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        before, after, accumulate = call.params
        if accumulate and index == 0:
            return grad
        cdef tuple indices = saved_indices(call, 2)
        if index == 0:
            return put(grad, ZERO, indices, before, after, False)
        cdef Tensor taken = take(grad, indices, before, after)
        if accumulate:
            return taken
        # Of the values written to one position, only the last counts.
        cdef Layout layout = taken.array.layout
        tickets = zeros_for(dense_like(layout, INT64)) if layout.is_meta else new_tensor(
            share_ndarray(np.arange(layout.size).reshape(layout.sizes()), 0)
        )
        board = zeros_for(dense_like(grad.array.layout, INT64))
        winners = take(put(board, tickets, indices, before, after, False), indices, before, after)
        return choose(winners == tickets, taken, ZERO)


@cython.final
cdef class TruePositions(Op):
    cdef object kernel_many(self, tuple arrays, object params):
        return tuple([
            copy_as(share_ndarray(positions, 0), INT64)
            for positions in to_ndarray(arrays[0], False).nonzero()
        ])
cdef Op TAKE = Take().define("index", "IndexBackward0", LINEAR | SCATTERS)
cdef Op PUT = Put().define("index_put", "IndexPutBackward0", LINEAR)
cdef Op TRUE_POSITIONS = TruePositions().define("mask_positions", "", CONSTANT | DYNAMIC)
TAKE.saves[0] = SECOND | OTHERS
PUT.saves[0] = PUT.saves[1] = OTHERS


cdef tuple one_shape(tuple indices):
    """The indices broadcast together, so that a batch dimension lines up in all of them."""
    cdef Tensor index
    cdef Layout layout = (<Tensor>indices[0]).array.layout
    try:
        for index in indices[1:]:
            layout = broadcast_layout(INT64, layout, index.array.layout)
    except RuntimeError:
        shapes = ", ".join([index.array.layout.describe() for index in indices])
        raise IndexError(f"index tensors of shapes {shapes} do not broadcast together") from None
    return tuple([
        index if same_shape(index.array.layout, layout)
        else expand_to(index, layout.ndim, layout.shape)
        for index in indices
    ])


cdef Tensor take(Tensor source, tuple indices, int before, int after):
    if len(indices) > 1:
        indices = one_shape(indices)
    return apply_many(TAKE, (source, *indices), (before, after))


cdef Tensor put(
    Tensor target, Tensor values, tuple indices, int before, int after, bint accumulate
):
    indices = one_shape(indices)
    cdef Layout selection = selection_layout(
        target.array.layout, tuple([(<Tensor>index).array for index in indices]), before, after
    )
    if not broadcasts_to(values.array.layout, selection):
        raise RuntimeError(
            f"shape mismatch: values of shape {values.array.layout.describe()} cannot be "
            f"broadcast to the indexed elements, which have shape {selection.describe()}"
        )
    values = broadcast_to(values, selection)
    return apply_many(PUT, (target, values, *indices), (before, after, accumulate))


cdef tuple true_positions(Tensor mask):
    return apply_many(TRUE_POSITIONS, (mask,), None)


include "subscripts.pxi"
include "gather_scatter.pxi"


@cython.final
cdef class Nonzero(Op):
    cdef Array kernel(self, Array first, Array second, object params):
        return nonzero_array(first)


cdef Op NONZERO = Nonzero().define("nonzero", "", CONSTANT | DYNAMIC)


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


include "counting.pxi"
