# Part of interpreter.pyx: FUSED steps. Where there is machine code, each stretch of members that
# have formulas becomes one vector loop, a kernel, whose intermediate values stay in registers.
# Otherwise each member runs its own loop, which gives the same bits.

cdef extern from "pyautograd/_C/program/fusion.h" nogil:
    enum:
        SCRATCH_BYTES, SPILL_BYTES, MOST_STREAMS, CHUNK, STREAMED_FROM

    ctypedef struct Stream:
        Address at
        Py_ssize_t strides[3]
        bint local, leads

    ctypedef struct Member:
        Loop loop
        native.Entry entry
        char* constants
        int itemsize, count, total

    ctypedef struct Job:
        const Member* members
        const Stream* streams
        int member_count, total_count
        Py_ssize_t shape[3]
        Py_ssize_t block
        char** bases
        double* totals

    void run_chunk(void* job, Py_ssize_t chunk) noexcept

cdef enum:
    LONGEST_BLOCK = 1024
    STREAMED_BLOCK_BYTES = 1024  # short blocks let loading from memory overlap computing
    FIRST_STREAM_SLOT = 2
    FEW_TOTALS = 64


@cython.final
@cython.no_gc
cdef class Fusion:
    """A FUSED step, ready to run over cache-sized blocks, on several threads if it is long."""

    cdef Job job
    cdef native.Bytes members, streams
    cdef list totals     # their addresses
    cdef list kernels
    cdef Py_ssize_t length
    cdef bint one_thread

    def __dealloc__(self):
        native.free_bytes(&self.members)
        native.free_bytes(&self.streams)

    cdef int run(self, char** bases) except -1:
        cdef Py_ssize_t chunks = (self.length + CHUNK - 1) // CHUNK, chunk, index
        cdef Py_ssize_t count = chunks * self.job.total_count
        cdef double few[FEW_TOTALS]
        cdef double* total
        cdef Job job = self.job
        job.bases = bases
        job.totals = few
        if count > FEW_TOTALS:
            job.totals = <double*>PyMem_Malloc(count * sizeof(double))
        if job.totals == NULL:
            raise MemoryError()
        memset(job.totals, 0, count * sizeof(double))
        if self.length < LARGE:  # which is less than a chunk
            run_chunk(&job, 0)
        elif self.one_thread:
            with nogil:
                for chunk in range(chunks):
                    run_chunk(&job, chunk)
        else:
            with nogil:
                run_chunks(run_chunk, &job, chunks)
        for index in range(job.total_count):
            total = <double*>locate(bases, self.totals[index])
            total[0] = 0
            for chunk in range(chunks):
                total[0] += job.totals[chunk * job.total_count + index]
        if count > FEW_TOTALS:
            PyMem_Free(job.totals)
        return 0

    cdef Member* add_member(self, list places, Layout shape, set seen) except NULL:
        cdef Member* member = <Member*>native.extend(&self.members, sizeof(Member))
        cdef Stream* stream = <Stream*>native.extend(&self.streams, len(places) * sizeof(Stream))
        cdef Place place
        if member == NULL or stream == NULL:
            raise MemoryError()
        memset(member, 0, sizeof(Member))
        member.count, member.total = len(places), -1
        for place in places:
            stream.at, stream.local = address_of(place), place.buffer.local
            find_strides(place.layout, shape, stream.strides)
            stream.leads = (
                place.buffer not in seen and not stream.local
                and stream.strides[2] == place.layout.itemsize
            )
            seen.add(place.buffer)
            stream += 1
        return member


seal(Fusion)


cdef void find_strides(Layout layout, Layout shape, Py_ssize_t* strides) noexcept:
    """The strides of an operand over `shape`, which has up to three dimensions."""
    cdef Py_ssize_t stride = 0 if is_uniform(layout) else layout.itemsize
    cdef int back
    for back in range(1, 4):
        if is_flat(layout, shape.size):
            strides[3 - back] = stride
            stride *= shape.shape[shape.ndim - back] if back <= shape.ndim else 1
        elif back <= layout.ndim and layout.shape[layout.ndim - back] > 1:
            strides[3 - back] = layout.strides[layout.ndim - back]
        else:
            strides[3 - back] = 0


cdef inline Py_ssize_t inner_stride(Place place, Layout shape) noexcept:
    cdef Py_ssize_t strides[3]
    find_strides(place.layout, shape, strides)
    return strides[2]


cdef Py_ssize_t place_local_buffers(list members, dict last_use) except -1:
    """Give each an offset per element, reusing those that are done with. Returns the total."""
    cdef dict spare = {}
    cdef set freed = set()
    cdef Py_ssize_t width = 0, index
    cdef Step member
    cdef Place place
    cdef Buffer buffer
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
            if place.buffer.local and last_use[place.buffer] == index and place.buffer not in freed:
                freed.add(place.buffer)
                spare.setdefault(place.layout.itemsize, []).append(place.buffer.address)
    return width


cdef int kernel_dtype(Step step, Layout shape) except -2:
    """The dtype in which a kernel would do this step, or -1."""
    cdef Place place
    if step.formula == native.NO_FORMULA:
        return -1
    for place in step.inputs + step.outputs:
        if inner_stride(place, shape) not in (0, place.layout.itemsize):
            return -1
    return (<Place>step.inputs[-1]).layout.dtype_code


cdef inline tuple stream_key(Place place, Layout shape):
    cdef Py_ssize_t strides[3]
    find_strides(place.layout, shape, strides)
    return place.buffer, place.offset, place.layout.dtype_code, strides[0], strides[1], strides[2]


cdef Py_ssize_t kernel_end(list steps, Py_ssize_t start, Layout shape, dict last_use) except -1:
    """How far a kernel can go from `start`. Masks exist only in its registers."""
    cdef int code = kernel_dtype(steps[start], shape)
    cdef Py_ssize_t end = start, masks_until = -1, index
    cdef dict written = {}
    cdef set streams = set()
    cdef Step step
    cdef Place place, out
    for index in range(start, len(steps) if code >= 0 else start):
        step = steps[index]
        if kernel_dtype(step, shape) != code or len(streams) > MOST_STREAMS - 4:
            break
        for place in step.inputs + step.outputs:
            key = stream_key(place, shape)
            streams.add(key)
            if written.get(place.buffer, key) != key:
                return end  # a shifted slice of what it stores would cross the lanes
        for place in step.inputs:
            if place.layout.dtype_code == BOOL and place.buffer not in written:
                return end
        out = step.outputs[0]
        written[out.buffer] = key
        if out.layout.dtype_code == BOOL:
            masks_until = max(masks_until, last_use[out.buffer] if out.buffer.local else len(steps))
        if masks_until <= index:
            end = index + 1
    return end


cdef int trace_loop(native.Trace* trace, int type, tuple body, tuple uniform) except -1:
    """`body` has a formula, its operands, its result and whether that is stored, for each step.
    Streams count from 0, and what stays in registers from -1 down."""
    cdef dict values = {}
    cdef Ref operands[3]
    cdef Ref value
    cdef int index
    native.push(trace, native.OP_LOOP, type, 0, 0, 0, 0)
    for formula, inputs, out, is_stored in body:
        operands[1] = operands[2] = 0
        for index, stream in enumerate(inputs):
            if stream not in values and uniform[stream]:
                value = native.push(trace, native.OP_LOAD, type & 1, native.IS_STABLE, 0, stream, 0)
                values[stream] = value if type <= native.F64 else native.operate(
                    trace, native.OP_SPLAT, type, value, 0, 0
                )
            elif stream not in values:
                values[stream] = native.push(
                    trace, native.OP_LOAD, type, native.IS_INDEXED, 0, stream, 0
                )
            operands[index] = values[stream]
        values[out] = value = native.apply_formula(
            trace, formula, type, operands[0], operands[1], operands[2]
        )
        if is_stored:
            native.push(trace, native.OP_STORE, type, native.IS_INDEXED, value, out, 0)
    native.push(trace, native.OP_END, type, 0, 0, 0, 0)
    return 0


cdef Executable new_kernel(int code, tuple body, tuple uniform):
    """A vector loop, and a scalar one for the rest; or None if there is no machine code for it."""
    cdef TraceBuilder builder = new_trace()
    cdef native.Trace* trace = &builder.trace
    cdef int element = native.F64 if code == FLOAT64 else native.F32
    trace_loop(
        trace, element + (native.F32X8 if trace.vector_bytes == 32 else native.F32X4), body, uniform
    )
    trace_loop(trace, element, body, uniform)
    cdef uint32_t length = native.trace_length(trace), index = length
    cdef native.Operation* op = native.sweep_to_access(trace, 1, &index)
    while op != NULL:
        native.keep_alive(trace, op)
        op = native.sweep_to_access(trace, 1, &index)
    cdef Address slots = FIRST_STREAM_SLOT + len(uniform), slot
    cdef Executable kernel = assemble_trace(
        builder, [(1, length, FORWARD_SLOT, slots)],
        [slot << OFFSET_BITS for slot in range(<Address>FIRST_STREAM_SLOT, slots)], (0, 0, 0),
    )
    return kernel if kernel.pages != NULL and kernel.used[FORWARD_SLOT] <= SPILL_BYTES else None


cdef Executable find_kernel(
    list steps, Py_ssize_t start, Py_ssize_t end, Layout shape, dict last_use, dict kernels,
    list places,
):
    """The kernel for these steps, which equal ones share. `places` receives its streams."""
    cdef dict numbers = {}, last_write = {}
    cdef list body = []
    cdef Py_ssize_t index
    cdef Step step
    cdef Place place
    for index in range(start, end):
        last_write[(<Place>(<Step>steps[index]).outputs[0]).buffer] = index
    for index in range(start, end):
        step, operands = steps[index], []
        for position, place in enumerate(step.inputs + step.outputs):
            key = stream_key(place, shape)
            in_register = place.buffer.local and last_use[place.buffer] < end
            if key not in numbers and position == len(step.inputs) and in_register:
                numbers[key] = -1 - index
            elif key not in numbers:
                numbers[key] = len(places)
                places.append(place)
            operands.append(numbers[key])
        is_stored = not in_register and last_write[place.buffer] == index
        body.append((step.formula, tuple(operands[:-1]), operands[-1], is_stored))
    uniform = tuple([inner_stride(place, shape) == 0 for place in places])
    key = kernel_dtype(steps[start], shape), tuple(body), uniform
    if key not in kernels:
        kernels[key] = new_kernel(key[0], key[1], key[2])
    return kernels[key]


cdef Fusion new_fusion(Step step, dict kernels):
    """`kernels` has those of the program so far, or is None if there is no machine code."""
    cdef Fusion fusion = Fusion.__new__(Fusion)
    cdef list steps = step.members, places
    cdef Py_ssize_t length = domain_of(steps[0]).size, widest = 1, start = 0, end, index
    cdef Layout shape = step.params[0]
    cdef dict last_use = {}
    cdef set seen = set()
    cdef Executable kernel
    cdef Member* member
    cdef Step each
    cdef Place place
    fusion.length, fusion.one_thread, fusion.totals, fusion.kernels = length, step.params[1], [], []
    if shape is None:
        shape = dense_layout(UINT8, 1, &length)
    for index, each in enumerate(steps):
        for place in each.inputs + each.outputs:
            last_use[place.buffer] = index
            if not is_uniform(place.layout):
                widest = max(widest, place.layout.itemsize)
    cdef Py_ssize_t width = place_local_buffers(steps, last_use)
    while start < len(steps):
        each, places, kernel = steps[start], [], None
        end = start if kernels is None else kernel_end(steps, start, shape, last_use)
        if end > start:
            kernel = find_kernel(steps, start, end, shape, last_use, kernels, places)
        if kernel is not None:
            member, start = fusion.add_member(places, shape, seen), end
            member.entry = <native.Entry><void*>(kernel.pages + <size_t>kernel.entries[0])
            member.constants = kernel.constants
            member.itemsize = (<Place>each.inputs[-1]).layout.itemsize
            fusion.kernels.append(kernel)
            continue
        places = each.inputs + each.outputs
        member, start = fusion.add_member(places, shape, seen), start + 1
        member.loop = each.loop
        if each.kind == TOTAL:
            member.total = len(fusion.totals)
            fusion.totals.append(address_of(each.outputs[0]))
    cdef Job* job = &fusion.job
    job.members, job.streams = <Member*>fusion.members.data, <Stream*>fusion.streams.data
    job.member_count, job.total_count = fusion.members.size // sizeof(Member), len(fusion.totals)
    for index in range(3):
        job.shape[2 - index] = shape.shape[shape.ndim - 1 - index] if index < shape.ndim else 1
    job.block = LONGEST_BLOCK
    if length >= STREAMED_FROM and job.member_count > 1:
        job.block = STREAMED_BLOCK_BYTES // widest
    while job.block * width > SCRATCH_BYTES:
        job.block //= 2
    return fusion
