"""Nodes, as Python sees them."""

cimport cython

from pyautograd._C.api.graft cimport graft
from pyautograd._C.dispatch.conform cimport cast
from pyautograd._C.dispatch.op cimport OpNode
from pyautograd._C.function.evaluate cimport call_node
from pyautograd._C.graph.history cimport AccumulateGrad
from pyautograd._C.graph.hooks cimport HookDict, add_hook
from pyautograd._C.graph.node cimport (
    Node, NodeExtras, check_alive, edge_at, node_extras, number_at, output_count, output_layout,
)
from pyautograd._C.graph.state cimport current
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.layout cimport Layout, same_shape
from pyautograd._C.memory.typeslots cimport allow_attributes, freeze_if_static

from pyautograd._C.api.saved_values import attribute_names, saved_attribute
from pyautograd._C.graph.observer import tell_access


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
                f"argument {number} of {node.label()} is {type(grad).__name__}, not a tensor or "
                "None"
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
        cdef Node node = this(self)
        check_alive(node)
        return tuple([output_layout(node, number) for number in range(output_count(node))])

    def _sequence_nr(self):
        return this(self).sequence_nr

    def _set_sequence_nr(self, number):
        this(self).sequence_nr = number

    def register_hook(self, hook):
        """Call `hook(grad_inputs, grad_outputs)` after this node. It may return `grad_inputs`."""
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
    needed = b"\x01" * node.edge_count
    results = node.backward(current(), checked_arguments(node, grads, None), needed)
    if not retain:
        node.release()
    return results


graft(Members, Node)
graft(BuiltIn, OpNode)
graft(BuiltIn, AccumulateGrad)
allow_attributes(OpNode)
setattr(OpNode, "__getattr__", saved_attribute)
setattr(OpNode, "__dir__", attribute_names)
freeze_if_static(OpNode)
