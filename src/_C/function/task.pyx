"""A backward pass: the gradients in flight, and the evaluation of ready nodes."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF

from pyautograd._C.dispatch.conform cimport zeros_for
from pyautograd._C.dispatch.op cimport JOINT, SCATTERS, Op, OpNode
from pyautograd._C.function.accumulate cimport is_plain
from pyautograd._C.function.evaluate cimport (
    accumulate_leaf, fitted, run_arrival_hooks, run_node,
)
from pyautograd._C.function.roots cimport input_edges, seeded_roots
from pyautograd._C.function.schedule cimport CAPTURED, RUNS, Entry, Schedule, arrive, plan
from pyautograd._C.graph.history cimport AccumulateGrad
from pyautograd._C.graph.node cimport Node, edge_at, number_at, output_layout
from pyautograd._C.graph.state cimport (
    INFERENCE_MODE, ThreadState, current, switch, switch_back,
)
from pyautograd._C.graph.tensor cimport Tensor, is_private, new_tensor
from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.kernels.elementwise cimport Elementwise, add_into
from pyautograd._C.kernels.iterate cimport ANY_ORDER
from pyautograd._C.memory.layout cimport Layout, same_type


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
        self.outer_switches = switch(state, self.create_graph, state.forward_enabled)
        self.outer_inference = state.modes & INFERENCE_MODE
        state.modes &= ~INFERENCE_MODE
        self.outer_doomed, state.doomed = state.doomed, NULL
        return self

    def __exit__(self, kind, error, traceback):
        cdef ThreadState state = self.state
        if state is not current() or self.running:
            raise RuntimeError("this backward pass is not between batches in this thread")
        switch_back(state, self.outer_switches)
        state.modes = state.modes & ~INFERENCE_MODE | INFERENCE_MODE * (self.outer_inference != 0)
        state.task, state.node, state.doomed = self.outer, self.outer_node, self.outer_doomed
        self.state = self.outer_node = self.outer = self.seeds = self.indices = None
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


cdef int add(ThreadState state, PyObject** buffer, Tensor grad) except -1:
    if buffer[0] == NULL:
        store(buffer, grad)
    elif not (
        is_quiet(state) and is_plain(grad) and is_plain(<Tensor>buffer[0])
        and same_type(grad.array.layout, (<Tensor>buffer[0]).array.layout)
    ):
        store(buffer, <Tensor?>(<object>buffer[0] + grad))
    elif is_private(buffer[0]):
        add_into((<Tensor>buffer[0]).array, grad.array, ANY_ORDER)
    elif is_private(<PyObject*>grad):
        add_into(grad.array, (<Tensor>buffer[0]).array, ANY_ORDER)
        store(buffer, grad)
    else:
        store(buffer, new_tensor(
            ADD.compute(grad.array.layout.code, (<Tensor>buffer[0]).array, grad.array)
        ))
    return 0


cdef bint scatter(OpNode node, Tensor grad, PyObject** buffer, Layout layout) except -1:
    """Add the gradient of a part straight into that of the whole, if that is safe."""
    cdef Tensor total
    if not same_type(node.input_layout(0), layout):
        return False
    if buffer[0] == NULL:
        store(buffer, zeros_for(layout))
    elif not (is_plain(<Tensor>buffer[0]) and same_type((<Tensor>buffer[0]).array.layout, layout)):
        return False
    elif not is_private(buffer[0]):
        store(buffer, new_tensor(copy_as((<Tensor>buffer[0]).array, layout.code)))
    total = <Tensor>buffer[0]
    node.op.add_pulled(node, grad.array, total.array)
    return True


cdef int evaluate_operator(GraphTask task, ThreadState state, OpNode node, int index) except -1:
    """The short way, for a built-in node without hooks whose one gradient is plain."""
    cdef Schedule schedule = task.schedule
    cdef int* targets = schedule.targets + schedule.entries[index].first_edge
    cdef Tensor grad = take(buffer_of(task, index, 0)), pulled
    cdef Op op = node.op
    cdef Layout layout
    cdef PyObject** buffer
    cdef int edge, number, last = 0
    while last < node.edge_count and targets[last] < 0:
        last += 1
    # From the right, so that the first operand's rule is the one that may overwrite the gradient.
    for edge in reversed(range(last, node.edge_count)):
        if targets[edge] < 0:
            continue
        number = number_at(node, edge)
        buffer = buffer_of(task, targets[edge], number)
        layout = output_layout(<Node>edge_at(node, edge), number)
        if not (op.traits & SCATTERS and edge == 0 and scatter(node, grad, buffer, layout)):
            pulled = op.pull_plain(node, grad, edge, edge == last and is_private(<PyObject*>grad))
            if edge == last:
                grad = None
            if pulled is not None and not same_type(pulled.array.layout, layout):
                pulled = fitted(node, edge, pulled)
            if pulled is not None:
                add(state, buffer, pulled)
                pulled = None
        arrive(schedule, targets[edge])
    if not task.keep_graph:
        node.release()
    return 0


cdef inline bint is_bare_leaf(Node node) noexcept:
    if type(node) is not AccumulateGrad or (<AccumulateGrad>node).variable is None:
        return False
    cdef Tensor leaf = (<AccumulateGrad>node).variable
    return leaf.extras is None or leaf.extras.hooks is None


cdef Py_ssize_t evaluate(GraphTask task, ThreadState state, int index) except -1:
    """Run one node, and return roughly how many elements of gradient it took."""
    cdef Node node = <Node>task.schedule.nodes[index]
    cdef PyObject** buffer = buffer_of(task, index, 0)
    cdef Py_ssize_t size = 0 if buffer[0] == NULL else (<Tensor>buffer[0]).array.layout.size
    cdef Tensor grad
    state.node = node
    if (
        node.extras is None and task.schedule.entries[index].role == RUNS and is_quiet(state)
        and buffer[0] != NULL and type(node.layouts) is Layout and is_plain(<Tensor>buffer[0])
        and same_type((<Tensor>buffer[0]).array.layout, <Layout>node.layouts)
    ):
        if isinstance(node, OpNode) and not (<OpNode>node).op.traits & JOINT:
            evaluate_operator(task, state, <OpNode>node, index)
            return size
        if is_bare_leaf(node):
            grad = take(buffer)
            accumulate_leaf(
                state, (<AccumulateGrad>node).variable, grad, is_private(<PyObject*>grad)
            )
            state.grad_enabled = task.create_graph
            return size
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
        ):
            raise RuntimeError(
                f"gradient {number} of {node.label()} has been changed to "
                f"{(<Tensor>grads[number]).array.layout!r} on its way there"
            )
    return 0


cdef int evaluate_in_general(GraphTask task, ThreadState state, Node node, int index) except -1:
    cdef Schedule schedule = task.schedule
    cdef Entry* entry = &schedule.entries[index]
    cdef int* targets = schedule.targets + entry.first_edge
    cdef int count = entry[1].first_buffer - entry.first_buffer, number, edge
    cdef PyObject** buffer = buffer_of(task, index, 0)
    cdef tuple grads, results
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
    results = run_node(state, node, grads, needed_edges(targets, node.edge_count))
    grads = None
    state.grad_enabled = task.create_graph  # whatever the user's code left it as
    if not task.keep_graph:
        node.release()
    for edge in range(node.edge_count):
        if targets[edge] >= 0:
            if results[edge] is not None:
                grad = results[edge]
                add(state, buffer_of(task, targets[edge], number_at(node, edge)), <Tensor>grad)
            arrive(schedule, targets[edge])
    return 0


def current_task():
    """The backward pass that this thread is running, or None."""
    return current().task


def current_node():
    """The node that this thread's backward pass is evaluating, or None."""
    node = current().node
    return (<Node>node).exposed() if isinstance(node, Node) else None
