"""Forward mode: tangents through operators, views and in-place changes."""

cimport cython
from cpython.object cimport PyObject

from pyautograd._C.dispatch.apply cimport (
    apply2, apply_many, as_results, record, run_kernel, save_values,
)
from pyautograd._C.dispatch.as_strided cimport (
    window_array, window_op, window_params, window_write_op,
)
from pyautograd._C.dispatch.meta cimport check_device, enter_device
from pyautograd._C.dispatch.op cimport CONSTANT, LINEAR, VIEW, Op, OpNode, live_call
from pyautograd._C.dispatch.sum_cast cimport broadcast_to, cast, clone, zeros_for
from pyautograd._C.graph.history cimport base_of, requires_grad
from pyautograd._C.graph.saved cimport make_volatile, memory_flags
from pyautograd._C.graph.state cimport (
    DUAL, OBSERVED, ON_META, GradModes, Level, ThreadState, current, propagates_tangents,
    restore_level, set_on_meta,
)
from pyautograd._C.graph.tensor cimport (
    NO_TANGENT, Dual, Tensor, leave_ring, new_dual, tensor_extras,
)
from pyautograd._C.kernels.copy cimport copy_into
from pyautograd._C.memory.array cimport (
    KEEPS_SAVES, OWNS_DATA, READ_ONLY, SAVED, VOLATILE, Array, bump_version, counter_of,
)
from pyautograd._C.memory.cpython cimport reference_count
from pyautograd._C.memory.dtypes cimport is_complex, is_inexact
from pyautograd._C.memory.layout cimport Layout, layout_on, same_layout, same_shape, same_type

cdef size_t last_serial = 0


@cython.final
cdef class DualLevel(Level):
    """The tangents of plain tensors in one thread, from `open()` until `close()`."""

    def open(self):
        cdef ThreadState state = current()
        if state.dual is not None:
            raise RuntimeError(
                "Nested forward mode AD is not supported with dual_level; nest func.jvp instead"
            )
        self.ring = new_dual(None, None)
        self.ring.session, self.active, state.dual = self, True, self
        state.update_modes()

    def close(self):
        cdef ThreadState state = current()
        cdef Dual ring = self.ring, dual
        if state.dual is not self:
            raise RuntimeError("this dual level is not open in this thread")
        self.active, self.ring, state.dual = False, None, None
        state.update_modes()
        while ring.following != <void*>ring:
            dual = <Dual>ring.following
            leave_ring(dual)
            dual.tangent = dual.root = None

    cdef object apply(self, ThreadState state, object op, tuple operands, object params):
        results = run_kernel(state, <Op>op, operands, params)
        differentiate(state, None, <Op>op, operands, params, results)
        return results


def fitted_tangent(Tensor primal not None, Tensor tangent not None):
    """A tangent that the user gave for `primal`, checked and in the primal's dtype."""
    cdef Layout wanted = primal.array.layout, given = tangent.array.layout
    if not is_inexact(wanted.dtype_code) or not is_inexact(given.dtype_code):
        raise ValueError(
            "a primal and its tangent must be floating point or complex, but got "
            f"{wanted!r} and {given!r}"
        )
    if not same_shape(wanted, given):
        raise RuntimeError(
            f"a tangent must have the size of its primal, {wanted.describe()}, but got "
            f"{given.describe()}"
        )
    check_device(given, wanted, "got a tangent")
    if is_complex(given.dtype_code) and not is_complex(wanted.dtype_code):
        raise RuntimeError("a real primal cannot have a complex tangent; give its real part")
    return cast(tangent, wanted.dtype_code)


cdef inline Dual live_dual(ThreadState state, Tensor tensor):
    cdef Dual dual = None if tensor.extras is None else tensor.extras.dual
    if dual is None or dual.tangent is None:
        return None
    return dual if tensor.level is not None or dual.session is state.dual else None


cdef inline Tensor root_of(ThreadState state, Tensor tensor):
    """The tensor that owns the tangent of the memory of `tensor`."""
    cdef Dual dual = live_dual(state, tensor)
    cdef Tensor root = base_of(tensor) if dual is None else dual.root
    if root is None or dual is None and tensor.flags & NO_TANGENT:
        return tensor
    if counter_of(root.array) != counter_of(tensor.array):
        return tensor
    return root


cdef inline Dual level_dual(ThreadState state, Level level, Tensor tangent):
    if level is None and state.dual is None:
        raise RuntimeError("a tangent can be attached only inside forward_ad.dual_level()")
    return new_dual(tangent, (<DualLevel>state.dual).ring if level is None else None)


cdef Tensor tangent_of(ThreadState state, Tensor tensor):
    if tensor.extras is None and tensor.base is None:
        return None
    cdef Tensor root = root_of(state, tensor)
    cdef Dual dual = live_dual(state, tensor), whole = live_dual(state, root)
    if dual is not None and (whole is None or dual.serial == whole.serial):
        return dual.tangent
    if whole is None or not is_inexact(tensor.array.layout.dtype_code):
        return None
    cdef Level top = state.level
    cdef GradModes before = go_below(state, tensor.level)
    try:
        tangent = apply2(window_op(), whole.tangent, None, window_params(root.array, tensor.array))
    finally:
        restore_level(state, top, before)
    attach_tangent(state, tensor, tangent, root)
    return tangent


cdef int attach_tangent(ThreadState state, Tensor tensor, Tensor tangent, Tensor viewed) except -1:
    """Give `tensor` a tangent: a view of that of `viewed`, or one of its own if that is None."""
    global last_serial
    cdef Dual dual = level_dual(state, tensor.level, tangent), whole = None
    cdef Tensor root = None
    if viewed is not None:
        root = root_of(state, viewed)
        whole = live_dual(state, root)
    if whole is not None:
        dual.root, dual.serial = root, whole.serial
    else:
        last_serial += 1
        dual.serial = last_serial
    tensor_extras(tensor).dual = dual
    return 0


cdef Dual snapshot_tangent(ThreadState state, Level level, Tensor tensor):
    """The present tangent, for a SavedVariable."""
    cdef Tensor tangent = tangent_of(state, tensor) if tensor.level is level else None
    return None if tangent is None else level_dual(state, level, tangent)


cdef bint can_overwrite(ThreadState state, Tensor root, Tensor old, Tensor new) except -1:
    """Whether `new` may be copied straight into `old`: nothing records or observes the write."""
    return not (
        root.level is not None or state.modes & OBSERVED or requires_grad(old) or requires_grad(new)
        or old.array.flags & READ_ONLY or old.array.layout.may_overlap
        or old.level is not None or new.level is not None
        or memory_flags(root.array) & KEEPS_SAVES
        and (memory_flags(root.array) | memory_flags(old.array)) & (SAVED | VOLATILE)
    )


cdef bint is_unshared(PyObject* dual) noexcept:
    """Whether nothing else reaches the memory of this tangent, or that of its own tangents."""
    cdef PyObject* layer = <PyObject*>(<Dual>dual).tangent
    cdef PyObject* array = NULL
    cdef PyObject* memory = counter_of((<Tensor>layer).array)
    cdef Py_ssize_t strangers = reference_count(memory)
    if reference_count(dual) != 1:
        return False
    while <object>layer is not None:
        if reference_count(layer) != 1 or (<Tensor>layer).base is not None:
            return False
        dual = <PyObject*>(<Tensor>layer).extras
        if <object>dual is not None:
            dual = <PyObject*>(<Tensor>layer).extras.dual
        if <object>dual is not None and (<Dual>dual).tangent is not None and not is_unshared(dual):
            return False
        if array != <PyObject*>(<Tensor>layer).array:
            array = <PyObject*>(<Tensor>layer).array
            if array != memory:  # a view, which holds the memory
                strangers += reference_count(array) - 1
        layer, strangers = <PyObject*>(<Tensor>layer).inner, strangers - 1
    return strangers == 0 and (<Array>memory).flags & (OWNS_DATA | READ_ONLY) == OWNS_DATA


cdef bint may_reuse(ThreadState state, Tensor root, Tensor target) except -1:
    """A write makes a new tangent for `root`. If that can take the old one's memory, n writes to
    views cost O(n)."""
    if state.modes & OBSERVED or state.modes & DUAL and root.level is not None:
        return False
    if target.extras is not None and base_of(target) is root and not target.flags & NO_TANGENT:
        target.extras.dual = None  # a view of the whole, which is taken again when it is needed
    return is_unshared(<PyObject*>root.extras.dual)


cdef int write_array(Array target, Array source) except -1:
    if not target.layout.is_meta:
        copy_into(target, source)
    bump_version(target)
    return 0


cdef int write_tangent(ThreadState state, Tensor target, Tensor tangent) except -1:
    """Follow an in-place change of `target`, whose tangent is now this one, or zero for None."""
    cdef Tensor root = root_of(state, target)
    cdef Tensor whole = tangent_of(state, root)
    cdef bint is_new = False
    if whole is None and tangent is None or not is_inexact(target.array.layout.dtype_code):
        return 0
    cdef Level top = state.level
    cdef GradModes before = go_below(state, target.level)
    try:
        if tangent is None:
            tangent = zeros_for(target.array.layout)
        tangent = broadcast_to(tangent, target.array.layout)
        if root is target:
            if whole is None or not can_overwrite(state, root, whole, tangent):
                whole = tangent if target.level is not None else clone(tangent)
            else:
                write_array(whole.array, tangent.array)
        else:
            params = window_params(root.array, target.array)
            if whole is None:
                whole = zeros_for(root.array.layout)
                is_new = True
            if same_layout(whole.array.layout, root.array.layout) and can_overwrite(
                state, root, whole, tangent
            ):
                write_array(window_array(whole.array, params), tangent.array)
            else:
                if not is_new:
                    whole = None  # so that this reference does not count
                    params += (True,) if may_reuse(state, root, target) else ()
                    whole = root.extras.dual.tangent
                whole = apply2(window_write_op(), whole, tangent, params)
                if memory_flags(root.array) & KEEPS_SAVES and not state.modes & OBSERVED:
                    make_volatile(whole.array)  # nodes then save copies, and leave it unshared
    finally:
        restore_level(state, top, before)
    return attach_tangent(state, root, whole, None)


cdef object push_linear(Op op, tuple operands, tuple tangents, object params):
    cdef Tensor operand
    cdef Layout layout
    cdef list arguments = list(tangents)
    for index, operand in enumerate(operands):
        if arguments[index] is None:
            # On the result's device, since an operand may be a CPU number that was expanded.
            layout = layout_on(operand.array.layout, current().modes & ON_META)
            arguments[index] = zeros_for(layout) if is_inexact(layout.dtype_code) else operand
    return apply_many(op, tuple(arguments), params)


cdef bint shares_memory(Tensor tangent, tuple tensors) noexcept:
    for other in tensors:
        if other is not None and counter_of((<Tensor>other).array) == counter_of(tangent.array):
            return True
    return tangent.array.layout.may_overlap


cdef list push_through(
    ThreadState state, Level level, Op op, tuple operands, object params, tuple results,
    tuple tangents,
):
    """The tangent of each result, given operands and results of the level below."""
    cdef Tensor result, tangent
    if op.traits & LINEAR:
        pushed = push_linear(op, operands, tangents, params)
    else:
        pushed = op.jvp_all(live_call(op, params, operands, results), tangents)
    cdef list fitted = list(as_results(pushed))
    if len(fitted) != len(results):
        raise RuntimeError(f"{op.name} gave {len(fitted)} tangents for {len(results)} results")
    for index, result in enumerate(results):
        tangent = fitted[index] if is_inexact(result.array.layout.dtype_code) else None
        if tangent is not None and not same_type(tangent.array.layout, result.array.layout):
            tangent = broadcast_to(tangent, result.array.layout)
        # Plain tangents change in place with their tensors, so only a view's may be shared.
        if tangent is not None and level is None and not is_view_of(op, result, operands[0]):
            if shares_memory(tangent, tangents) or shares_memory(tangent, operands + results):
                tangent = clone(tangent)
        fitted[index] = tangent
    return fitted


cdef inline bint is_view_of(Op op, Tensor result, Tensor operand) noexcept:
    return op.traits & VIEW and counter_of(result.array) == counter_of(operand.array)


cdef int copy_volatile_tangents(ThreadState state, Op op, tuple operands, tuple duals) except -1:
    """A node saves a copy of memory that is being written to, so it must not hold the tangent."""
    cdef unsigned int saves = op.saves[0] | op.saves[1] | op.saves[2]
    cdef Level top = state.level
    cdef GradModes before
    cdef Dual dual
    cdef int index
    for index in range(len(operands)):
        dual = duals[index]
        if dual is not None and saves & 1 << min(index, 2) and (
            memory_flags((<Tensor>operands[index]).array) & VOLATILE
        ):
            before = go_below(state, None)
            try:
                dual.tangent = clone(dual.tangent)
            finally:
                restore_level(state, top, before)
    return 0


cdef int differentiate(
    ThreadState state, Level level, Op op, tuple operands, object params, object results
) except -1:
    """Give the results of an operator their history and their tangents at one level."""
    cdef OpNode node = record(state, level, op, operands, params, results)
    cdef tuple outputs = as_results(results), duals = None
    cdef list tangents = None
    cdef Tensor tensor, tangent
    cdef GradModes before
    cdef Py_ssize_t index
    if propagates_tangents(state) and outputs and not op.traits & CONSTANT:
        for index, tensor in enumerate(operands):
            tangent = tangent_of(state, tensor) if tensor.level is level else None
            if tangent is not None:
                if tangents is None:
                    tangents = [None] * len(operands)
                tangents[index] = tangent
    if tangents is not None:
        before = go_below(state, level)
        outside = enter_device(state, (<Tensor>outputs[0]).array.layout.is_meta)
        try:
            tangents = push_through(
                state, level, op, tuple([unwrapped(level, tensor) for tensor in operands]), params,
                tuple([unwrapped(level, tensor) for tensor in outputs]), tuple(tangents),
            )
        finally:
            set_on_meta(state, outside)
            restore_level(state, level, before)
        for index, tensor in enumerate(outputs):
            if tangents[index] is not None:
                viewed = operands[0] if is_view_of(op, tensor, operands[0]) else None
                attach_tangent(state, tensor, tangents[index], viewed)
        if node is not None:
            duals = tuple([snapshot_tangent(state, level, tensor) for tensor in operands + outputs])
            if level is None and not state.modes & OBSERVED:
                copy_volatile_tangents(state, op, operands, duals)
    if node is not None:
        save_values(state, level, node, operands, results, duals)
    return 0
