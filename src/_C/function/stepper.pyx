"""A backward pass with its order fixed in advance, for a compiled program to drive."""

cimport cython
from cpython.object cimport PyObject

from pyautograd._C.dispatch.op cimport OpNode, new_op_node
from pyautograd._C.function.accumulate cimport is_plain
from pyautograd._C.function.evaluate cimport call_node
from pyautograd._C.function.pynode cimport PyNode, _FunctionBase
from pyautograd._C.function.schedule cimport RUNS, Entry, Schedule, arrive
from pyautograd._C.function.signature cimport (
    OPERATOR, held_at, held_count, holds_bare_values, is_unobserved, shows_history, signature,
)
from pyautograd._C.function.task cimport (
    GraphTask, check_not_cancelled, evaluate, is_quiet, plant_seeds, store, take,
)
from pyautograd._C.graph.node cimport (
    Node, add_edge, edge_at, number_at, output_count, output_layout,
)
from pyautograd._C.graph.saved cimport SavedVariable, saved_array
from pyautograd._C.graph.state cimport ThreadState, current
from pyautograd._C.graph.tensor cimport REQUIRES_GRAD, Tensor, new_tensor
from pyautograd._C.memory.array cimport NUMBER, Array, version_of, view_array
from pyautograd._C.memory.layout cimport Layout, same_type
from pyautograd._C.memory.typeslots cimport instantiate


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
    copy.first, copy.second, copy.others = held[0], held[1] if count > 1 else None, held[2:count]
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
