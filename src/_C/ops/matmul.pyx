"""Products of vectors and matrices."""

cimport cython

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.op cimport BROADCASTS, FIRST, SECOND, Op, OpNode
from pyautograd._C.dispatch.view_map cimport insert_dims, swap_dims
from pyautograd._C.graph.tensor cimport Tensor, new_tensor
from pyautograd._C.kernels.iterate cimport LARGE, Loop
from pyautograd._C.kernels.matmul cimport matmul_arrays, matmul_loop
from pyautograd._C.memory.array cimport UNALIGNED, Array, new_array, view_array
from pyautograd._C.memory.dtypes cimport FLOAT32, FLOAT64, is_complex
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, check_ndim, dense_like, strided_layout
from pyautograd._C.ops.pointwise.core cimport conjugate
from pyautograd._C.ops.views cimport reshape_to

from pyautograd._C.dispatch.export import export


cdef class Bilinear(Op):
    cdef int left_dims
    cdef int right_dims

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        if index == 0:
            return apply2(self, tangent, call.input(1), None)
        return apply2(self, call.input(0), tangent, None)

    cdef int core_dims(self, int index) noexcept:
        return self.right_dims if index else self.left_dims


cdef Array as_matrices(Array vectors, bint columns):
    cdef Layout layout = vectors.layout
    cdef Py_ssize_t shape[MAX_DIMS + 1]
    cdef Py_ssize_t strides[MAX_DIMS + 1]
    cdef int last = layout.ndim - 1, dim
    check_ndim(layout.ndim + 1)
    for dim in range(layout.ndim):
        shape[dim], strides[dim] = layout.shape[dim], layout.strides[dim]
    shape[last + 1], strides[last + 1] = shape[last], strides[last]
    shape[last + columns] = 1
    return view_array(
        vectors, vectors.data, strided_layout(layout.dtype_code, layout.ndim + 1, shape, strides)
    )


cdef Array transposed(Array matrix):
    cdef Layout layout = matrix.layout
    cdef Py_ssize_t shape[2]
    cdef Py_ssize_t strides[2]
    shape[0], shape[1] = layout.shape[1], layout.shape[0]
    strides[0], strides[1] = layout.strides[1], layout.strides[0]
    return view_array(matrix, matrix.data, strided_layout(layout.dtype_code, 2, shape, strides))


cdef inline int check_dims(Array left, int left_dims, Array right, int right_dims) except -1:
    if right is None or left.layout.ndim < left_dims or right.layout.ndim < right_dims:
        raise RuntimeError("both arguments of a matrix product need to be at least 1D")
    return 0


cdef struct Matrix:
    char* data
    Py_ssize_t rows, columns, row_step, column_step


cdef inline Matrix as_matrix(Array array, bint has_rows, bint has_columns) noexcept:
    """An array of no more than two dimensions, with size one for those that it lacks."""
    cdef Matrix matrix = Matrix(array.data, 1, 1, 0, 0)
    if has_rows:
        matrix.rows, matrix.row_step = array.layout.shape[0], array.layout.strides[0]
    if has_columns:
        matrix.columns = array.layout.shape[<int>has_rows]
        matrix.column_step = array.layout.strides[<int>has_rows]
    return matrix


cdef inline Matrix flipped(Matrix matrix) noexcept:
    return Matrix(matrix.data, matrix.columns, matrix.rows, matrix.column_step, matrix.row_step)


cdef Array small_gradient(Bilinear op, Array grad, Array other, Layout own, int index):
    """The gradient of one operand of a small real product without batches, or None."""
    cdef int code = own.dtype_code
    if (
        code != FLOAT64 and code != FLOAT32 or not 0 < own.size < LARGE
        or not code == grad.layout.dtype_code == other.layout.dtype_code
        or own.ndim + other.layout.ndim != op.left_dims + op.right_dims
    ):
        return None
    cdef Matrix left, right
    if index == 0:
        left = as_matrix(grad, op.left_dims == 2, op.right_dims == 2)
        right = flipped(as_matrix(other, True, op.right_dims == 2))
    else:
        left = flipped(as_matrix(other, op.left_dims == 2, True))
        right = as_matrix(grad, op.left_dims == 2, op.right_dims == 2)
    cdef Loop loop = matmul_loop(code, left.rows, left.columns, right.columns)
    if loop.function != matmul_loop(code, 1, 1, 1).function:  # BLAS cannot take any strides
        return None
    cdef Array out = new_array(dense_like(own, code))
    cdef char* data[3]
    cdef Py_ssize_t[4] counts = [1, left.rows, left.columns, right.columns]
    cdef Py_ssize_t[9] steps = [
        0, 0, 0, left.row_step, left.column_step, right.row_step, right.column_step,
        right.columns * own.itemsize, own.itemsize,
    ]
    data[0], data[1], data[2] = left.data, right.data, out.data
    loop.function(data, counts, steps, loop.data)
    return out


@cython.final
cdef class Outer(Bilinear):
    cdef Array kernel(self, Array first, Array second, object params):
        check_dims(first, 1, second, 1)
        return matmul_arrays(as_matrices(first, True), 2, as_matrices(second, False), 2)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        if index == 0:
            return product(grad, 2, conjugate(call.input(1)), 1)
        return product(conjugate(call.input(0)), 1, grad, 2)


@cython.final
cdef class Matmul(Bilinear):
    cdef Array kernel(self, Array first, Array second, object params):
        check_dims(first, self.left_dims, second, self.right_dims)
        return matmul_arrays(first, self.left_dims, second, self.right_dims)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        cdef Tensor other = conjugate(call.input(1 - index))
        cdef int own_dims = self.core_dims(index), other_dims = self.core_dims(1 - index)
        cdef bint shared = call.input_layout(index).ndim == own_dims == 2
        if own_dims == 1 and other_dims == 1:
            return insert_dims(grad, grad.array.layout.ndim, 1, 1) * other
        if own_dims == 1:
            return product(other, 2, grad, 1) if index == 0 else product(grad, 1, other, 2)
        # A matrix that a whole batch shares gets one tall product, not one for each element.
        if shared and other.array.layout.ndim > other_dims and (index == 1 or other_dims == 1):
            grad, other = as_rows(grad), as_rows(other)
            if index == 0:
                grad, other = other, grad
            return product(swap_last(other), 2, grad, 2)
        if other_dims == 1:
            return outer_product(grad, other) if index == 0 else outer_product(other, grad)
        if index == 0:
            return product(grad, 2, swap_last(other), 2)
        return product(swap_last(other), 2, grad, 2)

    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite):
        cdef Array other = call.plain(FIRST if index else SECOND), values = grad.array
        if other is None or other.flags & UNALIGNED or is_complex(values.layout.dtype_code):
            return self.vjp(call, grad, index)
        cdef Array pulled = small_gradient(self, values, other, call.input_layout(index), index)
        if pulled is not None:
            return new_tensor(pulled)
        if not values.layout.ndim == other.layout.ndim == self.left_dims == self.right_dims == 2:
            return self.vjp(call, grad, index)
        if index == 0:
            return new_tensor(matmul_arrays(values, 2, transposed(other), 2))
        return new_tensor(matmul_arrays(transposed(other), 2, values, 2))


cdef Tensor as_rows(Tensor tensor):
    cdef Layout layout = tensor.array.layout
    cdef Py_ssize_t shape[2]
    cdef int dim
    shape[0], shape[1] = 1, layout.shape[layout.ndim - 1]
    for dim in range(layout.ndim - 1):
        shape[0] *= layout.shape[dim]
    return reshape_to(tensor, 2, shape)


cdef Tensor swap_last(Tensor matrices):
    cdef int ndim = matrices.array.layout.ndim
    return swap_dims(matrices, ndim - 2, ndim - 1)


cdef Op bilinear(Bilinear op, str name, int left_dims, int right_dims):
    op.left_dims, op.right_dims = left_dims, right_dims
    op.saves[0], op.saves[1] = SECOND, FIRST
    return op.define(name, f"{name.title()}Backward0", BROADCASTS)


cdef tuple PRODUCTS = (
    bilinear(Matmul(), "dot", 1, 1), bilinear(Matmul(), "vm", 1, 2),
    bilinear(Matmul(), "mv", 2, 1), bilinear(Matmul(), "mm", 2, 2),
)
cdef Op BMM = bilinear(Matmul(), "bmm", 2, 2)
cdef Op OUTER = bilinear(Outer(), "outer", 1, 1)


cdef Tensor product(Tensor left, int left_dims, Tensor right, int right_dims):
    return apply2(<Op>PRODUCTS[2 * left_dims + right_dims - 3], left, right, None)


cdef Tensor outer_product(Tensor left, Tensor right):
    return apply2(OUTER, left, right, None)


cdef Tensor adjoint(Tensor matrices):
    return swap_last(conjugate(matrices))


cdef Tensor matrix_product(Tensor left, Tensor right):
    check_dims(left.array, 1, right.array, 1)
    return product(left, min(left.array.layout.ndim, 2), right, min(right.array.layout.ndim, 2))


cdef int require_dims(str name, Tensor left, int left_dims, Tensor right, int right_dims) except -1:
    if left.array.layout.ndim != left_dims or right.array.layout.ndim != right_dims:
        raise RuntimeError(
            f"{name} expected a {left_dims}D and a {right_dims}D tensor, but got shapes "
            f"{left.array.layout.describe()} and {right.array.layout.describe()}"
        )
    return 0


@export(method=True, tensors=2)
def matmul(Tensor input not None, Tensor other not None):
    """`input @ other`: the product of vectors, matrices or broadcast batches of matrices."""
    return matrix_product(input, other)


@export(method=True, tensors=2)
def mm(Tensor input not None, Tensor mat2 not None):
    """The product of two matrices."""
    require_dims("mm", input, 2, mat2, 2)
    return product(input, 2, mat2, 2)


@export(method=True, tensors=2)
def mv(Tensor input not None, Tensor vec not None):
    """The product of a matrix and a vector."""
    require_dims("mv", input, 2, vec, 1)
    return product(input, 2, vec, 1)


@export(method=True, tensors=2)
def dot(Tensor input not None, Tensor tensor not None):
    """The sum of the products of two vectors' elements."""
    require_dims("dot", input, 1, tensor, 1)
    return product(input, 1, tensor, 1)


@export(method=True, tensors=2)
def bmm(Tensor input not None, Tensor mat2 not None):
    """The products of two equally long batches of matrices."""
    require_dims("bmm", input, 3, mat2, 3)
    if input.array.layout.shape[0] != mat2.array.layout.shape[0]:
        raise RuntimeError(
            f"bmm needs batches of one size, but got shapes {input.array.layout.describe()} and "
            f"{mat2.array.layout.describe()}"
        )
    return apply2(BMM, input, mat2, None)
