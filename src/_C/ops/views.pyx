"""Views: the same elements in another shape, order or dtype, or a part of them."""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport uint32_t

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.as_strided cimport named_window, window_op
from pyautograd._C.dispatch.inplace cimport reshape_in_place
from pyautograd._C.dispatch.levels cimport is_differentiated
from pyautograd._C.dispatch.op cimport CONSTANT, LINEAR, VIEW, Op, OpNode
from pyautograd._C.dispatch.operands cimport as_size, dims_mask, read_sizes, wrap_dim
from pyautograd._C.dispatch.sum_cast cimport clone, detach as detach_tensor
from pyautograd._C.dispatch.view_map cimport (
    DIAGONAL, MATRIX_T, PERMUTE, SQUEEZE, UNFOLD, ViewMap, add_axis, expand_to, insert_dims,
    keep_axes, restride, select_along, slice_along, start_map, swap_dims,
)
from pyautograd._C.graph.history cimport base_of
from pyautograd._C.graph.tensor cimport PLAIN_VIEW, VIEW_KIND, Tensor
from pyautograd._C.kernels.copy cimport copy_into
from pyautograd._C.memory.array cimport (
    Array, meta_array, new_array, storage_of, view_array, within_storage,
)
from pyautograd._C.memory.dtypes cimport (
    FLOAT32, FLOAT64, category, code_of, complex_code, dtype as dtype_class, dtype_of, is_complex,
    is_inexact, real_code,
)
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, as_tuple, check_ndim, dense_layout, reshaped_layout, strided_layout,
)
from pyautograd._C.ops.creation cimport one_size

from pyautograd._C.dispatch.export import export
from pyautograd._C.memory.placement import check_placement


@cython.final
cdef class Reshape(Op):
    """Params: how many trailing dimensions it replaces, and a Layout with their new shape."""

    cdef Array kernel(self, Array first, Array second, object params):
        cdef Layout source = first.layout, wanted = <Layout?>params[1], layout
        cdef int lead = source.ndim - <int>params[0], dim
        cdef Py_ssize_t shape[MAX_DIMS]
        check_ndim(lead + wanted.ndim)
        for dim in range(lead + wanted.ndim if lead > 0 else 0):
            shape[dim] = source.shape[dim] if dim < lead else wanted.shape[dim - lead]
        if lead > 0:
            wanted = dense_layout(source.dtype_code, lead + wanted.ndim, shape)
        if lead < 0 or wanted.size != source.size:
            raise RuntimeError(
                f"shape {wanted.describe()} is invalid for input {source.describe()}"
            )
        layout = reshaped_layout(source, wanted.ndim, wanted.shape)
        if layout is not None:
            return view_array(first, first.data, layout)
        if source.is_meta:
            return meta_array(dense_layout(source.dtype_code, wanted.ndim, wanted.shape))
        cdef Array copy = new_array(dense_layout(source.dtype_code, wanted.ndim, wanted.shape))
        copy_into(view_array(copy, copy.data, source.dense), first)
        return copy

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return apply2(self, grad, None, (grad.array.layout.ndim, call.input_layout(0)))


@cython.final
cdef class ViewBytes(Op):
    """Params: the code of a dtype. If its size differs, the last dimension makes up for that."""

    cdef Array kernel(self, Array first, Array second, object params):
        cdef Layout source = first.layout
        cdef int itemsize = dtype_of(params).itemsize, last = source.ndim - 1, dim
        cdef Py_ssize_t shape[MAX_DIMS]
        cdef Py_ssize_t strides[MAX_DIMS]
        cdef size_t offsets = <size_t>first.data
        cdef bint fits = itemsize == source.itemsize
        for dim in range(source.ndim):
            shape[dim], strides[dim] = source.shape[dim], source.strides[dim]
        if not fits and last >= 0 and strides[last] == source.itemsize:
            fits = True
            offsets |= shape[last] * source.itemsize
            shape[last], strides[last] = shape[last] * source.itemsize // itemsize, itemsize
        for dim in range(source.ndim):
            offsets |= strides[dim]
        if offsets % itemsize or not fits:
            raise RuntimeError(
                f"this tensor's sizes and strides do not divide into {dtype_of(params)} elements"
            )
        return view_array(first, first.data, strided_layout(params, source.ndim, shape, strides))


cdef Op VIEW_BYTES = ViewBytes().define("view_dtype", "", VIEW | CONSTANT)
cdef Op RESHAPE = Reshape().define("reshape", "ViewBackward0", VIEW | LINEAR)
cdef Op AS_REAL = named_window("view_as_real", "ViewAsRealBackward0")
cdef Op AS_COMPLEX = named_window("view_as_complex", "ViewAsComplexBackward0")


cdef Tensor reshape_to(Tensor tensor, int ndim, const Py_ssize_t* shape):
    cdef Layout layout = tensor.array.layout
    return apply2(
        RESHAPE, tensor, None, (layout.ndim, dense_layout(layout.dtype_code, ndim, shape))
    )


cdef Tensor view_bytes(Tensor tensor, int code):
    cdef Layout layout = tensor.array.layout
    if code == layout.dtype_code:
        return reshape_to(tensor, layout.ndim, layout.shape)
    if layout.ndim == 0 and dtype_of(code).itemsize != layout.itemsize:
        raise RuntimeError("a 0-dim tensor can be viewed only as a dtype of the same size")
    if is_inexact(code) and is_differentiated(tensor):
        raise RuntimeError(
            "viewing bytes as another dtype would drop the gradient; use to() or view_as_real(), "
            "or detach() first"
        )
    return apply2(VIEW_BYTES, tensor, None, code)


cdef int read_shape(Layout source, object sizes, Py_ssize_t* shape) except -1:
    """Read a shape of the same size as `source`, working out a -1. Returns its length."""
    cdef int ndim = read_sizes(sizes, shape), unknown = -1, dim
    cdef double known = 1
    for dim in range(ndim):
        if shape[dim] >= 0:
            known *= shape[dim]
        elif shape[dim] == -1 and unknown < 0:
            unknown = dim
        else:
            known = -1
            break
    if unknown < 0 and known == source.size:
        return ndim
    if unknown >= 0 and 0 < known < 2.0 ** 62 and source.size % <Py_ssize_t>known == 0:
        shape[unknown] = source.size // <Py_ssize_t>known
        return ndim
    raise RuntimeError(
        f"shape '{list(as_tuple(ndim, shape))}' is invalid for input of size {source.size}"
    )


@export(method=True)
def reshape(Tensor input not None, *sizes, shape=None):
    """The elements in this shape: a view if strides allow, else a copy. One size may be -1."""
    cdef Py_ssize_t wanted[MAX_DIMS]
    cdef int ndim = read_shape(input.array.layout, one_size(sizes, shape), wanted)
    return reshape_to(input, ndim, wanted)


@export(function=False, method=True)
def view(Tensor input not None, *sizes, size=None, dtype=None):
    """A view in this shape, or an error if strides do not allow one. One size may be -1.

    Given a dtype instead, it is a view of the same bytes as that dtype.
    """
    if dtype is not None and (sizes or size is not None):
        raise TypeError("view() takes a shape or a dtype, but not both")
    if dtype is not None or len(sizes) == 1 and isinstance(sizes[0], dtype_class):
        return view_bytes(input, code_of(dtype or sizes[0], -1))
    cdef Py_ssize_t wanted[MAX_DIMS]
    cdef int ndim = read_shape(input.array.layout, one_size(sizes, size), wanted)
    if reshaped_layout(input.array.layout, ndim, wanted) is None:
        raise RuntimeError(
            "view size is not compatible with input tensor's size and stride; use reshape(), "
            "which copies when it must"
        )
    return reshape_to(input, ndim, wanted)


@export(function=False, method=True, tensors=2)
def view_as(Tensor input not None, Tensor other not None):
    """A view in the shape of `other`."""
    return view(input, other.array.layout.sizes())


@export(function=False, method=True, tensors=2)
def reshape_as(Tensor input not None, Tensor other not None):
    """The elements in the shape of `other`."""
    return reshape(input, other.array.layout.sizes())


@export(method=True)
def flatten(Tensor input not None, start_dim=0, end_dim=-1):
    """Join a run of dimensions into one."""
    cdef Layout layout = input.array.layout
    cdef int start = wrap_dim(start_dim, layout.ndim), end = wrap_dim(end_dim, layout.ndim), dim
    cdef Py_ssize_t shape[MAX_DIMS]
    if start > end:
        raise RuntimeError("flatten() has invalid args: start_dim cannot come after end_dim")
    if start == end and layout.ndim:
        return input
    shape[start] = 1
    for dim in range(layout.ndim):
        if start <= dim <= end:
            shape[start] *= layout.shape[dim]
        else:
            shape[dim if dim < start else dim - end + start] = layout.shape[dim]
    return reshape_to(input, max(layout.ndim, 1) - end + start, shape)


@export(function=False, method=True)
def contiguous(Tensor input not None, *, memory_format=None):
    """This tensor if its elements lie in order with no gaps, and otherwise such a copy."""
    if memory_format is not None:
        check_placement(memory_format=memory_format)
    return input if input.array.layout.contiguous else clone(input)


@export(method=True)
def detach(Tensor input not None):
    """The same memory and version counter, with no history and no tangent."""
    return detach_tensor(input)


@export(method=True)
def as_strided(Tensor input not None, size, stride, storage_offset=None):
    """A view with these sizes and strides, counted in elements of the underlying memory."""
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef int ndim = read_sizes(size, shape), dim
    if read_sizes(stride, strides) != ndim:
        raise RuntimeError("as_strided: mismatch in length of strides and shape")
    cdef Py_ssize_t start = 0 if storage_offset is None else as_size(storage_offset)
    cdef Array array = input.array
    cdef Layout frame = array.layout
    for dim in range(ndim):
        if not 0 <= strides[dim] < 1LL << 56:
            raise RuntimeError(f"as_strided: stride {strides[dim]} is negative or too large")
        strides[dim] *= frame.itemsize
    if not 0 <= start < 1LL << 56:
        raise RuntimeError(f"as_strided: storage_offset {start} is negative or too large")
    cdef Array storage = storage_of(array)
    cdef Py_ssize_t offset = 0
    if storage_offset is not None:
        offset = storage.data + storage.layout.low + start * frame.itemsize - array.data
    cdef Layout layout = strided_layout(frame.dtype_code, ndim, shape, strides)
    if not within_storage(array, offset, layout):
        raise RuntimeError(
            f"as_strided: sizes {layout.describe()} with these strides and offset are out of "
            "bounds for the tensor's storage"
        )
    cdef Tensor base = base_of(input)
    if base is not None and input.flags & VIEW_KIND == PLAIN_VIEW and not (
        frame.contiguous and 0 <= offset and offset + layout.high <= frame.high
    ):  # it may reach elements that only the base has
        offset += array.data - base.array.data
        input, frame = base, base.array.layout
    return apply2(window_op(), input, None, (frame, layout, offset))


@export(function=False, method=True)
def as_strided_(Tensor input not None, size, stride, storage_offset=None):
    """The in-place form of `as_strided`, for a tensor that is not being differentiated."""
    if is_differentiated(input):  # its other views could lose the elements that they stand for
        raise RuntimeError(
            "as_strided_ cannot change which elements a differentiated tensor has; use as_strided"
        )
    return reshape_in_place(input, as_strided(input, size, stride, storage_offset))


@export()
def view_as_real(input):
    """A complex tensor as a real one, with the two parts in a last dimension of size 2."""
    cdef Layout frame = (<Tensor?>input).array.layout
    cdef Py_ssize_t shape[MAX_DIMS + 1]
    cdef Py_ssize_t strides[MAX_DIMS + 1]
    cdef int dim
    if not is_complex(frame.dtype_code):
        raise RuntimeError(
            f"view_as_real needs a complex tensor, but got {dtype_of(frame.dtype_code)}"
        )
    for dim in range(frame.ndim):
        shape[dim], strides[dim] = frame.shape[dim], frame.strides[dim]
    shape[frame.ndim], strides[frame.ndim] = 2, frame.itemsize // 2
    check_ndim(frame.ndim + 1)
    layout = strided_layout(real_code(frame.dtype_code), frame.ndim + 1, shape, strides)
    return reinterpret(AS_REAL, input, layout)


@export()
def view_as_complex(input):
    """A real tensor with a last dimension of size 2 as a complex one."""
    cdef Layout frame = (<Tensor?>input).array.layout
    cdef int last = frame.ndim - 1, dim
    if frame.dtype_code != FLOAT32 and frame.dtype_code != FLOAT64:
        raise RuntimeError(
            f"view_as_complex needs float32 or float64, not {dtype_of(frame.dtype_code)}"
        )
    if last < 0 or frame.shape[last] != 2 or frame.strides[last] != frame.itemsize:
        raise RuntimeError("view_as_complex needs a last dimension of size 2 with stride 1")
    for dim in range(last):
        if frame.shape[dim] > 1 and frame.strides[dim] % (2 * frame.itemsize):
            raise RuntimeError("view_as_complex needs the other strides to be divisible by 2")
    layout = strided_layout(complex_code(frame.dtype_code), last, frame.shape, frame.strides)
    return reinterpret(AS_COMPLEX, input, layout)


cdef inline Tensor reinterpret(Op op, Tensor tensor, Layout layout):
    return apply2(op, tensor, None, (tensor.array.layout, layout, 0))


@export(tensors=1)
def real(Tensor input not None):
    """The real part, as a view."""
    return view_as_real(input)[..., 0] if is_complex(input.array.layout.dtype_code) else input


@export(tensors=1)
def imag(Tensor input not None):
    """The imaginary part of a complex tensor, as a view."""
    if not is_complex(input.array.layout.dtype_code):
        raise RuntimeError("imag is not implemented for tensors with non-complex dtypes")
    return view_as_real(input)[..., 1]


cdef Tensor flattened(Tensor tensor):
    cdef Layout layout = tensor.array.layout
    return tensor if layout.ndim == 1 else reshape_to(tensor, 1, &layout.size)


cdef int real_dim(Layout layout, object dim, str user) except -1:
    if layout.ndim == 0:
        raise IndexError(f"{user}() cannot be applied to a 0-dim tensor")
    return wrap_dim(dim, layout.ndim)


@export(method=True, aliases=["swapdims"])
def transpose(Tensor input not None, dim0, dim1):
    """A view with two dimensions exchanged."""
    cdef int ndim = input.array.layout.ndim
    return swap_dims(input, wrap_dim(dim0, ndim), wrap_dim(dim1, ndim))


@export(method=True)
def swapaxes(Tensor input not None, axis0, axis1):
    """`transpose`, with NumPy's name."""
    return transpose(input, axis0, axis1)


@export(method=True)
def t(Tensor input not None):
    """The transpose of a tensor of at most two dimensions."""
    cdef ViewMap view
    cdef int dim
    start_map(&view, input.array.layout)
    if view.source_ndim > 2:
        raise RuntimeError(f"t() expects at most 2 dimensions, but got {view.source_ndim}")
    for dim in reversed(range(view.source_ndim)):
        keep_axes(&view, dim, dim + 1)
    return restride(MATRIX_T, input, &view)


@export(method=True)
def permute(Tensor input not None, *order, dims=None):
    """A view with the dimensions in this order."""
    cdef Py_ssize_t wanted[MAX_DIMS]
    cdef int count = read_sizes(order if dims is None or order else dims, wanted), i, dim
    cdef uint32_t seen = 0
    cdef ViewMap view
    start_map(&view, input.array.layout)
    if count != view.source_ndim or order and dims is not None:
        raise RuntimeError(f"permute needs {view.source_ndim} dimensions, but got {count}")
    for i in range(count):
        dim = wrap_dim(wanted[i], count)
        if seen >> dim & 1:
            raise RuntimeError(f"permute: duplicate dims are not allowed, but {dim} is repeated")
        seen |= 1U << dim
        keep_axes(&view, dim, dim + 1)
    return restride(PERMUTE, input, &view)


@export(method=True)
def squeeze(Tensor input not None, *dims, dim=None):
    """A view without the given dimensions, by default all, if they have size one."""
    cdef Layout layout = input.array.layout
    if dims and dim is not None:
        raise TypeError("squeeze() got its dimensions twice")
    chosen = dims or dim
    cdef uint32_t mask = 0xFFFFFFFFU if chosen is None else dims_mask(chosen, layout.ndim)
    cdef ViewMap view
    cdef int each
    start_map(&view, layout)
    for each in range(layout.ndim):
        if layout.shape[each] != 1 or not mask >> (layout.ndim - 1 - each) & 1:
            keep_axes(&view, each, each + 1)
    return restride(SQUEEZE, input, &view)


@export(method=True)
def unsqueeze(Tensor input not None, dim):
    """A view with a new dimension of size one."""
    cdef int ndim = input.array.layout.ndim, position = wrap_dim(dim, ndim + 1)
    return insert_dims(input, min(position, input.array.layout.ndim), 1, 1)


@export(function=False, method=True)
def expand(Tensor input not None, *sizes, size=None):
    """A view that repeats dimensions of size one and adds leading ones. -1 keeps a size."""
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef int ndim = read_sizes(one_size(sizes, size), shape)
    return expand_to(input, ndim, shape)


@export(method=True)
def broadcast_to(Tensor input not None, *sizes, size=None):
    """Another name for `expand`."""
    return expand(input, *sizes, size=size)


@export(function=False, method=True, tensors=2)
def expand_as(Tensor input not None, Tensor other not None):
    """`expand` to the shape of `other`."""
    cdef Layout layout = other.array.layout
    return expand_to(input, layout.ndim, layout.shape)


@export(method=True)
def narrow(Tensor input not None, dim, start, length):
    """A view of `length` positions along `dim`."""
    cdef Layout layout = input.array.layout
    if layout.ndim == 0:
        raise RuntimeError("narrow() cannot be applied to a 0-dim tensor")
    cdef int along = wrap_dim(dim, layout.ndim)
    cdef Py_ssize_t first = as_size(start), size = layout.shape[along]
    if not -size <= first <= size:
        raise IndexError(
            f"start out of range (expected to be in [{-size}, {size}], but got {first})"
        )
    return slice_along(input, along, first + size if first < 0 else first, as_size(length))


@export(method=True)
def select(Tensor input not None, dim, index):
    """A view of one position along `dim`, without that dimension."""
    cdef Layout layout = input.array.layout
    cdef int along = real_dim(layout, dim, "select")
    cdef Py_ssize_t position = as_size(index), size = layout.shape[along]
    if not -size <= position < size:
        raise IndexError(f"index {position} is out of range for dimension {along} with size {size}")
    return select_along(input, along, position + size if position < 0 else position)


@export(method=True)
def diagonal(Tensor input not None, offset=0, dim1=0, dim2=1):
    """A view of a diagonal of two dimensions, as the last dimension."""
    cdef Layout layout = input.array.layout
    cdef int rows = wrap_dim(dim1, layout.ndim), columns = wrap_dim(dim2, layout.ndim), dim
    cdef Py_ssize_t shift = max(min(as_size(offset), 1LL << 62), -(1LL << 62))
    if rows == columns:
        raise RuntimeError(f"diagonal dimensions cannot be identical, but both are {rows}")
    cdef Py_ssize_t size = min(
        layout.shape[rows] - max(-shift, 0), layout.shape[columns] - max(shift, 0)
    )
    cdef ViewMap view
    start_map(&view, layout)
    if size > 0:
        view.start[rows], view.start[columns] = max(-shift, 0), max(shift, 0)
    for dim in range(layout.ndim):
        if dim != rows and dim != columns:
            keep_axes(&view, dim, dim + 1)
    add_axis(&view, max(size, 0), rows, 1)
    view.axes[view.ndim - 1].other = columns
    return restride(DIAGONAL, input, &view)


@export(function=False, method=True)
def unfold(Tensor input not None, dimension, size, step):
    """A view of windows of `size`, `step` apart, with their elements in a new last dimension."""
    cdef Layout layout = input.array.layout
    cdef int along = wrap_dim(dimension, layout.ndim)
    cdef Py_ssize_t width = as_size(size), stride = as_size(step)
    cdef Py_ssize_t length = layout.shape[along] if layout.ndim else 1
    if not 0 <= width <= length or stride < 1:
        raise RuntimeError(
            f"unfold needs a size from 0 to {length} and a positive step, but got {width} and "
            f"{stride}"
        )
    cdef ViewMap view
    start_map(&view, layout)
    keep_axes(&view, 0, layout.ndim)
    if layout.ndim:
        view.axes[along].size = (length - width) // stride + 1
        view.axes[along].step = min(stride, length)
    add_axis(&view, width, along if layout.ndim else -1, 1)
    return restride(UNFOLD, input, &view)


@export(function=False, method=True)
def t_(Tensor input not None):
    """The in-place form of `t`."""
    return reshape_in_place(input, t(input))


@export(function=False, method=True)
def swapaxes_(Tensor input not None, axis0, axis1):
    """The in-place form of `swapaxes`."""
    return transpose_(input, axis0, axis1)


@export(function=False, method=True, aliases=["swapdims_"])
def transpose_(Tensor input not None, dim0, dim1):
    """The in-place form of `transpose`."""
    return reshape_in_place(input, transpose(input, dim0, dim1))


@export(function=False, method=True)
def squeeze_(Tensor input not None, *dims, dim=None):
    """The in-place form of `squeeze`."""
    return reshape_in_place(input, squeeze(input, *dims, dim=dim))


@export(function=False, method=True)
def unsqueeze_(Tensor input not None, dim):
    """The in-place form of `unsqueeze`."""
    return reshape_in_place(input, unsqueeze(input, dim))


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


@export()
def is_tensor(obj):
    """Whether `obj` is a tensor."""
    return isinstance(obj, Tensor)


@export(tensors=1)
def is_floating_point(Tensor input not None):
    """Whether the dtype is a real floating one."""
    return category(input.array.layout.dtype_code) == 2


@export("is_complex", tensors=1)
def has_complex_dtype(Tensor input not None):
    """Whether the dtype is complex."""
    return category(input.array.layout.dtype_code) == 3


@export(tensors=1)
def numel(Tensor input not None):
    """The number of elements."""
    return input.numel()


@export(method=True, tensors=2)
def is_same_size(Tensor input not None, Tensor other not None):
    """Whether two tensors have one shape."""
    return input.shape == other.shape
