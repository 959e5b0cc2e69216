"""Nodes as Python sees them, with the `_saved_*` attributes of the built-in ones."""

cimport cython

from pyautograd._C.api.graft cimport graft
from pyautograd._C.dispatch.as_strided cimport window_write_op, window_written
from pyautograd._C.dispatch.meta cimport check_device
from pyautograd._C.dispatch.op cimport LINEAR, RESULT, OpNode, held_operand, is_released
from pyautograd._C.dispatch.sum_cast cimport cast
from pyautograd._C.engine.evaluate cimport call_node
from pyautograd._C.function.pynode cimport PyNode
from pyautograd._C.graph.history cimport AccumulateGrad
from pyautograd._C.graph.hooks cimport HookDict, add_hook
from pyautograd._C.graph.node cimport (
    Node, NodeExtras, check_alive, edge_at, next_sequence_nr, node_extras, number_at, output_count,
    output_layout,
)
from pyautograd._C.graph.saved cimport SavedVariable, refuse_released
from pyautograd._C.graph.state cimport current
from pyautograd._C.graph.tensor cimport Tensor, new_tensor
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.cpython cimport allow_attributes, freeze_if_static
from pyautograd._C.memory.dtypes cimport is_inexact
from pyautograd._C.memory.layout cimport Layout, same_shape
from pyautograd._C.memory.ndarrays cimport to_ndarray

from pyautograd._C.dispatch.op import OperatorTable
from pyautograd._C.graph.observer import tell_access
from pyautograd._C.ops.pointwise import power

include "saved_attributes.pxi"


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
        check_device((<Tensor>grad).array.layout, layout, f"argument {number} of {node.label()} is")
        checked[number] = cast(grad, layout.dtype_code)
    return tuple(checked)


@cython.final
cdef class NodeMembers:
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


graft(NodeMembers, Node)
graft(BuiltIn, OpNode)
graft(BuiltIn, AccumulateGrad)
allow_attributes(OpNode)
setattr(OpNode, "__getattr__", saved_attribute)
setattr(OpNode, "__dir__", attribute_names)
freeze_if_static(OpNode)


cdef tuple index_bytes(OpNode call):
    """The saved values of the operands that say where a linear operator reads or writes."""
    cdef list found = [None] * call.edge_count
    cdef int operand
    for operand in range(call.edge_count if call.op.traits & LINEAR else 0):
        if not is_inexact(call.input_layout(operand).dtype_code):
            if call.saved_variable(operand) is not None:
                found[operand] = to_ndarray(call.input(operand).array, False).tobytes()
    return tuple(found)


def graph_structure(list inputs not None, list outputs not None):
    """The nodes between two lists of (node, number), without any value but those of indices.

    Returns a row for each node, operands first, and the edge of each output. A row is
    (op, params, edges, operands' Layouts, indices' bytes, results' Layouts). An edge is
    (index, number), where `inputs` have the first indices, or None if it leads to no input.
    """
    cdef dict edges = {(id(node), number): (i, 0) for i, (node, number) in enumerate(inputs)}
    cdef int shallowest = min([(<Node?>node).depth for node, _ in inputs], default=0), edge
    cdef list pending = [node for node, _ in outputs if node is not None], rows = []
    cdef set seen = {id(node) for node, _ in inputs}
    cdef dict by_depth = {}
    cdef Node each
    cdef OpNode call
    while pending:
        each = pending.pop()
        if each is not None and each.depth > shallowest and id(each) not in seen:
            seen.add(id(each))
            by_depth.setdefault(each.depth, []).append(each)
            pending += [<object>edge_at(each, edge) for edge in range(each.edge_count)]
    for depth in sorted(by_depth):
        for each in by_depth[depth]:
            targets = tuple([
                edges.get((id(<object>edge_at(each, edge)), number_at(each, edge)))
                for edge in range(each.edge_count)
            ])
            if not any(targets):
                continue
            results = each.layouts if type(each.layouts) is tuple else (each.layouts,)
            for edge in range(output_count(each)):
                edges[id(each), edge] = len(inputs) + len(rows), edge
            if isinstance(each, OpNode):
                call = <OpNode>each
                operands = tuple([call.input_layout(edge) for edge in range(len(targets))])
                params = window_written(call) if call.op is window_write_op() else call.params
                rows.append((call.op, params, targets, operands, index_bytes(call), results))
            else:
                nothing = (None,) * each.edge_count
                rows.append((None, None, targets, nothing, nothing, results))
    return rows, [edges.get((id(node), number)) for node, number in outputs]


def next_node_number():
    """A sequence number that no node made so far has reached."""
    return next_sequence_nr()


def saved_values(Node node not None):
    """What the node has saved, unread: SavedVariables, and tensors without their history."""
    cdef OpNode call
    cdef list held = []
    if isinstance(node, PyNode):
        held += (<PyNode>node).saved or ()
    elif isinstance(node, OpNode):
        call = <OpNode>node
        held += [held_operand(call, index) for index in range(call.edge_count)]
        held += call.saved_result if type(call.saved_result) is tuple else [call.saved_result]
    return [
        new_tensor(each) if type(each) is Array else each
        for each in held if type(each) is Array or type(each) is SavedVariable
    ]
