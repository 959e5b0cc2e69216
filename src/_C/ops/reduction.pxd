from libc.stdint cimport uint32_t


# Bit k of a mask stands for the k-th dimension from the right.
cdef uint32_t dims_mask(object dims, int ndim) except? 0xFFFFFFFE
# As above, but None and no dimensions both mean all of them.
cdef uint32_t reduced_mask(object dims, int ndim) except? 0xFFFFFFFE
