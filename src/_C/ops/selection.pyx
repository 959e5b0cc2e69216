"""Choosing elements by masks and by tensors of indices."""

cimport cython

import numpy as np

from pyautograd._C.dispatch.apply cimport apply_many
from pyautograd._C.dispatch.conform cimport broadcast_to, cast, zeros_for
from pyautograd._C.dispatch.op cimport (
    BROADCASTS, CONSTANT, DYNAMIC, FIRST, LINEAR, OTHERS, SCATTERS, SECOND, Op, OpNode,
)
from pyautograd._C.dispatch.operands cimport (
    as_operand, as_tensor_operand, common_code, number_tensor, pair_code,
)
from pyautograd._C.dispatch.restride cimport expand_to
from pyautograd._C.graph.tensor cimport Tensor, new_tensor
from pyautograd._C.kernels.copy cimport cast_array, copy_as
from pyautograd._C.kernels.select cimport put_into, selection_layout, take_array, where_array
from pyautograd._C.memory.array cimport UNALIGNED, Array
from pyautograd._C.memory.dtypes cimport BOOL, INT64, UINT8, dtype_of, is_inexact
from pyautograd._C.memory.layout cimport (
    Layout, broadcast_layout, broadcasts_to, dense_like, same_shape,
)
from pyautograd._C.memory.ndarrays cimport share_ndarray, to_ndarray

from pyautograd._C.dispatch.export import export

cdef Tensor ZERO = number_tensor(0)


@cython.final
cdef class Where(Op):
    cdef object run_many(self, tuple arrays, object params):
        cdef Array condition, chosen, otherwise
        condition, chosen, otherwise = arrays
        return where_array(
            cast_array(condition, BOOL), chosen, otherwise, pair_code(chosen, otherwise)
        )

    cdef Tensor pull(self, OpNode call, Tensor grad, int index):
        if index == 1:
            return choose(call.input(0), grad, ZERO)
        return choose(call.input(0), ZERO, grad)

    cdef object push_all(self, OpNode call, tuple tangents):
        return choose(
            call.input(0), ZERO if tangents[1] is None else tangents[1],
            ZERO if tangents[2] is None else tangents[2],
        )

    cdef int promoted_code(self, tuple operands, int index) except -2:
        return common_code(operands[1:]) if index else -1


cdef tuple saved_indices(OpNode call, int first):
    return tuple([call.input(index) for index in range(first, call.edge_count)])


@cython.final
cdef class Take(Op):
    """Operands: the source and the indices. Params: (before, after)."""

    cdef object run_many(self, tuple arrays, object params):
        return take_array(arrays[0], arrays[1:], params[0], params[1])

    cdef Tensor pull(self, OpNode call, Tensor grad, int index):
        before, after = call.params
        return put(
            zeros_for(call.input_layout(0)), grad, saved_indices(call, 1), before, after, True
        )

    cdef int add_pulled(self, OpNode call, Array grad, Array total) except -1:
        cdef list indices = [(<Tensor>saved).array for saved in saved_indices(call, 1)]
        cdef Array index
        indices = [copy_as(index, INT64) if index.flags & UNALIGNED else index for index in indices]
        return put_into(total, grad, tuple(indices), call.params[0], call.params[1], True)


@cython.final
cdef class Put(Op):
    """Operands: the target, the values and the indices. Params: (before, after, accumulate)."""

    cdef object run_many(self, tuple arrays, object params):
        cdef Array result = copy_as(arrays[0], (<Array>arrays[0]).layout.code)
        put_into(result, arrays[1], arrays[2:], params[0], params[1], params[2])
        return result

    cdef Tensor pull(self, OpNode call, Tensor grad, int index):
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
        tickets = new_tensor(share_ndarray(np.arange(layout.size).reshape(layout.sizes()), 0))
        board = zeros_for(dense_like(grad.array.layout, INT64))
        winners = take(put(board, tickets, indices, before, after, False), indices, before, after)
        return choose(winners == tickets, taken, ZERO)


@cython.final
cdef class TruePositions(Op):
    cdef object run_many(self, tuple arrays, object params):
        return tuple([
            copy_as(share_ndarray(positions, 0), INT64)
            for positions in to_ndarray(arrays[0], False).nonzero()
        ])


cdef Op WHERE = Where().define("where", "WhereBackward0", BROADCASTS)
cdef Op TAKE = Take().define("index", "IndexBackward0", LINEAR | SCATTERS)
cdef Op PUT = Put().define("index_put", "IndexPutBackward0", LINEAR)
cdef Op TRUE_POSITIONS = TruePositions().define("mask_positions", "", CONSTANT | DYNAMIC)
WHERE.saves[1] = WHERE.saves[2] = FIRST
TAKE.saves[0] = SECOND | OTHERS
PUT.saves[0] = PUT.saves[1] = OTHERS


cdef Tensor choose(Tensor condition, Tensor chosen, Tensor otherwise):
    if is_inexact(condition.array.layout.code):  # or it would get an edge, and a gradient
        condition = cast(condition, BOOL)
    return apply_many(WHERE, (condition, chosen, otherwise), None)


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


def select(condition, chosen, otherwise):
    """`chosen` where `condition` holds, and `otherwise` elsewhere."""
    cdef Tensor mask = as_tensor_operand(condition, "where")
    if mask.array.layout.code != BOOL and mask.array.layout.code != UINT8:
        raise RuntimeError(
            f"where expected a boolean condition, but got {dtype_of(mask.array.layout.code)}"
        )
    return choose(mask, as_operand(chosen, "where"), as_operand(otherwise, "where"))


@export()
def where(condition, input=None, other=None):
    """`input` where `condition` holds and `other` elsewhere; alone, the indices where it holds."""
    if input is None and other is None:
        return as_tensor_operand(condition, "where").nonzero(as_tuple=True)
    return select(condition, input, other)


@export("where", function=False, method=True)
def where_method(input, condition, other):
    """This tensor where `condition` holds, and `other` elsewhere."""
    return select(condition, input, other)
