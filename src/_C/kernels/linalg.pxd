from pyautograd._C.memory.array cimport Array


cdef enum Routine:
    SOLVE        # `values` holds the right-hand sides, and then the solutions
    SOLVE_LOWER
    SOLVE_UPPER
    INVERT       # `values` gets the inverses
    CHOLESKY     # the matrices become their factors
    DETERMINANT  # `values` gets one number for each matrix
    SLOGDET      # `values` gets the signs, and `logs` the logarithms
    COFACTORS    # `values` gets them; fails where the inverse or the determinant is out of range
    LU           # the matrices become their packed factors, and `pivots` gets the swaps
    QR           # `values` gets the first `columns` of Q, and the matrices become R

cdef enum:
    SMALL = 48  # rows and columns up to which these loops beat LAPACK; QR takes no more


# A batch of problems in dense, aligned memory, all of which may be overwritten.
cdef struct Problems:
    Routine routine
    int code
    Py_ssize_t count
    Py_ssize_t rows      # of each matrix; only LU and QR take other than square ones
    Py_ssize_t size      # its columns
    Py_ssize_t columns   # of each right-hand side
    char* matrices
    char* values
    char* logs
    int* pivots
    bint unit_diagonal
    Py_ssize_t failed    # the first matrix that is singular or indefinite, or -1
    Py_ssize_t pivot     # where its elimination broke down, counted from 1


cdef void run_problems(Problems* problems) noexcept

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
