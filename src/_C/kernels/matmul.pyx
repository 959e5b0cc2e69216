"""Batched products of matrices and vectors."""

import numpy as np

from pyautograd._C.kernels.copy cimport cast_array, copy_as, zero_array
from pyautograd._C.kernels.elementwise cimport ufunc_loop
from pyautograd._C.kernels.iterate cimport (
    HOLD_GIL, LARGE, ONE_THREAD, Loop, LoopFunction, Walk, add_strided, run_walk, start_walk,
)
from pyautograd._C.memory.array cimport Array, new_array
from pyautograd._C.memory.dtypes cimport BOOL, DTYPE_COUNT, FLOAT16, FLOAT32, FLOAT64, dtype_of
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, broadcast_layout, check_ndim, dense_layout, strided_layout,
)

from pyautograd._C.kernels.iterate import get_num_threads


cdef extern from "pyautograd/_C/kernels/products.h" nogil:
    void small_matmul_f32(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept
    void small_matmul_f64(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept

cdef extern from "pyautograd/_C/kernels/thin_products.h" nogil:
    LoopFunction thin_matmul(bint is_double)

cdef extern from "Python.h" nogil:
    void* PyEval_SaveThread()
    void PyEval_RestoreThread(void* thread)

cdef enum:
    # Multiplications, by how many of the rows and the columns are enough to fill a tile.
    SMALL_THIN = 128
    SMALL_HALF_TILED = 512
    SMALL_TILED = 2048
    THIN = 32  # rows or columns
    SHARED_PRODUCT = 1 << 21  # multiplications, from which BLAS gains by its threads


cdef struct Product:
    Loop loop
    Py_ssize_t counts[4]  # batch, rows, inner, columns
    Py_ssize_t steps[9]


cdef Loop NUMPY_LOOPS[DTYPE_COUNT]
cdef int each_code, ignored
for each_code in range(DTYPE_COUNT):
    NUMPY_LOOPS[each_code] = ufunc_loop(np.matmul, each_code, &ignored)


cdef Loop matmul_loop(int code, Py_ssize_t rows, Py_ssize_t inner, Py_ssize_t columns) noexcept:
    """The loop for one product into a dense result, with the arguments of NumPy's matmul loop."""
    cdef int tiled = (rows >= 4) + (columns >= 4)
    cdef int small = SMALL_TILED if tiled == 2 else SMALL_HALF_TILED if tiled else SMALL_THIN
    if inner == 1 or <double>rows * inner * columns <= small:
        if code == FLOAT32:
            return Loop(small_matmul_f32, NULL)
        if code == FLOAT64:
            return Loop(small_matmul_f64, NULL)
    cdef LoopFunction thin = thin_matmul(code == FLOAT64)
    if (
        thin != NULL and (code == FLOAT32 or code == FLOAT64) and tiled == 2
        and (rows <= THIN) + (inner <= THIN) + (columns <= THIN) >= 2
        and (<double>rows * inner * columns < SHARED_PRODUCT or get_num_threads() == 1)
    ):
        return Loop(thin, NULL)
    return NUMPY_LOOPS[code]


cdef void multiply_run(
    char** data, const Py_ssize_t* count, const Py_ssize_t* steps, void* pointer
) noexcept nogil:
    cdef Product* product = <Product*>pointer
    cdef int operand
    product.counts[0] = count[0]
    for operand in range(3):
        product.steps[operand] = steps[operand]
    if product.counts[0] * product.counts[1] * product.counts[2] * product.counts[3] < LARGE:
        product.loop.function(data, product.counts, product.steps, product.loop.data)
        return
    # The walk holds the GIL, since it cannot see how much work one of its elements is.
    cdef void* thread = PyEval_SaveThread()
    product.loop.function(data, product.counts, product.steps, product.loop.data)
    PyEval_RestoreThread(thread)


cdef Array fit_for_blas(Array array, int dims):
    """`array`, or a copy if its last `dims` dimensions are not rows or columns in order."""
    cdef Layout layout = array.layout
    cdef int last = layout.ndim - 1
    if layout.contiguous or (dims == 1 and layout.strides[last] > 0):
        return array
    if dims == 2 and (
        layout.strides[last] == layout.itemsize
        and layout.strides[last - 1] >= layout.shape[last] * layout.itemsize
        or layout.strides[last - 1] == layout.itemsize
        and layout.strides[last] >= layout.shape[last - 1] * layout.itemsize
    ):
        return array
    return copy_as(array, layout.dtype_code)


cdef inline Layout batch_of(Layout layout, int dims):
    return strided_layout(layout.dtype_code, layout.ndim - dims, layout.shape, layout.strides)


cdef int check_operands(Layout left, Layout right, int right_dims) except -1:
    if left.dtype_code != right.dtype_code:
        raise RuntimeError(
            "a matrix product needs operands of the same dtype, but got "
            f"{dtype_of(left.dtype_code)} "
            f"and {dtype_of(right.dtype_code)}; convert one with .to()"
        )
    if left.dtype_code == BOOL:
        raise NotImplementedError("a matrix product is not defined for bool tensors")
    if left.shape[left.ndim - 1] != right.shape[right.ndim - right_dims]:
        raise RuntimeError(
            f"shapes {left.describe()} and {right.describe()} cannot be multiplied: their inner "
            f"sizes are {left.shape[left.ndim - 1]} and {right.shape[right.ndim - right_dims]}"
        )
    return 0


cdef Array matmul_arrays(Array left, int left_dims, Array right, int right_dims):
    """The last one or two dimensions of each are a vector or a matrix; the others broadcast."""
    check_operands(left.layout, right.layout, right_dims)
    cdef int code = left.layout.dtype_code
    if code == FLOAT16:
        left, right = cast_array(left, FLOAT32), cast_array(right, FLOAT32)
        return cast_array(matmul_arrays(left, left_dims, right, right_dims), FLOAT16)

    cdef Py_ssize_t rows = left.layout.shape[left.layout.ndim - 2] if left_dims == 2 else 1
    cdef Py_ssize_t inner = left.layout.shape[left.layout.ndim - 1]
    cdef Py_ssize_t columns = right.layout.shape[right.layout.ndim - 1] if right_dims == 2 else 1
    cdef Py_ssize_t shape[MAX_DIMS + 2]
    cdef Layout batch = None
    cdef int ndim = 0, dim
    if left.layout.ndim > left_dims or right.layout.ndim > right_dims:
        batch = broadcast_layout(
            code, batch_of(left.layout, left_dims), batch_of(right.layout, right_dims)
        )
        ndim = batch.ndim
        for dim in range(ndim):
            shape[dim] = batch.shape[dim]
    shape[ndim] = rows
    ndim += left_dims - 1
    shape[ndim] = columns
    ndim += right_dims - 1
    check_ndim(ndim)
    cdef Layout layout = dense_layout(code, ndim, shape)
    if inner == 0 or layout.size == 0:
        return zero_array(layout)

    # Stacked rows that meet one right operand are a single, taller product.
    if batch is not None and right.layout.ndim == right_dims and left.layout.contiguous:
        rows, batch = rows * batch.size, None
    cdef Product product
    product.loop = matmul_loop(code, rows, inner, columns)
    if product.loop.function == NUMPY_LOOPS[code].function:
        left, right = fit_for_blas(left, left_dims), fit_for_blas(right, right_dims)
    cdef Array out = new_array(layout)
    cdef Py_ssize_t size = layout.itemsize
    cdef Py_ssize_t* left_steps = left.layout.strides + left.layout.ndim - left_dims
    cdef Py_ssize_t* right_steps = right.layout.strides + right.layout.ndim - right_dims
    product.counts[1], product.counts[2], product.counts[3] = rows, inner, columns
    product.steps[4] = size if left.layout.contiguous else left_steps[left_dims - 1]
    product.steps[3] = (
        left_steps[0] if left_dims == 2 and not left.layout.contiguous else inner * product.steps[4]
    )
    product.steps[5], product.steps[6] = right_steps[0], right_steps[1] if right_dims == 2 else size
    product.steps[7], product.steps[8] = columns * size, size

    cdef Walk walk
    cdef Py_ssize_t one = 1
    if batch is None:
        walk.data[0], walk.data[1], walk.data[2] = left.data, right.data, out.data
        shape[0] = shape[1] = shape[2] = 0
        multiply_run(walk.data, &one, shape, &product)
        return out
    start_walk(&walk, batch)
    add_strided(&walk, left.data, batch_of(left.layout, left_dims))
    add_strided(&walk, right.data, batch_of(right.layout, right_dims))
    add_strided(&walk, out.data, batch_of(layout, left_dims + right_dims - 2))
    run_walk(&walk, Loop(multiply_run, &product), ONE_THREAD | HOLD_GIL)
    return out
