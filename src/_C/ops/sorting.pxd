from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.layout cimport Layout


cdef int require_real(Layout layout, str user) except -1
# The values in a dtype that the loops of ranks.h take, and the number of that dtype's loop.
cdef Array comparable(Array values)
cdef int kind_of(Array values) noexcept
