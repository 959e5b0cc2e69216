"""Giving each buffer an address, and each step its instruction."""

cimport cython
from libc.string cimport memcpy, memset

from pyautograd._C.kernels.iterate cimport LARGE, Walk, add_strided, start_walk
from pyautograd._C.memory.array cimport Array, new_array
from pyautograd._C.memory.dtypes cimport FLOAT64, UINT8
from pyautograd._C.memory.layout cimport Layout, dense_layout
from pyautograd._C.program.execute cimport Code
from pyautograd._C.program.fusion cimport new_fusion
from pyautograd._C.program.steps cimport (
    ALLOCATE, BACKWARD_SLOT, CALL, CONSTANTS_SLOT, DIRECT, DIRECT_COPY, FIRST_FREE_SLOT, FIXED,
    FORWARD_SLOT, FUSED, MAP, NESTED, NESTED_LOOP, NOT_DIRECT, OFFSET_BITS, PRODUCT, PRODUCT_F32,
    PRODUCT_F64, RELEASE, RUN_FUSED, RUN_LOOP, RUN_STEP, SCALAR_VECTOR, SCALARS, STOP, TEMPORARY,
    TOTAL, VECTOR_SCALAR, VECTORS, Address, Buffer, Geometry, Instruction, Place, Step, address_of,
    is_small,
)

from pyautograd._C.program.steps import NotLowered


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
    for place in step.inputs * (2 if step.direct == DIRECT_COPY else 1) + step.outputs:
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
        choose_inner_loop(geometry, out.layout.itemsize)
    return True


cdef double cost_as_inner(Geometry* geometry, int level, Py_ssize_t itemsize) noexcept:
    """Roughly the cycles per element."""
    cdef Py_ssize_t* strides = geometry.strides[level]
    cdef int last = geometry.count - 1, operand
    cdef bint dense = strides[last] == itemsize
    for operand in range(last):
        dense = dense and (strides[operand] == 0 or strides[operand] == itemsize)
    return 8.0 / geometry.shape[level] + (0.5 if dense else 6.0 if strides[last] == 0 else 1.5)


cdef void choose_inner_loop(Geometry* geometry, Py_ssize_t itemsize) noexcept:
    cdef int best = 2, level, operand
    for level in range(2):
        if geometry.shape[level] > 1 and (
            cost_as_inner(geometry, level, itemsize) < cost_as_inner(geometry, best, itemsize)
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


@cython.final
cdef class Assembler:
    cdef list slots
    cdef list spare_slots
    cdef Arena constants
    cdef list small_constants
    # Of the direction in hand.
    cdef Arena workspace
    cdef bytearray instructions
    cdef dict geometries
    cdef list objects

    def __cinit__(self):
        self.slots, self.spare_slots = [None] * FIRST_FREE_SLOT, []
        self.constants, self.small_constants = Arena(CONSTANTS_SLOT), []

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
        if not is_small(buffer):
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
        if is_small(buffer):
            self.workspace.spare.setdefault(buffer.nbytes, []).append(buffer.address)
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
        cdef list places = step.inputs * (2 if step.direct == DIRECT_COPY else 1) + step.outputs
        if step.direct == NOT_DIRECT:
            geometry.loop = step.loop
            return self.emit_geometry(
                RUN_LOOP if geometry.shape[2] == layout.size else NESTED_LOOP, &geometry, places
            )
        cdef int form = form_of(&geometry, layout.itemsize)
        cdef int opcode = DIRECT(step.direct, form, layout.code == FLOAT64)
        if form == NESTED:
            return self.emit_geometry(opcode, &geometry, places)
        return self.emit(opcode, layout.size, places)

    cdef int encode(self, Step step) except -1:
        cdef Geometry geometry
        cdef Layout left, right
        if step.kind == MAP:
            return self.encode_map(step)
        if step.kind == FUSED:
            return self.emit_object(RUN_FUSED, new_fusion(step), [])
        if step.kind != TOTAL and step.kind != PRODUCT:
            return self.emit_object(RUN_STEP, step, [])
        memset(&geometry, 0, sizeof(geometry))
        left, right = (<Place>step.inputs[0]).layout, (<Place>step.inputs[1]).layout
        if step.kind == TOTAL:
            geometry.loop, geometry.shape[2] = step.loop, left.size
            geometry.strides[2][0] = left.itemsize
            return self.emit_geometry(RUN_LOOP, &geometry, step.inputs)
        geometry.shape[0], geometry.strides[0][0] = left.shape[0], left.strides[0]
        geometry.shape[1], geometry.strides[1][0] = left.shape[1], left.strides[1]
        geometry.shape[2], geometry.strides[1][1] = right.shape[1], right.strides[0]
        return self.emit_geometry(
            PRODUCT_F64 if left.code == FLOAT64 else PRODUCT_F32, &geometry,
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
        code.workspace, code.workspace_slot = self.workspace.layout(), slot
        return 0


cdef list assemble(list forward_steps, Code forward, list backward_steps, Code backward):
    cdef Assembler assembler = Assembler()
    assembler.fill(forward, forward_steps, 0, FORWARD_SLOT)
    assembler.fill(backward, backward_steps, len(forward_steps), BACKWARD_SLOT)
    cdef Array constants = new_array(assembler.constants.layout())
    cdef Buffer buffer
    for buffer in assembler.small_constants:
        memcpy(constants.data + buffer.address, buffer.values.data, buffer.nbytes)
    assembler.slots[CONSTANTS_SLOT] = constants
    return assembler.slots
