from pyautograd._C.kernels.copy cimport cast_loop
from pyautograd._C.kernels.iterate cimport Loop, LoopFunction
from pyautograd._C.memory.dtypes cimport (
    COMPLEX128, COMPLEX64, FLOAT16, FLOAT32, FLOAT64, INT64, is_complex, is_inexact, itemsize_of,
)
from pyautograd._C.memory.layout cimport Layout


cdef extern from "pyautograd/_C/kernels/buffered.h" nogil:
    ctypedef struct Buffered:
        Loop inner, move
        int operand, count
        Py_ssize_t size

    LoopFunction with_cast_input, with_dense_output


cdef inline int widest_code(int code) noexcept:
    """The dtype in which elements of this one accumulate."""
    return COMPLEX128 if is_complex(code) else FLOAT64 if is_inexact(code) else INT64


cdef inline Loop widening(Buffered* state, Loop inner, int operand, int count, int code) noexcept:
    """`inner`, a loop of the widest dtype, taking `code` for one of its `count` operands."""
    cdef int wide = widest_code(code)
    if code == wide:
        return inner
    state[0] = Buffered(inner, cast_loop(code, wide), operand, count, itemsize_of(wide))
    return Loop(with_cast_input, state)


cdef inline bint scatters_wide(Layout target, Py_ssize_t count) noexcept:
    """Whether `count` values that are added at indices of `target` go into wider totals.

    Half precision always needs them. Single precision gets them when the values far outnumber the
    totals, which is when rounding builds up and when widening the totals costs next to nothing.
    """
    if target.dtype_code == FLOAT32 or target.dtype_code == COMPLEX64:
        return count >= 256 and count // 8 >= target.size
    return target.dtype_code == FLOAT16
