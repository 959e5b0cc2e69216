"""Run an inner loop over strided operands or whole lanes, on several threads if they are large."""

from libc.stdlib cimport llabs
from libc.string cimport memcpy

from operator import index

from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, refuse_meta

from pyautograd._C.kernels.thread_count import initial_threads


cdef extern from "pyautograd/_C/kernels/pool.h" nogil:
    int pool_threads
    void pool_init()
    void pool_run(ChunkFunction function, void* job, Py_ssize_t count)

cdef enum:
    CHUNK = 32768  # elements; fixed, so that results do not depend on the number of threads
    SHORT_RUN = 8
    TILE = 1024  # elements of a run, whose cache lines all stay in the second-level cache
    CACHE_LINE = 64
    MAX_THREADS = 256


cdef struct Job:
    Walk* walk
    Loop loop
    Py_ssize_t rows  # of the outermost dimension, in each chunk


cdef inline void move_dim(Walk* walk, int source, int target) noexcept nogil:
    walk.shape[target] = walk.shape[source]
    memcpy(walk.strides[target], walk.strides[source], sizeof(walk.strides[0]))


cdef inline void swap_with_next(Walk* walk, int dim) noexcept nogil:
    cdef Py_ssize_t* outer = walk.strides[dim]
    cdef Py_ssize_t* inner = walk.strides[dim + 1]
    cdef int operand
    walk.shape[dim], walk.shape[dim + 1] = walk.shape[dim + 1], walk.shape[dim]
    for operand in range(walk.count):
        outer[operand], inner[operand] = inner[operand], outer[operand]


cdef inline bint belongs_inside(Walk* walk, int dim) noexcept nogil:
    """Whether the last operand that moves along both `dim` and the next moves less along `dim`."""
    cdef Py_ssize_t outer, inner
    cdef int operand
    for operand in reversed(range(walk.count)):
        outer, inner = llabs(walk.strides[dim][operand]), llabs(walk.strides[dim + 1][operand])
        if outer and inner:
            return outer < inner
    return False


cdef void sort_dims(Walk* walk) noexcept nogil:
    cdef int last, dim
    for last in range(walk.ndim - 1):
        dim = last
        while dim >= 0 and belongs_inside(walk, dim):
            swap_with_next(walk, dim)
            dim -= 1


cdef void join_dims(Walk* walk) noexcept nogil:
    """Drop dimensions of size one, and merge neighbours that every operand steps through evenly."""
    cdef int kept = 0, dim, operand
    cdef bint even
    for dim in range(walk.ndim):
        if walk.shape[dim] == 1:
            continue
        even = kept > 0
        for operand in range(walk.count):
            even = even and (
                walk.strides[kept - 1][operand] == walk.strides[dim][operand] * walk.shape[dim]
            )
        if even:
            kept -= 1
            walk.shape[dim] *= walk.shape[kept]
        if kept != dim:
            move_dim(walk, dim, kept)
        kept += 1
    if kept == 0:
        kept, walk.shape[0] = 1, 1
        for operand in range(walk.count):
            walk.strides[0][operand] = 0
    walk.ndim = kept


cdef void run_rows(Walk* walk, Loop loop, Py_ssize_t first, Py_ssize_t rows) noexcept nogil:
    cdef char* data[MAX_OPERANDS]
    cdef Py_ssize_t position[MAX_DIMS]
    cdef int inner = walk.ndim - 1, operand, dim
    for operand in range(walk.count):
        data[operand] = walk.data[operand] + first * walk.strides[0][operand]
    if inner == 0:
        loop.function(data, &rows, walk.strides[0], loop.data)
        return
    for dim in range(inner):
        position[dim] = 0
    cdef char* arguments[MAX_OPERANDS]
    cdef Py_ssize_t row, runs = rows if inner == 1 else walk.shape[inner - 1]
    cdef const Py_ssize_t* steps = walk.strides[inner - 1]
    while True:
        for row in range(runs):  # each time afresh, since some of NumPy's loops advance them
            arguments[0] = data[0] + row * steps[0]
            if walk.count > 1:
                arguments[1] = data[1] + row * steps[1]
            if walk.count > 2:
                arguments[2] = data[2] + row * steps[2]
            if walk.count > 3:
                arguments[3] = data[3] + row * steps[3]
            loop.function(arguments, &walk.shape[inner], walk.strides[inner], loop.data)
        if inner == 1:
            return
        dim = inner - 2
        position[dim] += 1
        while dim > 0 and position[dim] == walk.shape[dim]:
            for operand in range(walk.count):
                data[operand] -= (walk.shape[dim] - 1) * walk.strides[dim][operand]
            position[dim] = 0
            dim -= 1
            position[dim] += 1
        if position[0] == rows:
            return
        for operand in range(walk.count):
            data[operand] += walk.strides[dim][operand]


cdef void run_chunk(void* pointer, Py_ssize_t chunk) noexcept nogil:
    cdef Job* job = <Job*>pointer
    cdef Py_ssize_t first = chunk * job.rows
    run_rows(job.walk, job.loop, first, min(job.rows, job.walk.shape[0] - first))


cdef void run_shared(Walk* walk, Loop loop, int how, Py_ssize_t size) noexcept nogil:
    if how & ONE_THREAD or size < 2 * CHUNK or walk.strides[0][walk.count - 1] == 0:
        run_rows(walk, loop, 0, walk.shape[0])
        return
    cdef Job job = Job(walk, loop, max(1, CHUNK // (size // walk.shape[0])))
    pool_run(run_chunk, &job, (walk.shape[0] + job.rows - 1) // job.rows)


cdef int crossing_dim(Walk* walk) noexcept nogil:
    """An outer dimension along which some input stays in a cache line that each run leaves."""
    cdef int last = walk.ndim - 1, operand, dim
    if walk.shape[last] < 4 * TILE or walk.ndim == MAX_DIMS:
        return -1
    for dim in range(walk.ndim):
        if walk.strides[dim][walk.count - 1] == 0:  # a reduction, whose order must stay
            return -1
    for operand in range(walk.count - 1):
        for dim in reversed(range(last)):
            if 0 < 4 * llabs(walk.strides[dim][operand]) <= min(
                llabs(walk.strides[last][operand]), CACHE_LINE
            ):
                return dim
    return -1


cdef void run_large(Walk* walk, Loop loop, int how, Py_ssize_t size) noexcept nogil:
    """A transposed input is read in tiles: (rows, run) becomes (tiles, rows, a part of the run)."""
    cdef int last = walk.ndim - 1, dim = -1 if how & ONE_THREAD else crossing_dim(walk), operand
    if dim < 0:
        run_shared(walk, loop, how, size)
        return
    for dim in range(dim, last - 1):
        swap_with_next(walk, dim)
    cdef Py_ssize_t length = walk.shape[last], tiled = length // TILE * TILE
    cdef Walk part = walk[0]
    move_dim(&part, last, last + 1)
    move_dim(&part, last - 1, last)
    part.ndim, part.shape[last - 1], part.shape[last + 1] = last + 2, length // TILE, TILE
    for operand in range(walk.count):
        part.strides[last - 1][operand] = TILE * walk.strides[last][operand]
    run_shared(&part, loop, how, size // length * tiled)
    if tiled < length:
        part = walk[0]
        part.shape[last] = length - tiled
        for operand in range(walk.count):
            part.data[operand] += tiled * walk.strides[last][operand]
        run_shared(&part, loop, how, size // length * (length - tiled))


cdef void run_walk(Walk* walk, Loop loop, int how) noexcept:
    cdef Py_ssize_t size = 1
    cdef int dim
    for dim in range(walk.ndim):
        size *= walk.shape[dim]
    if size == 0:
        return
    join_dims(walk)
    if walk.ndim > 1 and how & IN_ORDER != IN_ORDER:
        if size >= LARGE // 16:
            sort_dims(walk)
            join_dims(walk)
        dim = walk.ndim - 1
        if dim and walk.shape[dim] < SHORT_RUN and walk.shape[dim - 1] > walk.shape[dim]:
            swap_with_next(walk, dim - 1)  # a call of the loop costs more than a stride
    if size < LARGE:
        run_rows(walk, loop, 0, walk.shape[0])
    elif how & HOLD_GIL:
        run_large(walk, loop, how, size)
    else:
        with nogil:
            run_large(walk, loop, how, size)


cdef void run_chunks(ChunkFunction function, void* job, Py_ssize_t count) noexcept nogil:
    pool_run(function, job, count)


def get_num_threads():
    """The number of threads that share large elementwise operators and reductions."""
    return pool_threads


def set_num_threads(count):
    """Choose how many threads share large elementwise operators and reductions."""
    global pool_threads
    count = index(count)
    if count < 1:
        raise RuntimeError(f"set_num_threads needs a positive number, but got {count}")
    pool_threads = min(count, MAX_THREADS)


pool_init()
set_num_threads(initial_threads())


cdef struct Lanes:
    Walk others  # the dimensions other than the lanes' own
    Loop loop
    Py_ssize_t length
    Py_ssize_t steps[MAX_OPERANDS]
    Py_ssize_t count
    Py_ssize_t per_chunk


cdef int lane_dim(Layout layout, int dim) except -1:
    if not -layout.ndim <= dim < 0:
        raise IndexError(f"dimension {dim} is out of range for shape {layout.describe()}")
    return layout.ndim + dim


cdef void run_lane_chunk(void* pointer, Py_ssize_t chunk) noexcept nogil:
    cdef Lanes* job = <Lanes*>pointer
    cdef Walk* walk = &job.others
    cdef Py_ssize_t first = chunk * job.per_chunk, rest = first, run, _
    cdef Py_ssize_t left = min(job.per_chunk, job.count - first)
    cdef Py_ssize_t position[MAX_DIMS]
    cdef char* data[MAX_OPERANDS]
    cdef int last = walk.ndim - 1, dim, operand
    for operand in range(MAX_OPERANDS):
        data[operand] = walk.data[operand]
    for dim in reversed(range(walk.ndim)):
        position[dim] = 0
        if rest:
            position[dim], rest = rest % walk.shape[dim], rest // walk.shape[dim]
            for operand in range(walk.count):
                data[operand] += position[dim] * walk.strides[dim][operand]
    while left:
        run = min(left, walk.shape[last] - position[last])
        for _ in range(run):
            job.loop.function(data, &job.length, job.steps, job.loop.data)
            for operand in range(MAX_OPERANDS):
                data[operand] += walk.strides[last][operand]
        left, position[last], dim = left - run, position[last] + run, last
        while dim and position[dim] == walk.shape[dim]:
            for operand in range(walk.count):
                data[operand] += (
                    walk.strides[dim - 1][operand] - position[dim] * walk.strides[dim][operand]
                )
            position[dim], dim = 0, dim - 1
            position[dim] += 1


cdef int run_lanes(Loop loop, int dim, tuple arrays) except -1:
    cdef Layout whole = (<Array>arrays[0]).layout, layout
    cdef int along = lane_dim(whole, dim), operand, each
    cdef bint has_dim
    cdef Lanes job
    job.loop, job.length, job.count = loop, whole.shape[along], 1
    job.others.ndim, job.others.count = max(whole.ndim - 1, 1), len(arrays)
    job.others.shape[0] = 1
    for operand in range(MAX_OPERANDS):  # stepping all of them, used or not, takes no branches
        job.others.data[operand] = (<Array>arrays[0]).data
        job.others.strides[job.others.ndim - 1][operand] = 0
    for each in range(whole.ndim - 1):
        job.others.shape[each] = whole.shape[each + (each >= along)]
        job.count *= job.others.shape[each]
    for operand in range(len(arrays)):
        layout = (<Array>arrays[operand]).layout
        if layout.is_meta:
            refuse_meta()
        has_dim = layout.ndim == whole.ndim
        job.others.data[operand] = (<Array>arrays[operand]).data
        job.steps[operand] = layout.strides[along] if has_dim and layout.shape[along] > 1 else 0
        for each in range(whole.ndim - 1):
            job.others.strides[each][operand] = layout.strides[each + (has_dim and each >= along)]
    if job.length == 0 and all([(<Array>array).layout.size == 0 for array in arrays]):
        return 0  # empty lanes take no memory, so there may be any number of them
    if whole.size < LARGE:
        job.per_chunk = job.count
        run_lane_chunk(&job, 0)
        return 0
    job.per_chunk = max(1, 2 * LARGE // job.length)
    with nogil:
        run_chunks(run_lane_chunk, &job, (job.count + job.per_chunk - 1) // job.per_chunk)
    return 0
