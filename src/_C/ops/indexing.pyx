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


cdef struct Plan:
    ViewMap view
    ViewName name
    int indexed[MAX_DIMS]  # the dimensions of the view that tensors index
    int count


cdef inline bint is_mask(Tensor index) noexcept:
    return index.array.layout.dtype_code == BOOL or index.array.layout.dtype_code == UINT8


cdef bint is_batched(Tensor tensor) noexcept:
    while tensor.inner is not None:
        if tensor.level.batches:
            return True
        tensor = tensor.inner
    return False


cdef object normalised(object item):
    """Any other index as an int, a bool or a tensor."""
    cdef Tensor index
    item = tensor_in(item)
    if isinstance(item, (bool, np.bool_)):
        return bool(item)
    if isinstance(item, Tensor) or is_ndarray(item):
        if is_ndarray(item) and item.dtype.kind == "u" and item.dtype.itemsize > 1:
            if exceeds_int64(item):
                raise IndexError("an index of 2**63 or more is out of bounds")
            item = item.astype(np.int64, casting="same_kind")
        index = operand_or_none(item)
    elif PyIndex_Check(item):
        return PyNumber_AsSsize_t(item, IndexError)
    elif isinstance(item, (list, tuple, range)):
        check_operand(item, takes_matrix=True)
        values = np.array(item)
        if values.dtype.kind not in "biuf":
            raise IndexError(f"a list index must hold integers or bools, but got {item!r}")
        if values.dtype.kind == "u":
            return normalised(values)
        index = new_tensor(share_ndarray(values if values.size else values.astype(np.int64), 0))
    else:
        raise IndexError(
            "only integers, slices, ..., None, and integer or bool tensors, arrays and lists are "
            f"valid indices, but got {type(item).__name__}"
        )
    if is_inexact(index.array.layout.dtype_code):
        raise IndexError(
            "tensors used as indices must be integer or bool tensors, but got "
            f"{dtype_of(index.array.layout.dtype_code)}"
        )
    if index.array.layout.dtype_code == UINT8:
        warn(
            "indexing with dtype uint8 is now deprecated: it is read as a mask, where NumPy reads "
            "positions. Use bool for a mask, or int64 for positions.", UserWarning,
        )
    if index.array.layout.ndim == 0 and not (is_batched(index) or index.array.layout.is_meta):
        return bool(index) if is_mask(index) else index.__index__()
    return index


cdef inline bint is_basic(object item) noexcept:
    return type(item) is int or type(item) is slice or item is None or item is Ellipsis


cdef inline int dims_used(object item) noexcept:
    if isinstance(item, Tensor):
        return (<Tensor>item).array.layout.ndim if is_mask(<Tensor>item) else 1
    return type(item) is int or type(item) is slice


cdef Py_ssize_t position(object item, Py_ssize_t size, int dim) except -1:
    cdef Py_ssize_t index = PyNumber_AsSsize_t(item, IndexError)
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of bounds for dimension {dim} with size {size}")
    return index + size if index < 0 else index


cdef inline int add_indexed(Plan* plan, Py_ssize_t size, int dim) except -1:
    add_axis(&plan.view, size, dim, dim >= 0)
    plan.indexed[plan.count] = plan.view.ndim - 1
    plan.count += 1
    return 0


cdef list make_plan(Plan* plan, Layout layout, object key):
    """Fill in the view, and return the tensor indices and masks, or None if there are none."""
    cdef tuple items = tuple(key) if isinstance(key, tuple) else (key,)
    cdef list advanced = None
    cdef int used = 0, dim = 0, skipped, each
    cdef Py_ssize_t start, stop, step, length
    cdef Layout mask
    for item in items:
        if not is_basic(item):
            items = tuple([item if is_basic(item) else normalised(item) for item in items])
            break
    for item in items:
        used += dims_used(item)
        if used > layout.ndim:
            raise IndexError(f"too many indices for a tensor of dimension {layout.ndim}")
    skipped = layout.ndim - used
    start_map(&plan.view, layout)
    plan.name, plan.count = ALIAS, 0
    for item in items:
        if dim + dims_used(item) > layout.ndim:
            raise IndexError("an index changed shape while it was being read")
        if type(item) is int:
            plan.view.start[dim], plan.name = position(item, layout.shape[dim], dim), SELECT
            dim += 1
        elif type(item) is slice:
            PySlice_GetIndicesEx(item, layout.shape[dim], &start, &stop, &step, &length)
            add_axis(&plan.view, length, dim, step if length > 1 else 1)
            plan.view.start[dim] = start if length else 0
            if length != layout.shape[dim] or step != 1 or len(items) == 1:
                plan.name = SLICE
            dim += 1
        elif item is None:
            add_axis(&plan.view, 1, -1, 0)
            plan.name = UNSQUEEZE if plan.name == ALIAS or plan.name == UNSQUEEZE else SLICE
        elif item is Ellipsis:
            keep_axes(&plan.view, dim, min(dim + skipped, layout.ndim))
            dim, skipped = min(dim + skipped, layout.ndim), 0
        else:
            if advanced is None:
                advanced = []
            if type(item) is bool:
                item = new_tensor(share_ndarray(np.array([item]), 0))
                add_indexed(plan, 1, -1)
                plan.name = SLICE
            elif not is_mask(<Tensor>item):
                add_indexed(plan, layout.shape[dim], dim)
                dim += 1
            else:
                mask = (<Tensor>item).array.layout
                for each in range(mask.ndim):
                    if mask.shape[each] != layout.shape[dim]:
                        raise IndexError(
                            f"the shape of the mask {mask.describe()} at index {each} does not "
                            f"match the indexed tensor {layout.describe()} at index {dim}"
                        )
                    add_indexed(plan, layout.shape[dim], dim)
                    dim += 1
                if mask.ndim == 0:
                    item = insert_dims(item, 0, 1, 1)
                    add_indexed(plan, 1, -1)
                    plan.name = SLICE
            advanced.append(item)
    keep_axes(&plan.view, dim, layout.ndim)
    if plan.count and plan.indexed[plan.count - 1] - plan.indexed[0] >= plan.count:
        gather_in_front(plan)
    return advanced


cdef void gather_in_front(Plan* plan) noexcept:
    """Indexed dimensions that are not neighbours go first, as in NumPy."""
    cdef Axis moved
    cdef int i, dim
    for i in range(plan.count):
        moved = plan.view.axes[plan.indexed[i]]
        for dim in range(plan.indexed[i], i, -1):
            plan.view.axes[dim] = plan.view.axes[dim - 1]
        plan.view.axes[i], plan.indexed[i] = moved, i
    plan.name = SLICE


cdef tuple positions_of(list advanced):
    cdef list indices = []
    cdef Tensor index
    for index in advanced:
        if is_mask(index):
            indices.extend(true_positions(index))
        else:
            indices.append(index)
    return tuple(indices)


cdef Tensor get_item(Tensor tensor, object key):
    cdef Layout layout = tensor.array.layout
    if type(key) is int and layout.ndim:
        return select_along(tensor, 0, position(key, layout.shape[0], 0))
    cdef Plan plan
    cdef list advanced = make_plan(&plan, layout, key)
    if advanced is None or plan.name != ALIAS:
        tensor = restride(plan.name, tensor, &plan.view)
    if advanced is None:
        return tensor
    cdef int before = plan.indexed[0]
    return take(tensor, positions_of(advanced), before, plan.view.ndim - before - plan.count)


cdef inline Tensor view_to_write(Tensor tensor, Plan* plan):
    """The view, without a history if it can be: overwriting it needs only that of its base."""
    cdef ThreadState state = current()
    if state.modes or tensor.flags & WRAPPED:
        return restride(plan.name, tensor, &plan.view)
    cdef Tensor view = new_tensor(restride_array(tensor.array, pack_map(&plan.view)))
    link_view(state, view, tensor, PLAIN_VIEW)
    return view


cdef inline Tensor without_leading_ones(Tensor values, int ndim):
    while values.array.layout.ndim > ndim and values.array.layout.shape[0] == 1:
        values = select_along(values, 0, 0)
    return values


cdef int set_item(Tensor tensor, object key, object value, bint accumulate) except -1:
    cdef Tensor values = as_operand(value, "item assignment"), index
    cdef Plan plan
    cdef list advanced = make_plan(&plan, tensor.array.layout, key)
    cdef int code = tensor.array.layout.dtype_code, ndim = 0
    if is_complex(values.array.layout.dtype_code) and not is_complex(code):
        raise RuntimeError(f"complex values cannot be written into a {dtype_of(code)} tensor")
    if advanced is None:
        values = without_leading_ones(values, plan.view.ndim)
        if accumulate:
            values = restride(plan.name, tensor, &plan.view) + values
        return overwrite(view_to_write(tensor, &plan), values, False)

    if plan.name != ALIAS:
        tensor = restride(plan.name, tensor, &plan.view)
    cdef int before = plan.indexed[0], after = plan.view.ndim - before - plan.count
    index = advanced[0]
    if len(advanced) == 1 and is_mask(index) and values.array.layout.ndim == 0 and not accumulate:
        # No shape depends on the mask this way, so it can be batched and traced.
        if tensor.array.layout.is_meta and not current().modes & DRY_RUN:
            index = index.to(tensor.device)
        if after:
            index = insert_dims(index, plan.count, after, 1)
        return overwrite(tensor, choose(index, cast(values, code), tensor), True)
    cdef tuple indices = positions_of(advanced)
    cdef unsigned int memory = 0
    for index in indices:
        ndim = max(ndim, index.array.layout.ndim)
        memory |= UNALIGNED if index.flags & WRAPPED else index.array.flags
    values = without_leading_ones(values, before + ndim + after)
    if memory & UNALIGNED or not claim_for_writing(tensor, values):
        return overwrite(tensor, put(tensor, values, indices, before, after, accumulate), True)
    put_into(
        tensor.array, values.array, tuple([index.array for index in indices]), before, after,
        accumulate,
    )
    bump_version(tensor.array)
    return 0


cdef tuple as_key(object indices):
    if not isinstance(indices, (tuple, list)):
        raise TypeError(f"index_put expected a tuple of tensors, but got {type(indices).__name__}")
    return tuple([slice(None) if index is None else index for index in indices])


@export(method=True)
def index_put_(Tensor input not None, indices, values, bint accumulate=False):
    """`input[indices] = values`, or `+=` with every repeat counted."""
    set_item(input, as_key(indices), values, accumulate)
    return input


@export(method=True)
def index_put(Tensor input not None, indices, values, bint accumulate=False):
    """A copy of `input` with `values` written, or added, at `indices`."""
    cdef Plan plan
    cdef list advanced = make_plan(&plan, input.array.layout, as_key(indices))
    cdef Tensor addend = as_operand(values, "index_put")
    if advanced is None or plan.name != ALIAS:
        input = clone(input)
        set_item(input, as_key(indices), addend, accumulate)
        return input
    cdef int before = plan.indexed[0], after = plan.view.ndim - before - plan.count
    return put(input, addend, positions_of(advanced), before, after, accumulate)


@cython.final
cdef class Gather(Op):
    """Operands: the source and the index. Params: the dimension, as a negative number."""

    cdef Array kernel(self, Array first, Array second, object params):
        return gather_array(first, <Array?>second, params)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        cdef Tensor zeros = zeros_for(call.input_layout(0))
        return apply_many(SCATTER_ADD, (zeros, call.input(1), grad), call.params)

    cdef int add_vjp(self, OpNode call, Array grad, Array total) except -1:
        return scatter_into(total, call.input(1).array, grad, call.params, True)


@cython.final
cdef class Scatter(Op):
    """Operands: the target, the index and the values. Params: the dimension, as for `Gather`."""

    cdef bint accumulate

    def __cinit__(self, bint accumulate):
        self.accumulate = accumulate

    cdef object kernel_many(self, tuple arrays, object params):
        cdef Array result = copy_as(arrays[0], (<Array>arrays[0]).layout.dtype_code)
        scatter_into(result, arrays[1], arrays[2], params, self.accumulate)
        return result

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        if self.accumulate and index == 0:
            return grad
        cdef Tensor places = call.input(1)
        cdef Layout layout = places.array.layout
        if index == 0:
            return apply_many(self, (grad, places, zeros_for(call.input_layout(2))), call.params)
        cdef Tensor taken = apply2(GATHER, grad, places, call.params)
        if self.accumulate or layout.shape[lane_dim(layout, call.params)] < 2:
            return taken
        # Of the values written to one position, only the last counts.
        cdef Tensor tickets = positions_along(places, call.params)
        board = zeros_for(dense_like(grad.array.layout, INT64))
        board = apply_many(self, (board, places, tickets), call.params)
        return choose(apply2(GATHER, board, places, call.params) == tickets, taken, ZERO)


cdef Op gather_op(str node_name):
    cdef Op op = Gather().define("gather", node_name, LINEAR | SCATTERS)
    op.saves[0] = SECOND
    return op


cdef Op GATHER = gather_op("GatherBackward0"), INDEX_SELECT = gather_op("IndexSelectBackward0")
cdef Op SCATTER = Scatter(False).define("scatter", "ScatterBackward0", LINEAR)
cdef Op SCATTER_ADD = Scatter(True).define("scatter_add", "ScatterAddBackward0", LINEAR)
SCATTER.saves[0] = SCATTER.saves[2] = SCATTER_ADD.saves[2] = SECOND


cdef Tensor spread_vector(Tensor vector, Layout model, int along):
    """A view with `vector` along one dimension, repeated to the other sizes of `model`."""
    cdef ViewMap view
    cdef int dim
    if model.ndim == 1:
        return vector
    start_map(&view, vector.array.layout)
    for dim in range(model.ndim):
        if dim == along:
            add_axis(&view, view.shape[0], 0, 1)
        else:
            add_axis(&view, model.shape[dim], -1, 0)
    return restride(EXPAND, vector, &view)


cdef Tensor positions_along(Tensor tensor, int dim):
    """Each element's own position along `dim`, which is negative."""
    cdef Layout layout = tensor.array.layout
    cdef int along = lane_dim(layout, dim)
    if layout.is_meta:
        return zeros_for(dense_like(layout, INT64))
    cdef Array positions = new_array(dense_layout(INT64, 1, &layout.shape[along]))
    cdef Py_ssize_t i
    for i in range(layout.shape[along]):
        (<int64_t*>positions.data)[i] = i
    return spread_vector(new_tensor(positions), layout, along)


cdef inline Tensor not_scalar(Tensor tensor):
    return tensor if tensor.array.layout.ndim else insert_dims(tensor, 0, 1, 1)


cdef inline Tensor shaped_like(Tensor result, Tensor model):
    """Undo `not_scalar`, without making a view."""
    return result if model.array.layout.ndim else clone(reshape_to(result, 0, NULL))


cdef Tensor checked_index(object index, int ndim, str user):
    cdef Tensor places = not_scalar(as_tensor_operand(index, user))
    cdef Layout layout = places.array.layout
    if layout.dtype_code != INT64 and layout.dtype_code != INT32 and layout.size:
        raise BadIndexError(
            f"{user} needs an int32 or int64 index, not {dtype_of(layout.dtype_code)}"
        )
    if layout.ndim != max(ndim, 1):
        raise BadIndexError(
            f"{user} needs an index of {max(ndim, 1)} dimensions, but got shape {layout.describe()}"
        )
    return cast(places, INT64) if is_inexact(layout.dtype_code) else places


cdef Tensor slice_index(Tensor input, int dim, object index, str user):
    """The index for `gather` or `scatter` that stands for whole slices along `dim`."""
    cdef Layout layout = input.array.layout
    cdef Tensor places = checked_index(index, 1, user)
    return spread_vector(places, layout, layout.ndim + dim) if layout.ndim else places


@export(method=True)
def gather(Tensor input not None, dim, index, *, bint sparse_grad=False):
    """For each element of `index`, the element of `input` at that position along `dim`."""
    cdef Layout layout = input.array.layout
    cdef int along = from_right(layout, dim)
    if sparse_grad:
        raise RuntimeError("gather cannot give a sparse gradient: every tensor is strided")
    index = as_tensor_operand(index, "gather")
    cdef Tensor places = checked_index(index, layout.ndim, "gather")
    return shaped_like(apply2(GATHER, not_scalar(input), places, along), index)


@export(method=True)
def index_select(Tensor input not None, dim, index):
    """The slices along `dim` at the positions in the vector `index`."""
    cdef int along = from_right(input.array.layout, dim)
    cdef Tensor places = slice_index(input, along, index, "index_select")
    return shaped_like(apply2(INDEX_SELECT, not_scalar(input), places, along), input)


cdef Tensor from_start(Tensor places, Py_ssize_t size):
    return choose(places < ZERO, places + size, places)


@export("take", method=True, tensors=2)
def take_flat(Tensor input not None, Tensor index not None):
    """The elements at these positions of the flattened tensor, in the shape of `index`."""
    cdef Layout layout = index.array.layout
    cdef Tensor places = checked_index(flattened(index), 1, "take")
    places = from_start(places, input.array.layout.size)
    cdef Tensor taken = apply2(GATHER, flattened(input), places, -1)
    return taken if layout.ndim == 1 else reshape_to(taken, layout.ndim, layout.shape)


cdef Tensor stretched(Tensor tensor, Layout other, int along):
    """`tensor`, broadcast against `other` in every dimension but one."""
    cdef Layout layout = tensor.array.layout
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef bint changes = False
    cdef int dim
    for dim in range(layout.ndim):
        shape[dim] = (layout if dim == along or other.shape[dim] == 1 else other).shape[dim]
        changes |= shape[dim] != layout.shape[dim]
    return expand_to(tensor, layout.ndim, shape) if changes else tensor


@export(method=True, tensors=2)
def take_along_dim(Tensor input not None, Tensor indices not None, dim=None):
    """`gather`, where the other dimensions broadcast. Without `dim`, both are flattened."""
    if dim is None:
        return take_flat(input, flattened(indices))
    cdef Tensor source = not_scalar(input)
    cdef Layout layout = source.array.layout
    cdef int along = wrap_dim(dim, layout.ndim)
    cdef Tensor places = checked_index(indices, layout.ndim, "take_along_dim")
    places = stretched(from_start(places, layout.shape[along]), layout, along)
    source = stretched(source, places.array.layout, along)
    return shaped_like(apply2(GATHER, source, places, along - layout.ndim), input)


cdef Tensor values_for(Tensor input, Tensor places, object src, str user):
    """A number, or the part of the tensor `src` that the index covers, in the index's shape."""
    cdef Layout wanted = places.array.layout
    cdef int code = input.array.layout.dtype_code, dim
    if not (isinstance(src, Tensor) or getattr(src, "ndim", 0)):
        fill = cast(fill_value(src, code), code)
        if input.array.layout.is_meta:
            fill = fill.to(input.device)
        return expand_to(fill, wanted.ndim, wanted.shape)
    cdef Tensor values = not_scalar(as_tensor_operand(src, user))
    cdef Layout given = values.array.layout
    if given.dtype_code != code:
        raise RuntimeError(
            f"{user} needs values of the tensor's dtype, {dtype_of(code)}, not "
            f"{dtype_of(given.dtype_code)}"
        )
    for dim in range(max(wanted.ndim, given.ndim)):
        if given.ndim != wanted.ndim or given.shape[dim] < wanted.shape[dim]:
            raise RuntimeError(
                f"{user} needs a value for each index, but got shape {given.describe()} for an "
                f"index of shape {wanted.describe()}"
            )
        if given.shape[dim] > wanted.shape[dim]:
            values = slice_along(values, dim, 0, wanted.shape[dim])
    return values


cdef Tensor scattered(Op op, Tensor input, int dim, Tensor places, Tensor values, bint in_place):
    if in_place and input.array.layout.ndim and not places.flags & WRAPPED and (
        not places.array.layout.is_meta and claim_for_writing(input, values)
    ):  # the cost is then that of the values, however large the tensor is
        gather_array(input.array, places.array, dim)  # refuses a bad index before any write
        scatter_into(input.array, places.array, values.array, dim, op is SCATTER_ADD)
        bump_version(input.array)
        return input
    values = shaped_like(apply_many(op, (not_scalar(input), places, values), dim), input)
    if in_place:
        overwrite(input, values, True)
    return input if in_place else values


cdef Tensor with_elements(Tensor input, dim, index, src, value, reduce, bint in_place):
    if (src is None) == (value is None):
        raise TypeError("scatter needs either src or value")
    cdef int along = from_right(input.array.layout, dim)
    cdef Tensor places = checked_index(index, input.array.layout.ndim, "scatter")
    cdef Tensor values = values_for(input, places, value if src is None else src, "scatter")
    if reduce is None or reduce == "add":
        return scattered(SCATTER_ADD if reduce else SCATTER, input, along, places, values, in_place)
    if reduce != "multiply":
        raise RuntimeError(f'scatter needs "add" or "multiply" as reduce, but got {reduce!r}')
    multiply = input.scatter_reduce_ if in_place else input.scatter_reduce
    return multiply(dim, places, values, "prod")


@export(method=True)
def scatter(Tensor input not None, dim, index, src=None, *, value=None, reduce=None):
    """`input`, with each element of `src`, or one `value`, at the position that `index` gives.

    Of the writes to one position the last wins, unless `reduce` is "add" or "multiply".
    """
    return with_elements(input, dim, index, src, value, reduce, False)


@export(function=False, method=True)
def scatter_(Tensor input not None, dim, index, src=None, *, value=None, reduce=None):
    """The in-place form of `scatter`."""
    return with_elements(input, dim, index, src, value, reduce, True)


@export(method=True)
def scatter_add(Tensor input not None, dim, index, src):
    """`input`, with each element of `src` added at the position along `dim` that `index` gives."""
    src = as_tensor_operand(src, "scatter_add")
    return with_elements(input, dim, index, src, None, "add", False)


@export(function=False, method=True)
def scatter_add_(Tensor input not None, dim, index, src):
    """The in-place form of `scatter_add`."""
    src = as_tensor_operand(src, "scatter_add_")
    return with_elements(input, dim, index, src, None, "add", True)


cdef Tensor with_slices(Op op, Tensor input, dim, index, source, alpha, bint in_place):
    cdef str user = "index_add" if op is SCATTER_ADD else "index_copy"
    cdef int along = from_right(input.array.layout, dim), code = input.array.layout.dtype_code
    cdef Tensor places = slice_index(input, along, index, user)
    cdef Tensor values = not_scalar(as_tensor_operand(source, user))
    if not same_shape(values.array.layout, places.array.layout):
        raise BadIndexError(
            f"{user} needs a source with a slice for each index, of shape "
            f"{places.array.layout.describe()}, but got {values.array.layout.describe()}"
        )
    values = values_for(input, places, values, user)
    if type(alpha) is not int or alpha != 1:
        values = values * cast(fill_value(alpha, code), code)
    return scattered(op, input, along, places, values, in_place)


@export(method=True)
def index_add(Tensor input not None, dim, index, source, *, alpha=1):
    """`input`, with `alpha` times each slice of `source` added to the slice that `index` names."""
    return with_slices(SCATTER_ADD, input, dim, index, source, alpha, False)


@export(function=False, method=True)
def index_add_(Tensor input not None, dim, index, source, *, alpha=1):
    """The in-place form of `index_add`."""
    return with_slices(SCATTER_ADD, input, dim, index, source, alpha, True)


@export(method=True)
def index_copy(Tensor input not None, dim, index, source):
    """`input`, with each slice of `source` in place of the slice that `index` names."""
    return with_slices(SCATTER, input, dim, index, source, 1, False)


@export(function=False, method=True)
def index_copy_(Tensor input not None, dim, index, source):
    """The in-place form of `index_copy`."""
    return with_slices(SCATTER, input, dim, index, source, 1, True)


@export(method=True, inplace=True)
def index_fill(Tensor input not None, dim, index, value):
    """`input`, with `value` throughout the slices that `index` names."""
    cdef Layout layout = input.array.layout
    cdef int along = wrap_dim(dim, layout.ndim), code = layout.dtype_code
    cdef Py_ssize_t size = layout.shape[along] if layout.ndim else 1
    cdef Tensor places = checked_index(index, 1, "index_fill")
    cdef Tensor named = zeros_for(layout_on(dense_layout(BOOL, 1, &size), layout.is_meta))
    named = put(named, number_tensor(True), (places,), 0, 0, False)
    named = spread_vector(named, layout, along) if layout.ndim else reshape_to(named, 0, NULL)
    return choose(named, cast(fill_value(value, code), code), input)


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
