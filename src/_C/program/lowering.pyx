"""Lowering operators to steps over buffers, the second IR. See Note [Buffers].

An operator that has no steps of its own becomes a call of its kernel.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcmp, memset

from pyautograd._C.dispatch.as_strided cimport window_array
from pyautograd._C.dispatch.op cimport RANDOM, VIEW, Op
from pyautograd._C.dispatch.view_map cimport restride_array
from pyautograd._C.kernels.copy cimport cast_element, cast_loop, copy_as, number_array
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.indexing cimport where_loop
from pyautograd._C.kernels.iterate cimport LARGE, Loop
from pyautograd._C.kernels.reductions cimport reduced_count, sum_loop
from pyautograd._C.memory.array cimport NUMBER, UNALIGNED, Array, new_array, storage_of, view_array
from pyautograd._C.memory.cpython cimport seal
from pyautograd._C.memory.dtypes cimport (
    BOOL, DTYPE_COUNT, FLOAT16, FLOAT32, FLOAT64, INT64, is_inexact,
)
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, broadcast_layout, dense_layout, dense_like, same_layout, same_type,
    strided_layout,
)
from pyautograd._C.ops.pointwise.core cimport Pointwise
from pyautograd._C.program.native cimport trace as native
from pyautograd._C.program.native.trace cimport (
    FORMULA_add, FORMULA_copy, FORMULA_divide, FORMULA_multiply, FORMULA_where, MOST_ELEMENTS,
    NO_FORMULA, Ref,
)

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


@cython.final
@cython.no_gc
cdef class TraceBuilder:
    def __cinit__(self):
        cdef const native.Target* host = native.host_target()
        native.start_trace(&self.trace, 32 if host == NULL else host.vector_bytes)
        self.buffers, self.operators, self.swept = [None], set(), <uint32_t>-1
        self.check()

    def __dealloc__(self):
        native.free_trace(&self.trace)

    cdef int check(self) except -1:
        if native.trace_failed(&self.trace):
            raise MemoryError()
        return 0


seal(TraceBuilder)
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


cdef TraceBuilder new_trace():
    return TraceBuilder.__new__(TraceBuilder)


cdef Step new_step(StepKind kind, list inputs, list outputs):
    cdef Step step = Step.__new__(Step)
    step.kind, step.inputs, step.outputs, step.formula = kind, inputs, outputs, NO_FORMULA
    return step


cdef inline uint32_t serial_of(Array array):
    return storage_of(array).stamp >> 32


include "elements.pxi"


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
        self.builder, self.open_region = new_trace(), -1

    def __dealloc__(self):
        native.free_bytes(&self.cells)
        native.free_bytes(&self.storages)
        native.free_bytes(&self.storage_numbers)
        native.free_table(&self.storage_pages)

    cdef bint knows(self, Array array) except -1:
        return held(self, array) != NULL or serial_of(array) in self.buffers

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
        if buffer is None and held(self, array) != NULL:
            buffer = materialize(self, array)
        elif buffer is None:
            buffer = constant(self, storage_of(array))
        buffer.saved |= self.in_backward
        place = new_place(buffer, array.data - buffer.origin, array.layout)
        if buffer.set_aside is not None and buffer.set_aside[0] == buffer.contents:
            part = buffer.set_aside[1]
            if part.offset == place.offset and same_layout(part.layout, place.layout):
                return buffer.set_aside[2]
        return place

    cdef Step add(self, Step step):
        for out in step.outputs:
            note_write(self, (<Place>out).buffer)
        step.op, self.open_region = self.op, -1
        self.steps.append(step)
        return step

    cdef int map(self, Loop loop, int formula, list inputs, Place out) except -1:
        if formula == NO_FORMULA or not map_as_elements(self, formula, inputs, out):
            self.add(new_step(MAP, inputs, [out])).loop = loop
            (<Step>self.steps[-1]).formula = formula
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
        cdef bint is_move = plain and is_whole(source) and is_whole(target) and (
            source.layout.size == target.layout.size
        )
        # A move of what is in memory costs nothing once it is coalesced.
        if (not is_move or is_in_trace(source.buffer)) and map_as_elements(
            self, FORMULA_copy, [source], target
        ):
            return 0
        cdef Step step = self.add(new_step(MAP, [source], [target]))
        step.loop = cast_loop(source.layout.dtype_code, target.layout.dtype_code)
        if plain and is_float(target.layout.dtype_code):
            step.formula = FORMULA_copy
        if is_move:
            step.is_move = True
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

    cdef int write(self, Array source, Array target) except -1:
        if not write_elements(self, source, target):
            self.copy(self.place(source), self.place(target))
        return 0

    cdef int keep_copy(self, Array source, Array copy) except -1:
        """`copy` is new, and has the values of `source`."""
        if not copy_elements(self, source, copy):
            self.copy(self.place(source), self.declare(copy, TEMPORARY))
        return 0

    cdef int guard(self, Array seen) except -1:
        if not guard_elements(self, seen):
            inputs = [self.place(seen), self.place(copy_as(seen, seen.layout.dtype_code))]
            self.add(new_step(GUARD, inputs, [])).essential = True
        return 0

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
    INDEX_PUT, INDEX, ROLL, REARRANGE, LOGSUMEXP, SOLVE, SOLVE_TRIANGULAR, INVERSE, CHOLESKY,
    SLOGDET, NORM, GATHER, SCATTER_ADD

cdef object FAMILIES = OperatorTable({
    "clone to": COPY, "where": WHERE, "sum": SUM, "mean": MEAN, "dot vm mv mm bmm": MATMUL,
    "outer": OUTER, "cat": CAT, "stack": STACK, "unstride": UNSTRIDE, "unwindow": UNWINDOW,
    "window_write": WINDOW_WRITE, "index_put": INDEX_PUT, "index": INDEX, "roll": ROLL,
    "flip tril triu diag_embed": REARRANGE, "logsumexp": LOGSUMEXP, "norm": NORM,
    "linalg.solve linalg.solve_vector": SOLVE, "linalg.solve_triangular": SOLVE_TRIANGULAR,
    "linalg.inv": INVERSE, "linalg.cholesky": CHOLESKY, "linalg.slogdet": SLOGDET,
    "gather": GATHER, "scatter_add": SCATTER_ADD,
}, OTHER)
cdef dict FORMULAS = {
    native.formula_name(formula).decode(): formula for formula in range(native.FORMULA_COUNT)
}
FORMULAS.update({f"bitwise_{name}": FORMULAS[f"logical_{name}"] for name in ("and", "or", "xor")})
FORMULAS["invert"] = FORMULAS["logical_not"]
cdef Elementwise ADD = Elementwise("add")
cdef Elementwise MULTIPLY = Elementwise("multiply")
cdef Elementwise DIVIDE = Elementwise("divide")
cdef Array ZERO = number_array(0)
cdef Array MINUS_ONE = number_array(-1)


cdef Layout spread_layout(Layout source, uint32_t reduced, Py_ssize_t stride):
    """Totals, `stride` apart, broadcast along the reduced dimensions to the shape of `source`."""
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef int dim
    for dim in reversed(range(source.ndim)):
        strides[dim] = 0
        if not reduced >> (source.ndim - 1 - dim) & 1:
            strides[dim], stride = stride, stride * source.shape[dim]
    return strided_layout(FLOAT64, source.ndim, source.shape, strides)


include "element_rules.pxi"
include "indexing.pxi"


cdef int accumulate(StepList ir, Place total, Place addend) except -1:
    cdef int code = total.layout.dtype_code
    return ir.map(ADD.loops[code], FORMULA_add, [total, addend], total)


cdef list contents_of(list places):
    return [(<Place>place).buffer.contents for place in places]


cdef int note_scattered(Place part, list inputs, tuple params) except -1:
    """The buffer of `part` was all zeros, and has had something added: at indices, if `params`."""
    part.buffer.scattered = part.buffer.contents, part, inputs, params, contents_of(inputs)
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
    cdef Place part = scattered[1]
    cdef list inputs = scattered[2]
    if contents_of(inputs) != scattered[4]:
        return False
    ir.copy(dense, out)
    part = new_place(out.buffer, part.offset, part.layout)
    if scattered[3] is None:
        accumulate(ir, part, inputs[0])
    else:
        put_at(ir, part, inputs, scattered[3])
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
    cdef int formula = FORMULAS.get(loops.name, NO_FORMULA) if is_float(code) else NO_FORMULA
    if formula != NO_FORMULA and native.formula_kind(formula) == native.LIBRARY:
        formula = NO_FORMULA
    if loops.name != "add" or not (
        add_scattered(ir, inputs[0], inputs[1], out)
        or add_scattered(ir, inputs[1], inputs[0], out)
    ):
        ir.map(loops.loops[code], formula, inputs, out)
    return True


cdef bint summed(StepList ir, Place source, uint32_t reduced, bint average, Place out) except -1:
    cdef Layout layout = source.layout
    cdef bint one_run = out.layout.size == 1 and (
        layout.contiguous or layout.ndim == 1 or is_uniform(layout)
    )
    if not is_float(layout.dtype_code) or layout.size == 0 or layout.size >= LARGE and not one_run:
        return False
    if layout.size == out.layout.size:
        ir.copy(source, new_place(out.buffer, 0, dense_like(layout, layout.dtype_code)))
        return True
    cdef Place totals = out
    if layout.dtype_code != FLOAT64:
        totals = ir.temporary(dense_like(out.layout, FLOAT64))
    if one_run and is_uniform(layout):
        source = new_place(source.buffer, source.offset, dense_layout(layout.dtype_code, 0, NULL))
        factors = [ir.cast(source, FLOAT64), ir.number(number_array(layout.size), FLOAT64)]
        ir.map(MULTIPLY.loops[FLOAT64], FORMULA_multiply, factors, totals)
    elif one_run:
        ir.add(new_step(TOTAL, [source], [totals])).loop = sum_loop(layout.dtype_code)
    else:
        ir.copy(ir.number(ZERO, FLOAT64), totals)
        spread = new_place(totals.buffer, 0, spread_layout(layout, reduced, sizeof(double)))
        accumulate(ir, spread, ir.cast(source, FLOAT64))
    if average:
        count = ir.number(number_array(reduced_count(layout, reduced)), FLOAT64)
        ir.map(DIVIDE.loops[FLOAT64], FORMULA_divide, [totals, count], totals)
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


cdef Place narrowed(Place place, int dim, Py_ssize_t start, Py_ssize_t length):
    cdef Layout layout = place.layout
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef int each
    for each in range(layout.ndim):
        shape[each] = length if each == dim else layout.shape[each]
    return new_place(
        place.buffer, place.offset + start * layout.strides[dim],
        strided_layout(layout.dtype_code, layout.ndim, shape, layout.strides),
    )


cdef bint rolled(StepList ir, Place source, int dim, object shift, Place out) except -1:
    dim += out.layout.ndim
    cdef Py_ssize_t size = out.layout.shape[dim], wrapped = shift % size, rest = size - wrapped
    if wrapped:
        ir.copy(narrowed(source, dim, rest, wrapped), narrowed(out, dim, 0, wrapped))
    ir.copy(narrowed(source, dim, 0, rest), narrowed(out, dim, wrapped, rest))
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
    note_scattered(part, [addend], None)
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
    if isinstance(op, Pointwise):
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
        ir.map(where_loop(code), FORMULA_where if is_float(code) else NO_FORMULA, inputs, out)
        return True
    if family == SUM or family == MEAN:
        return summed(ir, inputs[0], <uint32_t><uint64_t>params, family == MEAN, out)
    if family == MATMUL or family == OUTER:
        return product(ir, op, inputs[0], inputs[1], family == OUTER, out)
    if family == CAT or family == STACK:
        return joined(ir, inputs, params, family == STACK, out)
    if family == ROLL:
        return rolled(ir, inputs[0], params[0], params[1], out)
    if family == INDEX_PUT:
        return put(ir, inputs[0], inputs[1:], params, out)
    if family == SCATTER_ADD:
        return put(ir, inputs[0], [inputs[2], inputs[1]], (params,), out)
    if family == INDEX or family == GATHER:
        return gathered(ir, inputs[0], inputs[1:], params if family == INDEX else (params,), out)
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
    cdef Family family = FAMILIES[op]
    step.essential = not ir.in_backward and family in (
        OTHER, INDEX, GATHER, SCATTER_ADD, SOLVE, INVERSE, CHOLESKY
    )
    return 0


cdef int lower_pair(
    StepList ir, Op op, Array first, Array second, object params, Array result
) except -1:
    if op.traits & VIEW and serial_of(result) == serial_of(first) and ir.knows(first):
        return 0
    ir.op = op
    if pair_as_elements(ir, op, first, second, params, result):
        return 0
    return lower_to_steps(ir, op, [first] if second is None else [first, second], params, [result])


cdef int lower(StepList ir, Op op, list operands, object params, list results) except -1:
    if len(results) == 1 and 1 <= len(operands) <= 2:
        second = operands[1] if len(operands) == 2 else None
        return lower_pair(ir, op, operands[0], second, params, results[0])
    return lower_to_steps(ir, op, operands, params, results)


cdef int lower_to_steps(StepList ir, Op op, list operands, object params, list results) except -1:
    cdef Array result
    if op.traits & RANDOM:
        raise NotLowered("a replay would draw other numbers")
    ir.op = op
    if operands and not ir.knows(operands[0]) and hold_constant(ir, operands[0]) == NULL:
        if op.traits & VIEW and (<Array>operands[0]).flags & NUMBER:
            constant(ir, storage_of(operands[0]))  # `place` would give a copy, which has no views
        else:
            ir.place(operands[0])
    cdef int views = sum([ir.knows(result) for result in results])
    if views == len(results):
        return 0
    if views == 0 and many_as_elements(ir, op, operands, params, results):
        return 0
    cdef list inputs = [operand_place(ir, operand) for operand in operands], outputs = []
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


cdef Py_ssize_t live_operations(Step region) noexcept:
    cdef Py_ssize_t count = 0
    cdef uint32_t index
    for index in range(region.start, region.stop):
        count += native.operation_at(&region.builder.trace, index).flags & native.IS_LIVE
    return count


cdef list format_steps(list steps, dict names):
    cdef list lines = []
    cdef Step step
    for step in steps:
        if step.kind == FUSED:
            lines += ["fused:", *[f"  {line}" for line in format_steps(step.members, names)]]
            continue
        action = ("map", "total", "product", "put", "offsets", "call", "guard", "", "region")[
            step.kind
        ]
        if step.is_indirect:
            action = "gather" if len(step.inputs) == 2 else "scatter_add"
        if step.formula != NO_FORMULA:
            action = native.formula_name(step.formula).decode()
        inputs = ", ".join([format_place(place, names) for place in step.inputs])
        outputs = ", ".join([format_place(place, names) for place in step.outputs])
        source = "" if step.op is None else f"  # {step.op.name}"
        if step.kind == REGION:
            source = f"  # {live_operations(step)} operations"
        lines.append(f"{outputs or '_'} = {action}({inputs}){source}")
    return lines
