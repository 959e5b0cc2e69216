from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, refuse_meta


cdef extern from "pyautograd/_C/kernels/loop.h":
    ctypedef void (*LoopFunction)(
        char** args, const Py_ssize_t* count, const Py_ssize_t* steps, void* data
    ) noexcept nogil

    ctypedef struct Loop:
        LoopFunction function
        void* data

ctypedef void (*ChunkFunction)(void* job, Py_ssize_t chunk) noexcept nogil

cdef enum:
    MAX_OPERANDS = 4
    LARGE = 16384  # elements from which a kernel releases the GIL

cdef enum:  # how a walk may be run
    ANY_ORDER = 0
    ONE_THREAD = 1  # the output has repeated elements
    IN_ORDER = 3    # ... and the last write must win
    HOLD_GIL = 4    # other Python threads must not see the output half written


# A visit to every index of a shape, with a pointer for each operand. The output comes last.
cdef struct Walk:
    int ndim
    int count
    Py_ssize_t shape[MAX_DIMS]
    char* data[MAX_OPERANDS]
    Py_ssize_t strides[MAX_DIMS][MAX_OPERANDS]


cdef void run_walk(Walk* walk, Loop loop, int how) noexcept
cdef void run_chunks(ChunkFunction function, void* job, Py_ssize_t count) noexcept nogil


cdef inline void start_walk(Walk* walk, Layout layout) noexcept:
    cdef int dim
    walk.ndim, walk.count = layout.ndim, 0
    for dim in range(layout.ndim):
        walk.shape[dim] = layout.shape[dim]


cdef inline int add_strided(Walk* walk, char* data, Layout layout) except -1:
    """Add an operand whose shape broadcasts to the walk's."""
    cdef int extra = walk.ndim - layout.ndim, dim
    if layout.is_meta:
        refuse_meta()
    for dim in range(walk.ndim):
        walk.strides[dim][walk.count] = (
            0 if dim < extra or layout.shape[dim - extra] == 1 else layout.strides[dim - extra]
        )
    walk.data[walk.count] = data
    walk.count += 1
    return 0


cdef inline int add_operand(Walk* walk, Array array) except -1:
    return add_strided(walk, array.data, array.layout)


# A lane is the run of elements along one dimension. `dim` is negative, so that it names the same
# dimension under any batch.
cdef int lane_dim(Layout layout, int dim) except -1
# Call `loop` once for each whole lane of the first array. The others have its shape, except that
# `dim` may have size one or be missing.
cdef int run_lanes(Loop loop, int dim, tuple arrays) except -1
