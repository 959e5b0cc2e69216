"""How `grad`, `jvp` and `vmap` intercept operators. See Note [Levels] and Note [Batching]."""

cimport cython

from pyautograd._C.dispatch.apply cimport apply2, apply_many, unwrap_dead
from pyautograd._C.dispatch.as_strided cimport window_op, window_params
from pyautograd._C.dispatch.forward_ad cimport attach_tangent, differentiate, tangent_of, unwrapped
from pyautograd._C.dispatch.op cimport BROADCASTS, DYNAMIC, RANDOM, VIEW, Op
from pyautograd._C.dispatch.sum_cast cimport cast
from pyautograd._C.dispatch.view_map cimport insert_dims
from pyautograd._C.graph.history cimport base_of, requires_grad as needs_grad
from pyautograd._C.graph.state cimport (
    INFERENCE_MODE, GradModes, Level, ThreadState, current, pop_level, propagates_tangents,
    recording, restore_grad_modes, restore_level, set_grad_modes, set_level,
)
from pyautograd._C.graph.tensor cimport REQUIRES_GRAD, Tensor, new_wrapper
from pyautograd._C.memory.array cimport Array, counter_of, view_array
from pyautograd._C.memory.dtypes cimport is_inexact
from pyautograd._C.memory.layout cimport Layout, same_type, strided_layout


cdef enum:
    MAX_LEVELS = 64

# Note [Captured arrays]
# NumPy code reuses work arrays that were made before the transform began. When a differentiated
# value is first written into one, the levels wrap its base, and until they end that wrapper stands
# in for every tensor of the same memory. The array itself never changes, so it is plain afterwards.
cdef dict stand_ins = {}  # level -> {address of a version counter: wrapper}


cdef Tensor stand_in(Level level, Tensor tensor):
    """The wrapper that has the history of the memory of `tensor` at `level`, or None."""
    if tensor.level is level or level not in stand_ins:
        return None
    return stand_ins[level].get(<size_t>counter_of(tensor.array))


cdef Tensor followed(Level level, Tensor tensor):
    cdef Tensor whole = stand_in(level, tensor)
    if whole is None or whole.array is tensor.array:
        return tensor if whole is None else whole
    return apply2(window_op(), whole, None, window_params(whole.array, tensor.array))


cdef Tensor captured(Level level, Tensor base):
    """`base` as a tensor of `level`, and of each level between that differentiates."""
    if level is None or level is base.level:
        return base
    if level.batches:
        return captured(level.parent, base)
    cdef Tensor wrapper = stand_in(level, base)
    if wrapper is None:
        wrapper = new_wrapper(level, captured(level.parent, base), base.array)
        stand_ins.setdefault(level, {})[<size_t>counter_of(base.array)] = wrapper
    return wrapper


def capture(Tensor tensor not None):
    """Let the innermost transform record writes to `tensor`, which was made outside it."""
    cdef Level level = current().level
    captured(level, base_of(tensor) if base_of(tensor) is not None else tensor)
    return followed(level, tensor)


def follow(value):
    """`value`, or what stands in for it in the innermost transform. See Note [Captured arrays]."""
    if stand_ins and isinstance(value, Tensor):
        return followed(current().level, value)
    return value


cdef class Transform(Level):
    """A level that is on its thread's stack for the length of a `with` block."""

    def __enter__(self):
        cdef ThreadState state = current()
        cdef Level below = state.level
        cdef int depth = 0
        if self.used:
            raise RuntimeError("a transform's level can be entered only once")
        while below is not None:
            depth, below = depth + 1, below.parent
        if depth >= MAX_LEVELS:
            raise RuntimeError(f"transforms nest at most {<int>MAX_LEVELS} deep")
        self.state, self.parent, self.used, self.active = state, state.level, True, True
        self.outer_grad = self.outer_forward = True
        set_level(state, self)
        return self

    def __exit__(self, kind, error, traceback):
        cdef Level level = None if self.state is None else self.state.level
        if not self.active or self.state is not current():
            raise RuntimeError("this transform's level is not open in this thread")
        while level is not None and level is not self.parent:  # any left open inside end too
            level.active = False
            stand_ins.pop(level, None)
            level = level.parent
        set_level(self.state, self.parent)
        self.active, self.state = False, None

    def owns(self, value):
        """Whether `value` is one of this level's wrappers."""
        return isinstance(value, Tensor) and own_layer(self, value) is not None

    def unwrap(self, Tensor tensor not None):
        """What this level's wrapper wraps, with any batch in front; other tensors as they are."""
        cdef Tensor layer = own_layer(self, tensor)
        return unwrap_dead(tensor) if layer is None else layer.inner

    def peeled(self):
        """A context in which this level and those inside it are off the stack."""
        return Peeled.__new__(Peeled, self)


cdef Tensor own_layer(Level level, Tensor tensor):
    """The wrapper of `level` that `tensor` is, beneath those of levels that have ended."""
    while tensor.level is not level:
        if tensor.level is None or tensor.level.active or tensor.level.batches:
            return None
        tensor = tensor.inner
    return tensor


@cython.final
cdef class Peeled:
    cdef Level level
    cdef Level top
    cdef GradModes before

    def __cinit__(self, Level level not None):
        self.level = level

    def __enter__(self):
        self.top = current().level
        self.before = pop_level(current(), self.level)

    def __exit__(self, kind, error, traceback):
        restore_level(current(), self.top, self.before)


cdef inline object apply_peeled(ThreadState state, Level level, Op op, tuple operands, params):
    cdef GradModes before = pop_level(state, level)
    try:
        return apply_many(op, operands, params)
    finally:
        restore_level(state, level, before)


@cython.final
cdef class DiffLevel(Transform):
    """Differentiates, in either mode. With `reverse`, it records even inside `no_grad`."""

    def __init__(self, bint reverse=True):
        self.reverse = reverse

    def __enter__(self):
        Transform.__enter__(self)
        cdef ThreadState state = self.state
        self.outer_inference = state.modes & INFERENCE_MODE
        self.outer_grad = recording(state) or not (self.reverse or self.outer_inference)
        self.outer_forward = propagates_tangents(state)
        self.outside = set_grad_modes(state, self.reverse or recording(state), True)
        state.modes &= ~INFERENCE_MODE
        return self

    def __exit__(self, kind, error, traceback):
        Transform.__exit__(self, kind, error, traceback)
        cdef ThreadState state = current()
        restore_grad_modes(state, self.outside)
        if self.outer_inference:
            state.modes |= INFERENCE_MODE

    def wrap(self, Tensor tensor not None, bint requires_grad=False, Tensor tangent=None):
        """`tensor`, of a level below, as a leaf of this one."""
        tensor = unwrap_dead(tensor)
        cdef Tensor wrapper = new_wrapper(self, tensor, tensor.array)
        if (
            (requires_grad or tangent is not None)
            and not is_inexact(tensor.array.layout.dtype_code)
        ):
            raise RuntimeError("only tensors of floating point and complex dtype have derivatives")
        if requires_grad:
            wrapper.flags |= REQUIRES_GRAD
        if tangent is not None:
            if not same_type(tangent.array.layout, tensor.array.layout):
                raise RuntimeError(
                    f"a tensor of {tensor.array.layout!r} cannot have a tangent of "
                    f"{tangent.array.layout!r}"
                )
            attach_tangent(current(), wrapper, unwrap_dead(tangent), None)
        return wrapper

    def tangent(self, Tensor tensor not None):
        """The tangent of `tensor` at this level, or None."""
        cdef Tensor layer = own_layer(self, tensor)
        return None if layer is None else tangent_of(current(), layer)

    cdef object apply(self, ThreadState state, object op, tuple operands, object params):
        cdef Tensor tensor, source
        if stand_ins:
            operands = tuple([followed(self, tensor) for tensor in operands])
        results = apply_peeled(
            state, self, <Op>op, tuple([unwrapped(self, tensor) for tensor in operands]), params
        )
        if (<Op>op).traits & VIEW and (<Tensor>operands[0]).level is not self:
            # A view of an outside tensor stays outside, so that a write to it cannot go unseen.
            source = operands[0]
            if type(results) is tuple:
                return results
            if counter_of((<Tensor>results).array) == counter_of(source.array):
                return results
        if type(results) is tuple:
            results = tuple([new_wrapper(self, tensor, tensor.array) for tensor in <tuple>results])
        else:
            results = new_wrapper(self, <Tensor>results, (<Tensor>results).array)
        differentiate(state, self, <Op>op, operands, params, results)
        return results


cdef Tensor batched(BatchLevel level, Tensor tensor):
    cdef Array array = tensor.array
    cdef Layout layout = array.layout
    if layout.ndim == 0 or layout.shape[0] != level.size:
        raise RuntimeError(
            f"vmap expected a batch of {level.size} in front, but got shape {layout.describe()}"
        )
    layout = strided_layout(
        layout.dtype_code, layout.ndim - 1, layout.shape + 1, layout.strides + 1
    )
    return new_wrapper(level, tensor, view_array(array, array.data, layout))


cdef Tensor aligned(BatchLevel level, Tensor tensor, int ndim):
    """The operand below a popped level: batch in front, examples padded to `ndim` dimensions."""
    if tensor.level is not level:
        return tensor
    cdef int missing = ndim - tensor.array.layout.ndim
    return tensor.inner if missing <= 0 else insert_dims(tensor.inner, 1, missing, 1)


cdef tuple aligned_operands(BatchLevel level, Op op, tuple operands):
    cdef Tensor tensor
    cdef int index, code, ndim = 0
    cdef list physical = []
    for index, tensor in enumerate(operands):
        ndim = max(ndim, tensor.array.layout.ndim - op.core_dims(index))
    for index, tensor in enumerate(operands):
        code = -1
        if tensor.level is level and tensor.array.layout.ndim == 0:
            code = op.promoted_code(operands, index)
        tensor = aligned(level, tensor, ndim + op.core_dims(index))
        physical.append(tensor if code < 0 else cast(tensor, code))
    return tuple(physical)


@cython.final
cdef class BatchLevel(Transform):
    """Maps over a leading dimension of `size`."""

    def __cinit__(self, Py_ssize_t size, str randomness not None = "error"):
        self.batches, self.size, self.randomness = True, size, randomness

    def wrap(self, Tensor tensor not None):
        """A tensor that stands for each slice of `tensor` along its first dimension."""
        return batched(self, unwrap_dead(tensor))

    def stacked(self, Tensor tensor not None):
        """The value of `tensor` for each example, along a new first dimension."""
        cdef Tensor layer = own_layer(self, tensor)
        return insert_dims(tensor, 0, 1, self.size) if layer is None else layer.inner

    cdef object apply(self, ThreadState state, object op, tuple operands, object params):
        cdef Tensor tensor
        cdef Op primitive = <Op>op
        if primitive.traits & RANDOM and self.randomness != "same":
            if self.randomness == "error":
                raise RuntimeError(
                    "vmap: called random operation while in randomness error mode. Pass "
                    "randomness='same' or randomness='different' to vmap."
                )
            params = ((self.size, *params[0]), *params[1:])
            return batched(self, apply_peeled(state, self, primitive, operands, params))
        for tensor in operands:
            if tensor.level is self:
                break
        else:
            return apply_peeled(state, self, primitive, operands, params)
        if primitive.traits & DYNAMIC:
            raise RuntimeError(
                f"vmap cannot batch {primitive.name}, whose result has a dynamic shape that "
                "depends on the values; use where() or multiply by the mask instead"
            )
        cdef GradModes before = pop_level(state, self)
        try:
            if primitive.traits & BROADCASTS:
                operands = aligned_operands(self, primitive, operands)
            else:
                operands = tuple([
                    tensor.inner if tensor.level is self else insert_dims(tensor, 0, 1, self.size)
                    for tensor in operands
                ])
            results = apply_many(primitive, operands, params)
        finally:
            restore_level(state, self, before)
        if type(results) is tuple:
            return tuple([batched(self, tensor) for tensor in <tuple>results])
        return batched(self, results)


cdef bint has_derivative(ThreadState state, Tensor tensor) except -1:
    """Whether the outermost layer of `tensor` is being differentiated."""
    return recording(state) and needs_grad(tensor) or (
        propagates_tangents(state) and tangent_of(state, tensor) is not None
    )


cdef Tensor bare(Tensor tensor, str purpose):
    """The plain tensor inside any wrappers, for something that a batch cannot do."""
    while tensor.inner is not None:
        if tensor.level.batches:
            raise RuntimeError(
                f"vmap: a batched tensor stands for many values, so it cannot be used for "
                f"{purpose}. Data-dependent control flow can be written with where()."
            )
        tensor = tensor.inner
    return tensor


cdef bint is_differentiated(Tensor tensor) except -1:
    """Whether reading the values of `tensor` would drop a derivative, at any level."""
    cdef ThreadState state = current()
    cdef Level level = state.level
    cdef bint grad = recording(state), forward = propagates_tangents(state)
    tensor = unwrap_dead(tensor)
    while tensor is not None:
        while level is not None and level is not tensor.level:
            if stand_ins and stand_in(level, tensor) is not None:
                tensor = stand_in(level, tensor)
                break
            grad, forward = grad and level.outer_grad, forward and level.outer_forward
            level = level.parent
        if grad and needs_grad(tensor) or forward and tangent_of(state, tensor) is not None:
            return True
        tensor = tensor.inner
    return False


def any_differentiated(*tensors):
    """Whether a derivative, in either mode and at any level, follows one of the tensors."""
    for tensor in tensors:
        if is_differentiated(<Tensor?>tensor):
            return True
    return False
