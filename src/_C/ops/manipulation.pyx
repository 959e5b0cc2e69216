"""Joining, splitting, repeating, flipping and rolling tensors; triangles and diagonals."""

cimport cython
from cpython.slice cimport PySlice_GetIndicesEx
from libc.string cimport memcpy

from pyautograd._C.dispatch.apply cimport apply2, apply_many
from pyautograd._C.dispatch.op cimport JOINT, LINEAR, VIEW, Op, OpNode
from pyautograd._C.dispatch.operands cimport (
    as_size, as_tensor_operand, dims_mask, from_right, read_sizes, wrap_dim,
)
from pyautograd._C.dispatch.sum_cast cimport cast, clone, sum_over, zeros_for
from pyautograd._C.dispatch.view_map cimport (
    EXPAND, ViewMap, add_axis, expand_to, insert_dims, keep_axes, restride, select_along,
    slice_along, start_map,
)
from pyautograd._C.graph.node cimport output_layout
from pyautograd._C.graph.state cimport ThreadState, current
from pyautograd._C.graph.tensor cimport Tensor, new_tensor
from pyautograd._C.kernels.copy cimport copy_as, copy_into
from pyautograd._C.kernels.iterate cimport LARGE, lane_dim
from pyautograd._C.kernels.manipulation cimport (
    copy_slices, diag_embed_array, flip_array, triangle_array,
)
from pyautograd._C.memory.array cimport (
    INFERENCE, UNALIGNED, Array, counter_of, new_array, view_array,
)
from pyautograd._C.memory.dtypes cimport promote
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, as_tuple, broadcast_layout, check_ndim, dense_layout, dense_like, same_shape,
    strided_layout,
)
from pyautograd._C.ops.creation cimport one_size
from pyautograd._C.ops.views cimport flattened, reshape_to

from pyautograd._C.dispatch.export import export
from pyautograd._C.ops.views import diagonal as diagonal_of, movedim


cdef int require_ndim(Tensor input, int least, int most, str user) except -1:
    if not least <= input.array.layout.ndim <= most:
        wanted = f"at least {least}" if most == MAX_DIMS else f"{least} to {most}"
        raise RuntimeError(
            f"{user} needs {least if least == most else wanted} dimensions, but got shape "
            f"{input.array.layout.describe()}"
        )
    return 0


cdef int from_left(Layout layout, object negative_dim) except -1:
    cdef int dim = layout.ndim + <int>negative_dim
    if not 0 <= dim < layout.ndim:
        raise IndexError(f"dimension {negative_dim} is out of range for shape {layout.describe()}")
    return dim


cdef Layout resized(Layout layout, int dim, Py_ssize_t size):
    """`layout` with its strides, but `size` positions along `dim`; for -1, without `dim`."""
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef int ndim = 0, each
    for each in range(layout.ndim):
        if each != dim or size >= 0:
            shape[ndim] = size if each == dim else layout.shape[each]
            strides[ndim] = layout.strides[each]
            ndim += 1
    return strided_layout(layout.dtype_code, ndim, shape, strides)


cdef int copy_part(
    Array whole, Py_ssize_t offset, Layout slot, Array part, Py_ssize_t index
) except -1:
    if not same_shape(slot, part.layout):
        raise RuntimeError(
            f"Sizes of tensors must match to be joined: expected {slot.describe()}, but got "
            f"{part.layout.describe()} for tensor number {index} in the list"
        )
    return copy_into(view_array(whole, whole.data + offset, slot), part)


cdef enum:
    SMALL_PART = 256  # elements; a copy of so few costs less than a view


cdef inline bint is_small_part(Layout part, Layout whole) noexcept:
    return part.contiguous and 0 < part.size <= SMALL_PART and part.dtype_code == whole.dtype_code


cdef inline void copy_runs(Array whole, int dim, Py_ssize_t start, Array part, bint out) noexcept:
    """Copy a dense part into a dense whole, from position `start` of `dim`; or `out` of it."""
    cdef Py_ssize_t runs = 1, run
    cdef int each
    for each in range(dim):
        runs *= whole.layout.shape[each]
    cdef Py_ssize_t length = part.layout.high if runs == 1 else part.layout.high // runs
    cdef Py_ssize_t step = whole.layout.strides[dim] * whole.layout.shape[dim]
    cdef char* inside = whole.data + start * whole.layout.strides[dim]
    for run in range(runs):
        if out:
            memcpy(part.data + run * length, inside + run * step, length)
        else:
            memcpy(inside + run * step, part.data + run * length, length)


cdef bint agrees_but_along(Layout part, Layout whole, int dim) noexcept:
    cdef int each
    for each in range(whole.ndim):
        if each != dim and part.shape[each] != whole.shape[each]:
            return False
    return True


cdef Array dense_gradient(Tensor grad, Py_ssize_t parts):
    """The gradient of a join of small parts, from which theirs may be copied; or None."""
    cdef ThreadState state = current()
    cdef Layout layout = grad.array.layout
    if (
        state.modes or state.grad_enabled or grad.flags or layout.size > parts * SMALL_PART
        or grad.array.flags & (UNALIGNED | INFERENCE)
    ):
        return None
    return grad.array if layout.dense is None else copy_as(grad.array, layout.dtype_code)


cdef Tensor copy_of_part(Array whole, int dim, Py_ssize_t start, Layout layout):
    cdef Array part = new_array(dense_like(layout, whole.layout.dtype_code))
    if layout.size:
        copy_runs(whole, dim, start, part, True)
    return new_tensor(part)


@cython.final
cdef class Cat(Op):
    """Params: the dimension, as a negative number."""

    cdef object kernel_many(self, tuple arrays, object params):
        cdef Layout first = (<Array>arrays[0]).layout
        cdef int dim = from_left(first, params), each
        cdef Py_ssize_t shape[MAX_DIMS]
        cdef Py_ssize_t start = 0, index, size
        cdef Array part
        for each in range(first.ndim):
            shape[each] = 0 if each == dim else first.shape[each]
        for part in arrays:
            if part.layout.ndim != first.ndim:
                raise RuntimeError(
                    f"Tensors must have same number of dimensions: got {first.ndim} and "
                    f"{part.layout.ndim}"
                )
            shape[dim] = min(shape[dim] + part.layout.shape[dim], 1LL << 62)
        cdef Array whole = new_array(dense_layout(first.dtype_code, first.ndim, shape))
        for index, part in enumerate(arrays):
            size = part.layout.shape[dim]
            if is_small_part(part.layout, first) and agrees_but_along(part.layout, first, dim):
                copy_runs(whole, dim, start, part, False)
            else:
                slot = resized(whole.layout, dim, size)
                copy_part(whole, start * whole.layout.strides[dim], slot, part, index)
            start += size
        return whole

    cdef tuple vjp_all(self, OpNode call, tuple grads, bytes needed):
        cdef Tensor grad = grads[0]
        cdef int dim = from_left(grad.array.layout, call.params), index
        cdef Py_ssize_t start = 0, size
        cdef list pulled = []
        cdef Array whole = dense_gradient(grad, len(needed))
        cdef Layout part
        for index in range(len(needed)):
            part = call.input_layout(index)
            size = part.shape[dim]
            if not needed[index]:
                pulled.append(None)
            elif whole is not None and same_shape(whole.layout, <Layout>call.layouts):
                pulled.append(copy_of_part(whole, dim, start, part))
            else:
                pulled.append(slice_along(grad, dim, start, size))
            start += size
        return tuple(pulled)


@cython.final
cdef class Stack(Op):
    """Params: the new dimension, as a negative number."""

    cdef object kernel_many(self, tuple arrays, object params):
        cdef Layout first = (<Array>arrays[0]).layout
        cdef int dim = first.ndim + 1 + <int>params, each
        cdef Py_ssize_t shape[MAX_DIMS + 1]
        cdef Py_ssize_t index
        check_ndim(first.ndim + 1)
        for each in range(first.ndim + 1):
            shape[each] = len(arrays) if each == dim else first.shape[each - (each > dim >= 0)]
        cdef Array whole = new_array(dense_layout(first.dtype_code, first.ndim + 1, shape))
        cdef Layout slot = resized(whole.layout, from_left(whole.layout, params), -1)
        cdef Array part
        for index, part in enumerate(arrays):
            if is_small_part(part.layout, first) and same_shape(part.layout, first):
                copy_runs(whole, dim, index, part, False)
            else:
                copy_part(whole, index * whole.layout.strides[dim], slot, part, index)
        return whole

    cdef tuple vjp_all(self, OpNode call, tuple grads, bytes needed):
        cdef Tensor grad = grads[0]
        cdef int dim = from_left(grad.array.layout, call.params)
        cdef Array whole = dense_gradient(grad, len(needed))
        cdef Layout part = call.input_layout(0)
        cdef int index
        if whole is not None and same_shape(whole.layout, <Layout>call.layouts):
            return tuple([
                copy_of_part(whole, dim, index, part) if needed[index] else None
                for index in range(len(needed))
            ])
        return tuple([
            select_along(grad, dim, index) if needed[index] else None
            for index in range(len(needed))
        ])


cdef tuple filled(OpNode call, tuple grads):
    return tuple([
        zeros_for(output_layout(call, number)) if grad is None else grad
        for number, grad in enumerate(grads)
    ])


@cython.final
cdef class Split(Op):
    """Params: the dimension, as a negative number, and the sizes."""

    cdef object kernel_many(self, tuple arrays, object params):
        cdef Array whole = arrays[0]
        cdef int dim = from_left(whole.layout, params[0])
        cdef Py_ssize_t start = 0, size
        cdef list parts = []
        if min(params[1], default=0) < 0 or sum(params[1]) != whole.layout.shape[dim]:
            raise RuntimeError(
                f"split sizes {list(params[1])} must not be negative, and must sum to "
                f"{whole.layout.shape[dim]}, the size of dimension {dim}"
            )
        for size in params[1]:
            slot = resized(whole.layout, dim, size)
            parts.append(view_array(whole, whole.data + start * whole.layout.strides[dim], slot))
            start += size
        return tuple(parts)

    cdef tuple vjp_all(self, OpNode call, tuple grads, bytes needed):
        return (apply_many(CAT, filled(call, grads), call.params[0]),)


@cython.final
cdef class Unbind(Op):
    """Params: the dimension, as a negative number."""

    cdef object kernel_many(self, tuple arrays, object params):
        cdef Array whole = arrays[0]
        cdef int dim = from_left(whole.layout, params)
        cdef Layout slot = resized(whole.layout, dim, -1)
        cdef Py_ssize_t index
        cdef list parts = [None] * whole.layout.shape[dim]
        for index in range(len(parts)):
            parts[index] = view_array(whole, whole.data + index * whole.layout.strides[dim], slot)
        return tuple(parts)

    cdef tuple vjp_all(self, OpNode call, tuple grads, bytes needed):
        return (apply_many(STACK, filled(call, grads), call.params),)


cdef Op CAT = Cat().define("cat", "CatBackward0", LINEAR | JOINT)
cdef Op STACK = Stack().define("stack", "StackBackward0", LINEAR | JOINT)
cdef Op SPLIT = Split().define("split", "SplitBackward0", VIEW | LINEAR | JOINT)
cdef Op UNBIND = Unbind().define("unbind", "UnbindBackward0", VIEW | LINEAR | JOINT)


cdef tuple promoted(object tensors, str user):
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(f"{user} expected a list of tensors, but got {type(tensors).__name__}")
    cdef tuple parts = tuple([
        each if isinstance(each, Tensor) else as_tensor_operand(each, f"{user}, at position {i},")
        for i, each in enumerate(tensors)
    ])
    cdef Tensor part
    if not parts:
        raise (ValueError if user == "cat" else RuntimeError)(
            f"{user} expects a non-empty list of tensors"
        )
    cdef int code = (<Tensor>parts[0]).array.layout.dtype_code
    cdef bint mixed = False
    for part in parts:
        mixed |= part.array.layout.dtype_code != code
        code = promote(code, part.array.layout.dtype_code)
    return tuple([cast(part, code) for part in parts]) if mixed else parts


cdef inline bint is_placeholder(Tensor tensor) noexcept:
    return tensor.array.layout.ndim == 1 and tensor.array.layout.size == 0


@export(aliases=["concat", "concatenate"])
def cat(tensors, dim=0):
    """Join tensors along an existing dimension. One of shape (0,) fits anywhere."""
    cdef tuple parts = promoted(tensors, "cat")
    cdef Tensor part
    cdef int ndim = 0
    for part in parts:
        if part.array.layout.ndim == 0:
            raise RuntimeError("a zero-dimensional tensor cannot be concatenated; use stack")
        ndim = max(ndim, part.array.layout.ndim)
    if ndim > 1:
        parts = tuple([part for part in parts if not is_placeholder(part)])
    return apply_many(CAT, parts, wrap_dim(dim, ndim) - ndim)


@export()
def stack(tensors, dim=0):
    """Join tensors of one shape along a new dimension."""
    cdef tuple parts = promoted(tensors, "stack")
    cdef int ndim = (<Tensor>parts[0]).array.layout.ndim + 1
    return apply_many(STACK, parts, wrap_dim(dim, ndim) - ndim)


cdef int cut_dim(Layout layout, object dim, str user) except -1:
    if layout.ndim == 0:
        raise (IndexError if user == "unbind" else RuntimeError)(
            f"{user} expects at least a 1-dimensional tensor"
        )
    return wrap_dim(dim, layout.ndim)


@export(method=True)
def unbind(Tensor input not None, dim=0):
    """A view of each position along `dim`."""
    cdef Layout layout = input.array.layout
    return apply_many(UNBIND, (input,), cut_dim(layout, dim, "unbind") - layout.ndim)


@export(method=True)
def split(Tensor tensor not None, split_size_or_sections=None, dim=0, *, split_size=None):
    """Views of consecutive parts: of the given sizes, or of one size except perhaps the last."""
    cdef Layout layout = tensor.array.layout
    cdef int along = cut_dim(layout, dim, "split")
    cdef Py_ssize_t length = layout.shape[along], size
    if split_size is not None and split_size_or_sections is not None:
        raise TypeError("split() got its sizes twice")
    sizes = split_size_or_sections if split_size is None else split_size
    if isinstance(sizes, (list, tuple)):
        sizes = tuple([as_size(each) for each in sizes])
    else:
        size = as_size(sizes)
        if size < 0 or size == 0 < length:
            raise RuntimeError(f"split needs a positive size for a dimension of size {length}")
        sizes = (0,)
        if length:
            sizes = (size,) * (length // size) + (length % size,) * (length % size > 0)
    return apply_many(SPLIT, (tensor,), (along - layout.ndim, sizes))


@export(method=True)
def chunk(Tensor input not None, chunks, dim=0):
    """Views of at most `chunks` consecutive parts of one size, except perhaps the last."""
    cdef Layout layout = input.array.layout
    cdef Py_ssize_t length = layout.shape[cut_dim(layout, dim, "chunk")], count = as_size(chunks)
    if count < 1:
        raise RuntimeError(f"chunk expects `chunks` to be greater than 0, but got {count}")
    return split(input, (length - 1) // count + 1 if length else [0] * count, dim)


def split_at(Tensor input not None, dim, cuts):
    """Views of the slices between the `cuts`, which count as the ends of a slice do."""
    cdef int along = cut_dim(input.array.layout, dim, "tensor_split")
    cdef Py_ssize_t size = input.array.layout.shape[along], start, stop, step, length
    cdef list parts = []
    previous = 0
    for cut in (*cuts, size):
        PySlice_GetIndicesEx(slice(previous, cut), size, &start, &stop, &step, &length)
        parts.append(slice_along(input, along, start if length else 0, length))
        previous = cut
    return tuple(parts)


cdef Tensor with_borders(Tensor input, int dim, Py_ssize_t before, Py_ssize_t after, Tensor fill):
    cdef Layout layout = input.array.layout
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef list parts = [input]
    cdef int each
    for each in range(layout.ndim):
        shape[each] = layout.shape[each]
    if before > 0:
        shape[dim] = before
        parts.insert(0, expand_to(fill, layout.ndim, shape))
    if after > 0:
        shape[dim] = after
        parts.append(expand_to(fill, layout.ndim, shape))
    return apply_many(CAT, tuple(parts), dim - layout.ndim) if len(parts) > 1 else input


def bordered(Tensor input not None, dim, before, after, Tensor fill not None):
    """`input` between so many slices of the 0-d `fill`; itself, if neither count is positive."""
    cdef Layout layout = input.array.layout
    fill = cast(fill, layout.dtype_code)
    return with_borders(input, cut_dim(layout, dim, "pad"), as_size(before), as_size(after), fill)


def join_diagonally(blocks):
    """The matrix with these matrices along its diagonal."""
    cdef tuple parts = promoted(blocks, "block_diag")
    cdef Py_ssize_t before = 0, after = 0, columns
    cdef list strips = []
    cdef Tensor block, zero = parts[0].new_zeros(())
    for block in parts:
        require_ndim(block, 2, 2, "block_diag")
        after += block.array.layout.shape[1]
    for block in parts:
        columns = block.array.layout.shape[1]
        after -= columns
        strips.append(with_borders(block, 1, before, after, zero))
        before += columns
    return apply_many(CAT, tuple(strips), -2)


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
    cdef int count = len(axes), each, dim, code = (<Tensor>axes[0]).array.layout.dtype_code
    cdef bint swap = indexing == "xy" and count > 1
    cdef Layout layout
    cdef ViewMap view
    check_ndim(len(axes))
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f'meshgrid needs indexing "ij" or "xy", but got {indexing!r}')
    for each in range(count):
        layout = (<Tensor>axes[each]).array.layout
        if layout.ndim > 1 or layout.dtype_code != code:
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


include "rearranging.pxi"
include "diagonals.pxi"
