"""Views and copies that move, join or repeat elements, composed from the basic views."""

from libc.math cimport NAN
from libc.stdint cimport uint32_t

from pyautograd._C.dispatch.conform cimport clone
from pyautograd._C.dispatch.operands cimport as_tensor_operand, read_sizes, wrap_dim
from pyautograd._C.dispatch.restride cimport (
    EXPAND, PERMUTE, ViewMap, add_axis, expand_to, insert_dims, keep_axes, restride, start_map,
)
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.array cimport counter_of
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, as_tuple, broadcast_layout, check_ndim, dense_layout, same_shape,
)
from pyautograd._C.ops.creation cimport one_size
from pyautograd._C.ops.reshaping cimport reshape_to

from pyautograd._C.dispatch.export import export
from pyautograd._C.ops.joining import cat


@export(method=True)
def ravel(Tensor input not None):
    """The elements as a contiguous vector: a view if possible, or else a copy."""
    cdef Layout layout = input.array.layout
    return reshape_to(input if layout.contiguous else clone(input), 1, &layout.size)


@export(method=True)
def unflatten(Tensor input not None, dim, sizes):
    """A view with `dim` divided into `sizes`, one of which may be -1."""
    cdef Layout layout = input.array.layout
    cdef Py_ssize_t shape[2 * MAX_DIMS]
    cdef int along = wrap_dim(dim, layout.ndim), count = read_sizes(sizes, shape + along), each
    cdef int unknown = -1
    cdef double known = 1
    if layout.ndim == 0 or count == 0:
        raise RuntimeError("unflatten needs a tensor with dimensions, and at least one size")
    for each in range(along, along + count):
        if shape[each] == -1 and unknown < 0:
            unknown = each
        else:
            known *= shape[each] if shape[each] >= 0 else NAN
    if unknown >= 0 and known > 0:
        shape[unknown] = <Py_ssize_t>(layout.shape[along] / known)
        known *= shape[unknown]
    if known != layout.shape[along] or unknown >= 0 and shape[unknown] < 0:
        raise RuntimeError(
            f"unflatten: sizes {sizes} don't multiply up to {layout.shape[along]}, the size of "
            f"dimension {along}"
        )
    for each in range(layout.ndim):
        if each != along:
            shape[each if each < along else each + count - 1] = layout.shape[each]
    check_ndim(layout.ndim + count - 1)
    return reshape_to(input, layout.ndim + count - 1, shape)


@export(method=True, aliases=["moveaxis"])
def movedim(Tensor input not None, source, destination):
    """A view with the `source` dimensions moved to `destination`, and the rest in their order."""
    cdef Py_ssize_t sources[MAX_DIMS]
    cdef Py_ssize_t places[MAX_DIMS]
    cdef int order[MAX_DIMS]
    cdef int ndim = input.array.layout.ndim, count = read_sizes(source, sources), i, dim, place
    cdef uint32_t moved = 0, taken = 0
    if read_sizes(destination, places) != count:
        raise RuntimeError(f"movedim cannot move dimensions {source} to {destination}")
    for i in range(count):
        dim, place = wrap_dim(sources[i], ndim), wrap_dim(places[i], ndim)
        if moved >> dim & 1 or taken >> place & 1:
            raise RuntimeError(f"movedim got a repeated dim in {source} or {destination}")
        moved, taken, order[place] = moved | 1U << dim, taken | 1U << place, dim
    cdef ViewMap view
    start_map(&view, input.array.layout)
    dim = 0
    for place in range(ndim):
        if not taken >> place & 1:
            while moved >> dim & 1:
                dim += 1
            order[place], dim = dim, dim + 1
        keep_axes(&view, order[place], order[place] + 1)
    return restride(PERMUTE, input, &view)


cdef list tensors_in(object given, str user):
    if not isinstance(given, (list, tuple)):
        raise TypeError(f"{user} expected a list of tensors, but got {type(given).__name__}")
    return [as_tensor_operand(each, user) for each in given]


cdef inline bint is_one_list(tuple arguments) noexcept:
    return len(arguments) == 1 and isinstance(arguments[0], (list, tuple))


@export()
def broadcast_tensors(*tensors):
    """The tensors, expanded to their common shape."""
    cdef list parts = tensors_in(tensors, "broadcast_tensors")
    cdef Layout common = dense_layout(0, 0, NULL)
    cdef Tensor part
    for part in parts:
        common = broadcast_layout(0, common, part.array.layout)
    return tuple([
        part if same_shape(part.array.layout, common)
        else expand_to(part, common.ndim, common.shape)
        for part in parts
    ])


cdef Tensor padded(Tensor tensor, int least):
    """A vector becomes a row, and a matrix gains a last dimension."""
    cdef int ndim = tensor.array.layout.ndim
    if ndim < min(least, 2):
        tensor = insert_dims(tensor, 0, min(least, 2) - ndim, 1)
    return insert_dims(tensor, 2, 1, 1) if ndim < least == 3 else tensor


cdef object each_padded(tuple arguments, int least, str user):
    """A tensor for one tensor, and a tuple for a list or for several."""
    if len(arguments) == 1 and not is_one_list(arguments):
        return padded(as_tensor_operand(arguments[0], user), least)
    parts = tensors_in(arguments[0] if is_one_list(arguments) else arguments, user)
    return tuple([padded(part, least) for part in parts])


@export()
def atleast_1d(*tensors):
    """Each tensor with at least one dimension."""
    return each_padded(tensors, 1, "atleast_1d")


@export()
def atleast_2d(*tensors):
    """Each tensor with at least two dimensions. A vector becomes a row."""
    return each_padded(tensors, 2, "atleast_2d")


@export()
def atleast_3d(*tensors):
    """Each tensor with at least three dimensions. A matrix gains a last one."""
    return each_padded(tensors, 3, "atleast_3d")


cdef list to_join(object tensors, int least, str user):
    cdef list parts = [padded(part, least) for part in tensors_in(tensors, user)]
    if not parts:
        raise RuntimeError(f"{user} expects a non-empty list of tensors")
    return parts


@export()
def hstack(tensors):
    """Join side by side: vectors end to end, and others along the second dimension."""
    cdef list parts = to_join(tensors, 1, "hstack")
    return cat(parts, 1 if (<Tensor>parts[0]).array.layout.ndim > 1 else 0)


@export(aliases=["row_stack"])
def vstack(tensors):
    """Join along the first dimension, with vectors as rows."""
    return cat(to_join(tensors, 2, "vstack"), 0)


@export()
def dstack(tensors):
    """Join along the third dimension."""
    return cat(to_join(tensors, 3, "dstack"), 2)


@export()
def column_stack(tensors):
    """Join side by side, with vectors as columns."""
    cdef Tensor part
    return cat([
        part if part.array.layout.ndim > 1 else insert_dims(part, 1, 1, 1)
        for part in to_join(tensors, 1, "column_stack")
    ], 1)


@export()
def meshgrid(*tensors, indexing=None):
    """The coordinates of the grid that the vectors span. "xy" swaps the first two dimensions."""
    cdef list axes = to_join(tensors[0] if is_one_list(tensors) else tensors, 1, "meshgrid")
    cdef list grids = []
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef int count = len(axes), each, dim, code = (<Tensor>axes[0]).array.layout.code
    cdef bint swap = indexing == "xy" and count > 1
    cdef Layout layout
    cdef ViewMap view
    check_ndim(len(axes))
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f'meshgrid needs indexing "ij" or "xy", but got {indexing!r}')
    for each in range(count):
        layout = (<Tensor>axes[each]).array.layout
        if layout.ndim > 1 or layout.code != code:
            raise RuntimeError("meshgrid needs vectors or scalars of the same dtype")
        shape[each ^ (swap and each < 2)] = layout.size
    for each in range(count):
        start_map(&view, (<Tensor>axes[each]).array.layout)
        for dim in range(count):
            if dim == each ^ (swap and each < 2):
                keep_axes(&view, 0, 1)
            else:
                add_axis(&view, shape[dim], -1, 0)
        grids.append(restride(EXPAND, axes[each], &view))
    return tuple(grids)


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
