# Part of passes.pyx: storing many short rows as a few long ones.
#
# A broadcast or a sum over rows of 3 elements has no long inner loop, so it cannot be vectorised or
# fused. Such a buffer is stored by columns instead, and its steps loop with the short dimension
# outermost:
#
#     t2[1000, 3] = subtract(a0[1000, 1], a1[3])    ->    t2[3, 1000] = subtract(a0[1000], a1[3, 1])
#
# A buffer is pinned if anything but these loops depends on its order. They read a transposed copy.

cdef enum:
    LONGEST_TRANSPOSED_ROW = 24  # elements
    SHORTEST_LONG_DIMENSION = 16

cdef frozenset TAKES_ANY_STRIDES = frozenset({"mm", "mv", "vm", "sum", "mean"})


cdef int short_dimensions(Layout layout) noexcept:
    """How many dimensions make up a short row, if there are many such rows; otherwise 0."""
    cdef Py_ssize_t row = 1
    cdef int dim
    for dim in reversed(range(layout.ndim if layout.size else 0)):
        if row * layout.shape[dim] > LONGEST_TRANSPOSED_ROW:
            if layout.shape[dim] < SHORTEST_LONG_DIMENSION or layout.size < SHORTEST_ROW * row:
                return 0
            return layout.ndim - 1 - dim
        row *= layout.shape[dim]
    return 0


cdef Py_ssize_t row_size(Layout layout) noexcept:
    cdef Py_ssize_t size = 1
    cdef int dim
    for dim in range(layout.ndim - short_dimensions(layout), layout.ndim):
        size *= layout.shape[dim]
    return size


cdef inline Py_ssize_t row_count(Layout layout) noexcept:
    return layout.size // row_size(layout)


cdef inline bint has_short_rows(Buffer buffer) noexcept:
    return buffer.layout.contiguous and row_size(buffer.layout) > 1


cdef Place transposed_place(Place place, Buffer target):
    """The same elements in `target`, which stores the buffer by columns; None if no Place can."""
    cdef Layout layout = place.layout, stored = place.buffer.layout
    cdef Py_ssize_t size = stored.itemsize, rows = row_count(stored), row = row_size(stored) * size
    cdef Py_ssize_t low = place.offset % row, high = low, stride
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef int dim
    if layout.dtype_code != stored.dtype_code or layout.size == 0 or low % size:
        return None
    for dim in range(layout.ndim):
        stride = layout.strides[dim] if layout.shape[dim] > 1 else 0
        if stride % size:
            return None
        if stride % row == 0:
            strides[dim] = stride // row * size
        else:
            strides[dim] = stride * rows
            low += min(stride, 0) * (layout.shape[dim] - 1)
            high += max(stride, 0) * (layout.shape[dim] - 1)
    if low < 0 or high >= row:
        return None
    return new_place(
        target, place.offset // row * size + place.offset % row * rows,
        strided_layout(layout.dtype_code, layout.ndim, layout.shape, strides),
    )


cdef Place rotated(Place place, Layout domain):
    """`place`, broadcast to `domain`, with the short dimensions moved to the front."""
    cdef Layout layout = place.layout
    cdef int short = short_dimensions(domain), ndim = domain.ndim, dim, own
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef Py_ssize_t strides[MAX_DIMS]
    if layout.ndim == 0:
        return place
    for dim in range(ndim):
        own = dim - ndim + layout.ndim
        shape[(dim + short) % ndim] = domain.shape[dim]
        strides[(dim + short) % ndim] = (
            layout.strides[own] if own >= 0 and layout.shape[own] > 1 else 0
        )
    return new_place(
        place.buffer, place.offset, strided_layout(layout.dtype_code, ndim, shape, strides)
    )


cdef bint can_follow(Step step, Place place, bint is_output) except -1:
    """Whether the step could use this operand if its buffer were transposed."""
    if step.kind == TOTAL and is_whole(place):
        return True
    if not (
        step.kind == MAP and not (step.is_indirect and place is step.inputs[0])
        or step.kind == TOTAL and place.layout.ndim == 1
        or step.kind == CALL and not is_output and step.op.name in TAKES_ANY_STRIDES
    ):
        return False
    place = transposed_place(place, place.buffer)
    if place is None or not is_output or step.formula in CHEAP:
        return place is not None
    return rotated(place, place.layout).layout.contiguous  # see Note [NumPy's loops]


cdef bint is_slowed_by_rows(Step step) except -1:
    cdef Place place
    if row_size(domain_of(step)) > 1:
        return goes_by_rows(step)
    for place in step.inputs + step.outputs:  # a column
        if has_short_rows(place.buffer) and not is_flat(place.layout, place.layout.size):
            return True
    return False


cdef class Transposition:
    cdef set counts      # of rows; the buffers and the steps with so many are transposed
    cdef set pinned
    cdef dict reads      # pinned buffer -> the elements that could be read from a copy instead
    cdef dict copies

    def __cinit__(self, list steps):
        cdef dict gains = {}
        cdef Py_ssize_t index, count
        cdef Step step
        cdef Place place
        cdef Buffer buffer
        self.pinned, self.reads, self.copies = set(), {}, {}
        for step in steps:
            if step.kind == MAP and domain_of(step).size >= SHORTEST_ROW and (
                is_slowed_by_rows(step)
            ):
                count = row_count(domain_of(step))
                gains[count] = gains.get(count, 0) + 1
        for index, step in enumerate(steps if gains else ()):
            for place in step.inputs + step.outputs:
                buffer = place.buffer
                if not has_short_rows(buffer):
                    continue
                if buffer.role != TEMPORARY or buffer.exported or not (
                    can_follow(step, place, place in step.outputs)
                ):
                    self.pinned.add(buffer)
                if step.kind == MAP and buffer.last_write < index:
                    self.reads[buffer] = self.reads.get(buffer, 0) + place.layout.size
        for buffer in self.pinned:  # a copy costs about what transposing saves a step
            gains[row_count(buffer.layout)] = gains.get(row_count(buffer.layout), 0) - 1
        self.counts = {count for count in gains if gains[count] > 0}

    cdef Place moved(self, Step step, Place place):
        cdef Buffer buffer = place.buffer
        if not self.transposes(buffer) or step.kind == TOTAL and is_whole(place):
            return place
        return transposed_place(place, buffer)

    cdef inline bint transposes(self, Buffer buffer) except -1:
        return has_short_rows(buffer) and row_count(buffer.layout) in self.counts and (
            buffer not in self.pinned
        )

    cdef Place copied(self, Step step, Place place, Py_ssize_t index, bint in_backward, list out):
        """An input in the transposed copy of its buffer, if one is worth making."""
        cdef Buffer buffer = place.buffer, copy
        cdef Step copying
        if not (
            buffer in self.pinned and row_count(buffer.layout) in self.counts
            and buffer.last_write < index and is_float(buffer.layout.dtype_code)
            and self.reads[buffer] >= buffer.layout.size and can_follow(step, place, False)
        ):
            return place
        if buffer not in self.copies:
            copy = self.copies[buffer] = new_buffer(buffer.layout, TEMPORARY)
            copy.in_backward, source = in_backward, whole(buffer)
            copying = new_step(MAP, [source], [transposed_place(source, copy)])
            copying.formula, copying.op = native.FORMULA_copy, step.op
            copying.loop = cast_loop(buffer.layout.dtype_code, buffer.layout.dtype_code)
            out.append(copying)
        return transposed_place(place, self.copies[buffer])

    cdef list applied(self, list steps, Py_ssize_t start, bint in_backward):
        cdef list result = []
        cdef dict places
        cdef Py_ssize_t index
        cdef Step step
        cdef Place place
        for index, step in enumerate(steps, start):
            places = {place: self.moved(step, place) for place in step.inputs + step.outputs}
            turns = step.kind == MAP and self.rotates(places[step.outputs[0]])
            if turns or step.kind == MAP and row_size(domain_of(step)) == 1:
                for place in dict.fromkeys(step.inputs):
                    places[place] = self.copied(step, places[place], index, in_backward, result)
            if turns:
                places = {old: rotated(place, domain_of(step)) for old, place in places.items()}
            step.inputs = [places[place] for place in step.inputs]
            step.outputs = [places[place] for place in step.outputs]
            result.append(step)
        return result

    cdef bint rotates(self, Place out) except -1:
        """Whether the output would still be written in order. See `can_follow`."""
        cdef Layout layout = out.layout
        cdef int short = short_dimensions(layout)
        if self.transposes(out.buffer):
            return True
        return short and row_count(layout) in self.counts and (
            rotated(out, layout).layout.contiguous
            or layout.may_overlap and layout.strides[layout.ndim - 1 - short] <= layout.itemsize
        )


cdef tuple transpose_short_rows(list forward, list backward):
    cdef Transposition plan = Transposition(forward + backward)
    if not plan.counts:
        return forward, backward
    return plan.applied(forward, 0, False), plan.applied(backward, len(forward), True)
