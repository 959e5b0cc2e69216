"""One node's turn in a backward pass, with all its hooks."""

from functools import partial

from pyautograd._C.dispatch.conform cimport reduce_to
from pyautograd._C.function.accumulate cimport accumulate, accumulate_with_operators
from pyautograd._C.graph.history cimport AccumulateGrad
from pyautograd._C.graph.hooks cimport run_leaf_hooks, run_node_hooks, run_tensor_hooks
from pyautograd._C.graph.node cimport (
    Node, NodeExtras, check_alive, edge_at, number_at, output_layout,
)
from pyautograd._C.graph.state cimport OBSERVED, ThreadState
from pyautograd._C.graph.tensor cimport REQUIRES_GRAD, RETAINS_GRAD, Tensor
from pyautograd._C.memory.layout cimport Layout, broadcasts_to, same_type

from pyautograd._C.graph.observer import observed


cdef inline tuple with_item(tuple grads, int number, Tensor grad):
    if grads[number] is grad:
        return grads
    return (grad,) if len(grads) == 1 else grads[:number] + (grad,) + grads[number + 1:]


cdef tuple run_arrival_hooks(ThreadState state, Node node, tuple grads):
    cdef NodeExtras extras = node.extras
    cdef Tensor tensor
    cdef int number
    if type(node) is AccumulateGrad:
        tensor = (<AccumulateGrad>node).variable
        if tensor is not None and tensor.extras is not None and tensor.extras.hooks is not None:
            grads = (run_tensor_hooks(tensor.extras.hooks, grads[0]),)
    if extras is None:
        return grads
    if extras.tensor_hooks is not None:
        for number, hooks in extras.tensor_hooks[:]:
            grads = with_item(grads, number, run_tensor_hooks(hooks, grads[number]))
    if extras.retained is not None:
        for number, reference in list(extras.retained.items()):
            tensor = reference()
            if tensor is not None and tensor.flags & RETAINS_GRAD and grads[number] is not None:
                # A new tensor each time, since the last may have been handed on as a gradient.
                accumulate_with_operators(state, tensor, grads[number], False)
    return grads


cdef int accumulate_leaf(ThreadState state, Tensor leaf, Tensor grad, bint spare) except -1:
    if leaf is None or grad is None or not leaf.flags & REQUIRES_GRAD:
        return 0
    if leaf.node is not None:
        raise RuntimeError(
            "a leaf has been moved into the interior of the graph by an in-place change"
        )
    accumulate(state, leaf, grad, spare)
    if leaf.extras is not None and leaf.extras.post_hooks is not None:
        run_leaf_hooks(leaf.extras.post_hooks, leaf)
    return 0


cdef Tensor fitted(Node source, int edge, Tensor grad):
    """`grad` with broadcasting and casts undone, for the node that the edge leads to."""
    cdef Node target = <Node>edge_at(source, edge)
    cdef Layout layout = None if target is None else output_layout(target, number_at(source, edge))
    if layout is None:
        return None
    if not broadcasts_to(layout, grad.array.layout):
        raise RuntimeError(
            f"{source.label()} returned an invalid gradient at index {edge}: got shape "
            f"{grad.array.layout.describe()}, but expected shape {layout.describe()}"
        )
    return reduce_to(grad, layout)


cdef tuple call_node(ThreadState state, Node node, tuple grads, bytes needed):
    """The node alone, with each gradient that it gives fitted to its edge."""
    check_alive(node)
    if type(node) is AccumulateGrad:
        accumulate_leaf(state, (<AccumulateGrad>node).variable, grads[0], False)
        return ()
    cdef tuple results = node.backward(state, grads, needed)
    cdef list changed = None
    cdef Node target
    cdef Layout layout
    cdef Tensor grad
    cdef int edge
    if len(results) != node.edge_count:
        raise RuntimeError(
            f"{node.label()} gave {len(results)} gradients for {node.edge_count} edges"
        )
    for edge in range(node.edge_count):
        grad, target = <Tensor>results[edge], <Node>edge_at(node, edge)
        if grad is None:
            continue
        layout = None if target is None else output_layout(target, number_at(node, edge))
        if layout is None or not same_type(layout, grad.array.layout):
            if changed is None:
                changed = list(results)
            changed[edge] = fitted(node, edge, grad)
    return results if changed is None else tuple(changed)


cdef tuple run_node(ThreadState state, Node node, tuple grads, bytes needed):
    cdef tuple results
    if node.extras is not None and node.extras.pre_hooks:
        grads = run_node_hooks(node.extras.pre_hooks, grads, None)
    if state.modes & OBSERVED:
        run = partial(call_node, state, node, grads, needed)
        results = observed(state.observers, ("backward", node.exposed(), grads, None), run)
    else:
        results = call_node(state, node, grads, needed)
    if node.extras is not None and node.extras.post_hooks:
        return run_node_hooks(node.extras.post_hooks, results, grads)
    return results
