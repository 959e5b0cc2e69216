# Part of lowering.pyx: small arrays as values of the trace.
#
# Note [Elements]
# An operator on a few floats or bools makes no step. Each element of its result is a value of the
# program's one trace, which the array's cells name. A view picks cells, and a write replaces them:
#
#     y = x[::-1] * x        ->        1 = LOAD x[0];  2 = LOAD x[1];  3 = MUL 2 1;  y's cells: 3 3
#
# An array gets a buffer only when a step needs it in memory. A REGION step stands for the
# operations since the step before, and its inputs and outputs are what they load and store.

cdef enum:
    FEW = 16  # elements, up to which scalar or packed code beats a loop
    PAGE = 256  # serial numbers

cdef struct Storage:
    char* origin
    uint32_t cells
    unsigned char count
    unsigned char dtype_code
    bint has_buffer  # from then on the buffer knows its cells


cdef inline bint has_cells(int code) noexcept:
    return is_float(code) or code == BOOL


cdef inline int type_of(int code) noexcept:
    return native.F32 if code == FLOAT32 else native.F64


cdef inline Ref* cells_from(StepList ir, Py_ssize_t start) noexcept:
    return <Ref*>ir.cells.data + start


cdef inline Trace* tracing(StepList ir) except NULL:
    """The trace, with a region open at its end."""
    cdef Step step
    if ir.open_region != ir.in_backward:
        step = new_step(REGION, [], [])
        step.builder, step.start = ir.builder, native.trace_length(&ir.builder.trace)
        ir.steps.append(step)
        ir.open_region = ir.builder.trace.drops_zeros = ir.in_backward
    return &ir.builder.trace


cdef inline uint32_t* storage_number(StepList ir, uint32_t serial) noexcept:
    """Its entry, or NULL if it has no page. Arrays made in turn are neighbours in the cache."""
    cdef size_t page = native.table_get(&ir.storage_pages, serial // PAGE, 0)
    return <uint32_t*>ir.storage_numbers.data + (page - 1) * PAGE + serial % PAGE if page else NULL


cdef int add_page(StepList ir, uint32_t serial) except -1:
    cdef size_t nbytes = PAGE * sizeof(uint32_t)
    cdef void* page = native.extend(&ir.storage_numbers, nbytes)
    if page != NULL:
        memset(page, 0, nbytes)
        native.table_set(&ir.storage_pages, serial // PAGE, 0, ir.storage_numbers.size // nbytes)
    if page == NULL or ir.storage_pages.failed:
        raise MemoryError()
    return 0


cdef inline Storage* held(StepList ir, Array array):
    cdef uint32_t* entry = storage_number(ir, serial_of(array))
    cdef uint32_t number = 0 if entry == NULL else entry[0]
    cdef Storage* storage = <Storage*>ir.storages.data + number - 1 if number else NULL
    return NULL if storage == NULL or storage.has_buffer else storage


cdef Py_ssize_t new_cells(StepList ir, const Ref* values, Py_ssize_t count) except -1:
    cdef Py_ssize_t start = ir.cells.size // sizeof(Ref), index
    if start >> 31 or native.extend(&ir.cells, count * sizeof(Ref)) == NULL:
        raise MemoryError()
    for index in range(count):
        cells_from(ir, start)[index] = values[index]
    return start


cdef int hold(StepList ir, Array array, const Ref* values) except -1:
    """Give the new, dense `array` these values."""
    cdef Py_ssize_t cells = new_cells(ir, values, array.layout.size)
    cdef Storage* storage = <Storage*>native.extend(&ir.storages, sizeof(Storage))
    if storage == NULL:
        raise MemoryError()
    storage[0] = Storage(array.data, cells, array.layout.size, array.layout.dtype_code, False)
    if storage_number(ir, serial_of(array)) == NULL:
        add_page(ir, serial_of(array))
    storage_number(ir, serial_of(array))[0] = ir.storages.size // sizeof(Storage)
    return 0


cdef inline bint can_hold(Array array, int most) noexcept:
    cdef Layout layout = array.layout
    return 0 < layout.size <= most and layout.contiguous and has_cells(layout.dtype_code)


cdef inline Ref constant_element(StepList ir, int code, const char* data) noexcept:
    if code == BOOL:
        return native.constant_mask(&ir.builder.trace, native.F64, data[0] != 0)
    return native.constant_at(&ir.builder.trace, type_of(code), data)


cdef Storage* hold_constant(StepList ir, Array array) except? NULL:
    """The storage of an array that a factory or a rule has filled, if it is small."""
    cdef Array storage = storage_of(array)
    cdef Layout layout = storage.layout
    cdef Ref values[MOST_ELEMENTS]
    cdef Py_ssize_t index
    if not can_hold(storage, MOST_ELEMENTS) or array.flags & NUMBER:
        return NULL
    for index in range(layout.size):
        values[index] = constant_element(
            ir, layout.dtype_code, storage.data + index * layout.itemsize
        )
    hold(ir, storage, values)
    return held(ir, array)


cdef inline void find_offsets(
    Py_ssize_t start, Layout layout, Layout shape, Py_ssize_t* offsets
) noexcept:
    """The offset in bytes of each element of `layout`, broadcast to `shape`."""
    cdef Py_ssize_t count = 1, stride, index
    cdef int back
    offsets[0] = start
    for back in range(1, shape.ndim + 1):
        stride = 0
        if back <= layout.ndim and layout.shape[layout.ndim - back] > 1:
            stride = layout.strides[layout.ndim - back]
        for index in range(count, count * shape.shape[shape.ndim - back]):
            offsets[index] = offsets[index - count] + stride
        count *= shape.shape[shape.ndim - back]


cdef inline bint find_cells(
    Py_ssize_t start, Layout layout, Layout shape, int code, Py_ssize_t count, Py_ssize_t* cells
) noexcept:
    """Which of `count` cells of this dtype the elements are. False if they are not such cells."""
    cdef int shift = 0 if code == BOOL else 2 if code == FLOAT32 else 3
    cdef Py_ssize_t index
    if layout.dtype_code != code or start + layout.low < 0 or start + layout.high > count << shift:
        return False
    find_offsets(start, layout, shape, cells)
    for index in range(shape.size):
        if cells[index] & (layout.itemsize - 1):
            return False
        cells[index] >>= shift
    return True


cdef inline bint find_buffer_cells(Place place, Layout shape, Py_ssize_t* cells) noexcept:
    cdef Layout layout = place.buffer.layout
    return layout.contiguous and layout.size <= MOST_ELEMENTS and find_cells(
        place.offset, place.layout, shape, layout.dtype_code, layout.size, cells
    )


cdef inline bint is_in_trace(Buffer buffer) noexcept:
    return buffer.cells_at == buffer.contents or buffer.role == FIXED


cdef inline uint32_t number_of(StepList ir, Buffer buffer) except 0:
    if buffer.nbytes >> 32 or buffer.contents >> 32:
        raise NotLowered("it uses single elements of a tensor of 4 GiB or more")
    if buffer.number == 0:
        buffer.number = len(ir.builder.buffers)
        ir.builder.buffers.append(buffer)
    return buffer.number


cdef inline int convert(
    StepList ir, Ref* values, Py_ssize_t count, int code, int type, bint to_mask
) except -1:
    cdef Py_ssize_t index
    if code == BOOL or to_mask or type_of(code) != type:
        for index in range(count):
            values[index] = native.convert_element(
                tracing(ir), values[index], code == BOOL, type, to_mask
            )
    return 0


cdef int read_place(
    StepList ir, Place place, Layout shape, int type, bint as_mask, Ref* out
) except -1:
    cdef Py_ssize_t at[MOST_ELEMENTS]
    cdef Py_ssize_t index
    cdef Buffer buffer = place.buffer
    cdef int code = place.layout.dtype_code
    if buffer.cells_at == buffer.contents and find_buffer_cells(place, shape, at):
        for index in range(shape.size):
            out[index] = cells_from(ir, buffer.cells)[at[index]]
        return convert(ir, out, shape.size, code, type, as_mask)
    if not (is_float(code) or code == BOOL and buffer.role == FIXED):
        place = ir.cast(place, FLOAT32 if type == native.F32 else FLOAT64)
        return read_place(ir, place, shape, type, as_mask, out)
    find_offsets(place.offset, place.layout, shape, at)
    if buffer.role == FIXED:
        for index in range(shape.size):
            out[index] = constant_element(ir, code, buffer.values.data + at[index])
    else:
        native.load_elements(
            tracing(ir), type_of(code),
            native.IS_STABLE if buffer.role == ARGUMENT and is_small(buffer) else 0,
            number_of(ir, buffer), buffer.contents, at, shape.size, out,
        )
    return convert(ir, out, shape.size, code, type, as_mask)


cdef int read(StepList ir, Array array, Layout shape, int type, bint as_mask, Ref* out) except -1:
    """The elements of `array`, broadcast to `shape`, as numbers or as masks of this type."""
    cdef Py_ssize_t at[MOST_ELEMENTS]
    cdef Py_ssize_t index
    cdef double number
    cdef int code = FLOAT32 if type == native.F32 else FLOAT64
    if array.flags & NUMBER:
        code = BOOL if as_mask else code
        cast_element(array.data, array.layout.dtype_code, <char*>&number, code)
        out[0] = constant_element(ir, code, <char*>&number)
        for index in range(shape.size):
            out[index] = out[0]
        return convert(ir, out, shape.size, code, type, as_mask)
    cdef Storage* storage = held(ir, array)
    if storage == NULL and serial_of(array) not in ir.buffers:
        storage = hold_constant(ir, array)
    if storage == NULL or not find_cells(
        array.data - storage.origin, array.layout, shape, storage.dtype_code, storage.count, at
    ):
        return read_place(ir, ir.place(array), shape, type, as_mask, out)
    for index in range(shape.size):
        out[index] = cells_from(ir, storage.cells)[at[index]]
    return convert(ir, out, shape.size, storage.dtype_code, type, as_mask)


cdef int note_write(StepList ir, Buffer buffer) except -1:
    if buffer.role != TEMPORARY or buffer.in_backward != ir.in_backward:
        raise NotLowered("it writes to memory that is not its own")
    ir.last_contents += 1
    buffer.contents = ir.last_contents
    return 0


cdef int store(StepList ir, const Ref* values, Place out) except -1:
    """Write floats to a buffer, and to its cells if it can keep them."""
    cdef Py_ssize_t at[MOST_ELEMENTS]
    cdef Py_ssize_t count = out.layout.size, index
    cdef Buffer buffer = out.buffer
    cdef bint had_cells = buffer.cells_at == buffer.contents
    note_write(ir, buffer)
    find_offsets(out.offset, out.layout, out.layout, at)
    native.store_elements(
        tracing(ir), type_of(out.layout.dtype_code), number_of(ir, buffer), at, count, values
    )
    if (had_cells or is_whole(out)) and find_buffer_cells(out, out.layout, at):
        if not had_cells:
            buffer.cells = new_cells(ir, values, count)
        for index in range(count):
            cells_from(ir, buffer.cells)[at[index]] = values[index]
        buffer.cells_at = buffer.contents
    return 0


cdef Buffer materialize(StepList ir, Array array):
    """A buffer for a storage that has had only cells."""
    cdef Storage* storage = held(ir, array)
    cdef Ref values[MOST_ELEMENTS]
    cdef Py_ssize_t count = storage.count, cells = storage.cells, index
    cdef int code = storage.dtype_code
    cdef Place out = ir.temporary(dense_layout(code, 1, &count)), numbers = out
    out.buffer.origin, storage.has_buffer = storage.origin, True
    ir.buffers[serial_of(array)] = out.buffer
    for index in range(count):
        values[index] = cells_from(ir, cells)[index]
    if code == BOOL:
        numbers = ir.temporary(dense_layout(FLOAT64, 1, &count))
        convert(ir, values, count, BOOL, native.F64, False)
    store(ir, values, numbers)
    ir.copy(numbers, out)
    out.buffer.cells, out.buffer.cells_at = cells, out.buffer.contents
    return out.buffer


cdef Place operand_place(StepList ir, Array array):
    """The place of an array that a step only reads. A constant needs no store."""
    cdef Storage* storage = held(ir, array) if array.layout.ndim == 0 else NULL
    cdef native.Operation* maker
    cdef Array number
    if storage == NULL or storage.count > 1 or not is_float(array.layout.dtype_code):
        return ir.place(array)
    maker = native.maker_of(&ir.builder.trace, cells_from(ir, storage.cells)[0])
    if maker.code != native.OP_CONST or storage.dtype_code != array.layout.dtype_code:
        return ir.place(array)
    number = new_array(array.layout)
    native.write_constant(maker, number.data)
    return ir.number(number, storage.dtype_code)


cdef bint map_as_elements(StepList ir, int formula, list inputs, Place out) except -1:
    """Do in the trace what a MAP over a few floats in memory would."""
    cdef Ref values[4][FEW]
    cdef Layout layout = out.layout
    cdef int type = type_of(layout.dtype_code), count = len(inputs), index
    cdef Place place
    if not (0 < layout.size <= FEW and is_float(layout.dtype_code)) or layout.may_overlap:
        return False
    for place in inputs:
        if not is_float(place.layout.dtype_code):
            return False
    for index in range(count):
        read_place(ir, inputs[index], layout, type, False, values[index])
    native.map_elements(
        tracing(ir), formula, type, layout.size, values[0], &values[1][0] if count > 1 else NULL,
        NULL, values[3],
    )
    store(ir, values[3], out)
    return True


cdef bint copy_elements(StepList ir, Array source, Array copy) except -1:
    cdef Ref values[FEW]
    cdef int code = copy.layout.dtype_code
    if not (can_hold(copy, FEW) and has_cells(source.layout.dtype_code)):
        return False
    read(ir, source, copy.layout, type_of(code), code == BOOL, values)
    hold(ir, copy, values)
    return True


cdef bint write_elements(StepList ir, Array source, Array target) except -1:
    cdef Ref values[FEW]
    cdef Py_ssize_t at[FEW]
    cdef Py_ssize_t index
    cdef Layout layout = target.layout
    cdef int code = layout.dtype_code
    if not (0 < layout.size <= FEW and has_cells(code) and has_cells(source.layout.dtype_code)):
        return False
    read(ir, source, layout, type_of(code), code == BOOL, values)
    cdef Storage* storage = held(ir, target) if ir.knows(target) else hold_constant(ir, target)
    if storage != NULL and find_cells(
        target.data - storage.origin, layout, layout, storage.dtype_code, storage.count, at
    ):
        for index in range(layout.size):
            cells_from(ir, storage.cells)[at[index]] = values[index]
        return True
    if code != BOOL:
        store(ir, values, ir.place(target))
    return code != BOOL


cdef bint guard_elements(StepList ir, Array seen) except -1:
    """A branch on a comparison is an exit from the trace."""
    cdef Ref mask
    if seen.layout.size != 1 or seen.layout.dtype_code != BOOL or held(ir, seen) == NULL:
        return False
    read(ir, seen, seen.layout, native.F64, True, &mask)
    cdef Trace* trace = tracing(ir)
    if seen.data[0]:
        mask = native.apply_formula(trace, native.FORMULA_logical_not, native.F64, mask, 0, 0)
    native.exit_if(trace, native.F64, mask, native.GUARD_FAILED)
    return True
