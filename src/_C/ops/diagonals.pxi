# Triangles and diagonals of matrices.


@cython.final
cdef class Triangle(Op):
    """Params: the number of the last diagonal that is kept."""

    cdef bint upper

    def __cinit__(self, bint upper):
        self.upper = upper

    cdef Array kernel(self, Array first, Array second, object params):
        return triangle_array(first, params, self.upper)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return apply2(self, grad, None, call.params)


@cython.final
cdef class DiagEmbed(Op):
    """Makes the last dimension a diagonal of the last two. Params: that diagonal's number."""

    cdef Array kernel(self, Array first, Array second, object params):
        return diag_embed_array(first, params)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return diagonal_of(grad, call.params, -2, -1)


cdef Op TRIL = Triangle(False).define("tril", "TrilBackward0", LINEAR)
cdef Op TRIU = Triangle(True).define("triu", "TriuBackward0", LINEAR)
cdef Op DIAG_EMBED = DiagEmbed().define("diag_embed", "DiagEmbedBackward0", LINEAR)


@export(method=True, inplace=True)
def tril(Tensor input not None, diagonal=0):
    """Each matrix with zeros above the given diagonal."""
    require_ndim(input, 2, MAX_DIMS, "tril")
    return apply2(TRIL, input, None, as_size(diagonal))


@export(method=True, inplace=True)
def triu(Tensor input not None, diagonal=0):
    """Each matrix with zeros below the given diagonal."""
    require_ndim(input, 2, MAX_DIMS, "triu")
    return apply2(TRIU, input, None, as_size(diagonal))


@export(method=True)
def diag_embed(Tensor input not None, offset=0, dim1=-2, dim2=-1):
    """Matrices in `dim1` and `dim2` whose given diagonal is the last dimension of `input`."""
    lane_dim(input.array.layout, -1)
    cdef Tensor matrices = apply2(DIAG_EMBED, input, None, as_size(offset))
    if dim1 == -2 and dim2 == -1:
        return matrices
    return clone(movedim(matrices, (-2, -1), (dim1, dim2)))


@export(method=True)
def diag(Tensor input not None, diagonal=0):
    """The matrix with a vector on the given diagonal, or a copy of a matrix's diagonal."""
    require_ndim(input, 1, 2, "diag")
    if input.array.layout.ndim == 2:
        return clone(diagonal_of(input, diagonal))
    return apply2(DIAG_EMBED, input, None, as_size(diagonal))


@export(method=True)
def diagflat(Tensor input not None, offset=0):
    """The matrix with all the elements of `input` on the given diagonal."""
    return apply2(DIAG_EMBED, flattened(input), None, as_size(offset))


@export(method=True)
def trace(Tensor input not None):
    """The sum of a matrix's diagonal."""
    require_ndim(input, 2, 2, "trace")
    return sum_over(diagonal_of(input), 1, 1, False)
