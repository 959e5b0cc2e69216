"""The passes over a program's steps. With `t3` as the only result, and long operands:

    t1 = mul(a0, a0)                fused:
    t2 = exp(a0)            ->        t1 = mul(a0, a0)
    t3 = add(t1, a0)                  t3 = add(t1, a0)

Dead code elimination drops `t2`. Copy coalescing gives a copy the buffer of its source, where no
later write could tell them apart. Rematerialization lets the backward recompute `t1` instead of
loading it. Fusion then runs what is left a block at a time, so `t1` never leaves the cache.
Common subexpressions are eliminated earlier, by `StepList`, as the steps are added.
"""

from pyautograd._C.memory.layout cimport Layout
from pyautograd._C.program.lowering cimport (
    DIRECT_DIV, FIXED, FUSED, MAP, NOT_DIRECT, TEMPORARY, TOTAL, Buffer, Place, Step, is_small,
    is_uniform, is_whole, new_buffer, new_place, new_step,
)


cdef enum:
    FUSED_FROM = 4096  # elements
    MOST_FUSED = 64    # steps; the results that outlive a run are all allocated before it


cdef list eliminate_dead_code(list steps):
    cdef list kept = []
    cdef Step step
    cdef Place place
    cdef bint needed
    for step in reversed(steps):
        needed = step.essential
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


cdef list rematerialize(list forward, list backward):
    """Recompute cheap, long results in the backward, which is faster than storing them."""
    cdef dict makers = {}, copies = {}
    cdef list result = []
    cdef Py_ssize_t index, boundary = len(forward)
    cdef Step step, maker, again
    cdef Place place
    cdef Buffer buffer
    for index, step in enumerate(forward):
        if step.direct == NOT_DIRECT or step.direct == DIRECT_DIV or not run_length(step):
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
            if maker is None:
                continue
            if place.buffer not in copies:
                buffer = copies[place.buffer] = new_buffer(place.buffer.layout, TEMPORARY)
                buffer.in_backward = True
                layout = (<Place>maker.outputs[0]).layout
                again = new_step(MAP, maker.inputs, [new_place(buffer, 0, layout)])
                again.loop, again.direct, again.op = maker.loop, maker.direct, maker.op
                result.append(again)
            step.inputs[index] = new_place(copies[place.buffer], place.offset, place.layout)
        result.append(step)
    return result


cdef Py_ssize_t run_length(Step step) except -1:
    """How many elements the step takes one after another, if it can be fused; otherwise 0."""
    cdef Place place
    cdef Layout layout
    if step.kind != MAP and step.kind != TOTAL:
        return 0
    layout = (<Place>(step.outputs[0] if step.kind == MAP else step.inputs[0])).layout
    if layout.size < FUSED_FROM or not layout.contiguous:
        return 0
    for place in step.inputs:
        if not is_uniform(place.layout) and not (
            place.layout.contiguous and place.layout.size == layout.size
        ):
            return 0
    return layout.size


cdef class FusionGroup:
    """Steps that may run a block at a time: each element depends only on those in its position."""

    cdef list members
    cdef Py_ssize_t length
    cdef dict read     # buffer -> the one Place by which it is used, or None if by several
    cdef dict written

    def __cinit__(self):
        self.members, self.read, self.written = [], {}, {}

    cdef bint admits(self, Step step, bint blockwise) except -1:
        """Whether `step` can join the group or, unless `blockwise`, move in front of it."""
        cdef Place place
        for place in step.inputs:
            if place.buffer in self.written and not (
                blockwise and lines_up(place, self.written[place.buffer])
            ):
                return False
        for place in step.outputs:
            for uses in (self.read, self.written):
                if place.buffer in uses and not (blockwise and lines_up(place, uses[place.buffer])):
                    return False
        return True

    cdef int add(self, Step step, Py_ssize_t length) except -1:
        cdef Place place
        self.members.append(step)
        self.length = length
        for place in step.inputs:
            if not lines_up(place, self.read.setdefault(place.buffer, place)):
                self.read[place.buffer] = None
        for place in step.outputs:
            self.written[place.buffer] = place
        return 0

    cdef int close(self, list steps) except -1:
        cdef Step member, fused
        if self.members:
            fused = new_step(FUSED, [], [])
            fused.members = self.members
            for member in self.members:
                fused.inputs += member.inputs
                fused.outputs += member.outputs
            steps.append(fused)
            self.members, self.read, self.written = [], {}, {}
        return 0


cdef inline bint lines_up(Place first, Place second) noexcept:
    return (
        second is not None and first.offset == second.offset and not is_uniform(first.layout)
        and first.layout.itemsize == second.layout.itemsize and not is_uniform(second.layout)
    )


cdef list fuse(list steps):
    cdef list result = []
    cdef FusionGroup run = FusionGroup()
    cdef Step step
    cdef Py_ssize_t length
    for step in steps:
        length = run_length(step)
        if length == 0:
            if run.members and not run.admits(step, False):
                run.close(result)
            result.append(step)
            continue
        if length != run.length or len(run.members) == MOST_FUSED or not run.admits(step, True):
            run.close(result)
        run.add(step, length)
    run.close(result)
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
    backward = fuse(rematerialize(forward, backward))
    forward = fuse(forward)
    count_uses(forward + backward, exports)
    for index, step in enumerate(forward + backward):
        if step.kind == FUSED:
            mark_local_buffers(step, index)
    return forward, backward
