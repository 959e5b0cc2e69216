"""The passes over a program's steps. With `t3` as the only result, and long operands:

    t1 = multiply(a0, a0)           fused:
    t2 = exp(a0)            ->        t1 = multiply(a0, a0)
    t3 = add(t1, a0)                  t3 = add(t1, a0)

Dead code elimination drops `t2`. Copy coalescing gives a copy the buffer of its source, where no
later write could tell them apart. Rematerialization lets the backward recompute `t1` instead of
loading it. Fusion then runs what is left a block at a time, so `t1` never leaves the cache.
Before those two, buffers of many short rows are transposed; see transposition.pxi.
Common subexpressions are eliminated earlier, by `StepList`, as the steps are added.
"""

from libc.stdint cimport uint32_t

from pyautograd._C.kernels.copy cimport cast_loop
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, same_layout, same_shape, strided_layout
from pyautograd._C.program.lowering cimport (
    CALL, FIXED, FUSED, MAP, REGION, TEMPORARY, TOTAL, Buffer, Place, Step, TraceBuilder,
    accumulates, domain_of, is_flat, is_float, is_small, is_uniform, is_whole, new_buffer,
    new_place, new_step, whole,
)
from pyautograd._C.program.native cimport trace as native


cdef enum:
    FUSED_FROM = 64      # elements
    ALONE_FROM = 4096    # elements, from which even one step gains from running in chunks
    SHORTEST_ROW = 48    # elements
    ONE_THREAD_UP_TO = 131072  # elements, up to which fusing gains more than threads would
    MOST_FUSED = 64      # steps; the results that outlive a run are all allocated before it


cdef bint sweep_region(Step step) except -1:
    """Mark its live operations, list the buffers that they use, and say whether there are any."""
    cdef TraceBuilder builder = step.builder
    cdef dict loaded = {}, stored = {}
    cdef native.Operation* op
    cdef Buffer buffer
    cdef uint32_t index = min(builder.swept, native.trace_length(&builder.trace))
    builder.check()
    step.stop, builder.swept = index, step.start
    while True:
        op = native.sweep_to_access(&builder.trace, step.start, &index)
        if op == NULL:
            break
        buffer = builder.buffers[op.operands[1]]
        if op.code == native.OP_STORE and (buffer.live or buffer.exported):
            native.keep_alive(&builder.trace, op)
            stored[buffer] = None
        elif op.code == native.OP_LOAD and not native.is_invariant(op):
            buffer.live, loaded[buffer] = True, None
    step.inputs, step.outputs = [whole(each) for each in loaded], [whole(each) for each in stored]
    for index in range(step.start, step.stop):
        op = native.operation_at(&builder.trace, index)
        if op.flags & native.IS_LIVE and not native.is_invariant(op):
            return True
    return False


cdef list eliminate_dead_code(list steps):
    cdef list kept = []
    cdef Step step
    cdef Place place
    cdef bint needed
    for step in reversed(steps):
        needed = sweep_region(step) if step.kind == REGION else step.essential
        for place in step.outputs:
            needed |= (place.buffer.live or place.buffer.exported) and place.layout.size > 0
        if needed:
            for place in step.inputs:
                place.buffer.live = True
            kept.append(step)
    kept.reverse()
    return kept


cdef inline Buffer resolved(Place place):
    while place.buffer.merged is not None:
        place.buffer = place.buffer.merged
    return place.buffer


cdef int count_uses(list steps, list exports) except -1:
    cdef Py_ssize_t index
    cdef Step step
    cdef Place place
    cdef Buffer buffer
    for index in reversed(range(len(steps))):
        step = steps[index]
        for place in step.inputs + step.outputs:
            buffer = resolved(place)
            buffer.first_use, buffer.last_write = index, -1
    for index, step in enumerate(steps):
        for place in step.inputs:
            place.buffer.last_use = index
        for place in step.outputs:
            place.buffer.last_use = place.buffer.last_write = index
    for place in exports:
        resolved(place)
    return 0


cdef bint can_share(Buffer source, Buffer target, Py_ssize_t index, Py_ssize_t end) noexcept:
    """Whether `target`, which the step at `index` fills from `source`, can be the same memory."""
    if target.first_use != index or target.role != TEMPORARY:
        return False
    if (
        source.role == TEMPORARY and source.last_use == index and not source.exported
        and source.in_backward == target.in_backward
    ):
        return True
    if source.last_write > index or target.last_write > index:
        return False
    # The caller holds the large arguments and exports themselves, and may change them.
    if is_small(source):
        return not target.exported or source.in_backward == target.in_backward
    return not target.exported and (
        target.last_use < end or source.role == TEMPORARY and not source.exported
    )


cdef list coalesce_copies(list steps, Py_ssize_t start):
    cdef list kept = []
    cdef Py_ssize_t index, end = start + len(steps)
    cdef Buffer source, target
    cdef Step step
    for index, step in enumerate(steps, start):
        if step.is_move:
            source, target = resolved(step.inputs[0]), resolved(step.outputs[0])
            if can_share(source, target, index, end):
                target.merged = source
                source.exported |= target.exported
                source.last_use = max(source.last_use, target.last_use)
                if target.last_write > index:
                    source.last_write = target.last_write
                continue
        for place in step.inputs + step.outputs:
            resolved(place)
        kept.append(step)
    return kept


cdef bint is_available(Place place, Py_ssize_t index, Py_ssize_t boundary, dict makers) except -1:
    """Whether the backward has this operand of the step at `index` anyway, as it was then."""
    cdef Buffer buffer = place.buffer
    if buffer.last_write >= index or buffer in makers:
        return False
    if is_small(buffer) or buffer.role == FIXED:
        return True
    return buffer.last_use >= boundary and not buffer.exported


cdef frozenset CHEAP = frozenset({
    native.FORMULA_add, native.FORMULA_subtract, native.FORMULA_multiply, native.FORMULA_copy
})


cdef list rematerialize(list forward, list backward):
    """Recompute cheap, long results in the backward, which is faster than storing them."""
    cdef dict makers = {}, copies = {}
    cdef list result = []
    cdef Py_ssize_t index, boundary = len(forward)
    cdef Step step, maker, again
    cdef Place place
    cdef Buffer buffer
    for index, step in enumerate(forward):
        if step.formula not in CHEAP or run_length(step) < ALONE_FROM:
            continue
        buffer = (<Place>step.outputs[0]).buffer
        if (
            buffer.first_use == index == buffer.last_write and buffer.last_use >= boundary
            and is_whole(step.outputs[0]) and not is_small(buffer)
            and all([is_available(place, index, boundary, makers) for place in step.inputs])
        ):
            makers[buffer] = step
    for step in backward:
        for index, place in enumerate(step.inputs):
            maker = makers.get(place.buffer)
            if maker is None or step.kind == REGION:
                continue
            if place.buffer not in copies:
                buffer = copies[place.buffer] = new_buffer(place.buffer.layout, TEMPORARY)
                buffer.in_backward = True
                layout = (<Place>maker.outputs[0]).layout
                again = new_step(MAP, maker.inputs, [new_place(buffer, 0, layout)])
                again.loop, again.formula, again.op = maker.loop, maker.formula, maker.op
                result.append(again)
            step.inputs[index] = new_place(copies[place.buffer], place.offset, place.layout)
        result.append(step)
    return result


cdef bint goes_by_rows(Step step) except -1:
    """Whether some operand is a slice with gaps, or is broadcast along some dimensions."""
    cdef Layout domain = domain_of(step)
    for place in step.inputs:
        if not is_flat((<Place>place).layout, domain.size):
            return True
    return not domain.contiguous


cdef Py_ssize_t run_length(Step step) except -1:
    """How many elements the step takes one after another, if it can be fused; otherwise 0."""
    if step.kind != MAP and step.kind != TOTAL:
        return 0
    cdef Layout domain = domain_of(step), layout
    if domain.size < FUSED_FROM or domain.may_overlap:
        return 0
    if step.is_indirect and step.inputs[0] is step.outputs[0]:
        return 0
    if not goes_by_rows(step):
        return domain.size
    if domain.ndim > 3 or domain.shape[domain.ndim - 1] < SHORTEST_ROW:
        return 0
    for place in step.inputs + step.outputs if domain.ndim > 1 else ():
        layout = (<Place>place).layout
        if layout.ndim and layout.shape[layout.ndim - 1] > 1 and (
            layout.strides[layout.ndim - 1] not in (0, layout.itemsize)
        ):
            return 0
    return domain.size


include "transposition.pxi"


cdef class FusionGroup:
    """Steps that may run a block at a time: each element depends only on those in its position.

    Additions to overlapping slices of one buffer, as in the adjoint of a stencil, may too, on one
    thread. They then happen in another order.
    """

    cdef list members
    cdef Py_ssize_t length
    cdef Layout shape  # that of the members which go by rows, if any does
    cdef dict read     # buffer -> the one Place by which it is used, or None if by several
    cdef dict written
    cdef dict only_added_to

    def __cinit__(self):
        self.members, self.read, self.written, self.only_added_to = [], {}, {}, {}

    cdef bint admits(self, Step step, bint blockwise) except -1:
        """Whether `step` can join the group or, unless `blockwise`, move in front of it."""
        cdef Place place, total = None
        if step.is_indirect and (<Place>step.inputs[0]).buffer in self.written:
            return False
        if blockwise and self.length <= ONE_THREAD_UP_TO and accumulates(step):
            place = step.outputs[0]
            total = place if self.only_added_to.get(place.buffer) else None
        for place in step.inputs:
            if place is not total and place.buffer in self.written and not (
                blockwise and lines_up(place, self.written[place.buffer])
            ):
                return False
        for place in step.outputs if total is None else ():
            for uses in (self.read, self.written):
                if place.buffer in uses and not (blockwise and lines_up(place, uses[place.buffer])):
                    return False
        return True

    cdef bint fits(self, Step step, Py_ssize_t length) except -1:
        return length == self.length and len(self.members) < MOST_FUSED and (
            self.shape is None or not goes_by_rows(step) or same_shape(self.shape, domain_of(step))
        )

    cdef int add(self, Step step, Py_ssize_t length) except -1:
        cdef Place place, total = step.outputs[0] if accumulates(step) else None
        self.members.append(step)
        self.length = length
        if goes_by_rows(step):
            self.shape = domain_of(step)
        for place in step.inputs + step.outputs:
            if self.only_added_to.setdefault(place.buffer, place is total) and place is not total:
                self.only_added_to[place.buffer] = False
        for place in step.inputs:
            if not lines_up(place, self.read.setdefault(place.buffer, place)):
                self.read[place.buffer] = None
        for place in step.outputs:
            if not lines_up(place, self.written.setdefault(place.buffer, place)):
                self.written[place.buffer] = None
        if step.is_indirect:
            self.read[(<Place>step.inputs[0]).buffer] = None
        return 0

    cdef int close(self, list steps) except -1:
        cdef Step member, fused
        if len(self.members) == 1 and (
            self.length < ALONE_FROM or self.length > ONE_THREAD_UP_TO
            and (<Step>self.members[0]).formula == native.FORMULA_copy  # memcpy is the faster
        ):
            steps.append(self.members[0])
        elif self.members:
            fused = new_step(FUSED, [], [])
            fused.members = self.members
            overlapping = [
                buffer for buffer, place in self.written.items()
                if place is None and self.only_added_to[buffer]
            ]
            fused.params = self.shape, bool(overlapping)
            for member in self.members:
                fused.inputs += member.inputs
                fused.outputs += member.outputs
            steps.append(fused)
        self.members, self.read, self.written, self.only_added_to = [], {}, {}, {}
        self.shape = None
        return 0


cdef inline bint lines_up(Place first, Place second) noexcept:
    if second is None or first.offset != second.offset or is_uniform(first.layout):
        return False
    return same_layout(first.layout, second.layout) or (
        first.layout.contiguous and second.layout.contiguous
        and first.layout.size == second.layout.size
        and first.layout.itemsize == second.layout.itemsize
    )


cdef int append_step(list steps, Step step) except -1:
    """Regions that have become neighbours are joined."""
    cdef Step last = steps[-1] if steps else None
    if step.kind == REGION and last is not None and last.kind == REGION:
        last.stop = step.stop
        last.inputs += step.inputs
        last.outputs += step.outputs
    else:
        steps.append(step)
    return 0


cdef class Postponed:
    """Steps that wait for a run to end, such as the arithmetic on one of its totals.

    They keep their order, since regions share values and a guard protects what follows it.
    """

    cdef list steps
    cdef set read, written

    def __cinit__(self):
        self.steps, self.read, self.written = [], set(), set()

    cdef int add(self, Step step) except -1:
        self.steps.append(step)
        self.read.update([(<Place>place).buffer for place in step.inputs])
        self.written.update([(<Place>place).buffer for place in step.outputs])
        return 0

    cdef bint lets_pass(self, Step step) except -1:
        cdef Place place
        for place in step.inputs + step.outputs if self.steps else ():
            if place.buffer in self.written or place.buffer in self.read and place in step.outputs:
                return False
        return True

    cdef int close(self, list steps) except -1:
        if self.steps:
            for step in self.steps:
                append_step(steps, step)
            self.steps, self.read, self.written = [], set(), set()
        return 0


cdef list fuse(list steps):
    cdef list result = []
    cdef FusionGroup run = FusionGroup(), alone = FusionGroup()
    cdef Postponed later = Postponed()
    cdef Step step
    cdef Py_ssize_t length
    cdef bint passes
    for step in steps:
        length = run_length(step)
        if length == 0:
            if later.steps or run.members and not run.admits(step, False):
                later.add(step)
            else:
                append_step(result, step)
            continue
        # Passing more than a region could keep large buffers alive for longer.
        passes = later.lets_pass(step) and (len(later.steps) < 2 or length <= ONE_THREAD_UP_TO)
        if passes and run.fits(step, length) and run.admits(step, True):
            run.add(step, length)
        elif passes and run.members and step.formula == native.FORMULA_copy and (
            run.admits(step, False)
        ):
            alone.add(step, length)  # a frame or a shifted copy, for what follows in the run
            alone.close(result)
        else:
            run.close(result)
            later.close(result)
            run.add(step, length)
    run.close(result)
    later.close(result)
    return result


cdef int mark_local_buffers(Step step, Py_ssize_t index) except -1:
    cdef Place place
    cdef Buffer buffer
    for place in step.outputs:
        buffer = place.buffer
        buffer.local = (
            buffer.first_use == index and buffer.last_use == index and not buffer.exported
            and is_whole(place) and not is_uniform(place.layout)
        )
    return 0


cdef tuple optimise(list forward, list backward, list exports):
    backward = eliminate_dead_code(backward)
    forward = eliminate_dead_code(forward)
    cdef Py_ssize_t boundary = len(forward), index
    cdef Step step
    count_uses(forward + backward, exports)
    forward = coalesce_copies(forward, 0)
    backward = coalesce_copies(backward, boundary)
    count_uses(forward + backward, exports)
    forward, backward = transpose_short_rows(forward, backward)
    count_uses(forward + backward, exports)
    backward = fuse(rematerialize(forward, backward))
    forward = fuse(forward)
    count_uses(forward + backward, exports)
    for index, step in enumerate(forward + backward):
        if step.kind == FUSED:
            mark_local_buffers(step, index)
    return forward, backward
