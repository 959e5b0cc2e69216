# Forward mode through a Function: call its jvp, check the results, and attach them.

from pyautograd._C.dispatch.apply cimport created, unwrap_dead
from pyautograd._C.dispatch.forward_ad cimport attach_tangent, go_below, tangent_of, write_tangent
from pyautograd._C.dispatch.levels cimport is_differentiated
from pyautograd._C.dispatch.meta cimport check_device
from pyautograd._C.dispatch.sum_cast cimport cast, clone, zeros_for
from pyautograd._C.function.pynode cimport PyNode
from pyautograd._C.graph.state cimport GradModes, Level, ThreadState, restore_level
from pyautograd._C.graph.tensor cimport Tensor, new_tensor
from pyautograd._C.kernels.copy cimport number_array
from pyautograd._C.memory.array cimport counter_of, version_of
from pyautograd._C.memory.dtypes cimport is_complex, is_inexact
from pyautograd._C.memory.layout cimport Layout, same_shape

from pyautograd._C import callbacks
from pyautograd._C.function.pynode import is_users


cdef tuple input_tangents(ThreadState state, PyNode ctx, tuple args):
    """A tangent or None per argument, or None if no argument has one."""
    cdef Tensor witness
    cdef list tangents = [
        tangent_of(state, arg) if isinstance(arg, Tensor) and (<Tensor>arg).level is state.level
        else None
        for arg in args
    ]
    if all([tangent is None for tangent in tangents]):
        return None
    if state.level is None:
        witness = new_tensor(number_array(0.0))
        attach_tangent(state, witness, zeros_for(witness.array.layout), None)
        ctx.dependencies = (witness,)
    return tuple(tangents)


cdef list jvp_arguments(PyNode ctx, tuple args, tuple tangents, tuple dirty):
    cdef list given = list(tangents)
    cdef Layout layout
    for position, arg in enumerate(args):
        if not isinstance(arg, Tensor):
            continue
        layout = (<Tensor>arg).array.layout
        if given[position] is None:
            if is_inexact(layout.dtype_code) and not ctx.skips_zeros:
                given[position] = created(zeros_for(layout).array, None)
        elif ctx.level is not None and among(arg, dirty):
            given[position] = clone(given[position])  # a transform's tangents may be shared
    return given


cdef Tensor checked_tangent(PyNode ctx, int number, object output, object value, bint wanted):
    where = f"{ctx.function_name()}.jvp returned, at position {number},"
    if value is None:
        return None
    if not isinstance(value, Tensor):
        raise RuntimeError(f"{where} {type(value).__name__}, but expected a tensor or None")
    if not wanted:
        raise RuntimeError(
            f"{where} a tangent for an output that is not a tensor or is non-differentiable; "
            "return None there"
        )
    cdef Tensor tangent = unwrap_dead(value)
    cdef Layout given = tangent.array.layout, layout = (<Tensor>output).array.layout
    if (
        not same_shape(given, layout)
        or is_complex(given.dtype_code) and not is_complex(layout.dtype_code)
    ):
        raise RuntimeError(f"{where} a tangent of {given!r}, but that output is {layout!r}")
    check_device(given, layout, f"{where} a tangent")
    return cast(tangent, layout.dtype_code)


cdef bint jvp_needs_audit(PyNode ctx, tuple args, list given) except -1:
    """Whether this is a user's jvp in Python, whose results may be differentiated."""
    for value in (*args, *given):
        if isinstance(value, Tensor) and is_differentiated(unwrap_dead(value)):
            return is_users(ctx)
    return False


cdef list call_jvp(PyNode ctx, tuple args, tuple outputs, list given, bytes differentiable):
    ctx.in_jvp = True
    try:
        if jvp_needs_audit(ctx, args, given):
            returned = callbacks.run_audited_jvp(ctx, ctx.function_name(), tuple(given))
        else:
            returned = ctx.call_jvp(tuple(given))
    finally:
        ctx.in_jvp = False
    cdef tuple values = tuple(returned) if isinstance(returned, tuple) else (returned,)
    if len(values) != len(outputs):
        raise RuntimeError(
            f"{ctx.function_name()}.jvp returned an invalid number of gradients (expected "
            f"{len(outputs)}, got {len(values)}). Return one for each output of forward."
        )
    return [
        checked_tangent(ctx, number, outputs[number], values[number], differentiable[number])
        for number in range(len(outputs))
    ]


cdef int viewed_input(Tensor output, tuple args, tuple tangents) noexcept:
    """The position of the argument with a tangent of which `output` is a view, or -1."""
    for position in range(len(args) if output.base is not None else 0):
        if tangents[position] is not None and (
            counter_of((<Tensor>args[position]).array) == counter_of(output.array)
        ):
            return position
    return -1


cdef int check_aliasing(
    PyNode ctx, int number, Tensor output, Tensor tangent, tuple args, tuple tangents,
    list versions, bint is_dirty,
) except -1:
    """Plain tangents share memory exactly as their tensors do."""
    where = f"{ctx.function_name()}.jvp, for output {number}:"
    cdef int position = (
        position_of(output, args) if is_dirty else viewed_input(output, args, tangents)
    )
    cdef Tensor own = None if position < 0 else tangents[position]
    if own is None:
        return 0
    if is_dirty and (tangent is not own or version_of(own.array) == versions[position]):
        raise RuntimeError(
            f"{where} the tangent of a dirty input must be modified in-place and returned itself"
        )
    if tangent is not None and counter_of(tangent.array) != counter_of(own.array):
        raise RuntimeError(
            f"{where} forward returned a view of argument {position}, so jvp must return a view "
            "of that argument's tangent"
        )
    return 0


cdef bint is_shared(Tensor tangent, tuple others) noexcept:
    for other in others:
        if isinstance(other, Tensor) and (
            counter_of((<Tensor>other).array) == counter_of(tangent.array)
        ):
            return True
    return False


cdef int push_tangents(
    ThreadState state, PyNode ctx, tuple args, tuple outputs, tuple tangents, tuple dirty,
    bytes differentiable,
) except -1:
    cdef Level level = ctx.level
    cdef Tensor tangent, output
    cdef int number, viewed
    for output in dirty:
        if output.level is not level and is_inexact(output.array.layout.dtype_code):
            raise RuntimeError(
                f"{ctx.function_name()} changes in-place a tensor that comes from outside the func "
                "transform, which cannot take a tangent; clone it inside"
            )
    versions = [None if each is None else version_of((<Tensor>each).array) for each in tangents]
    cdef GradModes before = go_below(state, level)
    if level is not None:
        level.active = False  # so that the wrappers which the ctx holds act as what they wrap
    try:
        given = jvp_arguments(ctx, args, tangents, dirty)
        pushed = call_jvp(ctx, args, outputs, given, differentiable)
    finally:
        if level is not None:
            level.active = True
        restore_level(state, level, before)

    for number, tangent in enumerate(pushed):
        if differentiable[number] and level is None:
            check_aliasing(
                ctx, number, outputs[number], tangent, args, tangents, versions,
                among(outputs[number], dirty),
            )
    for number, tangent in enumerate(pushed):
        if not isinstance(outputs[number], Tensor):
            continue
        output = outputs[number]
        if among(output, dirty):
            write_tangent(state, output, tangent)
        elif differentiable[number] and (tangent is not None or output.base is not None):
            viewed = viewed_input(output, args, tangents) if level is None else -1
            if tangent is None:
                tangent, viewed = zeros_for(output.array.layout), -1
            elif level is None and viewed < 0 and is_shared(
                tangent, tangents + args + outputs + tuple(pushed[:number])
            ):
                before = go_below(state, None)
                try:
                    tangent = clone(tangent)
                finally:
                    restore_level(state, None, before)
            attach_tangent(state, output, tangent, None if viewed < 0 else args[viewed])
    return 0
