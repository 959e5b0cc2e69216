"""How tensors attach to the graph: leaves, views and rewritten history. See Note [Views]."""

cimport cython
from cpython.object cimport PyObject, inquiry
from cpython.weakref cimport PyWeakref_NewRef

from pyautograd._C.graph.node cimport Node, node_extras
from pyautograd._C.graph.state cimport INFERENCE_MODE, ThreadState
from pyautograd._C.graph.tensor cimport (
    FUNCTION_VIEW, INFERENCE_VIEW, LEAF_VIEW, NO_GRAD_VIEW, NO_TANGENT, PLAIN_VIEW, REQUIRES_GRAD,
    RETAINS_GRAD, SIBLING_VIEW, VIEW_KIND, Tensor, TensorExtras, new_tensor, tensor_extras,
)
from pyautograd._C.memory.array cimport INFERENCE, KEEPS_SAVES, Array, counter_of
from pyautograd._C.memory.cpython cimport replace_clear, seal

cdef DeriveView derive_view = NULL


@cython.final
cdef class WeakLink:
    """A weak link from a leaf to its AccumulateGrad. A weakref would be cleared before finalisers
    run, and one of those may still use or revive the node.
    """

    cdef PyObject* node  # borrowed; NULL once that is freed or cleared


@cython.final
cdef class AccumulateGrad(Node):
    """Adds gradients into the `.grad` of a leaf."""

    def __dealloc__(self):
        unlink_accumulator(self.variable, <PyObject*>self)

    cdef str label(self):
        return "torch::autograd::AccumulateGrad"


cdef void unlink_accumulator(Tensor leaf, PyObject* node) noexcept:
    if leaf is not None and leaf.extras is not None and leaf.extras.accumulator is not None:
        if (<WeakLink>leaf.extras.accumulator).node == node:
            (<WeakLink>leaf.extras.accumulator).node = NULL


cdef int clear_accumulator(object node) except -1:
    unlink_accumulator((<AccumulateGrad>node).variable, <PyObject*>node)
    return clear_fields(node)


cdef inquiry clear_fields = <inquiry>replace_clear(AccumulateGrad, <void*>clear_accumulator)
seal(AccumulateGrad)
seal(WeakLink)


cdef void set_view_deriver(DeriveView function) noexcept:
    global derive_view
    derive_view = function


cdef inline Node live_accumulator(TensorExtras extras):
    if extras.accumulator is None:
        return None
    cdef PyObject* node = (<WeakLink>extras.accumulator).node
    return None if node == NULL else <Node>node


cdef Node accumulator_of(Tensor leaf):
    if leaf.extras is not None and leaf.extras.accumulator is not None:
        if (<WeakLink>leaf.extras.accumulator).node != NULL:
            return <Node>(<WeakLink>leaf.extras.accumulator).node
    return new_accumulator(leaf)


cdef Node new_accumulator(Tensor leaf):
    cdef TensorExtras extras = tensor_extras(leaf)
    cdef AccumulateGrad node = AccumulateGrad.__new__(AccumulateGrad)
    node.variable, node.layouts = leaf, leaf.array.layout
    node.sequence_nr = 0xFFFFFFFFFFFFFFFFULL  # runs as soon as it is ready, to free its gradient
    cdef Node found = live_accumulator(extras)  # allocating may have let another thread in
    if found is not None:
        return found
    if extras.accumulator is None:
        extras.accumulator = WeakLink.__new__(WeakLink)
    (<WeakLink>extras.accumulator).node = <PyObject*>node
    return node


cdef int link_view(ThreadState state, Tensor view, Tensor source, unsigned int kind) except -1:
    """Make `view` a view of `source`: of this kind, unless the modes or `source` restrict it."""
    cdef unsigned int inherited = source.flags & VIEW_KIND
    if view.array.flags & INFERENCE and view.level is None:
        return 0
    if kind != FUNCTION_VIEW:
        if state.modes & INFERENCE_MODE:
            kind = INFERENCE_VIEW
            view.flags |= source.flags & REQUIRES_GRAD
        elif not state.grad_enabled:
            kind = NO_GRAD_VIEW
        elif inherited > PLAIN_VIEW:
            kind = inherited
    view.base = source if source.base is None else source.base
    view.epoch = view.base.epoch
    view.flags = view.flags & ~VIEW_KIND | kind | source.flags & NO_TANGENT
    return 0


cdef str describe_view(Tensor view):
    cdef unsigned int kind = view.flags & VIEW_KIND
    if kind == NO_GRAD_VIEW:
        return "A view was created in no_grad mode"
    if kind == INFERENCE_VIEW:
        return "A view was created in inference mode"
    if kind == LEAF_VIEW:
        return "A view of a leaf Variable that requires grad was taken"
    name = "A tensor" if view.node is None else f"Output {view.output_nr} of {view.node.label()}"
    if kind == SIBLING_VIEW:
        return f"{name} is a view, one of multiple views that a single operator returned,"
    return f"{name} is a view that was created inside a custom Function"


cdef int derive_again(Tensor view) except -1:
    if base_of(view) is None:
        return 0
    if not view.base.flags & REQUIRES_GRAD:
        view.epoch = view.base.epoch
        if (<Array>counter_of(view.array)).flags & KEEPS_SAVES and view.node is not None:
            view.node, view.output_nr = None, 0  # the base has forgotten its history
            view.flags &= ~REQUIRES_GRAD
        return 0
    if view.flags & VIEW_KIND != PLAIN_VIEW:
        raise RuntimeError(
            f"{describe_view(view)} and its base or another view of its base has been modified "
            "inplace since. Its history cannot follow that in-place change: clone the view, or "
            "take it again afterwards."
        )
    cdef unsigned int epoch = view.base.epoch
    replace_history(view, derive_view(view), 0)
    view.epoch = epoch
    return 0


cdef int replace_history(Tensor tensor, Node node, int output_nr) except -1:
    """Hooks stay with the old value, and `retain_grad` follows the tensor."""
    if tensor.flags & RETAINS_GRAD:
        if tensor.node is not None and tensor.node.extras is not None:
            (tensor.node.extras.retained or {}).pop(tensor.output_nr, None)
        if node_extras(node).retained is None:
            node.extras.retained = {}
        node.extras.retained[output_nr] = PyWeakref_NewRef(tensor, None)
    if tensor.extras is not None:
        tensor.extras.hooks = None
    start_history(tensor, node, output_nr)
    if tensor.base is None:
        tensor.epoch += 1
    return 0


cdef int check_rewritable(Tensor tensor) except -1:
    """Refuse a recorded in-place change that the graph could not represent."""
    cdef Tensor base = base_of(tensor)
    if requires_grad(tensor) and tensor.node is None and tensor.flags & VIEW_KIND != INFERENCE_VIEW:
        raise RuntimeError(
            "a leaf Variable that requires grad is being used in an in-place operation. Change "
            "it under no_grad(), or change a clone."
        )
    if base is None:
        return 0
    if tensor.flags & VIEW_KIND not in (PLAIN_VIEW, LEAF_VIEW):
        raise RuntimeError(
            f"{describe_view(tensor)} and is being modified inplace while gradients are recorded. "
            "Its history cannot be rewritten: clone it before the in-place change."
        )
    if tensor.flags & VIEW_KIND == LEAF_VIEW or base.flags & REQUIRES_GRAD and base.node is None:
        raise RuntimeError(
            "a view of a leaf Variable that requires grad is being used in an in-place "
            "operation. Change it under no_grad(), or change a clone."
        )
    if base.array.layout.may_overlap:
        raise RuntimeError(
            "an in-place change to this view cannot be recorded, because several elements of its "
            "base share one memory location; clone the base first"
        )
    return 0


cdef Tensor tensor_on_edge(Array array, Node node, int output_nr):
    """A tensor of these values whose gradient goes to the given edge, which may be None."""
    cdef Tensor tensor
    if type(node) is AccumulateGrad:
        tensor = (<AccumulateGrad>node).variable
        if tensor is not None and tensor.array is array and tensor.level is None:
            return tensor
    tensor = new_tensor(array)
    if node is not None:
        start_history(tensor, node, output_nr)
    return tensor


cdef int announce(ThreadState state, Node node) except -1:
    for observer in state.observers:
        if observer.hears_nodes:
            observer.node_created(node.exposed())
    return 0
