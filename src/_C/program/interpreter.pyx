"""The portable back end: it assembles steps into instructions, and runs those."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from libc.string cimport memcmp, memcpy, memset

from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.kernels.indexing cimport put_into
from pyautograd._C.kernels.iterate cimport (
    ANY_ORDER, LARGE, ONE_THREAD, Loop, Walk, add_strided, run_chunks, run_walk, start_walk,
)
from pyautograd._C.memory.array cimport NUMBER, Array, new_array, view_array
from pyautograd._C.memory.cpython cimport seal
from pyautograd._C.memory.dtypes cimport FLOAT64, UINT8
from pyautograd._C.memory.layout cimport Layout, dense_layout, same_layout
from pyautograd._C.program.lowering cimport (
    ALLOCATE, BACKWARD_SLOT, CALL, CONSTANTS_SLOT, DIRECT, DIRECT_COPY, FIRST_FREE_SLOT, FIXED,
    FORWARD_SLOT, FUSED, GUARD, MAP, NESTED, NESTED_LOOP, NOT_DIRECT, OFFSET_BITS, PRODUCT,
    PRODUCT_F32, PRODUCT_F64, PUT, RELEASE, RUN_FUSED, RUN_LOOP, RUN_STEP, SCALAR_VECTOR, SCALARS,
    STOP, TEMPORARY, TOTAL, VECTOR_SCALAR, VECTORS, Address, Buffer, Geometry, Instruction, Place,
    Step, address_of, is_small, is_uniform, locate,
)

from pyautograd._C.program.lowering import NotLowered


cdef extern from * nogil:
    void __builtin_prefetch(const void* address)

cdef enum:
    CACHE_LINE = 64
    SCRATCH_BYTES = 32768
    LONGEST_BLOCK = 1024
    # From this length the arrays come from memory, and short blocks let loading overlap computing.
    STREAMED_FROM = 262144
    STREAMED_BLOCK_BYTES = 1024
    CHUNK = 32768  # elements; fixed, so that totals do not depend on the number of threads


cdef struct Member:
    Loop loop
    int count         # of operands
    int total         # which of the run's totals it adds to, or -1
    Address at[4]     # for a local operand, its offset in the scratch memory, per element
    Py_ssize_t steps[4]
    bint local[4]
    bint leads[4]     # whether no earlier member uses that buffer


cdef struct Job:
    Member* members
    int member_count
    int total_count
    Py_ssize_t length
    Py_ssize_t block
    char** bases
    double* totals  # for each chunk, each total


cdef inline void fetch(char* block, Py_ssize_t nbytes) noexcept nogil:
    """Ask for the next block. The CPU does not foresee it, with so many arrays taking turns."""
    cdef Py_ssize_t line
    for line in range(nbytes // CACHE_LINE):
        __builtin_prefetch(block + nbytes + line * CACHE_LINE)


cdef void run_chunk(void* pointer, Py_ssize_t chunk) noexcept nogil:
    cdef Job* job = <Job*>pointer
    cdef char memory[SCRATCH_BYTES + 64]
    cdef char* scratch = memory + (-<size_t>memory & 63)
    cdef char* data[4]
    cdef Py_ssize_t start = chunk * CHUNK, stop = min(start + CHUNK, job.length), count
    cdef Py_ssize_t fetch_until = job.length if job.length >= STREAMED_FROM else 0
    cdef Member* member
    cdef int index, operand
    while start < stop:
        count = min(job.block, stop - start)
        for index in range(job.member_count):
            member = &job.members[index]
            for operand in range(member.count):
                if member.local[operand]:
                    data[operand] = scratch + member.at[operand] * job.block
                else:
                    data[operand] = (
                        locate(job.bases, member.at[operand]) + start * member.steps[operand]
                    )
                    if member.leads[operand] and start + 2 * count <= fetch_until:
                        fetch(data[operand], count * member.steps[operand])
            if member.total >= 0:
                data[1] = <char*>&job.totals[chunk * job.total_count + member.total]
            member.loop.function(data, &count, member.steps, member.loop.data)
        start += count


@cython.final
cdef class Fusion:
    """A FUSED step, ready to run over cache-sized blocks, on several threads if it is long."""

    cdef Member* members
    cdef int member_count
    cdef int total_count
    cdef Py_ssize_t length
    cdef Py_ssize_t block

    def __dealloc__(self):
        PyMem_Free(self.members)

    cdef int run(self, char** bases) except -1:
        cdef Py_ssize_t chunks = (self.length + CHUNK - 1) // CHUNK, chunk
        cdef double* totals = <double*>PyMem_Calloc(chunks * self.total_count + 1, sizeof(double))
        cdef Job job = Job(
            self.members, self.member_count, self.total_count, self.length, self.block, bases,
            totals,
        )
        cdef Member* member
        cdef int index
        if totals == NULL:
            raise MemoryError()
        with nogil:
            run_chunks(run_chunk, &job, chunks)
        for index in range(self.member_count):
            member = &self.members[index]
            for chunk in range(chunks if member.total >= 0 else 0):
                (<double*>locate(bases, member.at[1]))[0] += (
                    totals[chunk * self.total_count + member.total]
                )
        PyMem_Free(totals)
        return 0


seal(Fusion)


cdef Py_ssize_t place_local_buffers(list members) except -1:
    """Give each an offset per element, reusing those that are done with. Returns the total."""
    cdef dict last_use = {}, spare = {}
    cdef Py_ssize_t width = 0, index
    cdef Step member
    cdef Place place
    cdef Buffer buffer
    for index, member in enumerate(members):
        for place in member.inputs + member.outputs:
            last_use[place.buffer] = index
    for index, member in enumerate(members):
        place = member.outputs[0]
        buffer = place.buffer
        if buffer.local and not buffer.placed:
            buffer.placed = True
            if spare.get(place.layout.itemsize):
                buffer.address = spare[place.layout.itemsize].pop()
            else:
                buffer.address, width = width, width + place.layout.itemsize
        for place in member.inputs + member.outputs:
            if place.buffer.local and last_use[place.buffer] == index:
                last_use[place.buffer] = -1
                spare.setdefault(place.layout.itemsize, []).append(place.buffer.address)
    return width


cdef Fusion new_fusion(Step step):
    cdef Fusion fusion = Fusion.__new__(Fusion)
    cdef Py_ssize_t width = place_local_buffers(step.members), widest = 1
    cdef Member* member
    cdef Step each
    cdef Place place
    cdef set seen = set()
    fusion.members = <Member*>PyMem_Calloc(len(step.members), sizeof(Member))
    if fusion.members == NULL:
        raise MemoryError()
    for each in step.members:
        member = &fusion.members[fusion.member_count]
        fusion.member_count += 1
        member.loop, member.total = each.loop, -1
        for place in each.inputs if each.kind == TOTAL else each.inputs + each.outputs:
            member.at[member.count] = address_of(place)
            member.steps[member.count] = 0 if is_uniform(place.layout) else place.layout.itemsize
            member.local[member.count] = place.buffer.local
            member.leads[member.count] = place.buffer not in seen
            seen.add(place.buffer)
            member.count += 1
            if not is_uniform(place.layout):
                fusion.length, widest = place.layout.size, max(widest, place.layout.itemsize)
        if each.kind == TOTAL:
            member.total = fusion.total_count
            fusion.total_count += 1
    fusion.block = LONGEST_BLOCK
    if fusion.length >= STREAMED_FROM:
        fusion.block = STREAMED_BLOCK_BYTES // widest
    while fusion.block * width > SCRATCH_BYTES:
        fusion.block //= 2
    return fusion


cdef extern from "pyautograd/_C/program/interpreter.h":
    const Instruction* interpret(const Instruction* first, char** bases, const Geometry* geometries)


cdef inline int put(list slots, char** bases, Address address, Array array) except -1:
    slots[address >> OFFSET_BITS] = array
    bases[address >> OFFSET_BITS] = NULL if array is None else array.data + array.layout.low
    return 0


cdef Array array_at(list slots, Place place):
    cdef Address address = address_of(place)
    cdef Array owner = <Array?>slots[address >> OFFSET_BITS]
    cdef char* data = owner.data + owner.layout.low + (address & ((1ULL << OFFSET_BITS) - 1))
    cdef Array array = view_array(owner, data, place.layout)
    if place.is_number:
        array.flags |= NUMBER
    return array


cdef inline int store(list slots, char** bases, Place place, Array array) except -1:
    """Make `array`, which has the layout of `place`, the contents of its buffer."""
    if not is_small(place.buffer):
        return put(slots, bases, place.buffer.address, array)
    memcpy(locate(bases, place.buffer.address), array.data + array.layout.low, place.buffer.nbytes)
    return 0


cdef Array take_result(list slots, char** bases, Place place):
    cdef Array array
    if is_small(place.buffer):
        array = new_array(place.layout)
        memcpy(array.data, locate(bases, address_of(place)), place.buffer.nbytes)
        return array
    array = <Array?>slots[place.buffer.address >> OFFSET_BITS]
    if not same_layout(array.layout, place.layout):
        array = array_at(slots, place)
    put(slots, bases, place.buffer.address, None)
    return array


cdef bint call_kernel(Step step, list slots, char** bases) except -1:
    cdef tuple operands = tuple([array_at(slots, place) for place in step.inputs])
    returned = (<Op>step.op).kernel_many(operands, step.params)
    cdef tuple results = returned if type(returned) is tuple else (returned,)
    cdef Py_ssize_t index
    if len(results) != len(step.outputs):
        return False
    for index in range(len(results)):
        if not same_layout((<Array?>results[index]).layout, (<Place>step.outputs[index]).layout):
            return False
        store(slots, bases, <Place>step.outputs[index], <Array>results[index])
    return True


cdef bint guard_holds(Step step, list slots, char** bases) except -1:
    cdef Place seen = step.inputs[0], expected = step.inputs[1]
    cdef char* data = locate(bases, address_of(seen))
    cdef Array dense
    if not seen.layout.contiguous:
        dense = copy_as(array_at(slots, seen), seen.layout.dtype_code)
        data = dense.data
    return memcmp(data, locate(bases, address_of(expected)), expected.buffer.nbytes) == 0


cdef bint run_step(Step step, list slots, char** bases) except -1:
    if step.kind == CALL:
        return call_kernel(step, slots, bases)
    if step.kind == GUARD:
        return guard_holds(step, slots, bases)
    cdef Place out = step.outputs[0], place
    if step.kind == PUT:
        before, after, accumulate = step.params
        indices = tuple([array_at(slots, place) for place in step.inputs[2:]])
        values = array_at(slots, step.inputs[1])
        put_into(array_at(slots, out), values, indices, before, after, accumulate)
        return True
    cdef Walk walk
    start_walk(&walk, out.layout)
    for place in step.inputs:
        add_strided(&walk, locate(bases, address_of(place)), place.layout)
    add_strided(&walk, locate(bases, address_of(out)), out.layout)
    run_walk(&walk, step.loop, ONE_THREAD if out.layout.may_overlap else ANY_ORDER)
    return True


cdef bint run_instructions(Code code, list slots, char** bases) except -1:
    cdef const Instruction* at = <const Instruction*>PyBytes_AS_STRING(code.instructions)
    cdef const Geometry* geometries = <const Geometry*>PyBytes_AS_STRING(code.geometries)
    while True:
        at = interpret(at, bases, geometries)
        if at.opcode == STOP:
            return True
        if at.opcode == ALLOCATE:
            PyErr_CheckSignals()
            put(slots, bases, at.at[0], new_array(<Layout>code.objects[at.detail]))
        elif at.opcode == RELEASE:
            put(slots, bases, at.at[0], None)
        elif at.opcode == RUN_FUSED:
            (<Fusion>code.objects[at.detail]).run(bases)
        elif not run_step(<Step>code.objects[at.detail], slots, bases):
            return False
        at += 1


@cython.final
cdef class Code:
    cdef Py_ssize_t length(self):
        return len(self.instructions) // sizeof(Instruction) - 1

    cdef list run(self, list slots, list arguments):
        cdef Py_ssize_t index
        cdef Place place
        slots[self.workspace_slot] = new_array(self.workspace)
        cdef char** bases = <char**>PyMem_Malloc(len(slots) * sizeof(char*))
        if bases == NULL:
            raise MemoryError()
        try:
            for index in range(len(slots)):
                put(slots, bases, <Address>index << OFFSET_BITS, <Array>slots[index])
            for index, place in enumerate(self.arguments):
                if place is not None:
                    store(slots, bases, place, <Array>arguments[index])
            if not run_instructions(self, slots, bases):
                return None
            return [
                None if place is None else take_result(slots, bases, place)
                for place in self.results
            ]
        finally:
            PyMem_Free(bases)


seal(Code)


cdef Code new_code():
    return Code.__new__(Code)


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
    # Of the Code being assembled, the forward's or the backward's.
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
        cdef int opcode = DIRECT(step.direct, form, layout.dtype_code == FLOAT64)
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
