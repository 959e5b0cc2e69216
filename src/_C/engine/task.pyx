"""A backward pass: its checked arguments, the gradients in flight, and running the ready nodes."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.list cimport PyList_GET_ITEM
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_CLEAR, Py_XDECREF
from cpython.tuple cimport PyTuple_GET_ITEM

from pyautograd._C.dispatch.apply cimport apply2, apply_many, unwrap_dead
from pyautograd._C.dispatch.as_strided cimport (
    window_array, window_op, window_write_op, window_written,
)
from pyautograd._C.dispatch.forward_ad cimport tangent_of
from pyautograd._C.dispatch.meta cimport check_device
from pyautograd._C.dispatch.op cimport (
    JOINT, LINEAR, OTHERS, SCATTERS, VIEW, Op, OpNode, live_call,
)
from pyautograd._C.dispatch.operands cimport as_tensor_operand, number_tensor
from pyautograd._C.dispatch.sum_cast cimport cast, clone, zeros_for
from pyautograd._C.engine.evaluate cimport (
    accumulate_leaf, call_node, is_plain, run_arrival_hooks, run_node, validate_grad,
)
from pyautograd._C.function.pynode cimport PyNode
from pyautograd._C.graph.history cimport AccumulateGrad, gradient_node, requires_grad
from pyautograd._C.graph.hooks cimport run_node_hooks
from pyautograd._C.graph.node cimport (
    Node, check_alive, edge_at, number_at, output_count, output_layout,
)
from pyautograd._C.graph.state cimport (
    DRY_RUN, INFERENCE_MODE, OBSERVED, ThreadState, current, restore_grad_modes, set_grad_modes,
)
from pyautograd._C.graph.tensor cimport Tensor, is_private, new_tensor
from pyautograd._C.kernels.copy cimport copy_as, copy_into, fill_zero
from pyautograd._C.kernels.elementwise cimport Elementwise, add_into
from pyautograd._C.kernels.iterate cimport ANY_ORDER, LARGE, Loop
from pyautograd._C.memory.array cimport Array, counter_of, new_array
from pyautograd._C.memory.dtypes cimport FLOAT32, FLOAT64, dtype_of, is_complex
from pyautograd._C.memory.layout cimport Layout, dense_like, same_shape, same_type
from pyautograd._C.memory.objects cimport prefetch_earlier

from pyautograd._C.graph.edge import GradientEdge

include "schedule.pxi"


cdef tuple given_edge(object edge, str role, Py_ssize_t position):
    if not isinstance(edge, GradientEdge):
        raise (RuntimeError if role == "inputs" else TypeError)(
            f"{role} must be tensors or GradientEdges, but element {position} is "
            f"{type(edge).__name__}"
        )
    if not isinstance(edge.node, Node):
        raise RuntimeError(f"GradientEdge {position} of the {role} has no node: {edge.node!r}")
    check_alive(edge.node)
    cdef int number = edge.output_nr
    if not 0 <= number < output_count(edge.node) or output_layout(edge.node, number) is None:
        raise RuntimeError(f"{(<Node>edge.node).label()} takes no gradient number {number}")
    return edge.node, number


cdef list input_edges(tuple inputs):
    """The edges whose gradients are asked for, as (node, number, tensor or None)."""
    cdef list edges = []
    cdef Tensor tensor
    for position, value in enumerate(inputs):
        if not isinstance(value, Tensor):
            edges.append((*given_edge(value, "inputs", position), None))
            continue
        tensor = <Tensor>value
        while not requires_grad(tensor):
            if tensor.inner is None or tensor.level.batches:
                raise RuntimeError(
                    f"One of the differentiated Tensors does not require grad: input {position}. "
                    "Call requires_grad_() on it before the forward computation."
                )
            tensor = tensor.inner
        edges.append((gradient_node(tensor), tensor.output_nr, tensor))
    return edges


cdef Tensor seed_for(Layout layout, object grad, Py_ssize_t position):
    cdef Array ones
    if grad is None:
        if layout.size != 1:
            raise RuntimeError(
                f"grad can be implicitly created only for scalar outputs, but output {position} "
                f"has shape {layout.describe()}; sum it, or pass its gradient"
            )
        if is_complex(layout.dtype_code):
            raise RuntimeError(
                "grad can be implicitly created only for real scalar outputs, but got "
                f"{dtype_of(layout.dtype_code)}"
            )
        if layout.is_meta:
            return zeros_for(layout)
        ones = new_array(dense_like(layout, layout.dtype_code))
        copy_into(ones, number_tensor(1).array)
        return new_tensor(ones)
    cdef Tensor seed = unwrap_dead(as_tensor_operand(grad, "a backward pass, as a gradient,"))
    if not same_shape(seed.array.layout, layout):
        raise RuntimeError(
            f"Mismatch in shape: grad_output[{position}] has a shape of "
            f"{seed.array.layout.describe()} and output[{position}] has a shape of "
            f"{layout.describe()}."
        )
    if is_complex(seed.array.layout.dtype_code) != is_complex(layout.dtype_code):
        raise RuntimeError(
            "For complex Tensors, both grad_output and output are required to have the same "
            f"dtype, but grad_output[{position}] is {dtype_of(seed.array.layout.dtype_code)} and "
            f"output[{position}] is {dtype_of(layout.dtype_code)}."
        )
    if seed.array.layout.is_meta != layout.is_meta:
        check_device(seed.array.layout, layout, f"grad_output[{position}] is")
    return cast(seed, layout.dtype_code)


cdef list differentiated_layers(ThreadState state, Tensor output, set levels, bint create_graph):
    """The layers of an output whose graphs are to run: those of the inputs' `levels`, or all."""
    cdef list layers = []
    cdef Tensor first = None
    cdef bint passed_derivative = False, live
    while output is not None and (output.level is None or not output.level.batches):
        live = output.level is None or output.level.active
        if requires_grad(output):
            first = output if first is None else first
            if live if levels is None else output.level in levels:
                if passed_derivative and levels is not None:
                    raise RuntimeError(
                        "inside a func transform, a gradient with respect to a tensor from outside "
                        "it cannot be differentiated by that transform; use func.grad"
                    )
                layers.append(output)
        if live and output.level is not None and (
            create_graph and requires_grad(output) or tangent_of(state, output) is not None
        ):
            passed_derivative = True
        output = output.inner
    return layers or ([] if first is None else [first])


cdef Tensor root_for(Tensor tensor):
    """A legacy sample, of any shape and dtype, starts backward from a scalar of the same node."""
    anchor = (<dict>tensor.attributes).get("_stochastic_anchor")
    if isinstance(anchor, Tensor) and tensor.node in (None, (<Tensor>anchor).node):
        return <Tensor>anchor
    return tensor


cdef list seeded_roots(
    ThreadState state, tuple outputs, tuple grads, list inputs, bint create_graph
):
    """The edges where the pass starts, as (node, number, gradient)."""
    cdef list roots = [], layers
    cdef set levels = None
    cdef Tensor tensor, seed
    cdef Py_ssize_t position
    if len(grads) != len(outputs):
        raise RuntimeError(f"got {len(outputs)} tensors and {len(grads)} gradients")
    for position, output in enumerate(outputs):
        if not isinstance(output, Tensor):
            node, number = given_edge(output, "outputs", position)
            roots.append(
                (node, number, seed_for(output_layout(node, number), grads[position], position))
            )
            continue
        tensor = <Tensor>output
        if tensor.attributes != NULL and grads[position] is None:
            tensor = root_for(tensor)
        if tensor.inner is None:
            layers = [tensor] if requires_grad(tensor) else []
        else:
            if inputs is not None and all([edge[2] is not None for edge in inputs]):
                levels = {(<Tensor>edge[2]).level for edge in inputs}
            layers = differentiated_layers(state, tensor, levels, create_graph)
        if not layers:
            raise RuntimeError(
                f"element {position} of tensors does not require grad and does not have a grad_fn"
                + ("" if tensor.inner is None else "; to differentiate inside vmap, use func.grad")
            )
        seed = seed_for(tensor.array.layout, grads[position], position)
        for tensor in layers:
            roots.append((gradient_node(tensor), tensor.output_nr, seed))
    return roots


cdef bint has_tracked_leaf(Schedule schedule) except -1:
    for node in schedule.nodes:
        if type(node) is AccumulateGrad and (<AccumulateGrad>node).variable is not None:
            if requires_grad((<AccumulateGrad>node).variable):
                return True
    return False


def survey(list tensors not None):
    """Of the graph behind these tensors: whether a leaf still requires grad, and its largest size.

    That size is the number of elements in the largest gradient that a node takes.
    """
    cdef Tensor tensor
    cdef Layout layout
    cdef Py_ssize_t largest = 0
    cdef int number
    cdef list roots = [(gradient_node(tensor),) for tensor in tensors if requires_grad(tensor)]
    cdef Schedule schedule = plan(roots, None, False, [])
    for node in schedule.nodes:
        for number in range(output_count(<Node>node)):
            layout = output_layout(<Node>node, number)
            if layout is not None:
                largest = max(largest, layout.size)
    return has_tracked_leaf(schedule), largest


cdef enum:
    # Elements of gradient per batch, where a node counts as NODE_WORK more: about a millisecond.
    BATCH_WORK = 1 << 18
    NODE_WORK = 256
    WORTH_OWNING = 64  # elements; a smaller gradient may as well be copied for each change

cdef long last_id = -1
cdef Elementwise ADD = Elementwise("add")
cdef tuple ALL_NEEDED = tuple([b"\x01" * count for count in range(8)])


@cython.final
cdef class GraphTask:
    """One backward pass. Enter it, then call `run_batch` until that returns False.

    `inputs`, unless None, limits the pass to what they need. With `accumulate`, gradients go to
    `.grad`; otherwise those of the inputs end up in `captured`.
    """

    def __cinit__(
        self, tuple outputs not None, tuple grads not None, tuple inputs, bint keep_graph,
        bint create_graph, bint accumulate,
    ):
        global last_id
        cdef ThreadState state = current()
        cdef list ends = None if inputs is None else input_edges(inputs), indices = []
        cdef list roots = seeded_roots(state, outputs, grads, ends, create_graph)
        cdef Py_ssize_t position
        self.keep_graph, self.create_graph, self.has_inputs = (
            keep_graph, create_graph, ends is not None
        )
        self.schedule = plan(roots, ends, accumulate, indices)
        self.buffers = <PyObject**>PyMem_Calloc(self.schedule.buffer_count + 1, sizeof(PyObject*))
        if self.buffers == NULL:
            raise MemoryError()
        self.buffer_count = self.schedule.buffer_count
        self.seeds = [(indices[i], root[1], root[2]) for i, root in enumerate(roots)]
        self.callbacks, self.captured, self.wanted = [], [], {}
        for position, (node, number, tensor) in enumerate(ends or ()):
            if not accumulate:
                self.captured.append(None)
                index = indices[len(roots) + position]
                self.wanted.setdefault(index, []).append((number, position))
            elif tensor is not None and type(node) is not AccumulateGrad:
                tensor.retain_grad()
        last_id += 1
        self.id, self.outer = last_id, state.task
        self.depth = 0 if self.outer is None else self.outer.depth + 1

    def __dealloc__(self):
        drop_buffers(self)

    def __enter__(self):
        cdef ThreadState state = current()
        if self.state is not None or self.seeds is None or state.task is not self.outer:
            raise RuntimeError("a backward pass can run only once, where it was started")
        self.state, self.outer_node, state.task, state.node = state, state.node, self, None
        self.outer_switches = set_grad_modes(state, self.create_graph, state.forward_enabled)
        self.outer_inference = state.modes & INFERENCE_MODE
        state.modes &= ~INFERENCE_MODE
        self.outer_target, state.inplace_target = state.inplace_target, NULL
        return self

    def __exit__(self, kind, error, traceback):
        cdef ThreadState state = self.state
        if state is not current() or self.running:
            raise RuntimeError("this backward pass is not between batches in this thread")
        restore_grad_modes(state, self.outer_switches)
        state.modes = state.modes & ~INFERENCE_MODE | INFERENCE_MODE * (self.outer_inference != 0)
        state.task, state.node, state.inplace_target = (
            self.outer, self.outer_node, self.outer_target
        )
        self.state = self.outer_node = self.outer = self.seeds = self.indices = self.owned = None
        drop_buffers(self)
        self.schedule = None

    def run_batch(self):
        """Evaluate ready nodes for about a millisecond. Returns whether any are left."""
        cdef ThreadState state = current()
        cdef Schedule schedule = self.schedule
        cdef Py_ssize_t work = 0
        if state is not self.state or self.running or schedule is None:
            raise RuntimeError("this backward pass is not between batches in this thread")
        check_not_cancelled(self)
        self.running = True
        try:
            if self.seeds is not None:
                plant_seeds(self, state)
            while schedule.ready_count and work < BATCH_WORK:
                work += evaluate(self, state, schedule.pop()) + NODE_WORK
        finally:
            self.running = False
            state.node = None
        return schedule.ready_count > 0

    def will_execute(self, Node node not None):
        """Whether this pass runs `node` or takes its gradients."""
        if self.schedule is None:
            raise RuntimeError("this backward pass has ended")
        if self.indices is None:
            self.indices = {id(each): index for index, each in enumerate(self.schedule.nodes)}
        return id(node) in self.indices and self.schedule.entries[self.indices[id(node)]].role != 0

    def reaches_tracked_leaf(self):
        """Whether the graph has a leaf that still requires grad, no shallower than the inputs."""
        if self.schedule is None:
            raise RuntimeError("this backward pass has ended")
        return has_tracked_leaf(self.schedule)

    def nodes(self):
        """The nodes that this pass runs or takes gradients from, in no particular order."""
        if self.schedule is None:
            raise RuntimeError("this backward pass has ended")
        return [(<Node>node).exposed() for node in self.schedule.nodes if self.will_execute(node)]


cdef void drop_buffers(GraphTask task) noexcept:
    cdef PyObject** buffers = task.buffers
    cdef Py_ssize_t i
    task.buffers = NULL
    if buffers != NULL:
        for i in range(task.buffer_count):
            Py_XDECREF(buffers[i])
        PyMem_Free(buffers)


cdef int check_not_cancelled(GraphTask task) except -1:
    """Stop a nested pass when Ctrl-C has reached the thread that waits for it."""
    while task is not None:
        if task.cancelled:
            raise KeyboardInterrupt
        task = task.outer
    return 0


cdef int plant_seeds(GraphTask task, ThreadState state) except -1:
    cdef list seeds = task.seeds
    cdef int index, number
    task.seeds = None
    while seeds:
        index, number, grad = seeds.pop(0)
        if task.schedule.entries[index].role:
            add(state, buffer_of(task, index, number), grad)
    return 0


cdef inline int add_to_private(Array total, Array addend) except -1:
    cdef int code = total.layout.dtype_code
    cdef Py_ssize_t size = total.layout.size
    cdef char* data[3]
    cdef Py_ssize_t steps[3]
    if addend.layout is not total.layout or size >= LARGE or code != FLOAT64 and code != FLOAT32:
        return add_into(total, addend, ANY_ORDER)
    data[0], data[1], data[2] = total.data, addend.data, total.data
    steps[0] = steps[1] = steps[2] = total.layout.itemsize
    cdef Loop* loop = &ADD.loops[code]
    loop.function(data, &size, steps, loop.data)
    return 0


cdef inline int add(ThreadState state, PyObject** buffer, Tensor grad) except -1:
    if buffer[0] != NULL:
        return add_another(state, buffer, grad)
    store(buffer, grad)
    return 0


cdef int add_another(ThreadState state, PyObject** buffer, Tensor grad) except -1:
    if not (
        is_quiet(state) and is_plain(grad) and is_plain(<Tensor>buffer[0])
        and same_type(grad.array.layout, (<Tensor>buffer[0]).array.layout)
    ):
        store(buffer, <Tensor?>(<object>buffer[0] + grad))
    elif is_private(buffer[0]):
        add_to_private((<Tensor>buffer[0]).array, grad.array)
    elif is_private(<PyObject*>grad):
        add_to_private(grad.array, (<Tensor>buffer[0]).array)
        store(buffer, grad)
    else:
        store(buffer, new_tensor(
            ADD.compute(grad.array.layout.dtype_code, (<Tensor>buffer[0]).array, grad.array)
        ))
    return 0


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
            or source.may_overlap or view.op is window_op() and not is_dense_window(view.params)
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


cdef inline bint takes_terms(PyObject* total, Layout layout) noexcept:
    """Whether a rule may add its result straight into this buffer."""
    return total != NULL and (<Tensor>total).array.layout is layout and is_private(total)


cdef inline PyObject* layout_at(Node node, int edge, int number) noexcept:
    """The Layout, borrowed, that an edge leads to."""
    cdef PyObject* layouts = <PyObject*>(<Node>edge_at(node, edge)).layouts
    if type(<object>layouts) is tuple:
        return PyTuple_GET_ITEM(<object>layouts, number)
    return layouts


cdef inline int pull(
    GraphTask task, ThreadState state, OpNode node, PyObject** own, int edge, int target,
    bint is_last,
) except -1:
    """Send the gradient in the buffer `own` along one edge. The last rule may overwrite it."""
    cdef int number = number_at(node, edge)
    cdef PyObject** buffer = buffer_of(task, target, number)
    cdef PyObject* layout = layout_at(node, edge, number)
    cdef PyObject* op = <PyObject*>node.op
    cdef PyObject* grad = own[0]
    if edge == 0 and (<Op>op).traits & SCATTERS:
        if scatter(task, node, <Tensor>grad, target, <Layout>layout):
            return 0
    if takes_terms(buffer[0], <Layout>layout):
        if (<Op>op).add_vjp_fast(node, (<Tensor>grad).array, edge, (<Tensor>buffer[0]).array):
            return 0
    cdef bint may_overwrite = is_last and is_private(grad)
    cdef Tensor pulled = (<Op>op).vjp_fast(node, <Tensor>grad, edge, may_overwrite)
    if is_last:
        Py_CLEAR(own[0])
    if pulled is not None and <PyObject*>pulled.array.layout != layout:
        pulled = fitted(node, edge, pulled)
    return 0 if pulled is None else add(state, buffer, pulled)


cdef int evaluate_operator(GraphTask task, ThreadState state, OpNode node, int index) except -1:
    """The fast path, for a built-in node without node hooks whose one gradient is plain."""
    cdef int* targets = task.schedule.targets + task.schedule.entries[index].first_edge
    cdef PyObject* schedule = <PyObject*>task.schedule
    cdef PyObject** own = buffer_of(task, index, 0)
    cdef int edge = node.edge_count, last = 0
    while last < edge and targets[last] < 0:
        last += 1
    # From the right, so that the first operand's rule is the one that may overwrite the gradient.
    while edge > last:
        edge -= 1
        if targets[edge] >= 0:
            pull(task, state, node, own, edge, targets[edge], edge == last)
            arrive(<Schedule>schedule, targets[edge])
    Py_CLEAR(own[0])
    if not task.keep_graph:
        node.release()
    return 0


cdef int evaluate_function(GraphTask task, ThreadState state, PyNode node, int index) except -1:
    """`evaluate_in_general` for a Function with one output, when nothing observes or hooks it."""
    cdef int* targets = task.schedule.targets + task.schedule.entries[index].first_edge
    cdef tuple grads = (take(buffer_of(task, index, 0)),)
    cdef tuple results = call_node(state, node, grads, None)
    if node.extras is not None and node.extras.post_hooks:  # which its backward has just added
        results = run_node_hooks(node.extras.post_hooks, results, grads)
    grads = None
    return deliver(task, state, node, targets, results)


cdef inline int deliver(
    GraphTask task, ThreadState state, Node node, int* targets, tuple results
) except -1:
    """Finish a node that has given these gradients, one for each edge."""
    cdef PyObject* schedule = <PyObject*>task.schedule
    cdef Tensor grad  # owned, or it would look private in a tuple that the user has kept
    cdef int edge
    state.grad_enabled = task.create_graph  # a hook or a Function may have changed it
    if not task.keep_graph:
        node.release()
    for edge in range(node.edge_count):
        if targets[edge] >= 0:
            grad = <Tensor>PyTuple_GET_ITEM(results, edge)
            if grad is not None:
                add(state, buffer_of(task, targets[edge], number_at(node, edge)), grad)
            arrive(<Schedule>schedule, targets[edge])
    return 0


cdef inline Tensor fitted(OpNode node, int edge, Tensor grad):
    if grad is None or same_type(
        grad.array.layout, output_layout(<Node>edge_at(node, edge), number_at(node, edge))
    ):
        return grad
    return validate_grad(node, edge, grad)


cdef int evaluate_recording(GraphTask task, ThreadState state, OpNode node, int index) except -1:
    """`evaluate_in_general` without its tuples, for a node with no hooks and one or two edges."""
    cdef int* targets = task.schedule.targets + task.schedule.entries[index].first_edge
    cdef PyObject** buffer = buffer_of(task, index, 0)
    cdef bint has_second = node.edge_count == 2 and targets[1] >= 0
    if task.owned:
        task.owned.pop(buffer - task.buffers, None)
    cdef Tensor grad = take(buffer)
    cdef Tensor first = node.op.vjp(node, grad, 0) if targets[0] >= 0 else None
    cdef Tensor second = node.op.vjp(node, grad, 1) if has_second else None
    first = fitted(node, 0, first)
    second = fitted(node, 1, second)
    state.grad_enabled = task.create_graph
    if not task.keep_graph:
        node.release()
    if first is not None:
        add(state, buffer_of(task, targets[0], node.numbers[0]), first)
    if targets[0] >= 0:
        arrive(task.schedule, targets[0])
    if second is not None:
        add(state, buffer_of(task, targets[1], node.numbers[1]), second)
    if has_second:
        arrive(task.schedule, targets[1])
    return 0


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


cdef inline bint is_dense_window(tuple params) except -1:
    cdef Layout frame = params[0], view = params[1]
    cdef Py_ssize_t offset = params[2]
    return frame.contiguous and 0 <= offset + view.low and offset + view.high <= frame.high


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
    elif writes and not is_dense_window(window):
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


cdef inline bint is_bare_leaf(Node node) noexcept:
    if type(node) is not AccumulateGrad or (<AccumulateGrad>node).variable is None:
        return False
    cdef Tensor leaf = (<AccumulateGrad>node).variable
    return leaf.extras is None or leaf.extras.hooks is None


cdef inline bint fits(PyObject* grad, Node node) noexcept:
    """Whether this is a gradient of the type of the node's only output."""
    return grad != NULL and type(node.layouts) is Layout and (
        same_type((<Tensor>grad).array.layout, <Layout>node.layouts)
    )


cdef inline bint has_rule_per_edge(Node node) noexcept:
    return isinstance(node, OpNode) and not (<OpNode>node).op.traits & JOINT


cdef Py_ssize_t evaluate(GraphTask task, ThreadState state, int index) except -1:
    """Run one node, and return roughly how many elements of gradient it took."""
    cdef PyObject* node = PyList_GET_ITEM(task.schedule.nodes, index)
    cdef PyObject* grad = buffer_of(task, index, 0)[0]
    cdef Py_ssize_t size
    prefetch_earlier(node)
    state.node = <object>node
    if not (  # the common case, apart from the rest so that it needs few registers
        type(<object>node) is OpNode and (<Node>node).extras is None and grad != NULL
        and (<Tensor>grad).array.layout is (<Node>node).layouts and is_plain(<Tensor>grad)
        and task.schedule.entries[index].role == RUNS and is_quiet(state) and task.owned is None
        and not (<OpNode>node).op.traits & JOINT
    ):
        return evaluate_any(task, state, <Node>node, index)
    size = (<Tensor>grad).array.layout.size
    evaluate_operator(task, state, <OpNode>node, index)
    return size


cdef Py_ssize_t evaluate_any(GraphTask task, ThreadState state, Node node, int index) except -1:
    cdef PyObject** buffer = buffer_of(task, index, 0)
    cdef Py_ssize_t size = 0 if buffer[0] == NULL else (<Tensor>buffer[0]).array.layout.size
    cdef Tensor grad
    if node.extras is None and task.schedule.entries[index].role == RUNS and fits(buffer[0], node):
        if is_quiet(state) and is_plain(<Tensor>buffer[0]):
            if task.owned is not None:
                task.owned.pop(buffer - task.buffers, None)
            if has_rule_per_edge(node):
                evaluate_operator(task, state, <OpNode>node, index)
                return size
            if is_bare_leaf(node):
                grad = take(buffer)
                accumulate_leaf(
                    state, (<AccumulateGrad>node).variable, grad, is_private(<PyObject*>grad)
                )
                state.grad_enabled = task.create_graph
                return size
            if isinstance(node, PyNode):
                evaluate_function(task, state, <PyNode>node, index)
                return size + 16 * NODE_WORK
        if not (state.modes & OBSERVED or (<Layout>node.layouts).is_meta) and (
            isinstance(node, OpNode)
        ):
            if evaluate_part(task, state, <OpNode>node, index):
                return size
            if state.modes == 0 and has_rule_per_edge(node) and 0 < node.edge_count <= 2:
                evaluate_recording(task, state, <OpNode>node, index)
                return size + 3 * NODE_WORK
    evaluate_in_general(task, state, node, index)
    # The user's code may take any time, so let fewer such nodes into a batch.
    return size + 16 * NODE_WORK


cdef bytes needed_edges(int* targets, int count):
    cdef int edge
    for edge in range(count):
        if targets[edge] < 0:
            break
    else:
        if count < len(ALL_NEEDED):
            return <bytes>ALL_NEEDED[count]
    cdef bytes needed = PyBytes_FromStringAndSize(NULL, count)
    for edge in range(count):
        (<char*>needed)[edge] = targets[edge] >= 0
    return needed


cdef int check_unchanged(Node node, tuple grads) except -1:
    cdef int number
    for number in range(len(grads)):
        if grads[number] is not None and (
            output_layout(node, number) is None
            or not same_type((<Tensor>grads[number]).array.layout, output_layout(node, number))
            and not current().modes & DRY_RUN  # in which a real tensor gets a meta gradient
        ):
            raise RuntimeError(
                f"gradient {number} of {node.label()} has been changed to "
                f"{(<Tensor>grads[number]).array.layout!r} on its way there"
            )
    return 0


cdef int evaluate_in_general(GraphTask task, ThreadState state, Node node, int index) except -1:
    cdef Entry* entry = &task.schedule.entries[index]
    cdef int* targets = task.schedule.targets + entry.first_edge
    cdef int count = entry[1].first_buffer - entry.first_buffer, number
    cdef PyObject** buffer = buffer_of(task, index, 0)
    cdef tuple grads, results
    for number in range(count if task.owned else 0):
        task.owned.pop(entry.first_buffer + number, None)
    if count == 1:
        grads = (take(buffer),)
    else:
        grads = tuple([take(buffer + number) for number in range(count)])
    if node.extras is not None or type(node) is AccumulateGrad:
        grads = run_arrival_hooks(state, node, grads)
    check_unchanged(node, grads)
    if entry.role & CAPTURED:
        for number, position in task.wanted.get(index, ()):
            task.captured[position] = grads[number]
    if not entry.role & RUNS:
        return 0
    if (
        node.extras is not None and node.extras.pre_hooks is None and node.extras.post_hooks is None
        and count == 1 and is_quiet(state) and node.layouts is not None and has_rule_per_edge(node)
        and grads[0] is not None and is_plain(<Tensor>grads[0])
    ):
        store(buffer, <Tensor>grads[0])
        grads = None
        return evaluate_operator(task, state, <OpNode>node, index)
    results = run_node(state, node, grads, needed_edges(targets, node.edge_count))
    grads = None
    return deliver(task, state, node, targets, results)


def current_task():
    """The backward pass that this thread is running, or None."""
    return current().task


def current_node():
    """The node that this thread's backward pass is evaluating, or None."""
    node = current().node
    return (<Node>node).exposed() if isinstance(node, Node) else None
