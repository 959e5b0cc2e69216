"""The fused loops of activations and losses."""

from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.iterate cimport Loop, LoopFunction
from pyautograd._C.memory.dtypes cimport FLOAT32, FLOAT64


cdef extern from "pyautograd/_C/kernels/activation_loops.h":
    enum:
        EXP, EXPM1, LOG1P, ERFC, STAGE_COUNT
    LoopFunction activation_loop(const char* name, bint is_double)

cdef Loop STAGES[2][STAGE_COUNT]  # for float32 and for float64
cdef Elementwise found
cdef object stage, stage_name
for stage, stage_name in [(EXP, "exp"), (EXPM1, "expm1"), (LOG1P, "log1p"), (ERFC, "erfc")]:
    found = Elementwise(stage_name)
    STAGES[0][stage], STAGES[1][stage] = found.loops[FLOAT32], found.loops[FLOAT64]


def activation_loops(str name not None):
    """The loops of the row with this name in activation_loops.h."""
    cdef Elementwise loops = Elementwise(name)
    if activation_loop(name.encode(), False) == NULL:
        raise ValueError(f"there is no activation loop named {name!r}")
    loops.loops[FLOAT32] = Loop(activation_loop(name.encode(), False), &STAGES[0][0])
    loops.loops[FLOAT64] = Loop(activation_loop(name.encode(), True), &STAGES[1][0])
    return loops
