from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.program.trace cimport Trace


# Add the steps for one call of an operator, given the Arrays that it took and gave.
cdef int lower(Trace trace, Op op, list operands, object params, list results) except -1
