"""Views that reorder, add, drop or cut dimensions."""

from libc.stdint cimport uint32_t

from pyautograd._C.dispatch.operands cimport as_size, read_sizes, wrap_dim
from pyautograd._C.dispatch.restride cimport (
    DIAGONAL, MATRIX_T, PERMUTE, SQUEEZE, UNFOLD, ViewMap, add_axis, expand_to, insert_dims,
    keep_axes, restride, select_along, slice_along, start_map, swap_dims,
)
from pyautograd._C.dispatch.writing cimport reshape_in_place
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout
from pyautograd._C.ops.reduction cimport dims_mask

from pyautograd._C.dispatch.export import export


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
    if (size is None) == (len(sizes) == 0):
        raise TypeError("expand() needs its sizes, once")
    cdef int ndim = read_sizes(sizes or size, shape)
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
