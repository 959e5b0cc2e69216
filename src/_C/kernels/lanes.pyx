"""Run a loop that needs a whole lane at once, on several threads if the operands are large."""

from pyautograd._C.kernels.iterate cimport LARGE, MAX_OPERANDS, Loop, Walk, run_chunks
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout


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


cdef void run_chunk(void* pointer, Py_ssize_t chunk) noexcept nogil:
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
        has_dim = layout.ndim == whole.ndim
        job.others.data[operand] = (<Array>arrays[operand]).data
        job.steps[operand] = layout.strides[along] if has_dim and layout.shape[along] > 1 else 0
        for each in range(whole.ndim - 1):
            job.others.strides[each][operand] = layout.strides[each + (has_dim and each >= along)]
    if job.length == 0 and all([(<Array>array).layout.size == 0 for array in arrays]):
        return 0  # empty lanes take no memory, so there may be any number of them
    if whole.size < LARGE:
        job.per_chunk = job.count
        run_chunk(&job, 0)
        return 0
    job.per_chunk = max(1, 2 * LARGE // job.length)
    with nogil:
        run_chunks(run_chunk, &job, (job.count + job.per_chunk - 1) // job.per_chunk)
    return 0
