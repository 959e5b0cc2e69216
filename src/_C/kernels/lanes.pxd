from pyautograd._C.kernels.iterate cimport Loop
from pyautograd._C.memory.layout cimport Layout


# A lane is the run of elements along one dimension. `dim` is negative, so that it names the same
# dimension under any batch.
cdef int lane_dim(Layout layout, int dim) except -1
# Call `loop` once for each whole lane of the first array. The others have its shape, except that
# `dim` may have size one or be missing.
cdef int run_lanes(Loop loop, int dim, tuple arrays) except -1
