from pyautograd._C.memory.array cimport Array

# Each gives None if it cannot serve.

# The packed LU factors of a regular matrix's transpose, transposed, and their pivots.
cdef tuple factor_lu(Array matrix)
# The solution for a matrix `sides` from those, or that of the transposed system.
cdef Array solve_lu(Array factors, Array pivots, Array sides, bint transposed)
# Q and R, as ndarrays.
cdef tuple factor_qr(Array matrices, bint complete)
