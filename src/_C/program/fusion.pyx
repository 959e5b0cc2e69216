"""Elementwise steps run together over cache-sized blocks, on several threads if they are long."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free

from pyautograd._C.kernels.iterate cimport run_chunks
from pyautograd._C.memory.typeslots cimport seal
from pyautograd._C.program.steps cimport (
    TOTAL, Buffer, Place, Step, address_of, is_uniform, locate,
)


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
