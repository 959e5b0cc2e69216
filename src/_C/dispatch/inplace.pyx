"""In-place changes. Every check comes before the write, so a refused one changes nothing."""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from functools import partial
from warnings import warn
from weakref import ref

from pyautograd._C.dispatch.apply cimport apply2, refuse_foreign, unwrap_dead
from pyautograd._C.dispatch.as_strided cimport window_params, window_write_op
from pyautograd._C.dispatch.forward_ad cimport attach_tangent, tangent_of, unwrapped, write_tangent
from pyautograd._C.dispatch.levels cimport BatchLevel, aligned, has_derivative
from pyautograd._C.dispatch.op cimport Op, OpNode, new_op_node
from pyautograd._C.dispatch.sum_cast cimport copy_op
from pyautograd._C.graph.history cimport (
    announce, base_of, check_rewritable, connect, replace_history, requires_grad, unlink_view,
)
from pyautograd._C.graph.node cimport add_edge, next_sequence_nr
from pyautograd._C.graph.saved cimport before_write, memory_flags
from pyautograd._C.graph.state cimport (
    DRY_RUN, DUAL, INFERENCE_MODE, OBSERVED, GradModes, Level, ThreadState, current, pop_level,
    propagates_tangents, recording, restore_level,
)
from pyautograd._C.graph.tensor cimport REQUIRES_GRAD, WRAPPED, Tensor
from pyautograd._C.kernels.copy cimport copy_into
from pyautograd._C.memory.array cimport (
    INFERENCE, KEEPS_SAVES, READ_ONLY, UNALIGNED, Array, bump_version, counter_of, meta_array,
    new_array, version_of,
)
from pyautograd._C.memory.dtypes cimport category, dtype_of, is_inexact
from pyautograd._C.memory.layout cimport (
    Layout, broadcasts_to, dense_like, refuse_meta, same_shape, same_type,
)

from pyautograd._C.dispatch.levels import capture, follow
from pyautograd._C.graph.observer import observed, tell_access


cdef inline int check_not_frozen(ThreadState state, Array array) except -1:
    if array.flags & INFERENCE and not state.modes & INFERENCE_MODE:
        raise RuntimeError(
            "Inplace update to inference tensor outside InferenceMode is not allowed; change a "
            "clone instead"
        )
    return 0


cdef int check_writable(ThreadState state, Array array, bint repeats_allowed) except -1:
    if array.flags & READ_ONLY:
        raise RuntimeError(
            "this tensor's memory is read-only, so it cannot be changed in-place; clone it first"
        )
    check_not_frozen(state, array)
    if array.layout.may_overlap and not repeats_allowed:
        raise RuntimeError(
            "an in-place change is refused because more than one element of the written-to "
            "tensor refers to a single memory location; clone it first"
        )
    return before_write(array)


cdef int raise_version(ThreadState state, Tensor tensor) except -1:
    if state.modes & OBSERVED:
        for observer in state.observers:
            observer.before_write(tensor)
    bump_version(tensor.array)
    return 0


cdef inline bint is_recorded(ThreadState state, Tensor target, Tensor source) except -1:
    """Whether writing `source`, which may be None, changes the history at the target's level."""
    if not (recording(state) and is_inexact(target.array.layout.dtype_code)):
        return False
    return (
        target.base is not None and target.base.flags & REQUIRES_GRAD
        and base_of(target) is not None
        or requires_grad(target)
        or source is not None and source.level is target.level and requires_grad(source)
    )


cdef inline bint is_direct(ThreadState state, Tensor target, Tensor source) except -1:
    return not (
        state.modes or target.flags & WRAPPED or target.array.flags & UNALIGNED
        or source is not None and (source.flags & WRAPPED or source.array.flags & UNALIGNED)
        or is_recorded(state, target, source)
    )


cdef bint claim_for_writing(Tensor target, Tensor source) except -1:
    cdef ThreadState state = current()
    if not is_direct(state, target, source):
        return False
    check_writable(state, target.array, False)
    return True


cdef dict watches = {}  # a thread's state -> its innermost open WrittenArrays


@cython.final
cdef class WrittenArrays:
    """While open, notes the arrays whose history a write in this thread begins or continues."""

    cdef list bases  # weak references
    cdef uint64_t start
    cdef WrittenArrays outer

    def __enter__(self):
        self.bases, self.start, self.outer = [], next_sequence_nr(), watches.get(current())
        watches[current()] = self
        return self

    def __exit__(self, kind, error, traceback):
        if self.outer is None:
            del watches[current()]
        else:
            watches[current()] = self.outer
            self.outer.bases += [ref(base) for base in self.survivors()]

    def survivors(self):
        """The bases that are still alive, and have a history."""
        found = {id(base): base for base in [each() for each in self.bases] if base is not None}
        return [base for base in found.values() if (<Tensor>base).node is not None]

    def forget(self, Tensor base not None):
        """Make `base` and its views constants."""
        base.node, base.output_nr = None, 0
        base.flags &= ~REQUIRES_GRAD
        base.epoch += 1


cdef inline int note_written(ThreadState state, Tensor whole) except -1:
    cdef WrittenArrays watch = watches.get(state)
    if watch is not None and whole.level is None and memory_flags(whole.array) & KEEPS_SAVES and (
        whole.node is None or whole.node.sequence_nr < watch.start
    ):
        watch.bases.append(ref(whole))
    return 0


cdef int rewrite_history(ThreadState state, Tensor target, Tensor source, bint adopt) except -1:
    """Record that `target` now holds `source`, or a constant if that is None."""
    cdef Tensor base = base_of(target)
    cdef Tensor whole = target if base is None else base
    cdef Layout layout = target.array.layout
    cdef OpNode node
    if watches:
        note_written(state, whole)
    if source is not None and (source.level is not target.level or not requires_grad(source)):
        source = None
    adopt = (
        adopt and source is not None and source is not target and source.node is not None
        and source.base is None and same_type(source.array.layout, layout)
    )
    if adopt and isinstance(source.node, OpNode) and not memory_flags(target.array) & KEEPS_SAVES:
        node = <OpNode>source.node
        if node.saved_result is source.array:  # so that only one copy stays alive
            node.saved_result, node.versions[2] = target.array, version_of(target.array)
    if adopt and base is None:
        return replace_history(target, source.node, source.output_nr)

    if base is None:
        node = new_op_node(copy_op(), None, layout)
    else:
        params = window_params(base.array, target.array)
        if source is None or source.array.layout is layout:
            params = params[2]  # see `window_written`
        node = new_op_node(window_write_op(), params, base.array.layout)
    connect(node, whole)
    if source is None:
        add_edge(node, None, 0)
    else:
        connect(node, source)
    node.first, node.second = whole.array.layout, layout if source is None else source.array.layout
    replace_history(whole, node, 0)
    if base is not None and target.extras is not None:
        requires_grad(target)  # a view that retains its gradient needs its new node now
    if state.modes & OBSERVED:
        announce(state, node)
    return 0


cdef int write_at(
    ThreadState state, Level level, Tensor target, Tensor source, bint adopt
) except -1:
    """Write at a level that differentiates, or below all levels, where the memory changes."""
    cdef bint recorded = is_recorded(state, target, source)
    cdef bint tangents = propagates_tangents(state) and (level is not None or state.modes & DUAL)
    cdef Tensor tangent = None
    cdef Array array = target.array, values = source.array
    cdef GradModes before
    if recorded:
        check_rewritable(target)
        if source.level is level:
            requires_grad(source)
    if tangents and source.level is level:
        tangent = tangent_of(state, source)
    if level is None:
        check_writable(state, array, values.layout.size == 1 and not recorded and tangent is None)
        check_shapes(array.layout, values.layout)
        if not array.layout.is_meta:
            if state.modes & DRY_RUN:
                return skip_write(recorded or tangent is not None)
            if values.layout.is_meta:
                refuse_meta()
        raise_version(state, target)
        if not array.layout.is_meta:
            copy_into(array, values)
    else:
        if recorded or tangent is not None:
            check_writable(state, array, False)
        before = pop_level(state, level)
        try:
            overwrite(target.inner, unwrapped(level, source), adopt)
        finally:
            restore_level(state, level, before)
    if recorded:
        rewrite_history(state, target, source, adopt)
    if tangents:
        write_tangent(state, target, tangent)
    return 0


cdef int skip_write(bint is_followed) except -1:
    """A dry run leaves real tensors as they are, so it cannot give one another history."""
    if is_followed:
        raise RuntimeError(
            "this call writes a differentiated value in-place into a tensor from outside it, which "
            "cannot be followed without changing that tensor; give it a meta tensor or clone inside"
        )
    return 0


cdef inline int check_shapes(Layout target, Layout source) except -1:
    if not broadcasts_to(source, target):
        raise RuntimeError(
            f"values of shape {source.describe()} cannot be written in-place: they do not "
            f"broadcast to the shape of the target, {target.describe()}"
        )
    return 0


cdef int overwrite(Tensor target, Tensor source, bint adopt) except -1:
    cdef ThreadState state = current()
    cdef Level level = state.level
    target, source = unwrap_dead(target), unwrap_dead(source)
    for observer in state.observers if source.level is not None else ():
        if observer.adopts:
            (source,) = observer.intercept(None, (source,))
    if level is None:
        refuse_foreign(target)
        refuse_foreign(source)
        if state.modes & OBSERVED:
            run = partial(write_at, state, None, target, source, adopt)
            observed(state.observers, ("write", None, (target, source), adopt), run)
            return 0
        return write_at(state, None, target, source, adopt)

    check_shapes(target.array.layout, source.array.layout)
    if target.level is not level or source.level is not level:
        target, source = follow(target), follow(source)
    if target.level is level and not level.batches:
        return write_at(state, level, target, source, adopt)
    if target.level is not level and source.level is level:
        if level.batches:
            raise RuntimeError(
                "vmap: a batched value cannot be written in-place into a tensor that is not "
                "batched. Make the target with new_zeros or zeros_like of a batched tensor, or "
                "use the out-of-place operator."
            )
        if has_derivative(state, source) and is_inexact(target.array.layout.dtype_code):
            if memory_flags(target.array) & KEEPS_SAVES:
                return write_at(state, level, capture(target), source, adopt)
            raise RuntimeError(
                "an in-place operation inside a func transform would write a differentiated "
                "value into a tensor captured from outside it; clone that tensor inside first"
            )
    cdef GradModes before = pop_level(state, level)
    try:
        if level.batches:
            source = aligned(<BatchLevel>level, source, target.array.layout.ndim)
        return overwrite(unwrapped(level, target), unwrapped(level, source), adopt)
    finally:
        restore_level(state, level, before)


cdef int check_castable(Layout result, Layout target) except -1:
    if category(result.dtype_code) > category(target.dtype_code):
        raise RuntimeError(
            f"result type {dtype_of(result.dtype_code)} can't be cast to the desired output type "
            f"{dtype_of(target.dtype_code)}"
        )
    return 0


cdef Tensor finish_update(Tensor target, Tensor result):
    cdef Layout layout = target.array.layout
    if not same_shape(result.array.layout, layout):
        raise RuntimeError(
            f"an in-place result of shape {result.array.layout.describe()} doesn't match the "
            f"shape of the tensor that it is written to, {layout.describe()}"
        )
    check_castable(result.array.layout, layout)
    if layout.may_overlap:
        check_writable(current(), target.array, False)
    overwrite(target, result, True)
    return target


cdef Tensor update(Op op, Tensor target, Tensor other):
    cdef ThreadState state = current()
    cdef Array array = target.array
    if is_direct(state, target, other):
        check_writable(state, array, False)
        if op.kernel_in_place(array, None if other is None else other.array):
            bump_version(array)
            return target
    # Whatever the operator saves of this memory must be copied, for it is about to change.
    cdef PyObject* outer = state.inplace_target
    state.inplace_target = counter_of(array)
    try:
        result = apply2(op, target, other, None)
    finally:
        state.inplace_target = outer
    return finish_update(target, result)


cdef Tensor update_with(object function, tuple args, dict kwargs):
    if not args or not isinstance(args[0], Tensor):
        raise TypeError("the first argument of an in-place operator must be a tensor")
    cdef ThreadState state = current()
    cdef Tensor target = args[0]
    cdef Array array = target.array
    cdef PyObject* outer = state.inplace_target
    state.inplace_target = counter_of(array)
    try:
        result = function(*args, **kwargs)
    finally:
        state.inplace_target = outer
    return finish_update(target, <Tensor?>result)


cdef int swap_array(Tensor tensor, Array array) except -1:
    """Give `tensor` another header. If the shape or dtype changes, so must its accumulator."""
    if tensor.extras is not None and not same_type(tensor.array.layout, array.layout):
        tensor.extras.accumulator = None
        tensor.extras.dual = None
    tensor.array = array
    return 0


cdef Tensor write_out(Tensor out, Tensor result):
    """Deliver `result` to an `out=` argument."""
    cdef ThreadState state = current()
    cdef Layout layout = out.array.layout
    if recording(state) and (result.requires_grad or out.requires_grad):
        raise RuntimeError(
            "functions with out=... arguments don't support automatic differentiation, but one "
            "of the arguments requires grad"
        )
    if has_derivative(state, result) or has_derivative(state, out):
        raise NotImplementedError(
            "an out= function does not support forward AD, but one of the arguments has a tangent"
        )
    check_castable(result.array.layout, layout)
    if not same_shape(layout, result.array.layout):
        if result.array.layout.is_meta and not layout.is_meta:
            refuse_meta()
        if out.flags & (WRAPPED | REQUIRES_GRAD):
            raise RuntimeError("an out= tensor that is being differentiated cannot be resized")
        check_writable(state, out.array, True)
        if layout.size:
            warn(
                f"an out= tensor of shape {layout.describe()} was resized to "
                f"{result.array.layout.describe()}", UserWarning,
            )
        tell_access(out, "reshape")
        unlink_view(out)
        resized = dense_like(result.array.layout, layout.dtype_code)
        swap_array(out, meta_array(resized) if layout.is_meta else new_array(resized))
    overwrite(out, result, False)
    return out


cdef Tensor reshape_in_place(Tensor target, Tensor view):
    """Make `target` its own `view`, which has the same elements."""
    cdef ThreadState state = current()
    if view.level is not target.level:
        raise RuntimeError(
            "the shape of a tensor that has outlived its func transform cannot be changed "
            "in-place; use the out-of-place operator"
        )
    check_not_frozen(state, target.array)
    cdef bint recorded = recording(state) and requires_grad(target) and view.node is not None
    cdef Tensor tangent = tangent_of(state, view)
    if recorded:
        check_rewritable(target)
    elif target.node is not None:
        raise RuntimeError(
            "the shape of a tensor with a history cannot be changed in-place while nothing records"
        )
    if state.modes & OBSERVED:
        tell_access(target, "reshape", view)
    raise_version(state, target)
    swap_array(target, view.array)
    target.inner = view.inner
    if recorded:
        replace_history(target, view.node, view.output_nr)
    if tangent is not None:
        attach_tangent(state, target, tangent, target.base)
    return target
