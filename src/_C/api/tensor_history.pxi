# The members of a tensor that concern its place in the graph: gradients, hooks and `.data`.


cdef extern from "Python.h":
    object PyObject_GenericGetDict(object instance, void* context)
    int PyObject_GenericSetDict(object instance, object value, void* context) except -1


@cython.final
cdef class Uncounted(Op):
    cdef Array kernel(self, Array first, Array second, object params):
        return uncounted_alias(first)


cdef Op DATA = Uncounted().define("data", "", CONSTANT)


cdef inline int tell(object tensor, str what, object detail=None) except -1:
    if current().modes & OBSERVED:
        tell_access(tensor, what, detail)
    return 0


cdef Tensor layer(object self):
    """The outermost of a tensor's wrappers that requires grad, or else the tensor itself."""
    cdef Tensor tensor = <Tensor>self
    while not requires_grad(tensor):
        if tensor.inner is None:
            return <Tensor>self
        tensor = tensor.inner
    return tensor


cdef Tensor hookable(object self, str action):
    cdef Tensor tensor = layer(self)
    if not tensor.flags & REQUIRES_GRAD:
        raise RuntimeError(
            f"cannot {action} a tensor that doesn't require gradient: it does not require grad"
        )
    return tensor


cdef int set_requires_grad(Tensor tensor, object wanted) except -1:
    if type(wanted) is not bool:
        raise RuntimeError(f"requires_grad must be a bool, but got {type(wanted).__name__}")
    if wanted and tensor.array.flags & INFERENCE and not current().modes & INFERENCE_MODE:
        raise RuntimeError(
            "Setting requires_grad=True on inference tensor outside InferenceMode is not allowed; "
            "use a clone"
        )
    if requires_grad(tensor) == wanted:
        return 0
    if tensor.node is not None:
        raise RuntimeError(
            "you can only change requires_grad flags of leaf variables. For a computed tensor "
            "that needs no gradient, use tensor.detach()."
        )
    tell(tensor, "requires_grad", wanted)
    if not wanted:
        tensor.flags &= ~REQUIRES_GRAD
        return 0
    if tensor.level is not None and tensor.level.batches:
        raise RuntimeError(
            "requires_grad cannot be set inside vmap; use func.grad to differentiate"
        )
    as_leaf(tensor, True)
    if tensor.flags & VIEW_KIND == PLAIN_VIEW:
        tensor.flags = tensor.flags & ~VIEW_KIND | LEAF_VIEW
    return 0


cdef int set_grad(Tensor tensor, object value) except -1:
    tell(tensor, "grad")
    if value is None:
        if tensor.extras is not None:
            tensor.extras.grad = None
        return 0
    if not isinstance(value, Tensor):
        raise TypeError(
            f"assigned grad expected to be a Tensor or None, but got {type(value).__name__}"
        )
    cdef Layout given = (<Tensor>value).array.layout, layout = tensor.array.layout
    if value is tensor:
        raise RuntimeError("can't assign a tensor as its own grad")
    check_device(given, layout, "attempting to assign a gradient")
    if not same_type(given, layout):
        raise RuntimeError(
            f"attempting to assign a gradient of {given!r} to a tensor of {layout!r}; the size "
            "and dtype must be the same"
        )
    tensor_extras(tensor).grad = value
    return 0


cdef inline bint is_alias(Array first, Array second) noexcept:
    return (
        first.data == second.data and same_layout(first.layout, second.layout)
        and storage_of(first) is storage_of(second) and not (first.flags ^ second.flags) & INHERITED
    )


cdef int set_data(Tensor tensor, object value, bint may_move) except -1:
    if not isinstance(value, Tensor):
        raise TypeError(f"a tensor's data has to be a tensor, but got {type(value).__name__}")
    cdef Tensor source = unwrap_dead(value)
    if (tensor.flags | source.flags) & WRAPPED:
        raise RuntimeError("assigning to .data is not supported inside a func transform; use copy_")
    cdef Layout layout = source.array.layout
    if layout.is_meta != tensor.array.layout.is_meta and (
        not may_move or tensor.node is not None or current().modes & DRY_RUN
    ):
        if current().modes & DRY_RUN and layout.is_meta:
            return 0  # a dry run leaves real tensors as they are
        raise RuntimeError(
            f"a tensor on {tensor.device} cannot take data on {source.device}, an incompatible "
            "tensor type; make a new tensor, or use Module.to or Module.to_empty"
        )
    if requires_grad(tensor) and not is_inexact(layout.dtype_code):
        raise RuntimeError(
            "data set to a tensor that requires gradients must be floating point or complex, but "
            f"got {dtype_of(layout.dtype_code)}"
        )
    if tensor.node is not None and not same_shape(layout, tensor.array.layout):
        raise RuntimeError(
            "the data of a tensor with a history must keep its shape; detach it first"
        )
    tell(tensor, "data")
    if is_alias(source.array, tensor.array):  # as in `x.data -= step`: aliases keep one counter
        return 0
    cdef Array array = uncounted_alias(source.array)
    array.stamp += version_of(tensor.array)
    unlink_view(tensor)
    return swap_array(tensor, array)


def move_data(Tensor leaf not None, Tensor values not None):
    """`leaf.data = values`, which may be on another device."""
    set_data(leaf, values, True)


cdef int set_hooks(Tensor tensor, object hooks) except -1:
    cdef TensorExtras extras = tensor_extras(tensor)
    cdef NodeExtras of_node
    if tensor.node is not None:
        of_node = node_extras(tensor.node)
        pairs = [] if hooks is None else [(tensor.output_nr, hooks)]
        if of_node.tensor_hooks is not None:
            pairs = [pair for pair in of_node.tensor_hooks if pair[1] is not extras.hooks] + pairs
        of_node.tensor_hooks = pairs
    extras.hooks = hooks
    return 0


@cython.final
cdef class History:
    @property
    def requires_grad(self):
        """Whether gradients are computed for this tensor."""
        return layer(self).flags & REQUIRES_GRAD != 0

    @requires_grad.setter
    def requires_grad(self, value):
        set_requires_grad(<Tensor><void*>self, value)

    def requires_grad_(self, requires_grad=True):  # no-cython-lint: PyTorch's name
        """Set `requires_grad`, and return this tensor."""
        if type(requires_grad) is not bool:
            raise TypeError(f"requires_grad must be a bool, but got {type(requires_grad).__name__}")
        set_requires_grad(<Tensor><void*>self, requires_grad)
        return self

    @property
    def grad(self):
        """The gradient that `backward` has accumulated here, or None."""
        cdef Tensor tensor = <Tensor><void*>self
        tell(tensor, "grad")
        if tensor.extras is not None and tensor.extras.grad is not None:
            return tensor.extras.grad
        if tensor.node is not None and not tensor.flags & RETAINS_GRAD:
            warn(
                "The .grad attribute of a Tensor that is not a leaf Tensor is being accessed. "
                "backward() fills it only after retain_grad().", UserWarning,
            )
        return None

    @grad.setter
    def grad(self, value):
        set_grad(<Tensor><void*>self, value)

    @grad.deleter
    def grad(self):
        set_grad(<Tensor><void*>self, None)

    @property
    def grad_fn(self):
        """The node that takes this tensor's gradient; None for a leaf."""
        cdef Tensor tensor = layer(self)
        return None if tensor.node is None else tensor.node.exposed()

    @property
    def is_leaf(self):
        """Whether this tensor has no history."""
        return layer(self).node is None

    @property
    def output_nr(self):
        """Which output of its `grad_fn` this tensor is."""
        return layer(self).output_nr

    @property
    def retains_grad(self):
        """Whether `retain_grad` was called on this tensor, which is not a leaf."""
        return layer(self).flags & RETAINS_GRAD != 0

    @property
    def data(self):
        """The same memory, with no history and a version counter of its own."""
        return apply2(DATA, <Tensor><void*>self, None, None)

    @data.setter
    def data(self, value):
        set_data(<Tensor><void*>self, value, False)

    @property
    def _version(self):
        cdef Array array = (<Tensor><void*>self).array
        if array.flags & INFERENCE:
            raise RuntimeError("Inference tensors do not track version counter.")
        return version_of(array)

    @property
    def _base(self):
        return base_of(<Tensor><void*>self)

    def _is_view(self):
        return base_of(<Tensor><void*>self) is not None

    @property
    def _backward_hooks(self):
        cdef Tensor tensor = layer(self)
        return None if tensor.extras is None else tensor.extras.hooks

    @_backward_hooks.setter
    def _backward_hooks(self, hooks):
        if hooks is not None and not isinstance(hooks, dict):
            raise TypeError(f"_backward_hooks must be a dict or None, not {type(hooks).__name__}")
        tell(self, "_backward_hooks")
        set_hooks(layer(self), hooks)

    @property
    def __dict__(self):
        return PyObject_GenericGetDict(self, NULL)

    @__dict__.setter
    def __dict__(self, value):
        PyObject_GenericSetDict(self, value, NULL)

    def backward(self, gradient=None, retain_graph=None, create_graph=False, inputs=None):
        """Accumulate this tensor's gradient into the `.grad` of the leaves, or of `inputs`."""
        callbacks.backward((self,), (gradient,), retain_graph, create_graph, inputs=inputs)

    def detach_(self):
        """Drop this tensor's history and tangent, making it a leaf."""
        cdef Tensor tensor = <Tensor><void*>self
        if base_of(tensor) is not None:
            raise RuntimeError("Can't detach views in-place. Use detach() instead.")
        if tensor.inner is not None:
            raise RuntimeError("detach_() is not supported inside a func transform; use detach()")
        tell(tensor, "detach_")
        if tensor.extras is not None:
            tensor.extras.dual = None
            if tensor.node is not None:
                tensor.extras.hooks = None
        tensor.flags &= ~(REQUIRES_GRAD | RETAINS_GRAD)
        tensor.node, tensor.output_nr = None, 0
        return self

    def retain_grad(self):
        """Have `backward` fill in `.grad` although this tensor is not a leaf."""
        cdef Tensor tensor = hookable(self, "retain_grad on")
        cdef NodeExtras extras
        if tensor.node is not None:
            tell(tensor, "retain_grad")
            tensor_extras(tensor)
            extras = node_extras(tensor.node)
            extras.retained = {**(extras.retained or {}), tensor.output_nr: ref(tensor)}
            tensor.flags |= RETAINS_GRAD

    def register_hook(self, hook):
        """Call `hook(grad)` when this tensor's gradient is ready. It may return another."""
        cdef Tensor tensor = hookable(self, "register a hook on")
        cdef TensorExtras extras = tensor_extras(tensor)
        tell(tensor, "register_hook", hook)
        if extras.hooks is None:
            set_hooks(tensor, HookDict.__new__(HookDict))
        return add_hook(extras.hooks, hook)

    def register_post_accumulate_grad_hook(self, hook):
        """Call `hook(tensor)` after each accumulation into this leaf's `.grad`."""
        cdef Tensor tensor = hookable(self, "register a hook on")
        if tensor.node is not None:
            raise RuntimeError(
                "post accumulate grad hooks cannot be registered on non-leaf tensors"
            )
        cdef TensorExtras extras = tensor_extras(tensor)
        tell(tensor, "register_post_accumulate_grad_hook")
        if extras.post_hooks is None:
            extras.post_hooks = HookDict.__new__(HookDict)
        return add_hook(extras.post_hooks, hook)


graft(History, Tensor)
