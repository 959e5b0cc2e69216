"""One node's turn in a backward pass: its hooks, its backward, or adding into a leaf's `.grad`."""

from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM

from functools import partial

from pyautograd._C.dispatch.apply cimport unwrap_dead
from pyautograd._C.dispatch.inplace cimport overwrite
from pyautograd._C.dispatch.levels cimport has_derivative
from pyautograd._C.dispatch.meta cimport check_device
from pyautograd._C.dispatch.sum_cast cimport cast, clone, reduce_to
from pyautograd._C.graph.history cimport AccumulateGrad
from pyautograd._C.graph.hooks cimport run_leaf_hooks, run_node_hooks, run_tensor_hooks
from pyautograd._C.graph.node cimport (
    Node, NodeExtras, check_alive, edge_at, number_at, output_layout,
)
from pyautograd._C.graph.state cimport DRY_RUN, OBSERVED, Level, ThreadState, set_level
from pyautograd._C.graph.tensor cimport (
    REQUIRES_GRAD, RETAINS_GRAD, Tensor, TensorExtras, new_tensor, tensor_extras,
)
from pyautograd._C.kernels.copy cimport copy_into
from pyautograd._C.kernels.elementwise cimport add_into
from pyautograd._C.kernels.iterate cimport HOLD_GIL
from pyautograd._C.memory.array cimport READ_ONLY, Array, bump_version, new_array, version_of
from pyautograd._C.memory.layout cimport Layout, broadcasts_to, dense_like, same_shape, same_type

from pyautograd._C.graph.observer import observed


cdef inline Layout grad_layout(Layout layout):
    """A gradient keeps its tensor's order of dimensions, if that leaves no gaps."""
    if not layout.contiguous and not layout.may_overlap and layout.low == 0 and (
        layout.high == layout.size * layout.itemsize
    ):
        return layout
    return dense_like(layout, layout.dtype_code)


cdef Tensor at_level_of(ThreadState state, Tensor tensor, Tensor grad):
    """`grad` without the wrappers of transforms that `tensor` is outside of."""
    grad = unwrap_dead(grad)
    while grad.level is not None and not is_within(tensor.level, grad.level):
        if grad.level.batches or has_derivative(state, grad):
            raise RuntimeError(
                "backward() inside a func transform cannot put a batched or differentiated "
                "gradient into the .grad of a tensor from outside it; use autograd.grad"
            )
        grad = grad.inner
    return grad


cdef inline bint is_within(Level level, Level outer) noexcept:
    while level is not None and level is not outer:
        level = level.parent
    return level is not None


cdef inline bint is_updatable(Tensor grad) noexcept:
    return is_plain(grad) and not (
        grad.flags & REQUIRES_GRAD or grad.array.flags & READ_ONLY or grad.array.layout.may_overlap
    )


cdef int accumulate(ThreadState state, Tensor tensor, Tensor grad, bint may_overwrite) except -1:
    cdef TensorExtras extras = tensor_extras(tensor)
    cdef Layout layout = tensor.array.layout
    cdef Tensor old
    cdef Array fresh
    if not same_shape(layout, grad.array.layout):
        raise RuntimeError(
            f"a tensor of shape {layout.describe()} got a gradient of shape "
            f"{grad.array.layout.describe()}: its shape has changed since the graph was recorded"
        )
    if (
        state.modes or state.grad_enabled or not is_plain(grad)
        or grad.array.layout.dtype_code != layout.dtype_code or layout.is_meta
    ):
        return accumulate_with_operators(state, tensor, grad, True)
    if extras.grad is None:
        if may_overwrite and layout.contiguous:
            extras.grad = grad
            return 0
        fresh = new_array(grad_layout(layout))
        copy_into(fresh, grad.array)
        old = new_tensor(fresh)
        if extras.grad is None:  # the copy may have let another thread in
            extras.grad = old
            return 0
    old = extras.grad
    if not (is_updatable(old) and same_type(old.array.layout, grad.array.layout)):
        return accumulate_with_operators(state, tensor, grad, True)
    add_into(old.array, grad.array, HOLD_GIL)
    bump_version(old.array)
    return 0


cdef int move_back(TensorExtras extras, Tensor old, Tensor total) except -1:
    """Make `old` the `.grad` again, with the values of `total`, unless that has changed since."""
    cdef unsigned int version = version_of(total.array)
    overwrite(old, total, False)
    if extras.grad is total and version_of(total.array) == version:
        extras.grad = old
    return 0


cdef int accumulate_with_operators(
    ThreadState state, Tensor tensor, Tensor grad, bint in_place
) except -1:
    cdef TensorExtras extras = tensor_extras(tensor)
    cdef Level top = state.level
    cdef Tensor old, total
    cdef unsigned int version
    if grad.array.layout.is_meta != tensor.array.layout.is_meta or state.modes & DRY_RUN:
        check_device(grad.array.layout, tensor.array.layout, "a moved tensor got a gradient")
        if not tensor.array.layout.is_meta:
            return 0  # a dry run leaves real tensors as they are
    grad = at_level_of(state, tensor, grad)
    if tensor.level is None or tensor.level.active:
        set_level(state, tensor.level)
    try:
        grad = cast(grad, tensor.array.layout.dtype_code)
        while True:  # retry if another thread changed `.grad` meanwhile
            old = extras.grad
            if old is None:
                total = clone(grad)
            elif not same_type(old.array.layout, grad.array.layout):
                raise RuntimeError(
                    f"a .grad of {old.array.layout!r} cannot take a gradient of "
                    f"{grad.array.layout!r}; set it to None after changing the tensor's data"
                )
            else:
                version = version_of(old.array)
                total = old + grad
            if extras.grad is old and (old is None or version_of(old.array) == version):
                extras.grad = total
                break
        if in_place and not state.grad_enabled and old is not None and is_updatable(old):
            move_back(extras, old, total)
        return 0
    finally:
        set_level(state, top)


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
    if extras.tensor_hooks is not None and len(extras.tensor_hooks) == 1:
        number, hooks = <tuple>extras.tensor_hooks[0]
        grads = with_item(grads, number, run_tensor_hooks(hooks, grads[number]))
    elif extras.tensor_hooks is not None:
        for number, hooks in extras.tensor_hooks[:]:
            grads = with_item(grads, number, run_tensor_hooks(hooks, grads[number]))
    if extras.retained is not None:
        for number, reference in list(extras.retained.items()):
            tensor = reference()
            if tensor is not None and tensor.flags & RETAINS_GRAD and grads[number] is not None:
                # A new tensor each time, since the last may have been handed on as a gradient.
                accumulate_with_operators(state, tensor, grads[number], False)
    return grads


cdef int accumulate_leaf(ThreadState state, Tensor leaf, Tensor grad, bint may_overwrite) except -1:
    if leaf is None or grad is None or not leaf.flags & REQUIRES_GRAD:
        return 0
    if leaf.node is not None:
        raise RuntimeError(
            "a leaf has been moved into the interior of the graph by an in-place change"
        )
    accumulate(state, leaf, grad, may_overwrite)
    if leaf.extras is not None and leaf.extras.post_hooks is not None:
        run_leaf_hooks(leaf.extras.post_hooks, leaf)
    return 0


cdef Tensor validate_grad(Node source, int edge, Tensor grad):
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
    if grad.array.layout.is_meta != layout.is_meta:
        what = f"{source.label()} returned an invalid gradient at index {edge}: it is"
        check_device(grad.array.layout, layout, what)
    return reduce_to(grad, layout)


cdef inline bint is_exact(PyObject* grad, PyObject* target) noexcept:
    return <object>grad is None or (
        <object>target is not None and (<Node>target).layouts is (<Tensor>grad).array.layout
    )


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
        if is_exact(PyTuple_GET_ITEM(results, edge), edge_at(node, edge)):
            continue
        grad, target = <Tensor>results[edge], <Node>edge_at(node, edge)
        layout = None if target is None else output_layout(target, number_at(node, edge))
        if layout is None or not same_type(layout, grad.array.layout):
            if changed is None:
                changed = list(results)
            changed[edge] = validate_grad(node, edge, grad)
    return results if changed is None else tuple(changed)


cdef tuple run_node(ThreadState state, Node node, tuple grads, bytes needed):
    cdef tuple results
    if node.extras is not None and node.extras.pre_hooks:
        grads = run_node_hooks(node.extras.pre_hooks, grads, None)
    if state.modes & OBSERVED and (len(state.observers) > 1 or state.observers[0].hears_nodes):
        run = partial(call_node, state, node, grads, needed)
        results = observed(state.observers, ("backward", node.exposed(), grads, None), run)
    else:
        results = call_node(state, node, grads, needed)
    if node.extras is not None and node.extras.post_hooks:
        return run_node_hooks(node.extras.post_hooks, results, grads)
    return results
