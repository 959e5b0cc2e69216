# The gradient of a read `y[i]` or a write `y[i] = v`, at the cost of the part and not the whole.

cimport cython
from cpython.object cimport PyObject

from pyautograd._C.dispatch.apply cimport apply2, apply_many
from pyautograd._C.dispatch.as_strided cimport (
    stays_inside, window_array, window_op, window_write_op, window_written,
)
from pyautograd._C.dispatch.op cimport LINEAR, OTHERS, SCATTERS, VIEW, Op, OpNode, live_call
from pyautograd._C.dispatch.sum_cast cimport clone, zeros_for
from pyautograd._C.engine.evaluate cimport is_plain, validate_grad
from pyautograd._C.graph.node cimport Node, edge_at, number_at, output_layout
from pyautograd._C.graph.state cimport ThreadState
from pyautograd._C.graph.tensor cimport Tensor, is_private, new_tensor
from pyautograd._C.kernels.copy cimport copy_as, fill_zero
from pyautograd._C.memory.array cimport Array, counter_of
from pyautograd._C.memory.layout cimport Layout, same_type


cdef enum:
    WORTH_OWNING = 64  # elements; a smaller gradient may as well be copied for each change


cdef tuple skip_views(GraphTask task, int* target, int* number, Layout layout):
    """Move a read's edge past the views that it read through, as in `y.T[i]`, whose gradients would
    each be as large as the base's. Returns their operators and params, the base's first."""
    cdef Schedule schedule = task.schedule
    cdef tuple views = ()
    cdef OpNode view
    cdef Layout source
    cdef int above
    while isinstance(schedule.nodes[target[0]], OpNode) and layout.size >= WORTH_OWNING:
        view = <OpNode>schedule.nodes[target[0]]
        if not (
            view.op.traits & (VIEW | LINEAR) == VIEW | LINEAR and view.edge_count == 1
            and view.extras is None and type(view.layouts) is Layout
            and schedule.entries[target[0]].role == RUNS
        ):
            break
        above = schedule.targets[schedule.entries[target[0]].first_edge]
        source = view.input_layout(0)
        if above < 0 or source.dtype_code != layout.dtype_code or layout.may_overlap or (
            not same_type(source, output_layout(<Node>edge_at(view, 0), number_at(view, 0)))
            or source.may_overlap or view.op is window_op() and not stays_inside(view.params)
        ):
            break
        views = ((view.op, view.params), *views)
        target[0], number[0], layout = above, number_at(view, 0), source
    return views


cdef Array viewed(Array total, tuple views):
    """What the views show of `total`, or None if they cannot without a copy."""
    cdef Array part = total
    for op, params in views:
        part = (<Op>op).kernel(part, None, params)
    return part if counter_of(part) == counter_of(total) and not part.layout.may_overlap else None


cdef bint scatter(GraphTask task, OpNode node, Tensor grad, int target, Layout layout) except -1:
    """Add the gradient of a part straight into that of the whole, if that is safe."""
    cdef int number = number_at(node, 0)
    cdef tuple views = None
    if not same_type(node.input_layout(0), layout):
        return False
    if layout.size >= WORTH_OWNING:
        views = skip_views(task, &target, &number, layout)
        layout = output_layout(<Node>task.schedule.nodes[target], number)
    cdef PyObject** buffer = buffer_of(task, target, number)
    if buffer[0] == NULL:
        store(buffer, zeros_for(layout))
    elif not (is_plain(<Tensor>buffer[0]) and same_type((<Tensor>buffer[0]).array.layout, layout)):
        return False
    elif not is_private(buffer[0]):
        store(buffer, new_tensor(copy_as((<Tensor>buffer[0]).array, layout.dtype_code)))
    cdef Array total = (<Tensor>buffer[0]).array
    if views:
        total = viewed(total, views)
    if total is not None:
        node.op.add_vjp(node, grad.array, total)
    return total is not None


# Note [Owned gradients]
# A pass that records, or that runs under a transform, must use operators, and an ordinary one
# would make a whole new gradient for each read `y[i]` and each write `y[i] = v`. So the pass clones
# that gradient once, notes in `owned` that nothing else has the clone, and from then on gives it to
# operators that reuse the memory of their first operand. They are linear, so no node saves that
# operand, and its tangents are clones that are reused in the same way.

cdef inline Array reusable(Array array):
    """vmap repeats a gradient that has no batch, and the repeats must come apart."""
    return array if array.layout.contiguous else copy_as(array, array.layout.dtype_code)


@cython.final
cdef class AddPart(Op):
    """Operands: a total, the gradient of a part, any indices.

    Params: the read, its params, and the views of the total that it read through.
    """

    cdef object kernel_many(self, tuple arrays, object params):
        cdef Op read = params[0]
        cdef tuple tensors = tuple([new_tensor(array) for array in arrays])
        cdef Array total = reusable(arrays[0])
        call = live_call(read, params[1], tensors[:1] + tensors[2:], tensors[1:2])
        call.edge_count = len(arrays) - 1
        read.add_vjp(call, arrays[1], <Array?>viewed(total, params[2]))
        call.edge_count = 0
        return total

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        if index == 0:
            return grad
        for op, params in call.params[2]:
            grad = apply2(op, grad, None, params)
        return clone(apply_many(call.params[0], (grad, *inputs_from(call, 2)), call.params[1]))


@cython.final
cdef class ClearWindow(Op):
    """Zeros the elements in a window that lies within its operand."""

    cdef Array kernel(self, Array first, Array second, object params):
        first = reusable(first)
        fill_zero(window_array(first, params))
        return first

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return window_write_op().vjp(call, grad, 0)

    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite):
        if may_overwrite:
            self.kernel(grad.array, None, call.params)
            return grad
        return self.vjp(call, grad, 0)


cdef Op ADD_PART = AddPart().define("add_part", "AddPartBackward0", LINEAR)
cdef Op CLEAR_WINDOW = ClearWindow().define("clear_window", "ClearWindowBackward0", LINEAR)
ADD_PART.saves[1] = OTHERS


cdef inline list inputs_from(OpNode node, int first):
    return [node.input(index) for index in range(first, node.edge_count)]


cdef Tensor take_owned(GraphTask task, PyObject** buffer):
    cdef Tensor grad = take(buffer)
    return grad if task.owned.pop(buffer - task.buffers, None) is grad else clone(grad)


cdef int add_owned(GraphTask task, ThreadState state, PyObject** buffer, Tensor grad) except -1:
    add(state, buffer, grad)
    if buffer[0] == <PyObject*>grad:
        task.owned[buffer - task.buffers] = grad
    return 0


cdef bint evaluate_part(GraphTask task, ThreadState state, OpNode node, int index) except -1:
    """Run a read or a write of part of a large tensor at the cost of that part, or decline."""
    cdef int* targets = task.schedule.targets + task.schedule.entries[index].first_edge
    cdef PyObject** buffer = buffer_of(task, index, 0)
    cdef Op op = node.op
    cdef bint writes = op is window_write_op() or op is CLEAR_WINDOW
    if not (writes or op is ADD_PART or op.traits & SCATTERS) or targets[0] < 0:
        return False
    cdef Layout whole = output_layout(<Node>edge_at(node, 0), number_at(node, 0))
    cdef PyObject** total = buffer_of(task, targets[0], number_at(node, 0))
    cdef Tensor grad, part
    cdef tuple window = window_written(node) if writes else None
    cdef int target = targets[0], number = number_at(node, 0)
    if whole.size < WORTH_OWNING or not same_type(node.input_layout(0), whole):
        return False
    if task.owned is None:
        task.owned = {}
    if op.traits & SCATTERS:
        if (<Layout>node.layouts).size >= whole.size:
            return False
        views = skip_views(task, &target, &number, whole)
        whole = output_layout(<Node>task.schedule.nodes[target], number)
        total = buffer_of(task, target, number)
        if total[0] == NULL or not same_type((<Tensor>total[0]).array.layout, whole):
            return False
        grad = take_owned(task, total)
        if viewed(grad.array, views) is None:
            store(total, grad)
            return False
        task.owned.pop(buffer - task.buffers, None)
        grad = apply_many(
            ADD_PART, (grad, take(buffer), *inputs_from(node, 1)), (op, node.params, views)
        )
    elif writes and not stays_inside(window):
        return False
    else:
        grad = take_owned(task, buffer)
        if node.edge_count > 1 and targets[1] >= 0:
            if writes:
                part = clone(apply2(window_op(), grad, None, window))
            else:
                part = op.vjp(node, grad, 1)
            part = validate_grad(node, 1, part)
            add(state, buffer_of(task, targets[1], number_at(node, 1)), part)
            arrive(task.schedule, targets[1])
        if writes:
            grad = apply2(CLEAR_WINDOW, grad, None, window)
    add_owned(task, state, total, grad)
    arrive(task.schedule, targets[0])
    if not task.keep_graph:
        node.release()
    return True
