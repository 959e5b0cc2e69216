# Part of lowering.pyx: gathers and scatter-adds.
#
# Note [Offsets]
# An OFFSETS step checks an index array and scales it to bytes, once for all its uses. A gather or a
# scatter-add is then a MAP over the selection, whose first input, the frame, stands still along the
# indexed dimensions. Its second input says how far from there each element lies:
#
#     y = x[i]        ->        t1 = offsets(i);  t2 = gather(x[0], t1)
#
# So such a step, which `is_indirect`, reaches memory that its frame does not show.

cdef extern from "pyautograd/_C/program/indexed.h" nogil:
    void gather_4(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept
    void gather_8(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept
    void scatter_add(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept


cdef Place offsets_of(StepList ir, Place index, Layout indexed, int dim, bint wraps):
    """The offsets along `dim`, of size one wherever `index` only repeats."""
    cdef Layout layout = index.layout
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef int each
    for each in range(layout.ndim):
        shape[each] = layout.shape[each] if layout.strides[each] else 1
    layout = strided_layout(layout.dtype_code, layout.ndim, shape, layout.strides)
    index = new_place(index.buffer, index.offset, layout)
    if not layout.contiguous or layout.dtype_code != INT64:
        index = ir.dense_copy(index, INT64)
    cdef Place out = ir.temporary(dense_like(layout, INT64))
    cdef Step step
    params = indexed.shape[dim], indexed.shape[dim] * wraps, indexed.strides[dim]
    key = ir.key(params, [index], out.layout)
    if not ir.eliminate_common_subexpression(key, out):
        step = ir.add(new_step(OFFSETS, [index], [out]))
        step.params, step.essential = params, not ir.in_backward
        ir.note_subexpression(key, out)
    return out


cdef list selection_by(StepList ir, Place indexed, list indices, int before, int after):
    """The frame and the offsets of `indexed[indices]`. See Note [Indexed dimensions]."""
    cdef Layout layout = indexed.layout, positions = (<Place>indices[0]).layout
    cdef int first = layout.ndim - after - len(indices), lead = first - before, dim, own
    cdef Place offsets = None, index, more, total
    for dim, index in enumerate(indices, first):
        positions = broadcast_layout(INT64, positions, index.layout)
        more = total = offsets_of(ir, index, layout, dim, True)
        if offsets is not None:
            total = ir.temporary(broadcast_layout(INT64, offsets.layout, more.layout))
            ir.map(ADD.loops[INT64], NO_FORMULA, [offsets, more], total)
        offsets = total
    cdef int ndim = positions.ndim + before + after
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef Py_ssize_t strides[2][MAX_DIMS]
    for dim in range(ndim):
        strides[0][dim] = strides[1][dim] = 0
        if dim < first or dim >= ndim - after:
            own = dim if dim < first else dim - ndim + layout.ndim
            shape[dim], strides[0][dim] = layout.shape[own], layout.strides[own]
        if dim < lead or first <= dim < ndim - after:
            own = dim if dim < lead else dim - before
            if dim >= lead:
                shape[dim] = positions.shape[own]
            if offsets.layout.shape[own] > 1:
                strides[1][dim] = offsets.layout.strides[own]
    return [
        new_place(
            indexed.buffer, indexed.offset,
            strided_layout(layout.dtype_code, ndim, shape, strides[0]),
        ),
        new_place(offsets.buffer, 0, strided_layout(INT64, ndim, shape, strides[1])),
    ]


cdef list selection_along(StepList ir, Place indexed, Place index, int dim):
    """The same for `gather`, whose index may lack the dimension."""
    cdef Layout layout = indexed.layout, places = index.layout
    cdef int along = layout.ndim + dim, each, own
    cdef Py_ssize_t strides[MAX_DIMS]
    for each in range(places.ndim):
        own = each + (places.ndim < layout.ndim and each >= along)
        strides[each] = 0 if own == along else layout.strides[own]
    frame = strided_layout(layout.dtype_code, places.ndim, places.shape, strides)
    return [
        new_place(indexed.buffer, indexed.offset, frame),
        offsets_of(ir, index, layout, along, False),
    ]


cdef list selection(StepList ir, Place indexed, list indices, tuple params):
    """`params` has `before` and `after`, or only the dimension of a `gather`."""
    if len(params) == 1:
        return selection_along(ir, indexed, indices[0], params[0])
    return selection_by(ir, indexed, indices, params[0], params[1])


cdef bint can_select(Place indexed, list indices) except -1:
    cdef Place index
    for index in indices:
        if index.layout.size == 0:
            return False
    return indexed.layout.size > 0 and indexed.layout.ndim > 0


cdef bint gathered(StepList ir, Place source, list indices, tuple params, Place out) except -1:
    cdef int itemsize = source.layout.itemsize
    if itemsize not in (4, 8) or not can_select(source, indices):
        return False
    cdef Step step = ir.add(new_step(MAP, selection(ir, source, indices, params), [out]))
    step.loop.function, step.is_indirect = &gather_4 if itemsize == 4 else &gather_8, True
    return True


cdef bint can_scatter(Place target, list inputs) except -1:
    """`inputs` has the values, then the indices. Float32 adds in a wide copy, if that is cheap."""
    cdef int code = target.layout.dtype_code
    return can_select(target, inputs[1:]) and not target.layout.may_overlap and (
        code == FLOAT64
        or code == FLOAT32 and target.layout.size <= 4 * (<Place>inputs[0]).layout.size
    )


cdef int scatter(StepList ir, Place target, list inputs, tuple params) except -1:
    """Add the values to `target`, at the indices."""
    cdef Place totals = target
    if target.layout.dtype_code != FLOAT64:
        totals = ir.temporary(dense_like(target.layout, FLOAT64))
        ir.copy(target, totals)
    values = ir.cast(ir.cast(inputs[0], target.layout.dtype_code), FLOAT64)
    cdef list operands = selection(ir, totals, inputs[1:], params) + [values]
    cdef Step step = ir.add(new_step(MAP, operands, operands[:1]))
    step.loop.function, step.is_indirect = scatter_add, True
    return ir.copy(totals, target)


cdef int put_at(StepList ir, Place target, list inputs, tuple params) except -1:
    """Write or add to `target` itself. `params` are those of `index_put`, or of `selection`."""
    cdef Step step
    if len(params) == 1 or params[2] and can_scatter(target, inputs):
        return scatter(ir, target, inputs, params)
    step = ir.add(new_step(PUT, [target] + inputs, [target]))
    step.params, step.essential = params, not ir.in_backward
    return 0


cdef bint put(StepList ir, Place source, list inputs, tuple params, Place out) except -1:
    if len(params) == 1 and not can_scatter(out, inputs):
        return False
    ir.copy(source, out)
    put_at(ir, out, inputs, params)
    if (len(params) == 1 or params[2]) and source.buffer.zeros == source.buffer.contents:
        note_scattered(out, inputs, params)
    return True
