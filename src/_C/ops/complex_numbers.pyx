"""Complex tensors from pairs of real ones."""

cimport cython

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.op cimport BROADCASTS, LINEAR, Op, OpNode
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport cast_array, cast_loop
from pyautograd._C.kernels.iterate cimport (
    ANY_ORDER, Walk, add_operand, add_strided, run_walk, start_walk,
)
from pyautograd._C.memory.array cimport Array, new_array
from pyautograd._C.memory.dtypes cimport FLOAT32, FLOAT64, complex_code, dtype_of, real_code
from pyautograd._C.memory.layout cimport broadcast_layout

from pyautograd._C.dispatch.export import export


cdef int write_part(Array out, Array values, int part) except -1:
    cdef int code = real_code(out.layout.code)
    cdef Walk walk
    values = cast_array(values, code)
    start_walk(&walk, out.layout)
    add_operand(&walk, values)
    add_strided(&walk, out.data + part * values.layout.itemsize, out.layout)
    run_walk(&walk, cast_loop(code, code), ANY_ORDER)
    return 0


@cython.final
cdef class FromParts(Op):
    cdef Array run(self, Array first, Array second, object params):
        cdef int code = complex_code(first.layout.code)
        cdef Array out = new_array(broadcast_layout(code, first.layout, (<Array?>second).layout))
        write_part(out, first, 0)
        write_part(out, second, 1)
        return out

    cdef Tensor pull(self, OpNode call, Tensor grad, int index):
        return grad.imag if index else grad.real


cdef Op COMPLEX = FromParts().define("complex", "ComplexBackward0", BROADCASTS | LINEAR)


cdef int check_parts(Tensor first, Tensor second, str user) except -1:
    cdef int code = first.array.layout.code
    if code != second.array.layout.code or code != FLOAT32 and code != FLOAT64:
        raise RuntimeError(
            f"{user} needs two float32 or two float64 tensors, but got {dtype_of(code)} and "
            f"{dtype_of(second.array.layout.code)}"
        )
    return 0


@export("complex", tensors=2)
def from_parts(Tensor real not None, Tensor imag not None):
    """The complex tensor with these real and imaginary parts."""
    check_parts(real, imag, "complex")
    return apply2(COMPLEX, real, imag, None)


@export(tensors=2)
def polar(Tensor abs not None, Tensor angle not None):
    """The complex tensor with these magnitudes and angles."""
    check_parts(abs, angle, "polar")
    return apply2(COMPLEX, abs * angle.cos(), abs * angle.sin(), None)
