"""What an operator is, and the node that records a call of one."""

cimport cython
from cpython.object cimport PyObject, visitproc
from libc.stdint cimport uint64_t

from pyautograd._C.graph.history cimport tensor_on_edge
from pyautograd._C.graph.node cimport (
    NODE_REFERENCES, Node, edge_at, next_sequence_nr, node_references, number_at,
)
from pyautograd._C.graph.saved cimport (
    SavedVariable, refuse_changed, refuse_released, saved_array, values_at,
)
from pyautograd._C.graph.state cimport DRY_RUN, OBSERVED, ThreadState, current, set_on_meta
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.array cimport Array, version_of
from pyautograd._C.memory.cpython cimport adopt_subclass, reference_count, seal
from pyautograd._C.memory.layout cimport Layout, meta_was_used
from pyautograd._C.memory.objects cimport (
    copy_blank, count_nones, free_object, is_in_slab, join_slab, keep_in_slab, let_go, nones_in,
    prefetch_earlier, set_deallocator, set_traverser, untrack, visit_tracked,
)

from pyautograd._C.memory.array import SLAB


cdef enum:
    OWN_REFERENCES = 5  # the fields that OpNode adds

REGISTRY = {}
cdef dict node_types = {}


cdef class Op:
    """A primitive operator: a kernel and its rules."""

    cdef Op define(self, str name, str node_name, unsigned int traits):
        self.name, self.node_name, self.traits = name, node_name, traits
        REGISTRY.setdefault(name, self)
        return self

    def __repr__(self):
        return f"<operator {self.name}>"

    cdef Array kernel(self, Array first, Array second, object params):
        raise NotImplementedError(f"{self.name} has no kernel for these operands")

    cdef object kernel_many(self, tuple arrays, object params):
        if not 0 < len(arrays) < 3:
            raise TypeError(f"{self.name} takes one or two operands, but got {len(arrays)}")
        return self.kernel(arrays[0], arrays[1] if len(arrays) == 2 else None, params)

    cdef bint kernel_in_place(self, Array first, Array second) except -1:
        return False

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        raise NotImplementedError(f"the derivative of {self.name} is not implemented")

    cdef tuple vjp_all(self, OpNode call, tuple grads, bytes needed):
        return tuple([
            self.vjp(call, grads[0], index) if needed[index] else None
            for index in range(len(needed))
        ])

    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite):
        return self.vjp(call, grad, index)

    cdef int add_vjp(self, OpNode call, Array grad, Array total) except -1:
        """Add the gradient of the first operand into `total`."""
        raise NotImplementedError

    cdef bint add_vjp_fast(self, OpNode call, Array grad, int index, Array total) except -1:
        return False

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        raise NotImplementedError(f"forward AD through {self.name} is not implemented")

    cdef object jvp_all(self, OpNode call, tuple tangents):
        total = None
        for index in range(len(tangents)):
            term = None if tangents[index] is None else self.jvp(call, tangents[index], index)
            if term is not None:
                total = term if total is None else total + term
        return total

    cdef int core_dims(self, int index) noexcept:
        return 0

    cdef int promoted_code(self, tuple operands, int index) except -2:
        return -1


class OperatorTable(dict):
    """A dict whose keys are operators, filled as they are looked up, since some load lazily.

    `rows` lists built-in operators by name, several to a key if they are separated by spaces. Any
    other operator gets `default`, even a user's `Primitive` that shares a built-in one's name.
    """

    def __init__(self, rows, default=None):
        self.rows = {name: row for names, row in rows.items() for name in names.split()}
        self.default = default

    def __missing__(self, Op op not None):
        if not type(op).__module__.startswith("pyautograd."):
            return self.default
        return self.setdefault(op, self.rows.get(op.name, self.default))


cdef inline Layout layout_of(object held):
    if type(held) is Array:
        return (<Array>held).layout
    return (<SavedVariable>held).layout if type(held) is SavedVariable else <Layout>held


cdef inline object held_for(OpNode node, int index):
    if not 0 <= index < node.edge_count or node.op is None:
        raise IndexError(f"{node.label()} has no operand {index}")
    return held_operand(node, index)


cdef inline object forget(object held):
    """What is left of a held operand once its values are freed."""
    if type(held) is SavedVariable:
        (<SavedVariable>held).release()
        return held
    if type(held) is list:
        (<list>held)[0] = forget((<list>held)[0])  # only the first two operands can be bare arrays
        for each in <list>held:
            forget(each)
    return (<Array>held).layout if type(held) is Array else held


cdef Tensor load(OpNode node, object held, int slot, Node edge, int number):
    cdef SavedVariable saved
    if type(held) is Array:
        if version_of(<Array>held) != node.versions[slot]:
            kept = values_at(<Array>held, node.versions[slot])
            if kept is None:
                saved = saved_array(held, node.versions[slot], edge, number)
                refuse_changed(current(), node, saved, held)
            held = kept
        tensor = tensor_on_edge(<Array>held, edge, number)
        if current().modes & OBSERVED:
            for observer in current().observers:
                if observer.hears_saves:
                    observer.unpacked_array(tensor)
        return tensor
    if type(held) is SavedVariable:
        return (<SavedVariable>held).load(current(), node)
    if is_released(node):
        refuse_released(node)
    raise RuntimeError(f"{node.label()} did not save this value, since no gradient needs it")


cdef tuple backward_on(ThreadState state, Layout grad, OpNode node, tuple grads, bytes needed):
    """The reverse rule, whose factories follow the gradient to its device."""
    cdef bint outside = set_on_meta(state, grad.is_meta or state.modes & DRY_RUN)
    try:
        return node.op.vjp_all(node, grads, needed)
    finally:
        set_on_meta(state, outside)


cdef class OpNode(Node):
    """The backward of a built-in operator."""

    cdef str label(self):
        return "Node" if self.op is None else self.op.node_name

    cdef object exposed(self):
        # The named class is a heap type, slower to make and to free, so few nodes ever get it.
        if type(self) is OpNode and self.op is not None:
            if self.op.node_type is None:
                self.op.node_type = node_type(self.op.node_name)
            if type(self) is OpNode:
                adopt_subclass(self, self.op.node_type)
        return self

    cdef tuple backward(self, ThreadState state, tuple grads, bytes needed):
        for grad in grads:
            if grad is not None:
                if meta_was_used:
                    return backward_on(state, (<Tensor>grad).array.layout, self, grads, needed)
                return self.op.vjp_all(self, grads, needed)
        return (None,) * self.edge_count

    cdef int release(self) except -1:
        if type(self.first) is not Layout:
            self.first = forget(self.first)
        if type(self.second) is not Layout and self.second is not None:
            self.second = forget(self.second)
        if type(self.saved_result) is tuple:
            for held in <tuple>self.saved_result:
                forget(held)
        elif self.saved_result is not None:
            self.saved_result = None
        self.versions[2] = RELEASED
        return 0

    cdef Tensor input(self, int index):
        held = held_for(self, index)
        return load(self, held, index, <Node>edge_at(self, index), number_at(self, index))

    cdef Tensor result(self, int index):
        held = self.saved_result
        return load(self, (<tuple>held)[index] if type(held) is tuple else held, 2, self, 0)

    cdef Layout input_layout(self, int index):
        cdef Layout layout = layout_of(held_for(self, index))
        if layout is None:
            raise RuntimeError(f"the garbage collector has cleared what {self.label()} saved")
        return layout

    cdef Array plain(self, int which):
        cdef PyObject* array = plain_array(self, which)
        return None if array == NULL else <Array>array

    cdef object saved_variable(self, int index):
        """The SavedVariable of an operand or, for -1, of the result; None if none was saved."""
        cdef SavedVariable saved
        held = self.saved_result if index < 0 else held_for(self, index)
        if type(held) is tuple:
            return (<tuple>held)[0]
        if type(held) is not Array:
            return held if type(held) is SavedVariable else None
        if index < 0:
            saved = saved_array(held, self.versions[2], None, 0)
            saved.is_output, self.saved_result = True, (saved,)
            return saved
        saved = saved_array(
            held, self.versions[index], <Node>edge_at(self, index), number_at(self, index)
        )
        if index == 0:
            self.first = saved
        elif type(self.second) is list:
            (<list>self.second)[0] = saved
        else:
            self.second = saved
        return saved


@cython.final
cdef class LiveCall(OpNode):
    """A call in progress, for forward rules: it has the tensors themselves."""

    cdef tuple operands
    cdef tuple results

    cdef Tensor input(self, int index):
        return self.operands[index]

    cdef Tensor result(self, int index):
        return self.results[index]

    cdef Layout input_layout(self, int index):
        return (<Tensor>self.operands[index]).array.layout

    cdef Array plain(self, int which):
        return None


cdef inline PyObject** own_references(PyObject* node) noexcept:
    return <PyObject**>(<char*>node + sizeof(OpNode)) - OWN_REFERENCES


cdef int traverse_op_node(PyObject* self, visitproc visit, void* argument) noexcept:
    """As Cython's, without a call for each field that is None or an Array. Most are."""
    return (
        visit_tracked(node_references(<Node>self), NODE_REFERENCES, visit, argument)
        or visit_tracked(own_references(self), OWN_REFERENCES, visit, argument)
    )


cdef inline PyObject* let_go_of_edge(PyObject* target, PyObject* dead, int* nones) noexcept:
    """Drop an edge. A node that only it held joins the `dead`, linked by their sequence numbers."""
    if reference_count(target) == 1 and type(<object>target) is OpNode and is_in_slab(target):
        untrack(target)
        (<Node>target).sequence_nr = <uint64_t><size_t>dead
        return target
    let_go(target, nones)
    return dead


cdef void free_op_node(PyObject* node) noexcept:
    """Free a node, and in the same loop the built-in nodes that die with it."""
    cdef PyObject* dead = NULL
    cdef int nones = 0
    untrack(node)
    while True:
        prefetch_earlier(node)
        dead = let_go_of_edge(<PyObject*>(<Node>node).edge0, dead, &nones)
        dead = let_go_of_edge(<PyObject*>(<Node>node).edge1, dead, &nones)
        let_go(<PyObject*>(<Node>node).more_edges, &nones)
        let_go(<PyObject*>(<Node>node).layouts, &nones)
        let_go(<PyObject*>(<Node>node).extras, &nones)
        let_go(<PyObject*>(<OpNode>node).op, &nones)
        let_go(<PyObject*>(<OpNode>node).params, &nones)
        let_go(<PyObject*>(<OpNode>node).first, &nones)
        let_go(<PyObject*>(<OpNode>node).second, &nones)
        let_go(<PyObject*>(<OpNode>node).saved_result, &nones)
        count_nones(nones)
        free_object(node)
        if dead == NULL:
            return
        node, dead, nones = dead, <PyObject*><size_t>(<Node>dead).sequence_nr, 0


seal(OpNode)
seal(LiveCall)
join_slab(SLAB)
keep_in_slab(OpNode)
set_traverser(OpNode, <void*>traverse_op_node)
set_deallocator(OpNode, <void*>free_op_node)
cdef OpNode BLANK = OpNode.__new__(OpNode)
untrack(<PyObject*>BLANK)  # so that `gc.get_objects` cannot hand it out
assert nones_in(BLANK) == NODE_REFERENCES + OWN_REFERENCES


def node_type(str name):
    """The class of the built-in nodes with this name."""
    if name not in node_types:
        namespace = {"__slots__": (), "__module__": "pyautograd._C._functions"}
        node_types.setdefault(name, type(name, (OpNode,), namespace))
    return node_types[name]


cdef OpNode new_op_node(Op op, object params, object layouts):
    cdef OpNode node = <OpNode>copy_blank(
        <PyObject*>BLANK, sizeof(OpNode), NODE_REFERENCES + OWN_REFERENCES
    )
    node.op, node.params, node.layouts = op, params, layouts
    node.sequence_nr = next_sequence_nr()
    return node


cdef OpNode live_call(Op op, object params, tuple operands, tuple results):
    cdef LiveCall call = LiveCall.__new__(LiveCall)
    call.op, call.params, call.operands, call.results = op, params, operands, results
    call.layouts = (<Tensor>results[0]).array.layout
    return call
