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

# The names of operands, by operator, where they are not "self", "other", "input2" and so on.
cdef object OPERAND_NAMES = OperatorTable({
    "bmm": ("self", "mat2"),
    "clamp_max": ("self", "max"),
    "clamp_min": ("self", "min"),
    "dot": ("self", "tensor"),
    "gather": ("self", "index"),
    "linalg.solve": ("A", "B"),
    "linalg.solve_factored": ("A", "B", "LU", "pivots"),
    "linalg.solve_factored_vector": ("A", "B", "LU", "pivots"),
    "linalg.solve_vector": ("A", "B"),
    "mm": ("self", "mat2"),
    "mv": ("self", "vec"),
    "pow": ("self", "exponent"),
    "scatter": ("self", "index", "src"),
    "scatter_add": ("self", "index", "src"),
    "where": ("condition", "self", "other"),
}, ("self", "other"))
# Where the operands that are indices start. They show together, as one tuple.
cdef object FIRST_INDEX = OperatorTable({"index": 1, "index_put": 2})
cdef object DIMS_ADDED = OperatorTable({"cat": 0, "stack": 1})
cdef dict FIXED_EXPONENTS = {op: exponent for exponent, op in power.BY_EXPONENT.items()}


cdef dict places_of(OpNode node):
    """For each tensor that the operator may save: its operand's index, or -1 - its result's."""
    cdef dict places = {}
    if node.op is None:
        return places
    cdef int reads = node.op.saves[0] | node.op.saves[1] | node.op.saves[2], index
    cdef int end = FIRST_INDEX[node.op] or node.edge_count
    cdef tuple names = OPERAND_NAMES[node.op]
    for index in range(end):
        if reads & 1 << min(index, 2):
            places[names[index] if index < len(names) else f"input{index}"] = index
    if FIRST_INDEX[node.op]:
        places["indices"] = range(end, node.edge_count)
    for index in range(output_count(node) if reads & RESULT else 0):
        places["result" if output_count(node) == 1 else f"result{index}"] = -1 - index
    return places


cdef dict settings_of(OpNode node):
    """What it holds that is not a tensor."""
    if node.op is None or node.first is None:
        return {}
    sizes = tuple(node.input_layout(0).sizes())
    if DIMS_ADDED[node.op] is not None:
        return {"dim": node.params + len(sizes) + DIMS_ADDED[node.op]}
    exponent = node.params if node.op is power.POW_NUMBER else FIXED_EXPONENTS.get(node.op)
    if exponent is not None:
        return {"exponent": exponent, "self_sym_sizes": sizes}
    return {"self_sym_sizes": sizes}


cdef SavedVariable slot_at(OpNode node, int place):
    cdef SavedVariable saved = node.saved_variable(max(place, -1))
    return node.saved_result[-1 - place] if place < -1 and saved is not None else saved


cdef object value_at(OpNode node, place, bint raw):
    if isinstance(place, range):
        return tuple([value_at(node, each, raw) for each in place])
    if is_released(node):
        refuse_released(node)
    cdef SavedVariable saved = slot_at(node, place)
    return saved if raw or saved is None else saved.load(current(), node)


@cython.binding(True)
def saved_attribute(OpNode node not None, str name not None):
    """The `__getattr__` of built-in nodes. A tensor that no gradient needs shows as None."""
    prefix, _, key = name.partition("_saved_")
    if prefix == "" and key in settings_of(node):
        return settings_of(node)[key]
    if prefix in ("", "_raw") and key in places_of(node):
        return value_at(node, places_of(node)[key], prefix == "_raw")
    raise AttributeError(f"'{type(node).__name__}' object has no attribute '{name}'")


@cython.binding(True)
def attribute_names(OpNode node not None):
    """The `__dir__` of built-in nodes."""
    cdef dict settings = settings_of(node)
    tensors = [key for key in places_of(node) if key not in settings]
    return [
        *object.__dir__(node), *[f"_saved_{key}" for key in (*settings, *tensors)],
        *[f"_raw_saved_{key}" for key in tensors],
    ]


def saved_layouts(Node node not None):
    """What a built-in node holds for backward, as {name: Layout}, without unpacking it."""
    cdef dict found = {}
    cdef SavedVariable saved
    for name, places in places_of(node).items() if isinstance(node, OpNode) else ():
        several = isinstance(places, range)
        for number, place in enumerate(places if several else (places,)):
            saved = slot_at(node, place)
            if saved is not None and not saved.released:
                found[f"{name}[{number}]" if several else name] = saved.layout
    return found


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
