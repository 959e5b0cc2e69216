"""The structure of a backward pass, as the key to its compiled program."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.string cimport memcpy

from pyautograd._C.dispatch.op cimport SCATTERS, OpNode
from pyautograd._C.dispatch.window cimport window_write_op
from pyautograd._C.function.pynode cimport PyNode, _FunctionBase
from pyautograd._C.function.schedule cimport CAPTURED, RUNS, Entry
from pyautograd._C.function.task cimport GraphTask
from pyautograd._C.graph.history cimport AccumulateGrad
from pyautograd._C.graph.node cimport Node, NodeExtras, number_at, output_count, output_layout
from pyautograd._C.graph.saved cimport SavedVariable
from pyautograd._C.graph.tensor cimport REQUIRES_GRAD, TensorExtras
from pyautograd._C.memory.array cimport Array, version_of
from pyautograd._C.memory.layout cimport Layout

from pyautograd._C.memory.dtypes import dtype


cdef enum:
    # The engine adds the gradient of a part into the whole's, where operators would make a new
    # whole each time. That matters above this many elements.
    LARGE_WHOLE = 1024


@cython.final
@cython.no_gc
cdef class Writer:
    cdef char* data
    cdef Py_ssize_t length, capacity
    cdef list objects  # what counts by identity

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
        self.word(layout.ndim << 8 | layout.code)
        return self.write(layout.shape, layout.ndim * sizeof(Py_ssize_t))

    cdef bint params(self, object value) except -1:
        """Write an operator's params by value, or say that they have none to write."""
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
        return call.first if slot == 0 else call.second if slot == 1 else call.others[slot - 2]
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
    if isinstance(node, OpNode) and (<OpNode>node).released:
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
        if part == OPERATOR and not writer.params((<OpNode>node).params):
            part = CALLED
        if part == FUNCTION:
            write_flags(writer, <PyNode>node)
        writer.word(part)
        if part >= OPERATOR:
            write_held(writer, node)
        parts[position] = <unsigned char>part
    return PyBytes_FromStringAndSize(writer.data, writer.length), tuple(writer.objects)
