"""The steps that do an operator's work. One that has none of its own is a call of its kernel."""

from libc.stdint cimport uint32_t, uint64_t

from pyautograd._C.dispatch.op cimport RANDOM, Op
from pyautograd._C.dispatch.restride cimport restride_array
from pyautograd._C.dispatch.window cimport window_array
from pyautograd._C.kernels.copy cimport number_array
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.iterate cimport LARGE
from pyautograd._C.kernels.reduce cimport reduced_count, sum_loop
from pyautograd._C.kernels.select cimport where_loop
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.dtypes cimport BOOL, DTYPE_COUNT, FLOAT16, FLOAT32, FLOAT64, is_inexact
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, dense_like, same_layout, same_type, strided_layout,
)
from pyautograd._C.ops.pointwise cimport Pointwise
from pyautograd._C.program.steps cimport (
    CALL, DIRECT_ADD, DIRECT_DIV, DIRECT_MUL, DIRECT_SUB, NOT_DIRECT, PRODUCT, PUT, TEMPORARY,
    TOTAL, Buffer, Place, Step, is_whole, new_place, new_step,
)
from pyautograd._C.program.trace cimport Trace

from pyautograd._C.program.steps import NotLowered


cdef enum:
    SMALL_PRODUCT = 8192  # multiplications, up to which BLAS is the slower

cdef enum Family:
    OTHER, COPY, WHERE, SUM, MEAN, MATMUL, OUTER, CAT, STACK, UNSTRIDE, UNWINDOW, WINDOW_WRITE,
    INDEX_PUT

cdef dict FAMILIES = {
    "clone": COPY, "to": COPY, "where": WHERE, "sum": SUM, "mean": MEAN, "dot": MATMUL,
    "vm": MATMUL, "mv": MATMUL, "mm": MATMUL, "bmm": MATMUL, "outer": OUTER, "cat": CAT,
    "stack": STACK, "unstride": UNSTRIDE, "unwindow": UNWINDOW, "window_write": WINDOW_WRITE,
    "index_put": INDEX_PUT,
}
cdef dict DIRECT_LOOPS = {
    "add": DIRECT_ADD, "subtract": DIRECT_SUB, "multiply": DIRECT_MUL, "divide": DIRECT_DIV
}
cdef Elementwise ADD = Elementwise("add")
cdef Elementwise MULTIPLY = Elementwise("multiply")
cdef Elementwise DIVIDE = Elementwise("divide")
cdef Array ZERO = number_array(0)
cdef Array MINUS_ONE = number_array(-1)


cdef inline bint is_float(int code) noexcept:
    return code == FLOAT32 or code == FLOAT64


cdef int accumulate(Trace trace, Place total, Place addend) except -1:
    return trace.map(ADD.loops[total.layout.code], DIRECT_ADD, [total, addend], total)


cdef list contents_of(list places):
    return [(<Place>place).buffer.contents for place in places]


cdef int note_scattered(Trace trace, Buffer buffer) except -1:
    """The last step has added something into `buffer`, which was all zeros."""
    cdef Step step = trace.steps[-1]
    buffer.scattered = buffer.contents, step, contents_of(step.inputs[1:])
    return 0


cdef bint add_scattered(Trace trace, Place dense, Place sparse, Place out) except -1:
    """Add the gradient of a part to that part alone, so that n reads `x[i]` cost O(n)."""
    cdef tuple scattered = sparse.buffer.scattered
    if not (
        scattered is not None and scattered[0] == sparse.buffer.contents and is_whole(sparse)
        and same_type(sparse.layout, out.layout) and sparse.buffer.layout.code == out.layout.code
    ):
        return False
    cdef Step model = scattered[1]
    cdef Place part = model.outputs[0]
    if contents_of(model.inputs[1:]) != scattered[2]:
        return False
    trace.copy(dense, out)
    part = new_place(out.buffer, part.offset, part.layout)
    cdef Step step = trace.add(new_step(model.kind, [part] + model.inputs[1:], [part]))
    step.loop, step.direct, step.params = model.loop, model.direct, model.params
    return True


cdef bint pointwise(Trace trace, Pointwise op, list operands, list inputs, Place out) except -1:
    cdef int code = op.compute_code(operands[0], operands[1] if op.arity == 2 else None)
    cdef Elementwise loops = op.loops
    if not 0 <= code < DTYPE_COUNT or code == FLOAT16 or loops.loops[code].function == NULL or (
        op.integer_check is not None and not is_inexact(code)
    ):
        return False
    inputs = [trace.cast(place, code) for place in inputs]
    if is_float(code) and loops.name == "negative":
        loops, inputs = MULTIPLY, [inputs[0], trace.number(MINUS_ONE, code)]
    elif is_float(code) and loops.name == "square":
        loops, inputs = MULTIPLY, inputs * 2
    cdef int direct = DIRECT_LOOPS.get(loops.name, NOT_DIRECT)
    if direct != DIRECT_ADD or not (
        add_scattered(trace, inputs[0], inputs[1], out)
        or add_scattered(trace, inputs[1], inputs[0], out)
    ):
        trace.map(loops.loops[code], direct, inputs, out)
    return True


cdef Place spread(Place totals, Layout source, uint32_t reduced):
    """Dense totals in the shape of what they sum."""
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef Py_ssize_t stride = totals.layout.itemsize
    cdef int dim
    for dim in reversed(range(source.ndim)):
        strides[dim] = 0
        if not reduced >> (source.ndim - 1 - dim) & 1:
            strides[dim], stride = stride, stride * source.shape[dim]
    return new_place(totals.buffer, 0, strided_layout(FLOAT64, source.ndim, source.shape, strides))


cdef bint summed(Trace trace, Place source, uint32_t reduced, bint average, Place out) except -1:
    cdef Layout layout = source.layout
    cdef bint one_run = out.layout.size == 1 and layout.contiguous
    if not is_float(layout.code) or layout.size == 0 or layout.size >= LARGE and not one_run:
        return False
    if layout.size == out.layout.size:
        trace.copy(source, new_place(out.buffer, 0, dense_like(layout, layout.code)))
        return True
    cdef Place totals = out
    if layout.code != FLOAT64:
        totals = trace.temporary(dense_like(out.layout, FLOAT64))
    trace.copy(trace.number(ZERO, FLOAT64), totals)
    if one_run:
        trace.add(new_step(TOTAL, [source, totals], [totals])).loop = sum_loop(layout.code)
    else:
        accumulate(trace, spread(totals, layout, reduced), trace.cast(source, FLOAT64))
    if average:
        count = trace.number(number_array(reduced_count(layout, reduced)), FLOAT64)
        trace.map(DIVIDE.loops[FLOAT64], DIRECT_DIV, [totals, count], totals)
    trace.copy(totals, out)
    return True


cdef Place as_matrix(Place place, bint column):
    cdef Layout layout = place.layout
    if layout.ndim == 2:
        return place
    cdef Py_ssize_t shape[2]
    cdef Py_ssize_t strides[2]
    shape[0] = shape[1] = layout.shape[0]
    strides[0] = strides[1] = layout.strides[0]
    shape[column] = 1
    return new_place(place.buffer, place.offset, strided_layout(layout.code, 2, shape, strides))


cdef bint product(Trace trace, Op op, Place left, Place right, bint outer, Place out) except -1:
    if left.layout.ndim > op.core_dims(0) or right.layout.ndim > op.core_dims(1):
        return False
    left, right = as_matrix(left, outer), as_matrix(right, not outer)
    cdef Layout layout = right.layout
    cdef double work = <double>left.layout.shape[0] * layout.size
    if not (is_float(layout.code) and 0 < work <= SMALL_PRODUCT):
        return False
    if layout.shape[1] > 1 and layout.strides[1] != layout.itemsize:
        right = trace.dense_copy(right, layout.code)
    trace.add(new_step(PRODUCT, [left, right], [out]))
    return True


cdef bint joined(Trace trace, list inputs, int dim, bint stacked, Place out) except -1:
    cdef Layout layout = out.layout, slot
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef Py_ssize_t offset = 0
    cdef Place part
    cdef int each
    dim += layout.ndim
    for each in range(layout.ndim - stacked):
        strides[each] = layout.strides[each + (stacked and each >= dim)]
    for part in inputs:
        slot = strided_layout(layout.code, part.layout.ndim, part.layout.shape, strides)
        trace.copy(part, new_place(out.buffer, offset, slot))
        offset += layout.strides[dim] * (1 if stacked else part.layout.shape[dim])
    return True


cdef bint scattered(Trace trace, Place addend, Array view, Place out) except -1:
    """Zeros, with `addend` added to a view of them."""
    cdef Layout layout = view.layout
    if not trace.knows(view) or not is_float(layout.code) or not same_type(layout, addend.layout):
        return False
    if layout.may_overlap and (layout.code != FLOAT64 or layout.size >= LARGE):
        return False  # the kernel sums the repeats with less rounding
    cdef Place part = trace.place(view)
    trace.copy(trace.number(ZERO, out.layout.code), out)
    accumulate(trace, part, addend)
    note_scattered(trace, out.buffer)
    return True


cdef bint put(Trace trace, list inputs, tuple params, Place out) except -1:
    cdef Buffer target = (<Place>inputs[0]).buffer
    trace.copy(inputs[0], out)
    cdef Step step = trace.add(new_step(PUT, [out] + inputs[1:], [out]))
    step.params, step.essential = params, not trace.in_backward
    if params[2] and target.zeros == target.contents:
        note_scattered(trace, out.buffer)
    return True


cdef bint window_written(Trace trace, Place frame, Place values, Array view, Place out) except -1:
    if not trace.knows(view):
        return False
    cdef Place part = trace.place(view), old
    cdef Buffer buffer = frame.buffer
    if is_whole(frame) and trace.in_backward:
        # The other gradient is this part. Taking it first lets the frame be changed in place.
        old = new_place(buffer, part.offset, part.layout)
        buffer.set_aside = buffer.contents, old, trace.dense_copy(old, old.layout.code)
    trace.copy(frame, out)
    trace.copy(values, part)
    return True


cdef bint lower_directly(
    Trace trace, Op op, list operands, list inputs, object params, Array result, Place out
) except -1:
    if type(op) is Pointwise:
        return pointwise(trace, <Pointwise>op, operands, inputs, out)
    cdef Family family = FAMILIES.get(op.name, OTHER)
    cdef int code = out.layout.code
    if family == COPY:
        trace.copy(inputs[0], out)
        return True
    if family == WHERE:
        inputs = [
            trace.cast(inputs[0], BOOL), trace.cast(inputs[1], code), trace.cast(inputs[2], code)
        ]
        trace.map(where_loop(code), NOT_DIRECT, inputs, out)
        return True
    if family == SUM or family == MEAN:
        return summed(trace, inputs[0], <uint32_t><uint64_t>params, family == MEAN, out)
    if family == MATMUL or family == OUTER:
        return product(trace, op, inputs[0], inputs[1], family == OUTER, out)
    if family == CAT or family == STACK:
        return joined(trace, inputs, params, family == STACK, out)
    if family == INDEX_PUT:
        return put(trace, inputs, params, out)
    if family == UNSTRIDE:
        return scattered(trace, inputs[0], restride_array(result, params), out)
    if family == UNWINDOW and same_layout(out.layout, params[0]):
        return scattered(trace, inputs[0], window_array(result, params), out)
    if family == WINDOW_WRITE and same_layout(out.layout, params[0]):
        return window_written(trace, inputs[0], inputs[1], window_array(result, params), out)
    return False


cdef int call(Trace trace, Op op, list inputs, object params, list outputs) except -1:
    cdef Step step = trace.add(new_step(CALL, inputs, outputs))
    step.op, step.params = op, params
    step.essential = not trace.in_backward and op.name not in FAMILIES
    return 0


cdef int lower(Trace trace, Op op, list operands, object params, list results) except -1:
    cdef Array result
    if op.traits & RANDOM:
        raise NotLowered("a replay would draw other numbers")
    if operands and not trace.knows(operands[0]):
        trace.place(operands[0])
    cdef int views = sum([trace.knows(result) for result in results])
    if views == len(results):
        for result in results:
            trace.place(result)  # which checks its bounds
        return 0
    cdef list inputs = [trace.place(operand) for operand in operands], outputs = []
    for result in results:
        if trace.knows(result):
            raise NotLowered("an operator's results share memory")
        outputs.append(trace.declare(result, TEMPORARY))
    cdef Place out = outputs[0]
    if len(results) > 1 or not out.layout.contiguous or out.layout.size == 0:
        return call(trace, op, inputs, params, outputs)

    key = None
    if params is None or type(params) is int or type(params) is str:
        key = trace.key((op, params), inputs, out.layout)
        if trace.reuse(key, out):
            return 0
    if not lower_directly(trace, op, operands, inputs, params, results[0], out):
        call(trace, op, inputs, params, outputs)
    if key is not None:
        trace.remember(key, out)
    return 0
