"""Views that pick elements by index arithmetic: slices, transposes, expansions and the like."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.op cimport LINEAR, SCATTERS, VIEW, Op, OpNode
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport zero_array
from pyautograd._C.kernels.elementwise cimport add_into
from pyautograd._C.kernels.iterate cimport ANY_ORDER
from pyautograd._C.kernels.reductions cimport sum_array
from pyautograd._C.memory.array cimport Array, view_array
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, as_tuple, check_ndim, dense_layout, same_shape, strided_layout,
)


cdef enum:
    FEW = 32


cdef struct Packed:  # a ViewMap as the params of an operator; these point into its bytes
    int source_ndim
    int ndim
    Py_ssize_t* shape
    Py_ssize_t* start
    Axis* axes


cdef bytes pack_map(ViewMap* view):
    cdef size_t row = view.source_ndim * sizeof(Py_ssize_t)
    cdef bytes packed = PyBytes_FromStringAndSize(
        NULL, 2 * sizeof(Py_ssize_t) + 2 * row + view.ndim * sizeof(Axis)
    )
    cdef Py_ssize_t* words = <Py_ssize_t*>PyBytes_AS_STRING(packed)
    words[0], words[1] = view.source_ndim, view.ndim
    memcpy(words + 2, view.shape, row)
    memcpy(words + 2 + view.source_ndim, view.start, row)
    memcpy(words + 2 + 2 * view.source_ndim, view.axes, view.ndim * sizeof(Axis))
    return packed


cdef inline Packed unpack(bytes packed) noexcept:
    cdef Py_ssize_t* words = <Py_ssize_t*>PyBytes_AS_STRING(packed)
    return Packed(
        words[0], words[1], words + 2, words + 2 + words[0], <Axis*>(words + 2 + 2 * words[0])
    )


def describe_map(bytes packed not None):
    """A view's params as (source shape, start, [(size, dim, step, other dim), ...])."""
    cdef Packed view = unpack(packed)
    axes = [as_tuple(4, <Py_ssize_t*>&view.axes[dim]) for dim in range(view.ndim)]
    return as_tuple(view.source_ndim, view.shape), as_tuple(view.source_ndim, view.start), axes


cdef int refuse_shape(Layout layout) except -1:
    raise RuntimeError(f"a view's source has changed shape, to {layout.describe()}")


cdef Array restride_array(Array source, bytes packed):
    cdef Packed view = unpack(packed)
    cdef Layout layout = source.layout
    cdef int lead = layout.ndim - view.source_ndim, dim
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef Py_ssize_t offset = 0, stride
    cdef Axis* axis
    if lead < 0:
        refuse_shape(layout)
    if lead:
        check_ndim(lead + view.ndim)
    for dim in range(lead):
        shape[dim], strides[dim] = layout.shape[dim], layout.strides[dim]
    for dim in range(view.source_ndim):
        if layout.shape[lead + dim] != view.shape[dim]:
            refuse_shape(layout)
        offset += view.start[dim] * layout.strides[lead + dim]
    for dim in reversed(range(view.ndim)):
        axis = &view.axes[dim]
        if axis.dim >= 0:
            stride = axis.step * layout.strides[lead + axis.dim]
        elif axis.size != 1:
            stride = 0
        elif dim == view.ndim - 1:
            stride = layout.itemsize
        else:  # any stride would do; this one keeps a dense tensor dense
            stride = strides[lead + dim + 1] * max(shape[lead + dim + 1], 1)
        if axis.other >= 0:
            stride += layout.strides[lead + axis.other]
        shape[lead + dim], strides[lead + dim] = axis.size, stride
    return view_array(
        source, source.data + offset,
        strided_layout(layout.dtype_code, lead + view.ndim, shape, strides)
    )


cdef int scatter_add(Array total, bytes packed, Array addend) except -1:
    cdef Array part = restride_array(total, packed)
    if not same_shape(part.layout, addend.layout):
        refuse_shape(addend.layout)
    cdef Layout layout = part.layout
    cdef uint32_t repeated = 0
    cdef int dim
    if layout.may_overlap and layout.size > FEW:  # sum the repeats first, which rounds less
        for dim in range(layout.ndim):
            repeated |= <uint32_t>(layout.strides[dim] == 0) << (layout.ndim - 1 - dim)
        if repeated:
            addend = sum_array(addend, repeated, 0, False)
            layout = strided_layout(
                layout.dtype_code, layout.ndim, addend.layout.shape, layout.strides
            )
            part = view_array(part, part.data, layout)
    return add_into(part, addend, ANY_ORDER)


cdef class Restride(Op):
    cdef Array kernel(self, Array first, Array second, object params):
        return restride_array(first, params)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return apply2(UNSTRIDE, grad, None, call.params)

    cdef int add_vjp(self, OpNode call, Array grad, Array total) except -1:
        return scatter_add(total, call.params, grad)


@cython.final
cdef class Unstride(Op):
    """The transpose of a view: zeros, with each element added where the view took it from."""

    cdef Array kernel(self, Array first, Array second, object params):
        cdef Packed view = unpack(params)
        cdef Py_ssize_t shape[MAX_DIMS]
        cdef int lead = first.layout.ndim - view.ndim, dim
        if lead < 0:
            refuse_shape(first.layout)
        check_ndim(lead + view.source_ndim)
        for dim in range(lead + view.source_ndim):
            shape[dim] = first.layout.shape[dim] if dim < lead else view.shape[dim - lead]
        cdef Array total = zero_array(
            dense_layout(first.layout.dtype_code, lead + view.source_ndim, shape)
        )
        scatter_add(total, params, first)
        return total

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return apply2(view_op(SLICE), grad, None, call.params)


@cython.final
cdef class Rearrange(Restride):
    """Moves whole dimensions, and adds or drops those of size one."""

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        cdef Packed view = unpack(call.params)
        cdef ViewMap inverse
        cdef int dim
        inverse.source_ndim, inverse.ndim = view.ndim, view.source_ndim
        for dim in range(view.source_ndim):
            inverse.axes[dim] = Axis(1, -1, 0, -1)
        for dim in range(view.ndim):
            inverse.shape[dim], inverse.start[dim] = view.axes[dim].size, 0
            if view.axes[dim].dim >= 0:
                inverse.axes[view.axes[dim].dim] = Axis(view.axes[dim].size, dim, 1, -1)
        return restride(PERMUTE, grad, &inverse)


cdef Op part(str name):
    return Restride().define(name, f"{name.title()}Backward0", VIEW | LINEAR | SCATTERS)


cdef Op rearrangement(str name):
    return Rearrange().define(name, f"{name.title()}Backward0", VIEW | LINEAR)


cdef Op UNSTRIDE = Unstride().define("unstride", "SliceBackwardBackward0", LINEAR)
cdef tuple VIEW_OPS = (
    *[part(name) for name in ("select", "slice", "diagonal", "unfold", "expand")],
    *[rearrangement(name) for name in "alias permute transpose t squeeze unsqueeze".split()],
)


cdef Op view_op(ViewName name):
    return <Op>VIEW_OPS[name]


cdef Tensor expand_to(Tensor tensor, int ndim, const Py_ssize_t* shape):
    cdef ViewMap view
    cdef int extra = ndim - tensor.array.layout.ndim, dim
    start_map(&view, tensor.array.layout)
    for dim in range(ndim if extra >= 0 else 0):
        if dim >= extra and (shape[dim] == view.shape[dim - extra] or shape[dim] == -1):
            keep_axes(&view, dim - extra, dim - extra + 1)
        elif shape[dim] >= 0 and (dim < extra or view.shape[dim - extra] == 1):
            add_axis(&view, shape[dim], -1, 0)
    if extra < 0 or view.ndim != ndim:
        raise RuntimeError(
            f"shape {tensor.array.layout.describe()} cannot be expanded to "
            f"{list(as_tuple(ndim, shape))}: each existing size must match or be 1"
        )
    return restride(EXPAND, tensor, &view)


cdef Tensor insert_dims(Tensor tensor, int position, int count, Py_ssize_t size):
    """Repeat `tensor` along `count` new dimensions of the given size."""
    cdef ViewMap view
    start_map(&view, tensor.array.layout)
    keep_axes(&view, 0, position)
    for _ in range(count):
        add_axis(&view, size, -1, 0)
    keep_axes(&view, position, view.source_ndim)
    return restride(UNSQUEEZE if size == 1 else EXPAND, tensor, &view)


cdef int start_part(
    ViewMap* view, Layout layout, int dim, Py_ssize_t start, Py_ssize_t size
) except -1:
    if not (0 <= dim < layout.ndim and 0 <= start and 0 <= size <= layout.shape[dim] - start):
        raise RuntimeError(
            f"start {start} and length {size} exceed dimension {dim} of shape {layout.describe()}"
        )
    start_map(view, layout)
    view.start[dim] = start
    return keep_axes(view, 0, dim)


cdef Tensor slice_along(Tensor tensor, int dim, Py_ssize_t start, Py_ssize_t size):
    cdef ViewMap view
    start_part(&view, tensor.array.layout, dim, start, size)
    add_axis(&view, size, dim, 1)
    keep_axes(&view, dim + 1, view.source_ndim)
    return restride(SLICE, tensor, &view)


cdef Tensor select_along(Tensor tensor, int dim, Py_ssize_t index):
    cdef ViewMap view
    start_part(&view, tensor.array.layout, dim, index, 1)
    keep_axes(&view, dim + 1, view.source_ndim)
    return restride(SELECT, tensor, &view)


cdef Tensor swap_dims(Tensor tensor, int first, int second):
    cdef ViewMap view
    start_map(&view, tensor.array.layout)
    keep_axes(&view, 0, view.source_ndim)
    if first != second:
        if min(first, second) < 0 or max(first, second) >= view.ndim:
            refuse_shape(tensor.array.layout)
        view.axes[first], view.axes[second] = view.axes[second], view.axes[first]
    return restride(TRANSPOSE, tensor, &view)
