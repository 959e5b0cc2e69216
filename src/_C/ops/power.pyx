"""Powers. Common constant exponents go to cheaper operators."""

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.dispatch.operands cimport as_operand
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport read_element
from pyautograd._C.memory.array cimport NUMBER
from pyautograd._C.memory.dtypes cimport FLOAT32, FLOAT64

from pyautograd._C.dispatch.export import export
from pyautograd._C.ops import power_rules

cdef Op POW = power_rules.POW, POW_NUMBER = power_rules.POW_NUMBER
cdef dict BY_EXPONENT = power_rules.BY_EXPONENT


cdef Tensor power(Tensor base, Tensor exponent):
    if not exponent.array.flags & NUMBER or base.array.flags & NUMBER:
        return apply2(POW, base, exponent, None)
    number = read_element(exponent.array.data, exponent.array.layout.code)
    cdef int code = base.array.layout.code
    if (code == FLOAT32 or code == FLOAT64) and type(number) is not complex:
        op = BY_EXPONENT.get(number)
        if op is not None:
            return apply2(<Op>op, base, None, None)
    return apply2(POW_NUMBER, base, exponent, number)


@export(method=True, inplace=True, tensors=0)
def pow(input, exponent):
    """`input ** exponent`."""
    return power(as_operand(input, "pow"), as_operand(exponent, "pow"))
