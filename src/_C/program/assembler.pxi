# Part of interpreter.pyx: giving buffers their addresses, and turning steps into instructions.

cdef enum:  # a buffer that only the program's own loops fill also lies in the workspace, up to:
    MEDIUM_BYTES = 1 << 20
    LARGEST_WORKSPACE = 1 << 26

cdef enum:
    SHORTEST_SUM = 32  # elements


cdef Py_ssize_t room_for(Py_ssize_t nbytes) noexcept:
    """Medium buffers come in a few sizes, so that they can be reused. The odd cache lines keep
    equal positions in them from competing for one set of the cache."""
    cdef Py_ssize_t unit = SMALL_BYTES // 4
    if nbytes <= SMALL_BYTES:
        return nbytes
    while 8 * unit < nbytes:
        unit *= 2
    return (nbytes + unit - 1) // unit * unit + 5 * 64


@cython.final
cdef class Arena:
    """Addresses in one slot. A freed one goes to the next buffer of its size, still in cache."""

    cdef Address start
    cdef Py_ssize_t used
    cdef dict spare

    def __cinit__(self, Address slot):
        self.start, self.spare = slot << OFFSET_BITS, {}

    cdef Address take(self, Py_ssize_t nbytes) except? 0:
        cdef list spare = self.spare.get(nbytes)
        if spare:
            return spare.pop()
        cdef Py_ssize_t alignment = 32 if nbytes >= 32 else 16 if nbytes > 8 else 8
        cdef Py_ssize_t offset = (self.used + alignment - 1) & -alignment
        self.used = offset + nbytes
        return self.start + offset

    cdef Layout layout(self):
        return dense_layout(UINT8, 1, &self.used)


cdef bint describe_walk(Step step, Geometry* geometry) except -1:
    """The step as three nested loops, unless it needs more."""
    cdef Place out = step.outputs[0], first = step.inputs[0], place
    cdef Walk walk
    cdef int dim, operand, level = 3
    cdef bint even
    start_walk(&walk, out.layout)
    for place in step.inputs * (2 if step.formula == DIRECT_COPY else 1) + step.outputs:
        add_strided(&walk, NULL, place.layout)
    geometry.count = walk.count
    geometry.shape[0] = geometry.shape[1] = geometry.shape[2] = 1
    for dim in reversed(range(walk.ndim)):
        if walk.shape[dim] == 1:
            continue
        even = level < 3
        for operand in range(walk.count):
            even = even and walk.strides[dim][operand] == (
                geometry.strides[level][operand] * geometry.shape[level]
            )
        if not even:
            if level == 0:
                return False
            level -= 1
            memcpy(geometry.strides[level], walk.strides[dim], walk.count * sizeof(Py_ssize_t))
        geometry.shape[level] *= walk.shape[dim]
    if first.layout.itemsize == out.layout.itemsize:  # predicates mishandle strided outputs
        choose_inner_loop(geometry, step)
    return True


cdef inline bint sums_along(Geometry* geometry, int level, Step step) noexcept:
    """Whether a loop at this level is a sum, long enough to take in several lanes."""
    return accumulates(step) and geometry.strides[level][2] == 0 and (
        geometry.shape[level] >= SHORTEST_SUM and domain_of(step).dtype_code == FLOAT64
    )


cdef double cost_as_inner(Geometry* geometry, int level, Step step) noexcept:
    """Roughly the cycles per element."""
    cdef Py_ssize_t* strides = geometry.strides[level]
    cdef Py_ssize_t itemsize = domain_of(step).itemsize
    cdef int last = geometry.count - 1, operand
    cdef bint dense = strides[last] == itemsize, chains = strides[last] == 0
    if sums_along(geometry, level, step):
        return 40.0 / geometry.shape[level] + (0.3 if strides[1] == itemsize else 1.0)
    for operand in range(last):
        dense = dense and (strides[operand] == 0 or strides[operand] == itemsize)
    if step.is_indirect:
        return 16.0 / geometry.shape[level] + (0.5 if dense and strides[1] == 0 else 2.0)
    return 8.0 / geometry.shape[level] + (0.5 if dense else 6.0 if chains else 1.5)


cdef void choose_inner_loop(Geometry* geometry, Step step) noexcept:
    cdef int best = 2, level, operand
    for level in range(2):
        if geometry.shape[level] > 1 and (
            cost_as_inner(geometry, level, step) < cost_as_inner(geometry, best, step)
        ):
            best = level
    geometry.shape[2], geometry.shape[best] = geometry.shape[best], geometry.shape[2]
    for operand in range(geometry.count):
        geometry.strides[2][operand], geometry.strides[best][operand] = (
            geometry.strides[best][operand], geometry.strides[2][operand]
        )


cdef int form_of(Geometry* geometry, Py_ssize_t itemsize) noexcept:
    cdef Py_ssize_t* strides = geometry.strides[2]
    if geometry.shape[0] > 1 or geometry.shape[1] > 1:
        return NESTED
    if geometry.shape[2] == 1:
        return SCALARS
    if strides[2] != itemsize:
        return NESTED
    if strides[0] == itemsize:
        return VECTORS if strides[1] == itemsize else VECTOR_SCALAR if strides[1] == 0 else NESTED
    return SCALAR_VECTOR if strides[0] == 0 and strides[1] == itemsize else NESTED


cdef bytes port_at(Place place, bint is_argument):
    cdef Port port
    memset(&port, 0, sizeof(port))
    if place is not None:
        port.address = place.buffer.address if is_argument else address_of(place)
        port.low, port.nbytes = place.layout.low, place.buffer.nbytes
        port.is_lent = is_argument and not is_small(place.buffer)
    return (<char*>&port)[:sizeof(port)]


cdef enum:
    STEPS_BETWEEN_SIGNALS = 1024


@cython.final
cdef class Assembler:
    cdef list slots
    cdef list spare_slots
    cdef Arena constants
    cdef list small_constants
    cdef TraceBuilder builder
    cdef list regions
    cdef list region_instructions  # the offset of each among its Code's
    cdef dict kernels
    # Of the Code being assembled, the forward's or the backward's.
    cdef Arena workspace
    cdef bytearray instructions
    cdef dict geometries
    cdef list objects

    def __cinit__(self):
        self.slots, self.spare_slots = [None] * FIRST_FREE_SLOT, []
        self.constants, self.small_constants = Arena(CONSTANTS_SLOT), []
        self.regions, self.region_instructions = [], []
        self.kernels = None if host() == "interpreter" else {}

    cdef int emit(self, int opcode, Py_ssize_t detail, list places) except -1:
        cdef Instruction instruction
        cdef Py_ssize_t index
        memset(&instruction, 0, sizeof(instruction))
        instruction.opcode, instruction.detail = opcode, detail
        for index in range(len(places)):
            instruction.at[index] = address_of(<Place>places[index])
        self.instructions += (<char*>&instruction)[:sizeof(instruction)]
        return 0

    cdef int emit_object(self, int opcode, object subject, list places) except -1:
        self.objects.append(subject)
        return self.emit(opcode, len(self.objects) - 1, places)

    cdef int emit_geometry(self, int opcode, Geometry* geometry, list places) except -1:
        packed = (<char*>geometry)[:sizeof(Geometry)]
        return self.emit(opcode, self.geometries.setdefault(packed, len(self.geometries)), places)

    cdef Address new_slot(self, Array contents) except? 0:
        if contents is None and self.spare_slots:
            return self.spare_slots.pop()
        if len(self.slots) >> (64 - OFFSET_BITS):
            raise NotLowered("it has too many large tensors")
        self.slots.append(contents)
        return <Address>(len(self.slots) - 1) << OFFSET_BITS

    cdef int place(self, Place place, bint allocates) except -1:
        cdef Buffer buffer = place.buffer
        if buffer.placed or buffer.local:
            return 0
        buffer.placed = True
        if not is_small(buffer) and allocates and not buffer.exported and (
            buffer.nbytes <= MEDIUM_BYTES and self.workspace.used < LARGEST_WORKSPACE
        ):
            buffer.address = self.workspace.take(room_for(buffer.nbytes))
        elif not is_small(buffer):
            buffer.address = self.new_slot(buffer.values)
            if allocates:
                self.emit_object(ALLOCATE, buffer.layout, [place])
        elif buffer.role == FIXED:
            buffer.address = self.constants.take(buffer.nbytes)
            self.small_constants.append(buffer)
        else:
            buffer.address = self.workspace.take(buffer.nbytes)
        return 0

    cdef int release(self, Place place) except -1:
        cdef Buffer buffer = place.buffer
        buffer.last_use = -1
        if buffer.address >> OFFSET_BITS < FIRST_FREE_SLOT:
            self.workspace.spare.setdefault(room_for(buffer.nbytes), []).append(buffer.address)
        else:
            self.emit(RELEASE, 0, [place])
            self.spare_slots.append(buffer.address)
        return 0

    cdef int encode_map(self, Step step) except -1:
        cdef Layout layout = (<Place>step.outputs[0]).layout
        cdef Geometry geometry
        memset(&geometry, 0, sizeof(geometry))
        if layout.size >= LARGE or not describe_walk(step, &geometry):
            return self.emit_object(RUN_STEP, step, [])
        cdef list places = step.inputs * (2 if step.formula == DIRECT_COPY else 1) + step.outputs
        if sums_along(&geometry, 2, step):
            geometry.loop = sum_loop(FLOAT64)
            for level in range(3):
                memmove(geometry.strides[level], &geometry.strides[level][1], 2 * sizeof(size_t))
            return self.emit_geometry(NESTED_LOOP, &geometry, places[1:])
        if not 0 <= step.formula < DIRECT_OPERATIONS:
            geometry.loop = step.loop
            return self.emit_geometry(
                RUN_LOOP if geometry.shape[2] == layout.size else NESTED_LOOP, &geometry, places
            )
        cdef int form = form_of(&geometry, layout.itemsize)
        cdef int opcode = DIRECT(step.formula, form, layout.dtype_code == FLOAT64)
        if form == NESTED:
            return self.emit_geometry(opcode, &geometry, places)
        return self.emit(opcode, layout.size, places)

    cdef int encode(self, Step step) except -1:
        cdef Geometry geometry
        cdef Layout left, right
        if step.kind == MAP:
            return self.encode_map(step)
        if step.kind == FUSED:
            return self.emit_object(RUN_FUSED, new_fusion(step, self.kernels), [])
        if step.kind == REGION:
            self.builder = step.builder
            self.regions.append((step.start, step.stop, self.workspace.start >> OFFSET_BITS, 0))
            self.region_instructions.append(len(self.instructions))
            return self.emit(RUN_REGION, 0, [])
        if step.kind not in (TOTAL, OFFSETS, PRODUCT):
            return self.emit_object(RUN_STEP, step, [])
        memset(&geometry, 0, sizeof(geometry))
        left, right = (<Place>step.inputs[0]).layout, (<Place>step.inputs[-1]).layout
        if step.kind == TOTAL:
            geometry.loop, geometry.shape[2] = step.loop, left.size
            geometry.strides[2][0] = left.itemsize if left.contiguous else left.strides[0]
            return self.emit_geometry(RUN_TOTAL, &geometry, step.inputs + step.outputs)
        if step.kind == OFFSETS:
            geometry.count, geometry.shape = left.size, step.params
            return self.emit_geometry(FIND_OFFSETS, &geometry, step.inputs + step.outputs)
        geometry.shape[0], geometry.strides[0][0] = left.shape[0], left.strides[0]
        geometry.shape[1], geometry.strides[1][0] = left.shape[1], left.strides[1]
        geometry.shape[2], geometry.strides[1][1] = right.shape[1], right.strides[0]
        return self.emit_geometry(
            PRODUCT_F64 if left.dtype_code == FLOAT64 else PRODUCT_F32, &geometry,
            step.inputs + step.outputs,
        )

    cdef int fill(self, Code code, list steps, Py_ssize_t start, int slot) except -1:
        cdef Py_ssize_t index
        cdef Step step
        cdef Place place
        cdef Buffer buffer
        self.workspace, self.instructions = Arena(slot), bytearray()
        self.geometries, self.objects = {}, []
        for place in code.arguments:
            if place is not None:
                self.place(place, False)
        for index, step in enumerate(steps, start):
            for place in step.outputs:
                self.place(place, step.kind != CALL)
            for place in step.inputs:
                self.place(place, False)
            self.encode(step)
            if (index - start + 1) % STEPS_BETWEEN_SIGNALS == 0:
                self.emit(CHECK_SIGNALS, 0, [])
            for place in step.inputs + step.outputs:
                buffer = place.buffer
                # The backward leaves the forward's buffers alone, since it may run again.
                if (
                    buffer.last_use == index and buffer.role == TEMPORARY and not buffer.exported
                    and not buffer.local and buffer.in_backward == (slot == BACKWARD_SLOT)
                ):
                    self.release(place)
        for place in code.results:
            if place is not None:
                self.place(place, False)
        self.emit(STOP, 0, [])
        code.instructions, code.geometries = bytes(self.instructions), b"".join(self.geometries)
        code.objects = self.objects
        code.is_one_region = len(steps) == 1 and (<Step>steps[0]).kind == REGION
        code.ports = b"".join(
            [port_at(place, True) for place in code.arguments]
            + [port_at(place, False) for place in code.results]
        )
        code.workspace, code.workspace_slot = self.workspace.layout(), slot
        return 0

    cdef bytes assemble_regions(self, Code forward, Code backward):
        """Give the trace its code, now that the buffers have addresses. Returns its constants."""
        cdef list addresses = [0]
        cdef Buffer buffer
        cdef Code code
        cdef Py_ssize_t offset, size
        for buffer in self.builder.buffers[1:]:
            while buffer.merged is not None:
                buffer = buffer.merged
            addresses.append(buffer.address)
        native.free_bytes(&self.builder.trace.chains)
        used = self.constants.used, forward.workspace.size, backward.workspace.size
        cdef Executable executable = assemble_trace(self.builder, self.regions, addresses, used)
        entries = executable.entries
        for region, offset, entry in zip(self.regions, self.region_instructions, entries):
            code = forward if region[2] == FORWARD_SLOT else backward
            (<Instruction*>(PyBytes_AS_STRING(code.instructions) + offset)).at[0] = entry
        for code in (forward, backward):
            size = executable.used[code.workspace_slot]
            code.executable, code.workspace = executable, dense_layout(UINT8, 1, &size)
        return executable.constants


cdef list assemble(list forward_steps, Code forward, list backward_steps, Code backward):
    cdef Assembler assembler = Assembler()
    assembler.fill(forward, forward_steps, 0, FORWARD_SLOT)
    assembler.fill(backward, backward_steps, len(forward_steps), BACKWARD_SLOT)
    cdef Address end = assembler.constants.take(0)
    cdef bytes numbers = assembler.assemble_regions(forward, backward) if assembler.regions else b""
    assembler.constants.used += len(numbers)
    cdef Array constants = new_array(assembler.constants.layout())
    memcpy(constants.data + end, <char*>numbers, len(numbers))
    cdef Buffer buffer
    for buffer in assembler.small_constants:
        memcpy(constants.data + buffer.address, buffer.values.data, buffer.nbytes)
    assembler.slots[CONSTANTS_SLOT] = constants
    return assembler.slots
