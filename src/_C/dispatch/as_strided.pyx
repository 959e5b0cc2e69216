"""Views by address, as `as_strided` makes them, and writes through them. See Note [Windows].

With `base` a dense float64 tensor of shape (3, 4):

    view = base[1:, ::2]    frame (3, 4), strides (32, 8); view (2, 2), strides (32, 16); offset 32
    view.mul_(x)            base's history becomes WindowWrite(old base, new values of the view)
    base.sum().backward()   the values get Window(grad); the old base, grad with that window zeroed

The gradient need not be laid out as the frame. If it is not, `window_array` first copies it into
memory that is, so that the same addresses pick the same elements.
"""

cimport cython

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.op cimport LINEAR, SCATTERS, VIEW, Op, OpNode, new_op_node
from pyautograd._C.graph.history cimport announce, connect, set_view_deriver
from pyautograd._C.graph.node cimport Node
from pyautograd._C.graph.state cimport current
from pyautograd._C.graph.tensor cimport Tensor, new_tensor
from pyautograd._C.kernels.copy cimport copy_as, copy_into, fill_zero, number_array, zero_array
from pyautograd._C.kernels.elementwise cimport Elementwise, add_into
from pyautograd._C.kernels.iterate cimport ANY_ORDER
from pyautograd._C.memory.array cimport UNALIGNED, Array, meta_array, view_array, within_storage
from pyautograd._C.memory.dtypes cimport UINT8
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, broadcasts_to, check_ndim, dense_layout, dense_like, strided_layout,
)

cdef Elementwise DIVIDE = Elementwise("divide")


cdef tuple window_params(Array frame, Array view):
    return frame.layout, view.layout, view.data - frame.data


cdef int lead_of(Layout layout, Layout trailing) except -1:
    """The number of batch dimensions that `layout` has in front of the shape of `trailing`."""
    cdef int lead = layout.ndim - trailing.ndim, dim
    cdef bint fits = lead >= 0 and layout.dtype_code == trailing.dtype_code
    for dim in range(trailing.ndim if fits else 0):
        fits &= layout.shape[lead + dim] == trailing.shape[dim]
    if not fits:
        raise RuntimeError(f"a view needs a tensor of {trailing!r}, but got {layout!r}")
    return lead


cdef Array placed(Array memory, int lead, Layout trailing, Py_ssize_t offset):
    """`trailing` at `offset`, repeated along the first `lead` dimensions of `memory`."""
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef int dim
    if lead:
        check_ndim(lead + trailing.ndim)
        for dim in range(lead):
            shape[dim], strides[dim] = memory.layout.shape[dim], memory.layout.strides[dim]
        for dim in range(trailing.ndim):
            shape[lead + dim], strides[lead + dim] = trailing.shape[dim], trailing.strides[dim]
        trailing = strided_layout(trailing.dtype_code, lead + trailing.ndim, shape, strides)
    if not within_storage(memory, offset, trailing):
        return None
    cdef Array view = view_array(memory, memory.data + offset, trailing)
    for dim in range(trailing.ndim if trailing.size else 0):
        if trailing.shape[dim] > 1 and trailing.strides[dim] % trailing.itemsize:
            view.flags |= UNALIGNED
    return view


cdef inline Array zeros_beside(Layout model, Layout dense):
    return meta_array(dense) if model.is_meta else zero_array(dense)


cdef Array blank_frame(Layout batch, int lead, tuple params):
    """Zeros laid out as the frame, with room around them for the view."""
    cdef Layout frame = params[0], view = params[1]
    cdef Py_ssize_t offset = params[2]
    cdef Py_ssize_t shape[MAX_DIMS + 1]
    cdef int dim
    if lead == 0 and stays_inside(params):
        return zeros_beside(batch, dense_like(frame, frame.dtype_code))
    cdef Py_ssize_t low = min(frame.low, offset + view.low) & ~15
    for dim in range(lead):
        shape[dim] = batch.shape[dim]
    shape[lead] = (max(frame.high, offset + view.high) - low + 15) & ~15
    return placed(zeros_beside(batch, dense_layout(UINT8, lead + 1, shape)), lead, frame, -low)


cdef Array framed_copy(Array source, int lead, tuple params):
    cdef Array framed = blank_frame(source.layout, lead, params)
    if not source.layout.is_meta:
        copy_into(framed, source)
    return framed


cdef Array window_array(Array source, tuple params):
    """A view of `source` if that is laid out as the frame, and otherwise of a copy that is."""
    cdef Layout frame = params[0], layout = source.layout
    cdef int lead = lead_of(layout, frame), dim
    cdef Array view = None
    for dim in range(frame.ndim):
        if frame.shape[dim] > 1 and layout.strides[lead + dim] != frame.strides[dim]:
            break
    else:
        view = placed(source, lead, params[1], params[2])
    if view is None:
        view = placed(framed_copy(source, lead, params), lead, params[1], params[2])
    return view


cdef int add_window(Array framed, int lead, tuple params, Array addend) except -1:
    cdef Array part = placed(framed, lead, params[1], params[2])
    if part.flags & UNALIGNED:
        raise RuntimeError("gradients cannot pass through this view of unaligned memory; clone it")
    return add_into(part, addend, ANY_ORDER)


cdef Array unwindow_array(Array source, tuple params):
    cdef int lead = lead_of(source.layout, params[1])
    cdef Array framed = blank_frame(source.layout, lead, params), counts
    add_window(framed, lead, params, source)
    cdef Layout frame = params[0]
    if not frame.may_overlap:
        return framed
    # Elements that share an address share its gradient equally.
    counts = blank_frame(frame, 0, params)
    add_into(counts, number_array(1.0), ANY_ORDER)
    return DIVIDE.compute(frame.dtype_code, framed, counts)


@cython.final
cdef class Window(Op):
    cdef Array kernel(self, Array first, Array second, object params):
        return window_array(first, params)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return apply2(UNWINDOW, grad, None, call.params)

    cdef int add_vjp(self, OpNode call, Array grad, Array total) except -1:
        cdef tuple params = call.params
        if total.layout.contiguous and stays_inside(params):
            return add_window(total, lead_of(total.layout, params[0]), params, grad)
        return add_into(total, unwindow_array(grad, params), ANY_ORDER)


@cython.final
cdef class Unwindow(Op):
    """The transpose of a window."""

    cdef Array kernel(self, Array first, Array second, object params):
        return unwindow_array(first, params)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        cdef Array values = grad.array
        if (<Layout>call.params[0]).may_overlap:
            raise NotImplementedError(
                "a second derivative through as_strided is not implemented for a tensor whose "
                f"elements overlap, like this {values.layout!r}; clone it first"
            )
        return apply2(ISOLATED_WINDOW, grad, None, call.params)


@cython.final
cdef class IsolatedWindow(Op):
    """A window that sees zeros outside its frame, whatever memory lies there."""

    cdef Array kernel(self, Array first, Array second, object params):
        cdef int lead = lead_of(first.layout, params[0])
        return placed(framed_copy(first, lead, params), lead, params[1], params[2])

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return apply2(UNWINDOW, grad, None, call.params)


cdef tuple window_written(OpNode write):
    """The params of a write's node. If its operands are laid out as the frame and the view, it may
    keep only the offset, since a tuple for each write would set the cycle collector going."""
    if type(write.params) is tuple:
        return <tuple>write.params
    return write.input_layout(0), write.input_layout(1), write.params


@cython.final
cdef class WindowWrite(Op):
    """The first operand, with the second in place of the elements in the window.

    A fourth param lets it reuse the first operand's memory, which nothing else may reach.
    """

    cdef Array kernel(self, Array first, Array second, object params):
        cdef int lead = lead_of(first.layout, params[0])
        cdef Array framed = first
        if len(params) == 3 or not stays_inside(params):
            framed = framed_copy(first, lead, params)
        elif not first.layout.contiguous:
            framed = copy_as(first, first.layout.dtype_code)
        cdef Array part = placed(framed, lead, params[1], params[2])
        lead_of(second.layout, params[1])
        if not broadcasts_to(second.layout, part.layout):
            raise RuntimeError(f"cannot write {second.layout!r} into a view of {part.layout!r}")
        copy_into(part, second)
        return framed

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        cdef tuple params = window_written(call)[:3]
        if index == 1:
            return apply2(WINDOW, grad, None, params)
        return apply2(self, grad, new_tensor(blank_part(call.input_layout(0), params)), params)

    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite):
        cdef tuple params = window_written(call)
        cdef Array part
        if index == 1:
            part = window_array(grad.array, params)
            return new_tensor(copy_as(part, part.layout.dtype_code))
        if not (may_overwrite and stays_inside(params)):
            return self.vjp(call, grad, index)
        fill_zero(window_array(grad.array, params))
        return grad


cdef Array blank_part(Layout whole, tuple params):
    """Zeros in the shape of the window of a tensor like `whole`."""
    cdef Layout view = params[1]
    cdef int lead = lead_of(whole, params[0]), dim
    cdef Py_ssize_t shape[2 * MAX_DIMS]
    for dim in range(lead + view.ndim):
        shape[dim] = whole.shape[dim] if dim < lead else view.shape[dim - lead]
    return zeros_beside(whole, dense_layout(view.dtype_code, lead + view.ndim, shape))


cdef Op named_window(str name, str node_name):
    return Window().define(name, node_name, VIEW | LINEAR | SCATTERS)


cdef Op WINDOW = named_window("as_strided", "AsStridedBackward0")
cdef Op UNWINDOW = Unwindow().define("unwindow", "AsStridedBackwardBackward0", LINEAR)
cdef Op ISOLATED_WINDOW = IsolatedWindow().define("isolated_window", "AsStridedBackward0", LINEAR)
cdef Op WINDOW_WRITE = WindowWrite().define("window_write", "CopySlices", LINEAR)


cdef Op window_op():
    return WINDOW


cdef Op window_write_op():
    return WINDOW_WRITE


cdef Node derive_view(Tensor view):
    cdef Tensor base = view.base
    cdef OpNode node = new_op_node(
        WINDOW, window_params(base.array, view.array), view.array.layout
    )
    connect(node, base)
    node.first = base.array.layout
    announce(current(), node)
    return node


set_view_deriver(derive_view)
