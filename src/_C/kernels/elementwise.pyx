"""Elementwise kernels: NumPy's inner loops and our own, called without NumPy's dispatch."""

cimport cython
cimport numpy as cnp
from cython cimport floating
from libc.math cimport INFINITY

import numpy as np

from pyautograd._C.kernels.buffered cimport Buffered, with_dense_output
from pyautograd._C.kernels.copy cimport cast_array, cast_element, cast_loop, copy_as, copy_into
from pyautograd._C.kernels.iterate cimport (
    ANY_ORDER, LARGE, ONE_THREAD, Loop, LoopFunction, Walk, add_operand, add_strided, run_walk,
    start_walk,
)
from pyautograd._C.memory.array cimport Array, new_array, overlaps, view_array
from pyautograd._C.memory.dtypes cimport (
    DTYPE_COUNT, FLOAT16, FLOAT32, FLOAT64, code_of_numpy, dtype_of, itemsize_of,
)
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, broadcast_layout, dense_layout, dense_like, refuse_meta, same_layout,
    strided_layout,
)

cnp.import_array()


# Declared here because NumPy's own declaration of these public fields differs between releases.
cdef extern from "numpy/ufuncobject.h":
    ctypedef struct PyUFuncObject:
        int nin, nargs, ntypes
        const char* types
        void** functions
        void** data

cdef extern from "pyautograd/_C/kernels/float_loops.h":
    LoopFunction float_loop(const char* name, bint is_double)

cdef extern from "pyautograd/_C/kernels/vector_math.h":
    Loop vector_loop(const char* name, bint is_double)

cdef extern from "pyautograd/_C/kernels/fused_loops.h":
    enum:
        EXP, EXPM1, LOG, LOG1P, ERFC, SIN, COS, STAGE_COUNT
    Loop STAGES[2][STAGE_COUNT]
    LoopFunction staged_loop(const char* name, bint is_double)

cdef extern from "pyautograd/_C/kernels/powers.h":
    LoopFunction whole_power_f32, whole_power_f64

cdef Loop ANY_POWER[2]  # for float32 and for float64


cdef Loop ufunc_loop(object ufunc, int code, int* result_code) except *:
    """The first loop of `ufunc` whose inputs all have this dtype. Later ones may be far slower."""
    if not isinstance(ufunc, np.ufunc):
        raise TypeError(f"expected a ufunc, but got {type(ufunc).__name__}")
    cdef PyUFuncObject* table = <PyUFuncObject*><void*>ufunc
    cdef int wanted = dtype_of(code).numpy.num, row, operand
    cdef const char* types
    cdef Loop loop
    loop.function, loop.data = NULL, NULL
    for row in range(table.ntypes):
        types = table.types + row * table.nargs
        for operand in range(table.nin):
            if types[operand] != wanted:
                break
        else:
            result_code[0] = code_of_numpy(cnp.PyArray_DescrFromType(types[table.nin]))
            loop.function = <LoopFunction><void*>table.functions[row]
            if table.data != NULL:
                loop.data = (<void**>table.data)[row]
            break
    return loop


@cython.final
@cython.internal
cdef class LoopState:
    cdef Buffered buffered


cdef dict LOOP_STATES = {}  # by ufunc and dtype; never freed, since loops point into them


cdef Loop elementwise_loop(object ufunc, int code, int* result_code) except *:
    """The loop of `ufunc`, made safe for an output of any stride. See Note [NumPy's loops]."""
    cdef Loop loop = ufunc_loop(ufunc, code, result_code)
    if loop.function == NULL:
        return loop
    cdef int result = result_code[0]
    if result < 0 or ufunc.nout != 1 or ufunc.nin > 2:
        raise TypeError(f"{ufunc.__name__} does not map one or two tensors to one")
    cdef LoopState state = LOOP_STATES.setdefault((ufunc, code), LoopState())
    state.buffered = Buffered(
        loop, cast_loop(result, result), ufunc.nin, ufunc.nargs, itemsize_of(result)
    )
    return Loop(with_dense_output, &state.buffered)


cdef struct Input:
    char* data
    Py_ssize_t step  # to the next element, if they form a single run; otherwise -1
    double cast[2]   # a lone element, in the loop's dtype


cdef inline Array prepare(Array array, int code, Layout shape, Input* into):
    """Describe an operand to a loop over `shape`. Returns what keeps its data alive."""
    if array.layout.is_meta:
        refuse_meta()
    if array.layout.size == 1:
        into.data, into.step = array.data, 0
        if array.layout.dtype_code != code:
            into.data = <char*>into.cast
            cast_element(array.data, array.layout.dtype_code, into.data, code)
        return array
    if array.layout.dtype_code != code:
        array = copy_as(array, code)
    into.data, into.step = array.data, -1
    if array.layout.size == shape.size and array.layout.contiguous:
        into.step = array.layout.itemsize
    elif array.layout.high - array.layout.low == array.layout.itemsize:
        into.step = 0
    return array


cdef inline int run(
    Loop loop, int code, Array first, Array second, Array out, int how
) except -1:
    cdef Input inputs[2]
    cdef char* data[3]
    cdef Py_ssize_t steps[3]
    cdef Py_ssize_t size = out.layout.size
    cdef int count = 1
    if size == 0:
        return 0
    first = prepare(first, code, out.layout, &inputs[0])
    data[0], steps[0], steps[1] = inputs[0].data, inputs[0].step, 0
    if second is not None:
        second = prepare(second, code, out.layout, &inputs[1])
        data[1], steps[1], count = inputs[1].data, inputs[1].step, 2
    if size < LARGE and out.layout.contiguous and steps[0] >= 0 and steps[1] >= 0:
        data[count], steps[count] = out.data, out.layout.itemsize
        loop.function(data, &size, steps, loop.data)
        return 0
    cdef Walk walk
    start_walk(&walk, out.layout)
    add_strided(&walk, inputs[0].data, first.layout)
    if second is not None:
        add_strided(&walk, inputs[1].data, second.layout)
    add_operand(&walk, out)
    run_walk(&walk, loop, how)
    return 0


cdef inline Array apart_from(Array operand, Array out):
    """`operand`, or a copy if writing `out` could change elements that are yet to be read."""
    if operand is None or not overlaps(operand, out):
        return operand
    if operand.data == out.data and same_layout(operand.layout, out.layout):
        return operand
    return copy_as(operand, operand.layout.dtype_code)


@cython.final
cdef class Elementwise:
    """The loops of one elementwise function.

    They come from `ufunc`, by default NumPy's of that name. For float32 and float64, libmvec's
    loop of that name takes precedence, and then one of ours.
    """

    def __cinit__(self, str name not None, ufunc=None, Elementwise inner=None):
        cdef int code
        cdef Loop loop
        self.name, self.inner = name, inner
        if ufunc is None:
            ufunc = np.__dict__.get(name)
        for code in range(DTYPE_COUNT):
            self.result_codes[code] = code
            if ufunc is not None:
                self.loops[code] = elementwise_loop(ufunc, code, &self.result_codes[code])
        encoded = name.encode()
        for code in (FLOAT32, FLOAT64):
            loop = vector_loop(encoded, code == FLOAT64)
            if loop.function == NULL:
                loop = Loop(staged_loop(encoded, code == FLOAT64), NULL)
            if loop.function == NULL:
                loop.function = float_loop(encoded, code == FLOAT64)
                loop.data = NULL if inner is None else &inner.loops[code]
            if loop.function != NULL:
                self.loops[code] = loop
        if name == "power" and ufunc is np.power:
            ANY_POWER[0], ANY_POWER[1] = self.loops[FLOAT32], self.loops[FLOAT64]
            self.loops[FLOAT32] = Loop(whole_power_f32, &ANY_POWER[0])
            self.loops[FLOAT64] = Loop(whole_power_f64, &ANY_POWER[1])

    cdef Array compute(self, int code, Array first, Array second):
        """A new array of results, with the operands cast to `code`. `second` may be None."""
        cdef Array out
        if code == FLOAT16 and second is None or code == FLOAT16 == self.result_codes[code]:
            if self.name != "nextafter":  # only its result depends on the width of the type
                out = self.compute(FLOAT32, first, second)
                return cast_array(out, FLOAT16) if out.layout.dtype_code == FLOAT32 else out
        if self.loops[code].function == NULL:
            raise NotImplementedError(f"{self.name} is not defined for {dtype_of(code)} tensors")
        cdef int result_code = self.result_codes[code]
        if second is None or second.layout is first.layout or second.layout.ndim == 0:
            out = new_array(dense_like(first.layout, result_code))
        elif first.layout.ndim == 0:
            out = new_array(dense_like(second.layout, result_code))
        else:
            out = new_array(broadcast_layout(result_code, first.layout, second.layout))
        run(self.loops[code], code, first, second, out, ANY_ORDER)
        return out

    cdef int compute_into(self, int code, Array first, Array second, Array out, int how) except -1:
        """Write the results to `out`, which is aligned and has the operands' broadcast shape."""
        if (
            self.loops[code].function == NULL or out.layout.dtype_code != self.result_codes[code]
            or out.layout.itemsize != itemsize_of(code) or code == FLOAT16
        ):
            return copy_into(out, self.compute(code, first, second))
        return run(
            self.loops[code], code, apart_from(first, out), apart_from(second, out), out, how
        )


cdef Elementwise ADD = Elementwise("add")


cdef int add_into_repeated_halves(Array target, Array addend, int how) except -1:
    """Add in a float64 image of the memory that `target` spans, and round once."""
    cdef Layout layout = target.layout
    cdef Py_ssize_t count = (layout.high - layout.low) // 2
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef Array span = view_array(target, target.data + layout.low, dense_layout(FLOAT16, 1, &count))
    cdef Array totals = copy_as(span, FLOAT64)
    cdef int dim
    for dim in range(layout.ndim):
        strides[dim] = 4 * layout.strides[dim]
    cdef Layout image = strided_layout(FLOAT64, layout.ndim, layout.shape, strides)
    add_into(view_array(totals, totals.data - image.low, image), addend, how)
    return copy_into(span, totals)


cdef int add_into(Array target, Array addend, int how) except -1:
    """target += addend. An element that `target` repeats receives every contribution."""
    cdef int code = target.layout.dtype_code
    if target.layout.may_overlap:
        how |= ONE_THREAD
        if code == FLOAT16 and target.layout.size:
            return add_into_repeated_halves(target, addend, how)
    return run(ADD.loops[code], code, target, apart_from(addend, target), target, how)


cdef Elementwise found
cdef object stage, stage_name
for stage, stage_name in [
    (EXP, "exp"), (EXPM1, "expm1"), (LOG, "log"), (LOG1P, "log1p"), (ERFC, "erfc"), (SIN, "sin"),
    (COS, "cos"),
]:
    found = Elementwise(stage_name)
    STAGES[0][stage], STAGES[1][stage] = found.loops[FLOAT32], found.loops[FLOAT64]


def activation_loops(str name not None):
    """The loops of the row with this name in one of the tables for stages.h."""
    if staged_loop(name.encode(), True) == NULL:
        raise ValueError(f"there is no activation loop named {name!r}")
    return Elementwise(name)


cdef extern from "pyautograd/_C/kernels/slopes.h":
    bint any_saturated_f32(const float* results, Py_ssize_t count) noexcept
    bint any_saturated_f64(const double* results, Py_ssize_t count) noexcept


cdef bint is_saturated(Array result) noexcept:
    """Whether any element of a dense result is too close to 1 or -1."""
    if result.layout.dtype_code == FLOAT64:
        return any_saturated_f64(<double*>result.data, result.layout.size)
    if result.layout.dtype_code == FLOAT32:
        return any_saturated_f32(<float*>result.data, result.layout.size)
    return False


cdef void replace_nonfinite(floating* values, Py_ssize_t count, const double* by) noexcept:
    cdef floating nan = by[0], high = by[1], low = by[2], x
    cdef Py_ssize_t i
    for i in range(count):
        x = values[i]
        values[i] = nan if x != x else high if x == INFINITY else low if x == -INFINITY else x
