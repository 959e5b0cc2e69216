from pyautograd._C.memory.array cimport Array


# The matrices are square, and of one floating or complex dtype with the right-hand sides.
# Batches broadcast. A `name` is for errors; if it is None, a singular matrix gives inf or NaN.
cdef Array solve_arrays(str name, Array matrices, Array sides, int side_dims)
cdef Array solve_triangular_arrays(Array matrices, Array sides, bint upper, bint unit_diagonal)
cdef Array inverse_array(str name, Array matrices)
cdef Array cholesky_array(str name, Array matrices)
cdef tuple slogdet_arrays(Array matrices)

# Factors and pivots that are worth keeping for another system, or None.
cdef tuple reusable_factors(Array matrices)
# `solve_arrays`, given those of the matrix, or of its adjoint.
cdef Array solve_factored_arrays(
    Array matrices, Array sides, int side_dims, Array factors, Array pivots, bint adjoint
)
