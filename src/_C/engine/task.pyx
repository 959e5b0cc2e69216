"""A backward pass: the gradients in flight, and running the ready nodes."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.list cimport PyList_GET_ITEM
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_CLEAR, Py_XDECREF
from cpython.tuple cimport PyTuple_GET_ITEM

from pyautograd._C.dispatch.op cimport JOINT, SCATTERS, Op, OpNode
from pyautograd._C.engine.evaluate cimport (
    accumulate_leaf, call_node, is_plain, run_arrival_hooks, run_node, validate_grad,
)
from pyautograd._C.function.pynode cimport PyNode
from pyautograd._C.graph.history cimport AccumulateGrad, gradient_node, requires_grad
from pyautograd._C.graph.hooks cimport run_node_hooks
from pyautograd._C.graph.node cimport Node, edge_at, number_at, output_count, output_layout
from pyautograd._C.graph.state cimport (
    DRY_RUN, INFERENCE_MODE, OBSERVED, ThreadState, current, restore_grad_modes, set_grad_modes,
)
from pyautograd._C.graph.tensor cimport Tensor, is_private, new_tensor
from pyautograd._C.kernels.elementwise cimport Elementwise, add_into
from pyautograd._C.kernels.iterate cimport ANY_ORDER, LARGE, Loop
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.dtypes cimport FLOAT32, FLOAT64
from pyautograd._C.memory.layout cimport Layout, same_type
from pyautograd._C.memory.objects cimport prefetch_earlier

include "schedule.pxi"
include "roots.pxi"
include "parts.pxi"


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
