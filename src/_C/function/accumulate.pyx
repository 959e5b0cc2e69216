"""Adding a gradient into `.grad`, safely from several threads at once."""

from pyautograd._C.dispatch.apply cimport settled
from pyautograd._C.dispatch.conform cimport cast, clone
from pyautograd._C.dispatch.levels cimport has_derivative
from pyautograd._C.dispatch.writing cimport overwrite
from pyautograd._C.graph.state cimport Level, ThreadState, set_level
from pyautograd._C.graph.tensor cimport (
    REQUIRES_GRAD, Tensor, TensorExtras, new_tensor, tensor_extras,
)
from pyautograd._C.kernels.copy cimport copy_into
from pyautograd._C.kernels.elementwise cimport add_into
from pyautograd._C.kernels.iterate cimport HOLD_GIL
from pyautograd._C.memory.array cimport READ_ONLY, Array, bump_version, new_array, version_of
from pyautograd._C.memory.layout cimport Layout, dense_like, same_shape, same_type


cdef inline Layout grad_layout(Layout layout):
    """A gradient keeps its tensor's order of dimensions, if that leaves no gaps."""
    if not layout.contiguous and not layout.may_overlap and layout.low == 0 and (
        layout.high == layout.size * layout.itemsize
    ):
        return layout
    return dense_like(layout, layout.code)


cdef Tensor at_level_of(ThreadState state, Tensor tensor, Tensor grad):
    """`grad` without the wrappers of transforms that `tensor` is outside of."""
    grad = settled(grad)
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


cdef int accumulate(ThreadState state, Tensor tensor, Tensor grad, bint spare) except -1:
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
        or grad.array.layout.code != layout.code
    ):
        return accumulate_with_operators(state, tensor, grad, True)
    if extras.grad is None:
        if spare and layout.contiguous:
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
    grad = at_level_of(state, tensor, grad)
    if tensor.level is None or tensor.level.active:
        set_level(state, tensor.level)
    try:
        grad = cast(grad, tensor.array.layout.code)
        while True:  # until no other thread has got in between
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
