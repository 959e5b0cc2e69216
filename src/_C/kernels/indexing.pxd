from pyautograd._C.kernels.iterate cimport Loop
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.layout cimport Layout


# Note [Indexed dimensions]
# The dimensions of an indexed array are [lead, before, indexed, after], with one index array per
# indexed dimension. The index arrays broadcast to [lead, positions], and the selection has
# dimensions [lead, before, positions, after]. Only `before` and `after` are counted, so the same
# counts hold when a batch adds leading dimensions.
cdef Layout selection_layout(Layout source, tuple indices, int before, int after)
cdef Array take_array(Array source, tuple indices, int before, int after)
cdef int put_into(
    Array target, Array values, tuple indices, int before, int after, bint accumulate
) except -1
cdef Loop where_loop(int code) noexcept nogil
cdef Array where_array(Array condition, Array chosen, Array otherwise, int code)

# `dim` is negative. The index may lack that dimension, and the values have the index's shape.
cdef Array gather_array(Array source, Array index, int dim)
# Write or add the values. A bad index may leave some of them written.
cdef int scatter_into(Array target, Array index, Array values, int dim, bint accumulate) except -1
cdef Array nonzero_array(Array source)
