from pyautograd._C.memory.array cimport Array


# `dim` is negative. The index may lack that dimension, and the values have the index's shape.
cdef Array gather_array(Array source, Array index, int dim)
# Write or add the values. A bad index may leave some of them written.
cdef int scatter_into(Array target, Array index, Array values, int dim, bint accumulate) except -1
