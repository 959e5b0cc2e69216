"""A backward pass for a compiled program: its structure as a key, and its steps in fixed order."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from libc.string cimport memcpy

from pyautograd._C.dispatch.as_strided cimport window_write_op, window_written
from pyautograd._C.dispatch.op cimport (
    SCATTERS, OpNode, held_operand, hold_operands, is_released, new_op_node,
)
from pyautograd._C.engine.evaluate cimport call_node, is_plain
from pyautograd._C.engine.task cimport (
    CAPTURED, RUNS, Entry, GraphTask, Schedule, arrive, check_not_cancelled, evaluate, is_quiet,
    plant_seeds, store, take,
)
from pyautograd._C.function.pynode cimport PyNode, _FunctionBase
from pyautograd._C.graph.history cimport AccumulateGrad
from pyautograd._C.graph.node cimport (
    Node, NodeExtras, add_edge, edge_at, number_at, output_count, output_layout,
)
from pyautograd._C.graph.saved cimport SavedVariable, saved_array
from pyautograd._C.graph.state cimport ThreadState, current
from pyautograd._C.graph.tensor cimport REQUIRES_GRAD, Tensor, TensorExtras, new_tensor
from pyautograd._C.memory.array cimport NUMBER, Array, version_of, view_array
from pyautograd._C.memory.cpython cimport instantiate
from pyautograd._C.memory.layout cimport Layout, same_type

from pyautograd._C.memory.dtypes import dtype


# How a node can take part in a compiled backward program.
cpdef enum Part:
    CALLED = 0    # the engine evaluates it
    SINK = 1      # the same, but it may wait: it runs none of the user's code, and feeds nothing
    OPERATOR = 2  # its rules can be traced
    FUNCTION = 3  # its backward can be traced, if its class allows that


cdef enum:
    # The engine adds the gradient of a part into the whole's, where operators would make a new
    # whole each time. That matters above this many elements.
    LARGE_WHOLE = 1024


@cython.final
@cython.no_gc
cdef class Writer:
    cdef char* data
    cdef Py_ssize_t length, capacity
    cdef list objects  # the parts of the key that are compared by identity

    def __dealloc__(self):
        PyMem_Free(self.data)

    cdef inline int write(self, const void* source, Py_ssize_t size) except -1:
        cdef void* grown
        if self.length + size > self.capacity:
            grown = PyMem_Realloc(self.data, 2 * (self.length + size) + 1024)
            if grown == NULL:
                raise MemoryError()
            self.data, self.capacity = <char*>grown, 2 * (self.length + size) + 1024
        memcpy(self.data + self.length, source, size)
        self.length += size
        return 0

    cdef inline int word(self, int value) except -1:
        return self.write(&value, sizeof(int))

    cdef inline int layout(self, Layout layout) except -1:
        if layout is None:
            return self.word(-1)
        self.word(layout.ndim << 8 | layout.dtype_code)
        return self.write(layout.shape, layout.ndim * sizeof(Py_ssize_t))

    cdef bint params(self, object value) except -1:
        """Append an operator's params to the key. False if they cannot be compared by value."""
        if value is None:
            self.word(0)
        elif type(value) is bytes:
            self.word(1)
            self.word(len(<bytes>value))
            self.write(<char*>value, len(<bytes>value))
        elif type(value) is Layout:
            self.word(2)
            self.layout(<Layout>value)
            self.write((<Layout>value).strides, (<Layout>value).ndim * sizeof(Py_ssize_t))
        elif isinstance(value, tuple):
            self.word(3)
            self.word(len(value))
            for item in value:
                if not self.params(item):
                    return False
        elif type(value) is int or type(value) is dtype:
            self.word(4)
            self.objects.append(value)
        elif isinstance(value, (bool, float, complex, str)):
            self.word(5)
            self.objects.append(repr(value))  # which tells -0.0 from 0.0, and equals itself for NaN
        else:
            return False
        return True


cdef int held_count(Node node) noexcept:
    """How many places a built-in node or a ctx has for saved tensors."""
    if isinstance(node, PyNode):
        return 0 if (<PyNode>node).saved is None else len((<PyNode>node).saved)
    results = (<OpNode>node).saved_result
    return node.edge_count + (len(<tuple>results) if type(results) is tuple else 1)


cdef object held_at(Node node, int slot):
    """An Array or a SavedVariable if something is saved there; else a Layout or None."""
    if isinstance(node, PyNode):
        held = (<PyNode>node).saved[slot]
        return None if (<SavedVariable>held).layout is None else held
    cdef OpNode call = <OpNode>node
    if slot < call.edge_count:
        return held_operand(call, slot)
    if type(call.saved_result) is tuple:
        return (<tuple>call.saved_result)[slot - call.edge_count]
    return call.saved_result


cdef bint shows_history(Node node, SavedVariable saved) noexcept:
    """Whether a Function's backward would see that this saved tensor requires grad."""
    if not isinstance(node, PyNode):
        return False
    if saved.original is not None:
        return saved.original.flags & REQUIRES_GRAD != 0
    return saved.is_output or saved.node is not None


cdef bint holds_bare_values(Node node) except -1:
    """Whether unpacking would give each saved array as it is, with no hook and no error."""
    cdef SavedVariable saved
    cdef int slot
    if isinstance(node, OpNode) and is_released(<OpNode>node):
        return False
    for slot in range(held_count(node)):
        held = held_at(node, slot)
        if type(held) is Array:
            if version_of(<Array>held) != (<OpNode>node).versions[
                slot if slot < node.edge_count else 2
            ]:
                return False
        elif type(held) is SavedVariable:
            saved = <SavedVariable>held
            if saved.array is None or saved.inner is not None or (
                version_of(saved.array) != saved.version
            ):
                return False
    return True


cdef inline int size_of(object hooks) except -1:
    return 0 if hooks is None else len(hooks)


cdef int hook_counts(Node node) except -1:
    """The number of hooks of each kind, in seven bits each."""
    cdef NodeExtras extras = node.extras
    cdef TensorExtras leaf = None
    cdef int arrival = 0, before = 0, after = 0, retained = 0
    if type(node) is AccumulateGrad and (<AccumulateGrad>node).variable is not None:
        leaf = (<AccumulateGrad>node).variable.extras
    if leaf is not None:
        arrival, after = size_of(leaf.hooks), size_of(leaf.post_hooks)
    if extras is not None:
        for _, hooks in extras.tensor_hooks or []:
            arrival += len(hooks)
        retained, before = size_of(extras.retained), size_of(extras.pre_hooks)
        after += size_of(extras.post_hooks)
    return min(arrival, 127) | min(retained, 127) << 7 | min(before, 127) << 14 | (
        min(after, 127) << 21
    )


cdef bint is_unobserved(Node node) except -1:
    """Whether no hook would see the node run."""
    return hook_counts(node) == 0


cdef Part part_of(Node node, int role) except *:
    cdef OpNode call
    if not is_unobserved(node):
        return CALLED
    if role == CAPTURED or type(node) is AccumulateGrad:
        return SINK
    if role != RUNS:
        return CALLED
    if isinstance(node, _FunctionBase):
        return FUNCTION if (<PyNode>node).level is None and holds_bare_values(node) else CALLED
    if not isinstance(node, OpNode) or not holds_bare_values(node):
        return CALLED
    call = <OpNode>node
    if call.op.traits & SCATTERS or call.op is window_write_op():
        return CALLED if call.input_layout(0).size > LARGE_WHOLE else OPERATOR
    return OPERATOR


cdef inline object params_of(OpNode call):
    return window_written(call) if call.op is window_write_op() else call.params


cdef int write_held(Writer writer, Node node) except -1:
    cdef int count = held_count(node), slot
    writer.word(count)
    for slot in range(count):
        held = held_at(node, slot)
        if type(held) is Array:
            writer.word(1)
            writer.layout((<Array>held).layout)
        elif type(held) is SavedVariable:
            writer.word(1 + shows_history(node, <SavedVariable>held))
            writer.layout((<SavedVariable>held).layout)
        else:
            writer.word(0)
            writer.layout(<Layout?>held if held is not None else None)
    return 0


cdef int write_flags(Writer writer, PyNode ctx) except -1:
    writer.word(ctx.skips_zeros | ctx.skips_non_differentiable_zeros << 1)
    writer.params(ctx.kinds)
    writer.params(ctx.non_differentiable_outputs)
    return 0


cdef tuple signature(GraphTask task, list order, bint quiet, bytearray parts):
    """The key of the pass. It also fills `parts`, a byte for each node in `order`."""
    cdef Writer writer = Writer.__new__(Writer)
    cdef Entry* entry
    cdef Node node
    cdef Part part
    cdef int position, index, number, edge
    writer.objects = []
    writer.word(task.keep_graph | task.create_graph << 1 | task.has_inputs << 2 | quiet << 3)
    for position, index in enumerate(order):
        node, entry = <Node>task.schedule.nodes[index], task.schedule.entries + index
        part = part_of(node, entry.role) if quiet else CALLED
        writer.word(index)
        writer.word(entry.first_buffer)
        writer.word(entry.role)
        writer.word(hook_counts(node))
        writer.word(output_count(node))
        for number in range(output_count(node)):
            writer.word(task.buffers[entry.first_buffer + number] != NULL)
            writer.layout(output_layout(node, number))
        writer.word(node.edge_count)
        for edge in range(node.edge_count):
            writer.word(task.schedule.targets[entry.first_edge + edge])
            writer.word(number_at(node, edge))
        # A built-in node's class changes when Python first sees it.
        writer.objects.append((<OpNode>node).op if isinstance(node, OpNode) else type(node))
        if part == OPERATOR and not writer.params(params_of(<OpNode>node)):
            part = CALLED
        if part == FUNCTION:
            write_flags(writer, <PyNode>node)
        writer.word(part)
        if part >= OPERATOR:
            write_held(writer, node)
        parts[position] = <unsigned char>part
    return PyBytes_FromStringAndSize(writer.data, writer.length), tuple(writer.objects)


@cython.final
cdef class Stepper:
    """Takes over an entered task. Nodes go by their position in the engine's order."""

    cdef GraphTask task
    cdef list order            # the schedule's index of each node
    cdef bytearray done
    cdef readonly Py_ssize_t remaining
    cdef readonly bytes parts  # the Part of each node
    cdef readonly tuple key
    cdef readonly list functions  # the position of each ctx

    def __cinit__(self, GraphTask task not None):
        cdef ThreadState state = current()
        cdef Schedule schedule = task.schedule
        cdef Py_ssize_t edge
        cdef int index
        if state is not task.state or task.seeds is None or task.running:
            raise RuntimeError("only a backward pass that is about to start can be compiled")
        plant_seeds(task, state)
        self.task, self.order, self.functions = task, [], []
        # This leaves nothing pending, so evaluating a node later makes no other ready.
        while schedule.ready_count:
            index = schedule.pop()
            if isinstance(schedule.nodes[index], _FunctionBase) and (
                schedule.entries[index].role & RUNS
            ):
                self.functions.append(len(self.order))
            self.order.append(index)
            for edge in range(
                schedule.entries[index].first_edge, schedule.entries[index + 1].first_edge
            ):
                if schedule.targets[edge] >= 0:
                    arrive(schedule, schedule.targets[edge])
        self.remaining = len(self.order)
        self.done, parts = bytearray(self.remaining), bytearray(self.remaining)
        self.key = signature(task, self.order, is_quiet(state), parts)
        self.parts = bytes(parts)

    cdef ThreadState idle_state(self):
        cdef ThreadState state = current()
        if self.task is None or state is not self.task.state or self.task.running:
            raise RuntimeError(
                "a compiled backward program can run only in the thread of its backward pass, "
                "while that is in progress"
            )
        return state

    cdef Node node_at(self, Py_ssize_t position):
        return <Node>self.task.schedule.nodes[self.order[position]]

    cdef Entry* entry_at(self, Py_ssize_t position) except NULL:
        return self.task.schedule.entries + <int>self.order[position]

    cdef PyObject** buffer(self, Py_ssize_t number) except NULL:
        if not 0 <= number < self.task.buffer_count:
            raise IndexError(f"this backward pass has no gradient number {number}")
        return self.task.buffers + number

    cdef int start(self, Py_ssize_t position) except -1:
        if self.done[position]:
            raise RuntimeError("a compiled backward program can run only once for each pass")
        self.done[position] = True
        self.remaining -= 1
        return 0

    def node(self, Py_ssize_t position):
        self.idle_state()
        return self.node_at(position).exposed()

    def wiring(self, Py_ssize_t position):
        """A node's name, its (buffer, Layout) pairs, and the pair or None for each of its edges."""
        self.idle_state()
        cdef Node node = self.node_at(position)
        cdef Schedule schedule = self.task.schedule
        cdef Entry* entry = self.entry_at(position)
        cdef int edge, target, number
        sources = [
            (entry.first_buffer + number, output_layout(node, number))
            for number in range(output_count(node))
        ]
        targets = [None] * node.edge_count
        for edge in range(node.edge_count):
            target, number = schedule.targets[entry.first_edge + edge], number_at(node, edge)
            if target >= 0:
                targets[edge] = (
                    schedule.entries[target].first_buffer + number,
                    output_layout(<Node>edge_at(node, edge), number),
                )
        return node.label(), sources, targets

    def filled(self):
        """The buffers that hold a gradient."""
        self.idle_state()
        return {number for number in range(self.task.buffer_count) if self.buffer(number)[0]}

    def saved(self, Py_ssize_t position):
        """The values that a traceable node has saved."""
        self.idle_state()
        self.check_traceable(position)
        return saved_values(self.node_at(position), [])

    cdef int check_traceable(self, Py_ssize_t position) except -1:
        if self.parts[position] < OPERATOR or not holds_bare_values(self.node_at(position)):
            raise RuntimeError(f"{self.node_at(position).label()} cannot be traced")
        return 0

    def stand_in(self, Py_ssize_t position, list saved not None, ctx_type=None):
        """A copy of a node whose saved values are these very tensors. A ctx gets `ctx_type`."""
        self.idle_state()
        self.check_traceable(position)
        cdef Node node = self.node_at(position), copy
        cdef int edge, slot
        values = iter(saved)
        cdef list held = [
            as_held(held_at(node, slot), values) for slot in range(held_count(node))
        ]
        if isinstance(node, OpNode):
            copy = copy_of_call(<OpNode>node, held)
        else:
            copy = copy_of_ctx(<PyNode>node, held, ctx_type)
        for edge in range(node.edge_count):
            add_edge(copy, <Node>edge_at(node, edge), number_at(node, edge))
        return copy

    def fetch(self, tuple traced not None, tuple sinks not None, tuple buffers not None):
        """Hand over the gradients, then the saved values, for the `traced` nodes, which are done.

        `buffers` pairs each that they use with its Layout, or None if it should be empty. If
        the pass is not as they were traced for, it is left alone and the result is None.
        """
        cdef list values = []
        cdef PyObject* grad
        cdef Py_ssize_t position
        if not is_quiet(self.idle_state()):
            return None
        for position in sinks:
            if not is_unobserved(self.node_at(position)):
                return None
        for position in traced:
            if self.parts[position] < OPERATOR or not (
                is_unobserved(self.node_at(position)) and holds_bare_values(self.node_at(position))
            ):
                return None
        for number, layout in buffers:
            grad = self.buffer(number)[0]
            if (grad == NULL) != (layout is None) or grad != NULL and not (
                is_plain(<Tensor>grad) and same_type((<Tensor>grad).array.layout, <Layout?>layout)
            ):
                return None
        for number, layout in buffers:
            if layout is not None:
                values.append(take(self.buffer(number)))
        for position in traced:
            self.start(position)
            saved_values(self.node_at(position), values)
            if not self.task.keep_graph:
                self.node_at(position).release()
        return values

    def deliver(self, tuple buffers not None, tuple grads not None):
        """Put a gradient into each of the (buffer, Layout) pairs."""
        self.idle_state()
        for (number, layout), grad in zip(buffers, grads, strict=True):
            if not isinstance(grad, Tensor) or not same_type(
                (<Tensor>grad).array.layout, <Layout?>layout
            ):
                raise RuntimeError(
                    f"a compiled backward program gave {type(grad).__name__} of shape "
                    f"{getattr(grad, 'shape', None)} where a gradient of {layout!r} was expected"
                )
            store(self.buffer(number), grad)

    def evaluate(self, Py_ssize_t position):
        """Have the engine run a node, with its hooks."""
        cdef ThreadState state = self.idle_state()
        cdef GraphTask task = self.task
        check_not_cancelled(task)
        self.start(position)
        task.running = True
        try:
            evaluate(task, state, self.order[position])
        finally:
            task.running, state.node = False, None

    def unfinished(self):
        """The positions of the nodes that have yet to run."""
        return [position for position in range(len(self.done)) if not self.done[position]]

    def close(self):
        """Let go of the task, which a traceback or a compiler might otherwise keep alive."""
        self.task = None


cdef list saved_values(Node node, list into):
    """Append a new tensor for each saved array, so that a number is a tensor like any other."""
    cdef Array array
    cdef Tensor tensor
    cdef int slot
    for slot in range(held_count(node)):
        held = held_at(node, slot)
        if type(held) is Array or type(held) is SavedVariable:
            array = <Array>held if type(held) is Array else (<SavedVariable>held).array
            if array.flags & NUMBER:
                array = view_array(array, array.data, array.layout)
            tensor = new_tensor(array)
            if type(held) is SavedVariable and shows_history(node, <SavedVariable>held):
                tensor.flags |= REQUIRES_GRAD
            into.append(tensor)
    return into


cdef object as_held(object held, object values):
    if type(held) is not Array and type(held) is not SavedVariable:
        return held
    cdef Tensor tensor = <Tensor?>next(values)
    cdef SavedVariable saved = saved_array(tensor.array, version_of(tensor.array), None, 0)
    saved.original = tensor
    return saved


cdef OpNode copy_of_call(OpNode call, list held):
    cdef OpNode copy = new_op_node(call.op, call.params, call.layouts)
    cdef int count = call.edge_count
    hold_operands(copy, held[:count])
    if call.saved_result is not None:
        copy.saved_result = tuple(held[count:])
    return copy


cdef PyNode copy_of_ctx(PyNode ctx, list held, object ctx_type):
    if not (isinstance(ctx_type, type) and issubclass(ctx_type, type(ctx))):
        raise TypeError(f"{ctx_type!r} cannot stand in for {ctx.label()}")
    cdef PyNode copy = <PyNode?>instantiate(ctx_type)
    copy.layouts, copy.kinds, copy.needs = ctx.layouts, ctx.kinds, ctx.needs
    copy.non_differentiable_outputs = ctx.non_differentiable_outputs
    copy.skips_zeros = ctx.skips_zeros
    copy.skips_non_differentiable_zeros = ctx.skips_non_differentiable_zeros
    copy.saved = [saved_array(None, 0, None, 0) if each is None else each for each in held]
    return copy


def call_backward(Node node not None, tuple grads not None, bytes needed not None):
    """Run one node alone, without its hooks: a gradient or None for each edge."""
    if len(needed) != node.edge_count or len(grads) != output_count(node) or not all(
        [grad is None or isinstance(grad, Tensor) for grad in grads]
    ):
        raise TypeError(f"these are not the gradients of {node.label()}")
    return call_node(current(), node, grads, needed)
