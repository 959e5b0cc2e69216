"""Lowering operators to steps over buffers, the second IR. See Note [Buffers].

An operator that has no steps of its own becomes a call of its kernel.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcmp

from pyautograd._C.dispatch.as_strided cimport window_array
from pyautograd._C.dispatch.op cimport RANDOM, Op
from pyautograd._C.dispatch.view_map cimport restride_array
from pyautograd._C.kernels.copy cimport cast_loop, copy_as, number_array
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.indexing cimport where_loop
from pyautograd._C.kernels.iterate cimport LARGE, Loop
from pyautograd._C.kernels.reductions cimport reduced_count, sum_loop
from pyautograd._C.memory.array cimport NUMBER, UNALIGNED, Array, storage_of, view_array
from pyautograd._C.memory.cpython cimport seal
from pyautograd._C.memory.dtypes cimport BOOL, DTYPE_COUNT, FLOAT16, FLOAT32, FLOAT64, is_inexact
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, dense_layout, dense_like, same_layout, same_type, strided_layout,
)
from pyautograd._C.ops.pointwise.core cimport Pointwise

from pyautograd._C.dispatch.op import OperatorTable


class NotLowered(Exception):
    """These operators cannot become a flat program, and must go through dispatch."""


@cython.final
@cython.no_gc
cdef class Buffer:
    pass


@cython.final
@cython.no_gc
cdef class Place:
    pass


@cython.final
@cython.no_gc
cdef class Step:
    pass


seal(Buffer)
seal(Place)
seal(Step)


cdef Buffer new_buffer(Layout layout, Role role):
    cdef Buffer buffer = Buffer.__new__(Buffer)
    buffer.layout, buffer.role = layout, role
    buffer.nbytes = layout.high - layout.low if layout.size else 0
    return buffer


cdef Place new_place(Buffer buffer, Py_ssize_t offset, Layout layout):
    if layout.size == 0:
        offset = 0
    elif offset + layout.low < 0 or offset + layout.high > buffer.nbytes:
        raise NotLowered("a view reaches beyond its source")
    cdef Place place = Place.__new__(Place)
    place.buffer, place.offset, place.layout = buffer, offset, layout
    return place


cdef Step new_step(StepKind kind, list inputs, list outputs):
    cdef Step step = Step.__new__(Step)
    step.kind, step.inputs, step.outputs, step.direct = kind, inputs, outputs, NOT_DIRECT
    return step


cdef inline object serial_of(Array array):
    return storage_of(array).stamp >> 32


cdef Place fixed(StepList ir, Array values):
    cdef Buffer buffer = ir.buffer(values.layout, FIXED)
    buffer.values = values
    return whole(buffer)


cdef Buffer constant(StepList ir, Array storage):
    """Memory that a factory or a rule filled. It may yet be written, so each run has a copy."""
    cdef Layout layout = storage.layout
    if not layout.contiguous or storage.flags & UNALIGNED:
        raise NotLowered("a constant is not dense")
    cdef Place target = ir.declare(storage, TEMPORARY)
    cdef Array first
    if layout.size > 1 and memcmp(
        storage.data, storage.data + layout.itemsize, layout.high - layout.itemsize
    ) == 0:
        first = view_array(storage, storage.data, dense_layout(layout.dtype_code, 0, NULL))
        ir.copy(ir.number(first, layout.dtype_code), target)
        if not any(first.data[:layout.itemsize]):
            target.buffer.zeros = target.buffer.contents
    else:
        ir.copy(fixed(ir, copy_as(storage, layout.dtype_code)), target)
    return target.buffer


@cython.final
cdef class StepList:
    def __cinit__(self):
        self.steps, self.buffers, self.numbers, self.subexpressions = [], {}, {}, {}

    cdef bint knows(self, Array array) except -1:
        return serial_of(array) in self.buffers

    cdef Buffer buffer(self, Layout layout, Role role):
        cdef Buffer buffer = new_buffer(layout, role)
        self.last_contents += 1
        buffer.contents, buffer.in_backward = self.last_contents, self.in_backward
        return buffer

    cdef Place declare(self, Array array, Role role):
        """Give the memory of `array` a new buffer."""
        cdef Buffer buffer = self.buffer(array.layout, role)
        buffer.origin = array.data + array.layout.low
        self.buffers[serial_of(array)] = buffer
        return whole(buffer)

    cdef Place temporary(self, Layout dense):
        return whole(self.buffer(dense, TEMPORARY))

    cdef Place number(self, Array array, int code):
        """The one element of `array`, as a constant of this dtype."""
        array = copy_as(array, code)
        key = code, array.data[:array.layout.itemsize]
        cdef Place place = self.numbers.get(key)
        if place is None:
            place = self.numbers[key] = fixed(self, array)
        return whole(place.buffer)

    cdef Place place(self, Array array):
        cdef Place place, part
        if array.flags & NUMBER:
            place = self.number(array, array.layout.dtype_code)
            place.is_number = True
            return place
        if array.flags & UNALIGNED:
            raise NotLowered("an operand is not aligned")
        cdef Buffer buffer = self.buffers.get(serial_of(array))
        if buffer is None:
            buffer = constant(self, storage_of(array))
        buffer.saved |= self.in_backward
        place = new_place(buffer, array.data - buffer.origin, array.layout)
        if buffer.set_aside is not None and buffer.set_aside[0] == buffer.contents:
            part = buffer.set_aside[1]
            if part.offset == place.offset and same_layout(part.layout, place.layout):
                return buffer.set_aside[2]
        return place

    cdef Step add(self, Step step):
        cdef Place out
        for out in step.outputs:
            if out.buffer.role != TEMPORARY or out.buffer.in_backward != self.in_backward:
                raise NotLowered("it writes to memory that is not its own")
            self.last_contents += 1
            out.buffer.contents = self.last_contents
        step.op = self.op
        self.steps.append(step)
        return step

    cdef int map(self, Loop loop, int direct, list inputs, Place out) except -1:
        cdef Step step = self.add(new_step(MAP, inputs, [out]))
        cdef int code = out.layout.dtype_code
        step.loop = loop
        step.direct = direct if code == FLOAT32 or code == FLOAT64 else NOT_DIRECT
        return 0

    cdef int copy(self, Place source, Place target) except -1:
        """Broadcast and cast as needed."""
        if source.buffer is target.buffer:
            if source.offset == target.offset and same_layout(source.layout, target.layout):
                return 0
            source = self.dense_copy(source, source.layout.dtype_code)
        if source.buffer.role == FIXED and source.layout.ndim == 0:
            source = self.cast(source, target.layout.dtype_code)
        cdef bint plain = source.layout.dtype_code == target.layout.dtype_code
        self.map(
            cast_loop(source.layout.dtype_code, target.layout.dtype_code),
            DIRECT_COPY if plain else NOT_DIRECT, [source], target,
        )
        if plain and is_whole(source) and is_whole(target) and (
            source.layout.size == target.layout.size
        ):
            (<Step>self.steps[-1]).is_move = True
            target.buffer.contents = source.buffer.contents
        return 0

    cdef Place dense_copy(self, Place source, int code):
        """A copy that nothing will write to."""
        cdef Place out = self.temporary(dense_like(source.layout, code))
        key = self.key("copy", [source], out.layout)
        if not self.eliminate_common_subexpression(key, out):
            self.copy(source, out)
            self.note_subexpression(key, out)
        return out

    cdef Place cast(self, Place source, int code):
        if source.layout.dtype_code == code:
            return source
        if source.buffer.role == FIXED and source.buffer.layout.ndim == 0:
            return self.number(source.buffer.values, code)
        return self.dense_copy(source, code)

    cdef Place export(self, Array array):
        """A copy for the caller."""
        cdef Place out = self.temporary(dense_like(array.layout, array.layout.dtype_code))
        self.copy(self.place(array), out)
        out.buffer.exported = True
        return out

    cdef object key(self, object action, list inputs, Layout result):
        cdef list parts = [action, result]
        cdef Place place
        for place in inputs:
            parts += (place.buffer.contents, place.offset, place.layout, place.is_number)
        return tuple(parts)

    cdef bint eliminate_common_subexpression(self, object key, Place out) except -1:
        """Fill `out` from an earlier result of the same computation, if there is one."""
        cdef tuple found = self.subexpressions.get(key)
        if found is None:
            return False
        cdef Buffer buffer = found[0]
        if buffer.contents != found[1] or not (
            is_small(buffer) or buffer.in_backward == self.in_backward  # keeping it would cost more
        ):
            return False
        self.copy(whole(buffer), out)
        return True

    cdef int note_subexpression(self, object key, Place out) except -1:
        self.subexpressions[key] = out.buffer, out.buffer.contents
        return 0


cdef enum:
    SMALL_PRODUCT = 8192  # multiplications, up to which BLAS is the slower

cdef enum Family:
    OTHER, COPY, WHERE, SUM, MEAN, MATMUL, OUTER, CAT, STACK, UNSTRIDE, UNWINDOW, WINDOW_WRITE,
    INDEX_PUT

cdef object FAMILIES = OperatorTable({
    "clone to": COPY, "where": WHERE, "sum": SUM, "mean": MEAN, "dot vm mv mm bmm": MATMUL,
    "outer": OUTER, "cat": CAT, "stack": STACK, "unstride": UNSTRIDE, "unwindow": UNWINDOW,
    "window_write": WINDOW_WRITE, "index_put": INDEX_PUT,
}, OTHER)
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


cdef int accumulate(StepList ir, Place total, Place addend) except -1:
    return ir.map(ADD.loops[total.layout.dtype_code], DIRECT_ADD, [total, addend], total)


cdef list contents_of(list places):
    return [(<Place>place).buffer.contents for place in places]


cdef int note_scattered(StepList ir, Buffer buffer) except -1:
    """The last step has added something into `buffer`, which was all zeros."""
    cdef Step step = ir.steps[-1]
    buffer.scattered = buffer.contents, step, contents_of(step.inputs[1:])
    return 0


cdef bint add_scattered(StepList ir, Place dense, Place sparse, Place out) except -1:
    """Add the gradient of a part to that part alone, so that n reads `x[i]` cost O(n)."""
    cdef tuple scattered = sparse.buffer.scattered
    if not (
        scattered is not None and scattered[0] == sparse.buffer.contents and is_whole(sparse)
        and same_type(sparse.layout, out.layout)
        and sparse.buffer.layout.dtype_code == out.layout.dtype_code
    ):
        return False
    cdef Step model = scattered[1]
    cdef Place part = model.outputs[0]
    if contents_of(model.inputs[1:]) != scattered[2]:
        return False
    ir.copy(dense, out)
    part = new_place(out.buffer, part.offset, part.layout)
    cdef Step step = ir.add(new_step(model.kind, [part] + model.inputs[1:], [part]))
    step.loop, step.direct, step.params = model.loop, model.direct, model.params
    return True


cdef bint pointwise(StepList ir, Pointwise op, list operands, list inputs, Place out) except -1:
    cdef int code = op.compute_code(operands[0], operands[1] if op.arity == 2 else None)
    cdef Elementwise loops = op.loops
    if not 0 <= code < DTYPE_COUNT or code == FLOAT16 or loops.loops[code].function == NULL or (
        op.integer_check is not None and not is_inexact(code)
    ):
        return False
    inputs = [ir.cast(place, code) for place in inputs]
    if is_float(code) and loops.name == "negative":
        loops, inputs = MULTIPLY, [inputs[0], ir.number(MINUS_ONE, code)]
    elif is_float(code) and loops.name == "square":
        loops, inputs = MULTIPLY, inputs * 2
    cdef int direct = DIRECT_LOOPS.get(loops.name, NOT_DIRECT)
    if direct != DIRECT_ADD or not (
        add_scattered(ir, inputs[0], inputs[1], out)
        or add_scattered(ir, inputs[1], inputs[0], out)
    ):
        ir.map(loops.loops[code], direct, inputs, out)
    return True


cdef Place spread(Place totals, Layout source, uint32_t reduced):
    """`totals` broadcast to the shape of `source`, with stride 0 in the reduced dimensions."""
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef Py_ssize_t stride = totals.layout.itemsize
    cdef int dim
    for dim in reversed(range(source.ndim)):
        strides[dim] = 0
        if not reduced >> (source.ndim - 1 - dim) & 1:
            strides[dim], stride = stride, stride * source.shape[dim]
    return new_place(totals.buffer, 0, strided_layout(FLOAT64, source.ndim, source.shape, strides))


cdef bint summed(StepList ir, Place source, uint32_t reduced, bint average, Place out) except -1:
    cdef Layout layout = source.layout
    cdef bint one_run = out.layout.size == 1 and layout.contiguous
    if not is_float(layout.dtype_code) or layout.size == 0 or layout.size >= LARGE and not one_run:
        return False
    if layout.size == out.layout.size:
        ir.copy(source, new_place(out.buffer, 0, dense_like(layout, layout.dtype_code)))
        return True
    cdef Place totals = out
    if layout.dtype_code != FLOAT64:
        totals = ir.temporary(dense_like(out.layout, FLOAT64))
    ir.copy(ir.number(ZERO, FLOAT64), totals)
    if one_run:
        ir.add(new_step(TOTAL, [source, totals], [totals])).loop = sum_loop(layout.dtype_code)
    else:
        accumulate(ir, spread(totals, layout, reduced), ir.cast(source, FLOAT64))
    if average:
        count = ir.number(number_array(reduced_count(layout, reduced)), FLOAT64)
        ir.map(DIVIDE.loops[FLOAT64], DIRECT_DIV, [totals, count], totals)
    ir.copy(totals, out)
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
    return new_place(
        place.buffer, place.offset, strided_layout(layout.dtype_code, 2, shape, strides)
    )


cdef bint product(StepList ir, Op op, Place left, Place right, bint outer, Place out) except -1:
    if left.layout.ndim > op.core_dims(0) or right.layout.ndim > op.core_dims(1):
        return False
    left, right = as_matrix(left, outer), as_matrix(right, not outer)
    cdef Layout layout = right.layout
    cdef double work = <double>left.layout.shape[0] * layout.size
    if not (is_float(layout.dtype_code) and 0 < work <= SMALL_PRODUCT):
        return False
    if layout.shape[1] > 1 and layout.strides[1] != layout.itemsize:
        right = ir.dense_copy(right, layout.dtype_code)
    ir.add(new_step(PRODUCT, [left, right], [out]))
    return True


cdef bint joined(StepList ir, list inputs, int dim, bint stacked, Place out) except -1:
    cdef Layout layout = out.layout, slot
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef Py_ssize_t offset = 0
    cdef Place part
    cdef int each
    dim += layout.ndim
    for each in range(layout.ndim - stacked):
        strides[each] = layout.strides[each + (stacked and each >= dim)]
    for part in inputs:
        slot = strided_layout(layout.dtype_code, part.layout.ndim, part.layout.shape, strides)
        ir.copy(part, new_place(out.buffer, offset, slot))
        offset += layout.strides[dim] * (1 if stacked else part.layout.shape[dim])
    return True


cdef bint scattered(StepList ir, Place addend, Array view, Place out) except -1:
    """Zeros, with `addend` added to a view of them."""
    cdef Layout layout = view.layout
    if (
        not ir.knows(view) or not is_float(layout.dtype_code)
        or not same_type(layout, addend.layout)
    ):
        return False
    if layout.may_overlap and (layout.dtype_code != FLOAT64 or layout.size >= LARGE):
        return False  # the kernel sums the repeats with less rounding
    cdef Place part = ir.place(view)
    ir.copy(ir.number(ZERO, out.layout.dtype_code), out)
    accumulate(ir, part, addend)
    note_scattered(ir, out.buffer)
    return True


cdef bint put(StepList ir, list inputs, tuple params, Place out) except -1:
    cdef Buffer target = (<Place>inputs[0]).buffer
    ir.copy(inputs[0], out)
    cdef Step step = ir.add(new_step(PUT, [out] + inputs[1:], [out]))
    step.params, step.essential = params, not ir.in_backward
    if params[2] and target.zeros == target.contents:
        note_scattered(ir, out.buffer)
    return True


cdef bint window_written(StepList ir, Place frame, Place values, Array view, Place out) except -1:
    if not ir.knows(view):
        return False
    cdef Place part = ir.place(view), old
    cdef Buffer buffer = frame.buffer
    if is_whole(frame) and ir.in_backward:
        # The gradient of the written values is this part of the frame. Copying the part first
        # lets the frame be changed in place.
        old = new_place(buffer, part.offset, part.layout)
        buffer.set_aside = buffer.contents, old, ir.dense_copy(old, old.layout.dtype_code)
    ir.copy(frame, out)
    ir.copy(values, part)
    return True


cdef bint lower_directly(
    StepList ir, Op op, list operands, list inputs, object params, Array result, Place out
) except -1:
    if type(op) is Pointwise:
        return pointwise(ir, <Pointwise>op, operands, inputs, out)
    cdef Family family = FAMILIES[op]
    cdef int code = out.layout.dtype_code
    if family == COPY:
        ir.copy(inputs[0], out)
        return True
    if family == WHERE:
        inputs = [
            ir.cast(inputs[0], BOOL), ir.cast(inputs[1], code), ir.cast(inputs[2], code)
        ]
        ir.map(where_loop(code), NOT_DIRECT, inputs, out)
        return True
    if family == SUM or family == MEAN:
        return summed(ir, inputs[0], <uint32_t><uint64_t>params, family == MEAN, out)
    if family == MATMUL or family == OUTER:
        return product(ir, op, inputs[0], inputs[1], family == OUTER, out)
    if family == CAT or family == STACK:
        return joined(ir, inputs, params, family == STACK, out)
    if family == INDEX_PUT:
        return put(ir, inputs, params, out)
    if family == UNSTRIDE:
        return scattered(ir, inputs[0], restride_array(result, params), out)
    if family == UNWINDOW and same_layout(out.layout, params[0]):
        return scattered(ir, inputs[0], window_array(result, params), out)
    if family == WINDOW_WRITE and same_layout(out.layout, params[0]):
        return window_written(ir, inputs[0], inputs[1], window_array(result, params), out)
    return False


cdef int call(StepList ir, Op op, list inputs, object params, list outputs) except -1:
    cdef Step step = ir.add(new_step(CALL, inputs, outputs))
    step.params = params
    step.essential = not ir.in_backward and FAMILIES[op] == OTHER
    return 0


cdef int lower(StepList ir, Op op, list operands, object params, list results) except -1:
    cdef Array result
    if op.traits & RANDOM:
        raise NotLowered("a replay would draw other numbers")
    ir.op = op
    if operands and not ir.knows(operands[0]):
        ir.place(operands[0])
    cdef int views = sum([ir.knows(result) for result in results])
    if views == len(results):
        for result in results:
            ir.place(result)  # which checks its bounds
        return 0
    cdef list inputs = [ir.place(operand) for operand in operands], outputs = []
    for result in results:
        if ir.knows(result):
            raise NotLowered("an operator's results share memory")
        outputs.append(ir.declare(result, TEMPORARY))
    cdef Place out = outputs[0]
    if len(results) > 1 or not out.layout.contiguous or out.layout.size == 0:
        return call(ir, op, inputs, params, outputs)

    key = None
    if params is None or type(params) is int or type(params) is str:
        key = ir.key((op, params), inputs, out.layout)
        if ir.eliminate_common_subexpression(key, out):
            return 0
    if not lower_directly(ir, op, operands, inputs, params, results[0], out):
        call(ir, op, inputs, params, outputs)
    if key is not None:
        ir.note_subexpression(key, out)
    return 0


cdef str format_place(Place place, dict names):
    name = names.setdefault(place.buffer, f"{'tac'[place.buffer.role]}{len(names)}")
    offset = f"+{place.offset}" if place.offset else ""
    return f"{name}{offset}{list(place.layout.sizes())}"


cdef list format_steps(list steps, dict names):
    cdef list lines = []
    cdef Step step
    for step in steps:
        if step.kind == FUSED:
            lines += ["fused:", *[f"  {line}" for line in format_steps(step.members, names)]]
            continue
        action = ("map", "total", "product", "put", "call", "guard")[step.kind]
        if step.direct != NOT_DIRECT:
            action = ("add", "sub", "mul", "div", "copy")[step.direct]
        inputs = ", ".join([format_place(place, names) for place in step.inputs])
        outputs = ", ".join([format_place(place, names) for place in step.outputs])
        source = "" if step.op is None else f"  # {step.op.name}"
        lines.append(f"{outputs or '_'} = {action}({inputs}){source}")
    return lines
