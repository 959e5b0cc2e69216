"""Sums and means."""

from libc.stdint cimport uint32_t

from pyautograd._C.dispatch.conform cimport cast, reduce_to, sum_over
from pyautograd._C.dispatch.operands cimport read_sizes, wrap_dim
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.reduce cimport reduced_count
from pyautograd._C.memory.dtypes cimport BOOL, FLOAT64, INT64, code_of, dtype_of, is_inexact
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, dense_layout, same_shape

from pyautograd._C.dispatch.export import export


cdef uint32_t dims_mask(object dims, int ndim) except? 0xFFFFFFFE:
    cdef Py_ssize_t given[MAX_DIMS]
    cdef uint32_t mask = 0, bit
    cdef int i
    for i in range(read_sizes(dims, given)):
        bit = 1U << (max(ndim, 1) - 1 - wrap_dim(given[i], ndim))
        if mask & bit:
            raise RuntimeError(f"dim {given[i]} appears multiple times in the list of dims")
        mask |= bit
    return mask if ndim else 0


cdef uint32_t reduced_mask(object dims, int ndim) except? 0xFFFFFFFE:
    cdef uint32_t mask = 0 if dims is None else dims_mask(dims, ndim)
    return mask or <uint32_t>((1ULL << ndim) - 1)


cdef inline bint sums_uncast(Tensor input, int code) noexcept:
    """Whether the exact int64 sum can be cast to `code` in place of each narrow integer."""
    return input.array.layout.code < INT64 and code != BOOL


@export(method=True)
def sum(Tensor input not None, dim=None, bint keepdim=False, *, dtype=None):
    """The sum over the given dimensions, by default all. Integers and bools give int64."""
    cdef uint32_t mask = reduced_mask(dim, input.array.layout.ndim)
    if dtype is None:
        return sum_over(input, mask, 0 if keepdim else mask, False)
    cdef int code = code_of(dtype, -1)
    input = input if sums_uncast(input, code) else cast(input, code)
    return cast(sum_over(input, mask, 0 if keepdim else mask, False), code)


@export(method=True)
def mean(Tensor input not None, dim=None, bint keepdim=False, *, dtype=None):
    """The mean over the given dimensions, by default all."""
    cdef uint32_t mask = reduced_mask(dim, input.array.layout.ndim)
    cdef int code = code_of(dtype, input.array.layout.code)
    if not is_inexact(code):
        raise RuntimeError(
            f"mean needs a floating point or complex dtype, but got {dtype_of(code)}"
        )
    if sums_uncast(input, code):
        total = cast(sum_over(input, mask, 0 if keepdim else mask, False), FLOAT64)
        return cast(total / reduced_count(input.array.layout, mask), code)
    return sum_over(cast(input, code), mask, 0 if keepdim else mask, True)


@export(function=False, method=True)
def sum_to_size(Tensor input not None, *sizes, size=None):
    """Sum down to a shape that broadcasts to this tensor's."""
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef int ndim = read_sizes(sizes if size is None else size, shape)
    cdef Layout given = input.array.layout
    cdef Layout wanted = dense_layout(given.code if is_inexact(given.code) else INT64, ndim, shape)
    return input if same_shape(given, wanted) else reduce_to(input, wanted)
