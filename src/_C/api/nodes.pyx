"""Nodes, as Python sees them."""

cimport cython

from pyautograd._C.api.graft cimport graft
from pyautograd._C.dispatch.conform cimport cast
from pyautograd._C.dispatch.op cimport RESULT, OpNode
from pyautograd._C.function.evaluate cimport call_node
from pyautograd._C.graph.history cimport AccumulateGrad
from pyautograd._C.graph.hooks cimport HookDict, add_hook
from pyautograd._C.graph.node cimport (
    Node, NodeExtras, check_alive, edge_at, node_extras, number_at, output_count, output_layout,
)
from pyautograd._C.graph.saved cimport SavedVariable, refuse_released
from pyautograd._C.graph.state cimport current
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.layout cimport Layout, same_shape

from pyautograd._C.graph.observer import tell_access

# The operand that each `_saved_*` name stands for; -1 is the result.
cdef dict SAVED_NAMES = {
    "self": 0, "other": 1, "mat2": 1, "vec": 1, "tensor": 1, "exponent": 1, "condition": 0,
    "result": -1,
}


cdef inline Node this(object self):
    return <Node>self


cdef tuple checked_arguments(Node node, tuple grads, dict keywords):
    cdef Layout layout
    cdef list checked = list(grads)
    if keywords:
        raise TypeError(f"{node.label()} takes no keyword arguments")
    if len(grads) != output_count(node):
        raise TypeError(f"{node.label()} expected {output_count(node)} arguments, got {len(grads)}")
    for number, grad in enumerate(grads):
        if grad is None:
            continue
        if not isinstance(grad, Tensor):
            raise TypeError(
                f"argument {number} of {node.label()} is {type(grad).__name__}, not a tensor or None"
            )
        layout = output_layout(node, number)
        if layout is None or not same_shape(layout, (<Tensor>grad).array.layout):
            raise RuntimeError(
                f"argument {number} of {node.label()} is {(<Tensor>grad).array.layout!r}, but the "
                f"output that it is the gradient of is {layout!r}"
            )
        checked[number] = cast(grad, layout.code)
    return tuple(checked)


@cython.final
cdef class Members:
    def name(self):
        """The name of the node's type."""
        return this(self).label()

    @property
    def next_functions(self):
        """For each gradient that it gives: the node that takes it, or None, and as which input."""
        cdef Node node = this(self), target
        cdef list edges = []
        for edge in range(node.edge_count):
            target = <Node>edge_at(node, edge)
            edges.append((None, 0) if target is None else (target.exposed(), number_at(node, edge)))
        return tuple(edges)

    @property
    def metadata(self):
        """A dict for anyone's notes on this node."""
        cdef NodeExtras extras = node_extras(this(self))
        if extras.metadata is None:
            extras.metadata = {}
        return extras.metadata

    @property
    def requires_grad(self):
        return True

    @property
    def _input_metadata(self):
        check_alive(this(self))
        return tuple([output_layout(this(self), number) for number in range(output_count(this(self)))])

    def _sequence_nr(self):
        return this(self).sequence_nr

    def _set_sequence_nr(self, number):
        this(self).sequence_nr = number

    def register_hook(self, hook):
        """Call `hook(grad_inputs, grad_outputs)` after this node. It may return new `grad_inputs`."""
        cdef NodeExtras extras = node_extras(this(self))
        tell_access(self, "grad_fn.register_hook")
        if extras.post_hooks is None:
            extras.post_hooks = HookDict.__new__(HookDict)
        return add_hook(extras.post_hooks, hook)

    def register_prehook(self, hook):
        """Call `hook(grad_outputs)` before this node. It may return new `grad_outputs`."""
        cdef NodeExtras extras = node_extras(this(self))
        tell_access(self, "grad_fn.register_prehook")
        if extras.pre_hooks is None:
            extras.pre_hooks = HookDict.__new__(HookDict)
        return add_hook(extras.pre_hooks, hook)

    def _register_hook_dict(self, Tensor tensor not None):
        cdef NodeExtras extras = node_extras(this(self))
        hooks = tensor._backward_hooks
        if tensor.output_nr >= output_count(this(self)):
            raise RuntimeError(f"{this(self).label()} takes no gradient number {tensor.output_nr}")
        pairs = extras.tensor_hooks or []
        if hooks is not None and not any([pair[1] is hooks for pair in pairs]):
            extras.tensor_hooks = [*pairs, (tensor.output_nr, hooks)]


@cython.final
cdef class BuiltIn:
    def __call__(self, *grads, **keywords):
        cdef Node node = this(self)
        check_alive(node)
        needed = bytes([<object>edge_at(node, edge) is not None for edge in range(node.edge_count)])
        results = call_node(current(), node, checked_arguments(node, grads, keywords), needed)
        return results[0] if len(results) == 1 else results


def run_backward(Node node not None, tuple grads not None, bint retain):
    """What a Function's backward gives for `grads`, with no hooks and no further nodes."""
    check_alive(node)
    results = node.backward(current(), checked_arguments(node, grads, None), b"\x01" * node.edge_count)
    if not retain:
        node.release()
    return results


cdef SavedVariable saved_by(OpNode node, int index):
    if index >= node.edge_count:
        return None
    cdef SavedVariable saved = node.saved_variable(index)
    if node.released and (saved is None or saved.released) and declares(node, index):
        refuse_released(node)
    return saved


cdef bint declares(OpNode node, int index) noexcept:
    """Whether any rule of the operator reads this operand, or for -1 the result."""
    cdef int bit = RESULT if index < 0 else 1 << min(index, 2)
    return node.op is not None and (node.op.saves[0] | node.op.saves[1] | node.op.saves[2]) & bit


def saved_property(str name, int index, bint raw):
    def get(OpNode node not None):
        if not declares(node, index):
            raise AttributeError(f"{node.label()} has no attribute '_saved_{name}'")
        cdef SavedVariable saved = saved_by(node, index)
        if saved is None or raw:
            return saved
        return saved.load(current(), node)

    return property(get)


def saved_layouts(Node node not None):
    """What a built-in node holds for backward, as {name: Layout}, without unpacking it."""
    cdef dict found = {}
    cdef SavedVariable saved
    for index in range(-1, node.edge_count if isinstance(node, OpNode) else -1):
        saved = (<OpNode>node).saved_variable(index)
        if saved is not None and not saved.released:
            found[{-1: "result", 0: "self", 1: "other"}.get(index, f"input{index}")] = saved.layout
    return found


graft(Members, Node)
graft(BuiltIn, OpNode)
graft(BuiltIn, AccumulateGrad)
for name, index in SAVED_NAMES.items():
    setattr(OpNode, f"_saved_{name}", saved_property(name, index, False))
    setattr(OpNode, f"_raw_saved_{name}", saved_property(name, index, True))
