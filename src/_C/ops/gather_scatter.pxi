# Reading and writing along one dimension: `gather`, `scatter` and the operators built on them.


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
