"""Applying a Function: run its forward, then give its outputs their history and tangents."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE
from cpython.type cimport PyType_IsSubtype

from functools import partial
from warnings import warn

from pyautograd._C.dispatch.apply cimport refuse_foreign, safe_to_save, unwrap_dead
from pyautograd._C.dispatch.forward_ad cimport snapshot_tangent, unwrapped
from pyautograd._C.dispatch.inplace cimport raise_version, rewrite_history
from pyautograd._C.dispatch.sum_cast cimport clone
from pyautograd._C.function.pynode cimport (
    CONSTANT_TENSOR, NEEDS_GRAD, NOT_A_TENSOR, PyNode, _FunctionBase,
)
from pyautograd._C.graph.history cimport (
    announce, base_of, check_rewritable, connect, link_view, replace_history, requires_grad,
    start_history, unlink_view,
)
from pyautograd._C.graph.node cimport add_edge, next_sequence_nr
from pyautograd._C.graph.saved cimport keep_saves, memory_flags, save_tensor, saved_array
from pyautograd._C.graph.state cimport (
    DUAL, LEVELS, OBSERVED, GradModes, Level, ThreadState, current, pop_level, propagates_tangents,
    recording, restore_grad_modes, restore_level, set_grad_modes,
)
from pyautograd._C.graph.tensor cimport (
    FUNCTION_VIEW, REQUIRES_GRAD, VIEW_KIND, WRAPPED, Tensor, is_handle, new_tensor, new_wrapper,
    tensors_in,
)
from pyautograd._C.memory.array cimport BORROWED, KEEPS_SAVES, counter_of, view_array
from pyautograd._C.memory.cpython cimport class_member, instantiate
from pyautograd._C.memory.dtypes cimport is_inexact

from pyautograd._C import callbacks
from pyautograd._C.graph.observer import observed

include "tangents.pxi"


@cython.binding(True)
def apply(cls, /, *args, **kwargs):
    """Run `forward`, and record it if any tensor argument requires grad."""
    if kwargs or len(args) < <Py_ssize_t>class_attribute(cls, "_pyautograd_complete_count"):
        positional, keywords = cls._pyautograd_bind(args, kwargs)
        return apply_bound(cls, positional, keywords)
    return apply_bound(cls, args, None)


def apply_function(cls, tuple args not None, tuple keywords=None):
    """Apply a Function written in Python. `keywords` name the last of `args`."""
    return apply_bound(cls, args, keywords)


cdef inline object class_attribute(object cls, str name):
    """`getattr(cls, name)` for a value that is not a descriptor, at a third of the cost."""
    cdef PyObject* member = class_member(cls, name) if isinstance(cls, type) else NULL
    return getattr(cls, name) if member == NULL else <object>member


cdef object apply_bound(object cls, tuple args, tuple keywords):
    cdef ThreadState state = current()
    for arg in args:
        if is_handle(arg):
            return callbacks.apply_to_arrays(cls, args, keywords)
    if state.level is not None:
        return callbacks.apply_under(state.level, cls, args, keywords)
    ctx_type = class_attribute(cls, "_backward_cls")
    if not (isinstance(ctx_type, type) and PyType_IsSubtype(<type>ctx_type, _FunctionBase)):
        raise TypeError(f"the _backward_cls of {cls!r} is not a ctx class")
    cdef _FunctionBase ctx = <_FunctionBase?>instantiate(ctx_type)
    ctx.keywords = keywords
    return run_function(state, ctx, args, None)


def apply_with(PyNode ctx not None, tuple args not None, forward not None):
    """Apply a Function whose outputs come from `forward(*args)`.

    Inside a differentiating transform, `forward` runs peeled, on what the arguments wrap, and the
    ctx's `setup_context` follows at the transform's level.
    """
    cdef ThreadState state = current()
    if state.level is not None and state.level.batches:
        raise RuntimeError("a Function needs a vmap rule to be applied inside vmap")
    return run_function(state, ctx, args, forward)


cdef object run_function(ThreadState state, PyNode ctx, tuple args, object forward):
    if ctx.kinds is not None:
        raise RuntimeError(f"the ctx of {ctx.function_name()} has been used before")
    if state.modes & OBSERVED and state.level is None:
        run = partial(run_unobserved, state, ctx, args, forward)
        return observed(state.observers, ("function", ctx, args, None), run)
    return run_unobserved(state, ctx, args, forward)


cdef object run_unobserved(ThreadState state, PyNode ctx, tuple args, object forward):
    cdef Level level = state.level
    cdef tuple tangents = None
    for arg in args:
        if isinstance(arg, Tensor) and (<Tensor>arg).flags & WRAPPED:
            args = tuple([unwrap_dead(arg) if isinstance(arg, Tensor) else arg for arg in args])
            break
    cdef bint recorded = connect_inputs(state, ctx, args)
    if state.modes & (DUAL | LEVELS) and propagates_tangents(state):
        tangents = input_tangents(state, ctx, args)
    try:
        output = run_forward(state, ctx, args, forward)
        return finish(state, level, ctx, args, output, recorded, tangents)
    except BaseException:
        if isinstance(ctx.dirty_tensors, (tuple, list)):  # forward may have written already
            for tensor in ctx.dirty_tensors:
                if isinstance(tensor, Tensor):
                    raise_version(state, tensor)
        raise
    finally:
        ctx.to_save = ctx.non_differentiable = ctx.dirty_tensors = ctx.saved_for_forward = None


cdef bint hides_gradient(object container, int depth) except -1:
    for item in container.values() if isinstance(container, dict) else container:
        if isinstance(item, Tensor):
            if item.requires_grad:
                return True
        elif is_handle(item):
            if tensors_in(item, 0).requires_grad:
                return True
        elif depth and isinstance(item, (list, tuple, dict)) and hides_gradient(item, depth - 1):
            return True
    return False


cdef bint connect_inputs(ThreadState state, PyNode ctx, tuple args) except -1:
    """Note what each argument is, and return whether a node is to be recorded."""
    cdef Py_ssize_t count = len(args), position
    cdef bytes kinds = PyBytes_FromStringAndSize(NULL, count)
    cdef char* kind = kinds
    cdef bint records = recording(state), wanted = False
    for position in range(count):
        arg = args[position]
        kind[position] = NOT_A_TENSOR
        if isinstance(arg, Tensor):
            if state.level is None:
                refuse_foreign(<Tensor>arg)
            kind[position] = CONSTANT_TENSOR
            if (<Tensor>arg).level is not state.level:
                add_edge(ctx, None, 0)
            elif connect(ctx, <Tensor>arg) if records else (<Tensor>arg).flags & REQUIRES_GRAD:
                kind[position], wanted = NEEDS_GRAD, True
        elif records and isinstance(arg, (list, tuple, dict)) and hides_gradient(arg, 4):
            warn(
                f"argument {position} of {ctx.function_name()}.apply is a {type(arg).__name__} "
                "that holds a tensor that requires grad, which will get no gradient; pass each "
                "such tensor as an argument of its own", UserWarning,
            )
    ctx.kinds, ctx.level = kinds, state.level
    ctx.sequence_nr = next_sequence_nr()
    return records and wanted


cdef object run_forward(ThreadState state, PyNode ctx, tuple args, object forward):
    if state.level is not None:
        output = run_below(state, ctx, args, forward)
    cdef GradModes before = set_grad_modes(state, False, False)
    try:
        if ctx.level is None:
            output = ctx.call_forward(args) if forward is None else forward(*args)
            if type(output) is not Tensor:
                output = tensors_in(output, 1)
        if ctx.separate_setup:
            ctx.call_setup(args, output)
    finally:
        restore_grad_modes(state, before)
    return output


cdef object run_below(ThreadState state, PyNode ctx, tuple args, object forward):
    cdef Level level = state.level
    inner = [unwrapped(level, arg) if isinstance(arg, Tensor) else arg for arg in args]
    ctx.separate_setup = True
    ctx.dependencies = tuple([arg for arg in inner if isinstance(arg, Tensor)])
    cdef GradModes before = pop_level(state, level)
    try:
        output = tensors_in(forward(*inner), 1)
    finally:
        restore_level(state, level, before)
    wrappers = {id(below): arg for below, arg in zip(inner, args)}
    outputs = [
        rewrapped(state, args, wrappers, each) if isinstance(each, Tensor) else each
        for each in (output if isinstance(output, tuple) else (output,))
    ]
    return like(output, outputs)


cdef Tensor rewrapped(ThreadState state, tuple args, dict wrappers, Tensor tensor):
    if id(tensor) in wrappers:
        return wrappers[id(tensor)]
    tensor = unwrap_dead(tensor)
    cdef Tensor wrapper = new_wrapper(state.level, tensor, tensor.array)
    for arg in args:
        if isinstance(arg, Tensor) and counter_of((<Tensor>arg).array) == counter_of(tensor.array):
            link_view(state, wrapper, arg, FUNCTION_VIEW)
    wrappers[id(tensor)] = wrapper
    return wrapper


cdef inline object like(object output, list outputs):
    """`outputs` in the form in which forward returned them."""
    if not isinstance(output, tuple):
        return outputs[0]
    return type(output)._make(outputs) if hasattr(output, "_fields") else tuple(outputs)


cdef inline Py_ssize_t position_of(object value, tuple values) noexcept:
    """Where this very object is, or -1. `index` would compare tensors by their values."""
    cdef Py_ssize_t position
    for position in range(PyTuple_GET_SIZE(values)):
        if PyTuple_GET_ITEM(values, position) == <PyObject*>value:
            return position
    return -1


cdef inline bint among(object value, tuple values) noexcept:
    return position_of(value, values) >= 0


cdef tuple marked(PyNode ctx, object values, str method):
    if values is None:
        return ()
    if not isinstance(values, (tuple, list)):
        raise RuntimeError(f"{ctx.function_name()}: what {method} sets must be a tuple")
    values = tensors_in(values, 1)
    for position, value in enumerate(values):
        if not isinstance(value, Tensor):
            raise RuntimeError(
                f"{ctx.function_name()}: {method} only accepts tensors, but argument {position} "
                f"is of type {type(value).__name__}"
            )
    return tuple(values)


cdef int check_dirty(
    ThreadState state, PyNode ctx, tuple dirty, tuple args, tuple outputs, bint recorded
) except -1:
    cdef Tensor tensor
    for position, tensor in enumerate(dirty):
        where = f"{ctx.function_name()}: argument {position} of mark_dirty"
        if not among(tensor, outputs):
            raise RuntimeError(f"{where} was not returned; every dirty tensor must be an output")
        if not among(tensor, args):
            warn(f"{where} is not an input; only inputs should be marked dirty", UserWarning)
        if not recorded:
            continue
        if tensor.level is not state.level:
            raise RuntimeError(f"{where} comes from outside the func transform; clone it inside")
        if base_of(tensor) is not None and len(outputs) > 1:
            raise RuntimeError(
                f"{where} is a view, and a Function that modifies a view in-place can return only "
                "one output; clone the view first, or split the Function"
            )
        try:
            check_rewritable(tensor)
        except RuntimeError as error:
            raise RuntimeError(f"{where}: {error}") from None
    return 0


cdef Tensor alias_of(ThreadState state, Tensor tensor, bint linked):
    """Another tensor over the same memory, with no history at this level."""
    cdef Tensor alias = new_tensor(view_array(tensor.array, tensor.array.data, tensor.array.layout))
    if state.level is not None:
        alias = new_wrapper(state.level, unwrapped(state.level, tensor), alias.array)
    if linked:
        link_view(state, alias, tensor, FUNCTION_VIEW)
    return alias


cdef Tensor adopted(
    ThreadState state, PyNode ctx, int number, Tensor tensor, bint known, bint recorded
):
    """An output that is not dirty: itself, or a view of it if it is `known` outside this call."""
    if known or tensor.flags & REQUIRES_GRAD and tensor.node is not ctx:
        tensor = alias_of(state, tensor, recorded or not tensor.flags & REQUIRES_GRAD)
    elif tensor.base is not None and recorded:
        tensor.flags, tensor.epoch = tensor.flags & ~VIEW_KIND | FUNCTION_VIEW, tensor.base.epoch
    if recorded:
        start_history(tensor, ctx, number)
    return tensor


cdef Tensor without_derivative(ThreadState state, Tensor tensor, bint known):
    if known or tensor.flags & REQUIRES_GRAD:
        return alias_of(state, tensor, False)
    unlink_view(tensor)
    return tensor


cdef int rewrite_dirty(
    ThreadState state, PyNode ctx, int number, Tensor tensor, bint differentiable
) except -1:
    if not is_inexact(tensor.array.layout.dtype_code):
        return 0
    if not differentiable:
        return rewrite_history(state, tensor, None, False) if requires_grad(tensor) else 0
    if tensor.base is None:
        return replace_history(tensor, ctx, number)
    cdef Tensor written = alias_of(state, tensor, False)
    start_history(written, ctx, number)
    return rewrite_history(state, tensor, written, False)


cdef object finish(
    ThreadState state, Level level, PyNode ctx, tuple args, object output, bint recorded,
    tuple tangents,
):
    cdef Tensor tensor
    if (  # the common case: one fresh output, and nothing marked
        type(output) is Tensor and ctx.dirty_tensors is None and ctx.non_differentiable is None
        and tangents is None and (<Tensor>output).flags == 0 and not among(output, args)
        and is_inexact((<Tensor>output).array.layout.dtype_code)
    ):
        if recorded:
            ctx.layouts = (<Tensor>output).array.layout
            if state.modes or not (ctx.to_save is None or save_plainly(state, ctx, args, output)):
                save_for_backward(state, ctx, args, (output,), b"\x01")
            start_history(<Tensor>output, ctx, 0)
        return output

    for arg in args if level is not None else ():  # as `record` does for an operator
        if isinstance(arg, Tensor) and memory_flags((<Tensor>arg).array) & KEEPS_SAVES:
            for value in output if isinstance(output, tuple) else (output,):
                if isinstance(value, Tensor):
                    keep_saves((<Tensor>value).array)
    cdef tuple returned = tuple(output) if isinstance(output, tuple) else (output,)
    cdef tuple dirty = marked(ctx, ctx.dirty_tensors, "mark_dirty")
    cdef tuple constant = marked(ctx, ctx.non_differentiable, "mark_non_differentiable")
    cdef list outputs = list(returned), layouts = [None] * len(returned)
    cdef bytearray differentiable = bytearray(len(returned))
    cdef int number
    check_dirty(state, ctx, dirty, args, returned, recorded)
    if recorded:
        check_saved(ctx, args, returned, dirty)
    ctx.dirty_tensors = None
    for tensor in dirty if level is None else ():
        raise_version(state, tensor)

    for number, value in enumerate(returned):
        if isinstance(value, Tensor):
            layouts[number] = (<Tensor>value).array.layout
            differentiable[number] = (
                is_inexact((<Tensor>value).array.layout.dtype_code) and not among(value, constant)
            )
    if recorded:
        ctx.layouts = tuple(layouts)
        ctx.non_differentiable_outputs = bytes([not flag for flag in differentiable])
    for number, value in enumerate(returned):
        if not isinstance(value, Tensor):
            continue
        tensor = unwrap_dead(value)
        if level is None:
            refuse_foreign(tensor)
        if among(value, dirty):
            if recorded:
                rewrite_dirty(state, ctx, number, tensor, differentiable[number])
        elif differentiable[number]:
            tensor = adopted(state, ctx, number, tensor, among(value, args), recorded)
        else:
            tensor = without_derivative(state, tensor, among(value, args))
        outputs[number] = tensor
    if tangents is not None:
        push_tangents(state, ctx, args, tuple(outputs), tangents, dirty, bytes(differentiable))
    if recorded:
        save_for_backward(state, ctx, args, tuple(outputs), bytes(differentiable))
    for number, value in enumerate(returned if recorded and dirty and constant else ()):
        if among(value, dirty) and not differentiable[number] and requires_grad(<Tensor>value):
            outputs[number] = alias_of(state, value, False)
    return like(output, outputs)


cdef tuple things_to_save(PyNode ctx):
    if ctx.to_save is None:
        return ()
    if not isinstance(ctx.to_save, (tuple, list)):
        raise RuntimeError(f"{ctx.function_name()}: to_save must be a tuple")
    cdef tuple values = <tuple>ctx.to_save if type(ctx.to_save) is tuple else tuple(ctx.to_save)
    cdef Py_ssize_t position
    for position, value in enumerate(values):
        if value is not None and not isinstance(value, Tensor):
            if is_handle(value):
                ctx.to_save = tensors_in(values, 1)
                return things_to_save(ctx)
            raise TypeError(
                f"{ctx.function_name()}: save_for_backward can only save tensors and None, but "
                f"argument {position} is of type {type(value).__name__}; keep it as a ctx attribute"
            )
    return values


cdef int check_saved(PyNode ctx, tuple args, tuple returned, tuple dirty) except -1:
    for position, value in enumerate(things_to_save(ctx)):
        if (
            ctx.separate_setup and value is not None and among(value, args)
            and among(value, returned) and not among(value, dirty)
        ):
            raise RuntimeError(
                f"{ctx.function_name()}: argument {position} of save_for_backward is an input that "
                "has been returned as-is, which setup_context cannot also save. Return a view of "
                "it, such as x.view_as(x)."
            )
    return 0


cdef bint save_plainly(ThreadState state, PyNode ctx, tuple args, object output) except -1:
    """With no mode on, save arguments and the output, if none needs a copy; or decline."""
    if type(ctx.to_save) is not tuple or state.inplace_target != NULL:
        return False
    cdef tuple tensors = <tuple>ctx.to_save
    cdef Py_ssize_t count = PyTuple_GET_SIZE(tensors), position
    cdef PyObject* tensor
    for position in range(count):
        tensor = PyTuple_GET_ITEM(tensors, position)
        if not (
            type(<object>tensor) is Tensor
            and (<object>tensor is output or among(<object>tensor, args))
            and not (<Tensor>tensor).flags & WRAPPED and not (<Tensor>tensor).array.flags & BORROWED
            and not memory_flags((<Tensor>tensor).array) & KEEPS_SAVES
        ):
            return False
    cdef list saved = list(tensors)
    for position in range(count):
        tensor = PyTuple_GET_ITEM(tensors, position)
        saved[position] = save_tensor(
            state, None, <Tensor>tensor, 0 if <object>tensor is output else -1, None
        )
    if count:
        ctx.saved = saved
    return True


cdef int save_for_backward(
    ThreadState state, PyNode ctx, tuple args, tuple outputs, bytes differentiable
) except -1:
    cdef tuple tensors = things_to_save(ctx)
    cdef list saved = [None] * len(tensors)
    cdef Tensor tensor
    cdef int position, number, found
    if state.modes & OBSERVED:
        announce(state, ctx)
    for position, tensor in enumerate(tensors):
        if tensor is None:
            saved[position] = saved_array(None, 0, None, 0)
            continue
        if tensor.flags & WRAPPED:
            tensor = unwrap_dead(tensor)
        found = -1
        for number in range(len(outputs)):
            if outputs[number] is tensor and differentiable[number]:
                found = number
        if found < 0 and not (
            among(tensor, args) or among(tensor, outputs) or requires_grad(tensor)
        ):
            ctx.saves_intermediate |= is_inexact(tensor.array.layout.dtype_code)
        dual = snapshot_tangent(state, ctx.level, tensor) if state.modes & (DUAL | LEVELS) else None
        if state.modes or state.inplace_target != NULL or tensor.array.flags & BORROWED or (
            memory_flags(tensor.array) & KEEPS_SAVES
        ):
            tensor = safe_to_save(state, ctx.level, tensor)
        saved[position] = save_tensor(state, ctx.level, tensor, found, dual)
    if saved:
        ctx.saved = saved
    return 0
