"""Python values as operands, dimensions and sizes, and the dtype that operands promote to."""

from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyIndex_Check, PyNumber_AsSsize_t
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from pyautograd._C.graph.state cimport OBSERVED, current
from pyautograd._C.graph.tensor cimport Handle, Tensor, is_handle, new_tensor
from pyautograd._C.kernels.copy cimport number_array
from pyautograd._C.memory.array cimport BORROWED, NUMBER, Array
from pyautograd._C.memory.dtypes cimport (
    COMPLEX128, FLOAT64, INT64, complex_code, default_float, dtype_of, is_wide_unsigned, promote,
    promote_weak,
)
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, check_ndim
from pyautograd._C.memory.ndarrays cimport is_ndarray, share_ndarray, shareable

from pyautograd._C.graph.observer import tell_access
from pyautograd._C.memory.foreign import check_operand

cdef list recent_numbers = [None] * 256
cdef object numpy_scalars = (np.number, np.bool_)
cdef object ndarray = np.ndarray


cdef Tensor number_tensor(object number):
    """A Python number as an operand. It may be shared, so it must never reach the user."""
    cdef uint64_t bits = 0
    cdef double value
    cdef int overflow = 0, code = INT64
    if type(number) is float:
        value, code = PyFloat_AS_DOUBLE(number), FLOAT64
        memcpy(&bits, &value, 8)
    elif type(number) is int:
        bits = <uint64_t>PyLong_AsLongLongAndOverflow(number, &overflow)
    else:
        overflow = 1
    if overflow:
        return new_tensor(number_array(number))
    cdef Py_ssize_t slot = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL >> 56
    cdef Tensor tensor = <Tensor>recent_numbers[slot]
    if (
        tensor is None or tensor.array.layout.dtype_code != code
        or (<int64_t*>tensor.array.data)[0] != <int64_t>bits
    ):
        tensor = new_tensor(number_array(number))
        recent_numbers[slot] = tensor
    return tensor


cdef Tensor operand_or_none(object value):
    """A tensor, number or ndarray as a tensor; None for anything else."""
    if isinstance(value, Tensor):
        return <Tensor>value
    if type(value) is float or type(value) is int:
        return number_tensor(value)
    if is_handle(value):
        return (<Handle>value).tensor
    if current().modes & OBSERVED and isinstance(value, numpy_scalars):
        tell_access(value, "NumPy scalar")
    if isinstance(value, (float, int, complex)):
        return number_tensor(value)
    if is_ndarray(value):
        if type(value) is not ndarray:
            check_operand(value, takes_matrix=True)
        array = share_ndarray(shareable(value), BORROWED)
        # which would wrap, or widen an integer to a float
        if is_wide_unsigned(array.layout.dtype_code):
            raise TypeError(
                f"an ndarray of {value.dtype} cannot be a tensor's operand: convert it with astype"
            )
        return new_tensor(array)
    if isinstance(value, numpy_scalars):
        number = value.item()
        if value.dtype.kind == "m" or not isinstance(number, (float, int, complex)):
            raise TypeError(
                f"tensors cannot hold a NumPy {type(value).__name__}: convert it to a Python "
                "number first"
            )
        return number_tensor(number)
    return None


cdef Tensor as_operand(object value, str user):
    cdef Tensor tensor = operand_or_none(value)
    if tensor is None:
        raise TypeError(f"{user} expected a tensor or a number, but got {type(value).__name__}")
    return tensor


cdef Tensor as_tensor_operand(object value, str user):
    if isinstance(value, Tensor):
        return <Tensor>value
    if not (is_ndarray(value) or is_handle(value)):
        raise TypeError(f"{user} expected a tensor, but got {type(value).__name__}")
    return operand_or_none(value)


cdef inline int rank_of(Array array) noexcept:
    """A dtype counts in promotion only against those of lower rank and lower category."""
    return 0 if array.flags & NUMBER else 1 if array.layout.ndim == 0 else 2


cdef inline int code_in_promotion(Array array) noexcept:
    if array.flags & NUMBER:
        if array.layout.dtype_code == FLOAT64:
            return default_float()
        if array.layout.dtype_code == COMPLEX128:
            return complex_code(default_float())
    return array.layout.dtype_code


cdef int pair_code(Array first, Array second) noexcept:
    cdef int left = code_in_promotion(first), right = code_in_promotion(second)
    if rank_of(first) == rank_of(second):
        return promote(left, right)
    if rank_of(first) > rank_of(second):
        return promote_weak(left, right)
    return promote_weak(right, left)


cdef int common_code(tuple operands) except -1:
    cdef int codes[3]
    cdef int rank, code
    cdef Tensor operand
    codes[0] = codes[1] = codes[2] = -1
    for operand in operands:
        rank, code = rank_of(operand.array), code_in_promotion(operand.array)
        codes[rank] = code if codes[rank] < 0 else promote(codes[rank], code)
    return promote_weak(codes[2], promote_weak(codes[1], codes[0]))


cdef Py_ssize_t as_size(object value) except? -1:
    if type(value) is not int and (type(value) is bool or not PyIndex_Check(value)):
        raise TypeError(f"expected an integer, but got {type(value).__name__}")
    return PyNumber_AsSsize_t(value, RuntimeError)


cdef int wrap_dim(object dim, int ndim) except -1:
    """`dim` counted from the left. A tensor of no dimensions answers to 0 and -1."""
    cdef Py_ssize_t index = as_size(dim)
    ndim = max(ndim, 1)
    if not -ndim <= index < ndim:
        raise IndexError(
            f"Dimension out of range (expected to be in range of [{-ndim}, {ndim - 1}], "
            f"but got {index})"
        )
    return index + ndim if index < 0 else index


cdef int read_sizes(object values, Py_ssize_t* into) except -1:
    """Read up to MAX_DIMS integers, given bare or in a sequence, and return their count."""
    if type(values) is tuple and len(<tuple>values) == 1:
        values = (<tuple>values)[0]
    if not isinstance(values, tuple):
        values = tuple(values) if isinstance(values, list) or is_ndarray(values) else (values,)
    cdef Py_ssize_t count = len(<tuple>values), i
    check_ndim(count)
    for i in range(count):
        into[i] = as_size((<tuple>values)[i])
    return count


def result_type(tensor, other):
    """The dtype that arithmetic on these two tensors or numbers gives."""
    return dtype_of(pair_code(
        as_operand(tensor, "result_type").array, as_operand(other, "result_type").array
    ))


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


cdef int from_right(Layout layout, object dim) except 0:
    return wrap_dim(dim, layout.ndim) - max(layout.ndim, 1)
