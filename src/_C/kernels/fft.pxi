# Fourier transforms along one dimension, by the inner loops of NumPy's pocketfft. Those belong to
# private ufuncs, which NumPy 1 lacks. Without them, `numpy.fft` does the work.

from libc.math cimport sqrt

import numpy as np

from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.kernels.iterate cimport (
    HOLD_GIL, LARGE, ONE_THREAD, Loop, LoopFunction, Walk, add_operand, lane_dim, run_walk,
    start_walk,
)
from pyautograd._C.memory.array cimport Array, new_array
from pyautograd._C.memory.dtypes cimport FLOAT32, FLOAT64, complex_code, dtype_of, real_code
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, dense_layout
from pyautograd._C.memory.ndarrays cimport ErrorState, share_ndarray, to_ndarray


cdef extern from "numpy/ndarraytypes.h":
    pass

cdef extern from "numpy/ufuncobject.h":
    ctypedef struct PyUFuncObject:
        void** functions
        void** data

cdef enum Kind:
    FFT, IFFT, RFFT, IRFFT

cdef enum:
    ODD_RFFT = IRFFT + 1

cdef struct Lanes:
    Loop loop
    char* scale
    Py_ssize_t lengths[2]  # of the input and of the output
    Py_ssize_t steps[2]


cdef Loop LOOPS[ODD_RFFT + 1][2]  # in single and in double precision
cdef bint searched = False
cdef ErrorState QUIET = ErrorState(all="ignore")


def find_loops(ufuncs):
    """Take the loops from this module of NumPy's. Returns how many have the expected form."""
    global searched
    cdef PyUFuncObject* table
    cdef int kind, wide, row, found = 0
    for kind, (name, types) in enumerate([
        ("fft", "Ff->F"), ("ifft", "Ff->F"), ("rfft_n_even", "ff->F"), ("irfft", "Ff->f"),
        ("rfft_n_odd", "ff->F"),
    ]):
        ufunc = getattr(ufuncs, name, None)
        fits = isinstance(ufunc, np.ufunc) and ufunc.signature in ("(n),()->(m)", "(m),()->(n)")
        for wide, wanted in enumerate([types, types.replace("F", "D").replace("f", "d")]):
            LOOPS[kind][wide] = Loop(NULL, NULL)
            if fits and wanted in ufunc.types:
                table, row = <PyUFuncObject*><void*>ufunc, ufunc.types.index(wanted)
                LOOPS[kind][wide].function = <LoopFunction><void*>table.functions[row]
                if table.data != NULL:
                    LOOPS[kind][wide].data = (<void**>table.data)[row]
                found += 1
    searched = True
    return found


cdef void transform_lanes(
    char** data, const Py_ssize_t* count, const Py_ssize_t* steps, void* pointer
) noexcept with gil:
    cdef Lanes* lanes = <Lanes*>pointer
    cdef char* operands[3]
    cdef Py_ssize_t sizes[3]
    cdef Py_ssize_t strides[5]
    operands[:] = [data[0], lanes.scale, data[1]]
    sizes[:] = [count[0], lanes.lengths[0], lanes.lengths[1]]
    strides[:] = [steps[0], 0, steps[1], lanes.steps[0], lanes.steps[1]]
    if count[0] * lanes.lengths[1] < LARGE // 4:
        lanes.loop.function(operands, sizes, strides, lanes.loop.data)
        return
    # The walk holds the GIL, since it cannot see how much work one of its elements is.
    with nogil:
        lanes.loop.function(operands, sizes, strides, lanes.loop.data)


cdef extern from *:
    """#define raise_pending() (PyErr_Occurred() ? -1 : 0)"""
    int raise_pending() except -1


cdef Array transform_array(Kind kind, Array source, Py_ssize_t n, int dim, str norm):
    """The transform of length `n` along the negative `dim`. `norm` is as in `numpy.fft`."""
    cdef Layout layout = source.layout
    cdef int real = real_code(layout.dtype_code), along = lane_dim(layout, dim), each
    cdef int code = real if kind == IRFFT else complex_code(real)
    if real < FLOAT32 or (layout.dtype_code == real) != (kind == RFFT) or n < 1:
        raise RuntimeError(
            f"there is no such transform of {n} {dtype_of(layout.dtype_code)} values"
        )
    if not searched:
        find_loops(getattr(np.fft, "_pocketfft_umath", None))
    cdef Lanes lanes
    lanes.loop = LOOPS[<int>ODD_RFFT if kind == RFFT and n % 2 else <int>kind][real == FLOAT64]
    if lanes.loop.function == NULL:
        routine = (np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft)[<int>kind]
        result = QUIET.run(routine, (to_ndarray(source, False), n, dim, norm))
        return copy_as(share_ndarray(result, 0), code)

    cdef Py_ssize_t shape[MAX_DIMS]
    for each in range(layout.ndim):
        shape[each] = layout.shape[each]
    shape[along] = n // 2 + 1 if kind == RFFT else n
    cdef Array out = new_array(dense_layout(code, layout.ndim, shape))
    cdef double scale = 1
    if norm == "ortho":
        scale = 1 / sqrt(n)
    elif (norm == "backward") == (kind == IFFT or kind == IRFFT):
        scale = 1.0 / n
    cdef float single_scale = <float>scale
    lanes.scale = <char*>&scale if real == FLOAT64 else <char*>&single_scale
    lanes.lengths[:] = [layout.shape[along], shape[along]]
    lanes.steps[:] = [layout.strides[along], out.layout.strides[along]]
    cdef Walk walk
    start_walk(&walk, layout)
    add_operand(&walk, source)
    add_operand(&walk, out)
    walk.shape[along] = 1
    run_walk(&walk, Loop(transform_lanes, &lanes), ONE_THREAD | HOLD_GIL)
    raise_pending()  # a loop that runs out of memory sets the error
    return out
