"""Triangles and diagonals of matrices."""

cimport cython
from libc.string cimport memset

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.conform cimport clone, sum_over
from pyautograd._C.dispatch.op cimport LINEAR, Op, OpNode
from pyautograd._C.dispatch.operands cimport as_size
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport cast_loop, copy_as, zero_array
from pyautograd._C.kernels.iterate cimport ANY_ORDER, Walk, add_operand, run_walk, start_walk
from pyautograd._C.kernels.lanes cimport lane_dim
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, dense_layout
from pyautograd._C.ops.folding cimport flattened

from pyautograd._C.dispatch.export import export
from pyautograd._C.ops.arranging import movedim
from pyautograd._C.ops.views import diagonal as diagonal_of


@cython.final
cdef class Triangle(Op):
    """Params: the number of the last diagonal that is kept."""

    cdef bint upper

    def __cinit__(self, bint upper):
        self.upper = upper

    cdef Array run(self, Array first, Array second, object params):
        cdef Layout layout = first.layout
        cdef int down = lane_dim(layout, -2)
        cdef Py_ssize_t rows = layout.shape[down], width = layout.shape[down + 1]
        cdef Py_ssize_t first_cut = min(max(<Py_ssize_t>params, -rows), width) + (not self.upper)
        cdef Py_ssize_t itemsize = layout.itemsize, row, cut
        cdef Array out = copy_as(first, layout.code)
        for row in range(layout.size // max(width, 1)):
            cut = min(max(row % rows + first_cut, 0), width)
            if self.upper:
                memset(out.data + row * width * itemsize, 0, cut * itemsize)
            else:
                memset(out.data + (row * width + cut) * itemsize, 0, (width - cut) * itemsize)
        return out

    cdef Tensor pull(self, OpNode call, Tensor grad, int index):
        return apply2(self, grad, None, call.params)


@cython.final
cdef class DiagEmbed(Op):
    """Makes the last dimension a diagonal of the last two. Params: that diagonal's number."""

    cdef Array run(self, Array first, Array second, object params):
        cdef Layout layout = first.layout
        cdef int last = lane_dim(layout, -1), dim
        cdef Py_ssize_t distance = min(abs(params), 1LL << 61)
        cdef Py_ssize_t shape[MAX_DIMS + 1]
        for dim in range(last):
            shape[dim] = layout.shape[dim]
        shape[last] = shape[last + 1] = layout.shape[last] + distance
        cdef Array out = zero_array(dense_layout(layout.code, last + 2, shape))
        cdef Py_ssize_t* strides = out.layout.strides
        cdef Walk walk
        start_walk(&walk, layout)
        add_operand(&walk, first)
        for dim in range(last + 1):
            walk.strides[dim][1] = strides[dim] + (strides[last + 1] if dim == last else 0)
        walk.data[1] = out.data + distance * strides[last + 1 if params > 0 else last]
        walk.count = 2
        run_walk(&walk, cast_loop(layout.code, layout.code), ANY_ORDER)
        return out

    cdef Tensor pull(self, OpNode call, Tensor grad, int index):
        return diagonal_of(grad, call.params, -2, -1)


cdef Op TRIL = Triangle(False).define("tril", "TrilBackward0", LINEAR)
cdef Op TRIU = Triangle(True).define("triu", "TriuBackward0", LINEAR)
cdef Op DIAG_EMBED = DiagEmbed().define("diag_embed", "DiagEmbedBackward0", LINEAR)


cdef int require_ndim(Tensor input, int least, int most, str user) except -1:
    if not least <= input.array.layout.ndim <= most:
        wanted = f"at least {least}" if most == MAX_DIMS else f"{least} to {most}"
        raise RuntimeError(
            f"{user} needs {least if least == most else wanted} dimensions, but got shape "
            f"{input.array.layout.describe()}"
        )
    return 0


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
