cimport cython

from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.dtypes cimport DTYPE_COUNT


@cython.final
cdef class Rule:
    cdef object formula     # None passes the gradient or tangent on unchanged
    cdef bytes reads        # the formula's other arguments: FIRST, SECOND, RESULT, 0 for params
    cdef Elementwise fused  # the formula as one loop, if it reads at most one value


cdef class Pointwise(Op):
    cdef readonly int arity
    cdef readonly Elementwise loops
    cdef int codes[DTYPE_COUNT]  # for each promoted dtype, the one to compute in, or how not to
    cdef Rule first_rule
    cdef Rule second_rule
    cdef object integer_check

    cdef int compute_code(self, Array first, Array second) except -1


cdef Tensor conjugate(Tensor tensor)

cdef Tensor choose(Tensor condition, Tensor chosen, Tensor otherwise)

cdef Tensor power(Tensor base, Tensor exponent)
