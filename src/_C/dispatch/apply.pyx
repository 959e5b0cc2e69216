"""The one path that every operator call takes: run the kernel, then record."""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_New, PyTuple_SET_ITEM
from cpython.version cimport PY_VERSION_HEX

from functools import partial

from pyautograd._C.dispatch.meta cimport goes_to_meta, meta_results
from pyautograd._C.dispatch.op cimport (
    CONSTANT, FIRST, OTHERS, RESULT, SECOND, VIEW, Op, OpNode, hold_operands, new_op_node,
)
from pyautograd._C.graph.history cimport (
    accumulator_of, announce, connect, gradient_node, link_view, requires_grad, start_history,
)
from pyautograd._C.graph.node cimport Node, add_edge, edge_at
from pyautograd._C.graph.saved cimport (
    is_constant_below, keep_saves, mark_saved, memory_flags, save_tensor, saved_array, snapshot,
)
from pyautograd._C.graph.state cimport (
    DRY_RUN, DUAL, INFERENCE_MODE, OBSERVED, GradModes, Level, ThreadState, current, pop_level,
    recording, restore_level,
)
from pyautograd._C.graph.tensor cimport (
    KEEPS_CLASS, PLAIN_VIEW, REQUIRES_GRAD, SIBLING_VIEW, VIEW_KIND, WRAPPED, Dual, Tensor,
    new_tensor, new_wrapper, retyped,
)
from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.kernels.elementwise cimport FIRST_IF_SATURATED, is_saturated
from pyautograd._C.kernels.iterate cimport LARGE
from pyautograd._C.memory.array cimport (
    BORROWED, INFERENCE, KEEPS_SAVES, NUMBER, UNALIGNED, VOLATILE, Array, counter_of, meta_array,
    version_of,
)
from pyautograd._C.memory.cpython cimport reference_count
from pyautograd._C.memory.dtypes cimport is_inexact
from pyautograd._C.memory.layout cimport dense_like, meta_was_used

from pyautograd._C.dispatch.op import REGISTRY
from pyautograd._C.graph.observer import observed


cdef inline bint is_unsafe(ThreadState state, Array array) noexcept:
    """Whether saving must copy: the array borrows an ndarray, or may be overwritten in place."""
    return (
        array.flags & BORROWED or counter_of(array) == state.inplace_target
        or memory_flags(array) & VOLATILE
    )


cdef Array copied(Array array):
    if array.layout.is_meta or current().modes & DRY_RUN:
        return meta_array(dense_like(array.layout, array.layout.dtype_code))
    return (
        snapshot(array) if memory_flags(array) & VOLATILE
        else copy_as(array, array.layout.dtype_code)
    )


cdef inline object hold(ThreadState state, OpNode node, int slot, Array array):
    if is_unsafe(state, array):
        array = copied(array)
    node.versions[slot] = mark_saved(array)
    return array


cdef inline bint link(OpNode node, int index, Tensor operand) except -1:
    """`connect`, for the first or second edge of a new node."""
    node.edge_count += 1
    if not requires_grad(operand):
        return False
    cdef Node target = operand.node
    if target is None:
        target = accumulator_of(operand)
    if index == 0:
        node.edge0 = target
    else:
        node.edge1 = target
    node.numbers[index] = operand.output_nr
    node.depth = max(node.depth, target.depth + 1)
    return True


cdef inline bint is_temporary(PyObject* tensor) noexcept:
    """Whether only the caller of `apply2` can reach this tensor's memory, to write it.

    The array's references are those of the tensor and of `apply2`. From Python 3.14, a variable's
    value may be passed without a reference of its own.
    """
    cdef PyObject* array = <PyObject*>(<Tensor>tensor).array
    return (
        PY_VERSION_HEX < 0x030E0000 and reference_count(tensor) == 1
        and reference_count(array) == 2 and counter_of(<Array>array) == array
    )


cdef Tensor apply2(Op op, Tensor first, Tensor second, object params):
    cdef ThreadState state = current()
    cdef Array left = first.array, right = None
    cdef unsigned int flags = first.flags, memory = left.flags
    if second is not None:
        right = second.array
        flags |= second.flags
        memory |= right.flags
    if state.modes or flags & (WRAPPED | KEEPS_CLASS) or memory & (UNALIGNED | INFERENCE):
        return apply_in_general(state, op, (first,) if second is None else (first, second), params)

    cdef Tensor result = new_tensor(op.kernel(left, right, params))
    if op.traits & CONSTANT:
        return result
    if op.traits & VIEW and counter_of(result.array) == counter_of(left):
        link_view(state, result, first, PLAIN_VIEW)
    if not (
        flags & (REQUIRES_GRAD | VIEW_KIND) and state.grad_enabled
        and is_inexact(result.array.layout.dtype_code)
        and (requires_grad(first) or second is not None and requires_grad(second))
    ):
        return result

    cdef OpNode node = new_op_node(op, params, result.array.layout)
    cdef unsigned int saves = op.saves[0] if link(node, 0, first) else 0
    if second is not None:
        if link(node, 1, second):
            saves |= op.saves[1]
        node.second = hold(state, node, 1, right) if saves & SECOND else right.layout
    node.first = hold(state, node, 0, left) if saves & FIRST else left.layout
    if saves & RESULT:
        node.saved_result = hold(state, node, 2, result.array)
        if saves & FIRST_IF_SATURATED and is_saturated(result.array):
            if left.layout.size < LARGE or not is_temporary(<PyObject*>first):
                left = copy_as(left, left.layout.dtype_code)
            node.first = hold(state, node, 0, left)
    start_history(result, node, 0)
    return result


cdef Tensor unwrap_dead(Tensor tensor):
    """`tensor` without the wrappers of transforms that have ended."""
    while tensor.flags & WRAPPED and not tensor.level.active:
        if tensor.level.batches:
            raise RuntimeError(
                "this tensor has escaped from inside a vmap that has ended, and stands for a "
                "whole batch; return it from the mapped function instead of storing it"
            )
        tensor = tensor.inner
    return tensor


cdef int refuse_foreign(Tensor tensor) except -1:
    if tensor.flags & WRAPPED:
        raise RuntimeError(
            "this tensor belongs to a func transform that is not in effect here: it comes from "
            "another thread, or a custom Function closes over it instead of taking it as an "
            "argument"
        )
    return 0


cdef object apply_many(Op op, tuple operands, object params):
    cdef ThreadState state = current()
    cdef Py_ssize_t count = len(operands), index
    if state.modes or count == 0:
        return apply_in_general(state, op, operands, params)
    cdef unsigned int flags = 0, memory = 0
    cdef PyObject* operand
    for index in range(count):
        operand = PyTuple_GET_ITEM(operands, index)
        if not isinstance(<object>operand, Tensor):
            return apply_in_general(state, op, operands, params)
        flags |= (<Tensor>operand).flags
        memory |= (<Tensor>operand).array.flags
    if flags & (WRAPPED | KEEPS_CLASS) or memory & (UNALIGNED | INFERENCE):
        return apply_in_general(state, op, operands, params)

    cdef tuple arrays = PyTuple_New(count)  # no Python code may run until it is full
    for index in range(count):
        set_new_item(arrays, index, (<Tensor>PyTuple_GET_ITEM(operands, index)).array)
    results = op.kernel_many(arrays, params)
    cdef bint records = flags & (REQUIRES_GRAD | VIEW_KIND) and state.grad_enabled
    if type(results) is tuple:
        results = tuple([new_tensor(array) for array in <tuple>results])
    else:
        results = new_tensor(results)
        if not (records or op.traits & VIEW):
            return results
        if op.traits & (CONSTANT | VIEW) == 0 == op.saves[0] | op.saves[1] | op.saves[2]:
            return with_history(op, operands, params, <Tensor>results)
    cdef OpNode node = record(state, None, op, operands, params, results)
    if node is not None:
        save_values(state, None, node, operands, results, None)
    return results


cdef inline void set_new_item(tuple fresh, Py_ssize_t index, object item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(fresh, index, item)


cdef Tensor with_history(Op op, tuple operands, object params, Tensor result):
    """`record` in one pass, for an operator that saves no values, such as `stack`."""
    for operand in operands if is_inexact(result.array.layout.dtype_code) else ():
        if requires_grad(<Tensor>operand):
            break
    else:
        return result
    cdef OpNode node = new_op_node(op, params, result.array.layout)
    cdef list held = []
    for operand in operands:
        connect(node, <Tensor>operand)
        held.append((<Tensor>operand).array.layout)
    hold_operands(node, held)
    start_history(result, node, 0)
    return result


cdef object apply_in_general(ThreadState state, Op op, tuple operands, object params):
    cdef Tensor operand
    for operand in operands:
        if operand.flags & WRAPPED and not operand.level.active:
            operands = tuple([unwrap_dead(operand) for operand in operands])
            break
    for operand in operands if state.modes & OBSERVED else ():
        if operand.flags & WRAPPED:
            for observer in state.observers:
                if observer.adopts:
                    operands = observer.intercept(op, operands)
            break
    if state.modes & OBSERVED and (
        op.traits & CONSTANT or not recording(state)
        or op.name == "to" and op is REGISTRY["to"] and not is_inexact(params)
    ):
        for observer in state.observers:
            if observer.intercepts:
                operands = observer.intercept(op, operands)
    if state.level is not None:
        return state.level.apply(state, op, operands, params)
    for operand in operands:
        refuse_foreign(operand)
    if state.modes & OBSERVED and not (len(state.observers) == 1 and state.observers[0].intercepts):
        return apply_observed(state, op, operands, params)
    results = apply_below_levels(state, op, operands, params)
    for operand in operands:
        if operand.flags & KEEPS_CLASS and state.task is None:  # gradients stay plain
            if type(results) is tuple:
                return tuple([retyped(type(operand), result) for result in <tuple>results])
            return retyped(type(operand), results)
    return results


cdef object apply_observed(ThreadState state, Op op, tuple operands, object params):
    if len(state.observers) > 1:
        run = partial(apply_below_levels, state, op, operands, params)
        return observed(state.observers, ("op", op, operands, params), run)
    observer = state.observers[0]  # as in a recording, whose speed matters
    token = observer.enter("op", op, operands, params)
    try:
        results = apply_below_levels(state, op, operands, params)
    except BaseException as error:
        observer.exit(token, None, error)
        raise
    observer.exit(token, results, None)
    return results


cdef object apply_below_levels(ThreadState state, Op op, tuple operands, object params):
    if state.modes & DUAL:
        return state.dual.apply(state, op, operands, params)
    results = run_kernel(state, op, operands, params)
    cdef OpNode node = record(state, None, op, operands, params, results)
    if node is not None:
        save_values(state, None, node, operands, results, None)
    return results


cdef inline Array readable(Op op, Array array):
    if array.flags & UNALIGNED and not op.traits & VIEW:
        return copy_as(array, array.layout.dtype_code)
    return array


cdef inline Tensor as_result(ThreadState state, Op op, tuple operands, Array array):
    if state.modes & INFERENCE_MODE and not (
        op.traits & VIEW and counter_of(array) == counter_of((<Tensor>operands[0]).array)
    ):
        array.flags |= INFERENCE
    return new_tensor(array)


cdef object run_kernel(ThreadState state, Op op, tuple operands, object params):
    if meta_was_used and goes_to_meta(state, op, operands):
        arrays = meta_results(op, operands, params)
    else:
        arrays = op.kernel_many(
            tuple([readable(op, (<Tensor>each).array) for each in operands]), params
        )
    if type(arrays) is tuple:
        return tuple([as_result(state, op, operands, array) for array in <tuple>arrays])
    return as_result(state, op, operands, arrays)


cdef inline bint all_inference(tuple operands) noexcept:
    for operand in operands:
        if not (<Tensor>operand).array.flags & INFERENCE:
            return False
    return True


cdef OpNode connected_node(Level level, Op op, tuple operands, object params, object layouts):
    cdef OpNode node = new_op_node(op, params, layouts)
    for operand in operands:
        if (<Tensor>operand).level is level:
            connect(node, <Tensor>operand)
        else:
            add_edge(node, None, 0)
    return node


cdef OpNode record(
    ThreadState state, Level level, Op op, tuple operands, object params, object results
):
    """Link views, and give the results of `level` a node if they need one."""
    cdef Tensor operand, result
    cdef bint several = type(results) is tuple, wanted = False
    cdef tuple outputs = as_results(results)
    for operand in operands if level is not None else ():
        # `safe_to_save` must know before any handle does
        if memory_flags(operand.array) & KEEPS_SAVES:
            for result in outputs:
                keep_saves(result.array)
    if op.traits & CONSTANT:
        return None
    if op.traits & VIEW:
        operand = operands[0]
        for result in outputs:
            if counter_of(result.array) == counter_of(operand.array):
                link_view(state, result, operand, SIBLING_VIEW if several else PLAIN_VIEW)
    if not recording(state):
        return None
    for operand in operands:
        if operand.level is level and requires_grad(operand):
            wanted = True
    if not wanted or level is None and all_inference(operands):
        return None
    cdef OpNode node
    if not several:
        result = <Tensor>results
        if not is_inexact(result.array.layout.dtype_code):
            return None
        node = connected_node(level, op, operands, params, result.array.layout)
        start_history(result, node, 0)
        return node
    cdef list layouts = [
        result.array.layout if is_inexact(result.array.layout.dtype_code) else None
        for result in outputs
    ]
    for layout in layouts:
        if layout is not None:
            break
    else:
        return None
    node = connected_node(level, op, operands, params, tuple(layouts))
    cdef int number
    for number, result in enumerate(outputs):
        if layouts[number] is not None:
            start_history(result, node, number)
    return node


cdef Tensor safe_to_save(ThreadState state, Level level, Tensor tensor):
    """`tensor`, or a copy with the same history if its memory is not safe to save."""
    if is_unsafe(state, tensor.array) or level is not None and (
        tensor.array.flags & INFERENCE
        # A write would also change the history and the tangents of the levels below.
        or memory_flags(tensor.array) & KEEPS_SAVES and not is_constant_below(state, level, tensor)
    ):
        return copy_to_save(state, level, tensor)
    return tensor


cdef Tensor copy_to_save(ThreadState state, Level level, Tensor tensor):
    cdef Array array = tensor.array
    cdef Tensor copy
    cdef GradModes before
    if level is None:
        copy = new_tensor(copied(array))
    elif memory_flags(array) & VOLATILE and not state.modes & OBSERVED and (
        is_constant_below(state, level, tensor)
    ):
        copy = new_tensor(snapshot(array))
        if tensor.level is not level:
            return copy
        copy = new_wrapper(level, copy, copy.array)
    else:
        before = pop_level(state, level)
        try:
            copy = (tensor.inner if tensor.level is level else tensor).clone()
        finally:
            restore_level(state, level, before)
        if tensor.level is not level:
            return copy
        copy = new_wrapper(level, copy, copy.array)
    if requires_grad(tensor):
        start_history(copy, gradient_node(tensor), tensor.output_nr)
    return copy


cdef inline object save_operand(
    ThreadState state, Level level, OpNode node, int index, Tensor operand, Dual dual
):
    cdef Array array = operand.array
    cdef bint bare = array.flags & NUMBER or (
        level is None and not array.flags & INFERENCE and (
            state.modes == 0
            or state.modes == OBSERVED and len(state.observers) == 1
            and not state.observers[0].hears_saves
        )
    )
    if bare and index < 2:
        return hold(state, node, index, array)
    if array.flags & NUMBER:
        return saved_array(array, version_of(array), None, 0)
    cdef Tensor safe = safe_to_save(state, level, operand)
    saved = save_tensor(state, level, safe, -1, dual)
    if state.modes & OBSERVED and level is None and safe is not operand:
        for observer in state.observers:
            observer.saved_copy(saved, operand)
    return saved


cdef object save_tail(ThreadState state, Level level, Tensor operand, Tensor result):
    """What a node holds of the operand that gives the slope of a tail. See Note [Saturation]."""
    if state.modes & OBSERVED:
        if state.save_hooks or is_unsafe(state, operand.array) or operand.array.flags & INFERENCE:
            return operand.array.layout
        return save_tensor(state, level, operand, -1, None)
    while result.flags & WRAPPED:
        result = result.inner
    if result.array.layout.is_meta or not is_saturated(result.array):
        return operand.array.layout
    return save_tensor(state, level, copy_to_save(state, level, operand), -1, None)


cdef int save_values(
    ThreadState state, Level level, OpNode node, tuple operands, object results, tuple duals
) except -1:
    """Keep what the reverse rules read. `duals`, if any, are of the operands, then the results."""
    cdef unsigned int saves = 0
    cdef int count = len(operands), index
    cdef Tensor tensor
    cdef list held = []
    if state.modes & OBSERVED:
        announce(state, node)
    for index in range(count):
        if <object>edge_at(node, index) is not None:
            saves |= node.op.saves[min(index, 2)]
    for index, tensor in enumerate(operands):
        if saves & (1 << index if index < 2 else OTHERS):
            dual = None if duals is None else duals[index]
            held.append(save_operand(state, level, node, index, tensor, dual))
        else:
            held.append(tensor.array.layout)
    if saves & FIRST_IF_SATURATED:
        held[0] = save_tail(state, level, operands[0], results)
    hold_operands(node, held)
    if saves & RESULT:
        node.saved_result = tuple([
            save_tensor(
                state, level,
                safe_to_save(state, level, tensor) if memory_flags(tensor.array) & KEEPS_SAVES
                else tensor,
                index if tensor.node is node else -1,
                None if duals is None else duals[count + index],
            )
            for index, tensor in enumerate(as_results(results))
        ])
    return 0


cdef Tensor lifted(Level level, Tensor tensor):
    if level is None:
        return tensor
    tensor = lifted(level.parent, tensor)
    return tensor if level.batches else new_wrapper(level, tensor, tensor.array)


cdef Tensor created(Array array, object source):
    cdef ThreadState state = current()
    cdef Tensor tensor = new_tensor(array)
    if state.modes == 0:
        return tensor
    if state.modes & INFERENCE_MODE and counter_of(array) == <void*>array:
        array.flags |= INFERENCE
    for observer in state.observers:
        observer.created(tensor, source)
    return lifted(state.level, tensor)
