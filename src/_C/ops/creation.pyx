"""Making tensors: of a given shape, from data, from a rule, or as a copy in another dtype."""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport ceil, isfinite
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from collections.abc import Sequence
from warnings import warn

import numpy as np

from pyautograd._C.dispatch.apply cimport apply2, created
from pyautograd._C.dispatch.eager cimport is_eager
from pyautograd._C.dispatch.inplace cimport overwrite
from pyautograd._C.dispatch.levels cimport is_differentiated
from pyautograd._C.dispatch.op cimport CONSTANT, Op
from pyautograd._C.dispatch.operands cimport (
    as_operand, as_size, common_code, number_tensor, read_sizes,
)
from pyautograd._C.dispatch.sum_cast cimport cast, clone as clone_tensor, detach
from pyautograd._C.graph.state cimport DRY_RUN, ON_META, current
from pyautograd._C.graph.tensor cimport (
    REQUIRES_GRAD, WRAPPED, Tensor, new_tensor as tensor_of, tensor_in,
)
from pyautograd._C.kernels.copy cimport (
    cast_array, cast_element, copy_as, copy_into, read_element, zero_array,
)
from pyautograd._C.kernels.creation cimport evenly_spaced, real_steps, whole_steps
from pyautograd._C.memory.array cimport NUMBER, Array, meta_array, new_array
from pyautograd._C.memory.dtypes cimport (
    BOOL, COMPLEX128, FLOAT16, FLOAT64, INT64, category, code_of, code_of_numpy, complex_code,
    default_float, dtype_of, is_complex, is_inexact, is_wide_unsigned, promote,
)
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, check_ndim, dense_layout, dense_like, refuse_meta,
)
from pyautograd._C.memory.ndarrays cimport is_ndarray, share_ndarray

from pyautograd._C import callbacks
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.sum_cast import to_meta
from pyautograd._C.memory import dtypes, placement
from pyautograd._C.memory.foreign import check_convertible, exceeds_int64
from pyautograd._C.memory.placement import check_placement

cdef object CPU = placement.CPU


cdef Tensor as_leaf(Tensor tensor, object requires_grad):
    if requires_grad is False:
        return tensor
    if requires_grad is not True:
        raise TypeError(f"requires_grad must be a bool, but got {type(requires_grad).__name__}")
    if not is_inexact(tensor.array.layout.dtype_code):
        raise RuntimeError("Only Tensors of floating point and complex dtype can require gradients")
    tensor.flags |= REQUIRES_GRAD
    return tensor


cdef int check_options(device, layout, pin_memory, memory_format) except -1:
    if not (
        (device is None or device is CPU or type(device) is str and device == "cpu")
        and layout is None and pin_memory is False and memory_format is None
    ):
        check_placement(device, layout, pin_memory, memory_format)
    return 0


cdef inline bint on_meta() except -1:
    """Whether to make a meta tensor. `export` has taken the `device` argument into account."""
    return current().modes & ON_META != 0


cdef Tensor valueless(int code, int ndim, const Py_ssize_t* shape):
    return created(meta_array(dense_layout(code, ndim, shape)), None)


cdef Tensor moved(Tensor tensor, bint meta):
    """`tensor` on the meta device, or on the CPU."""
    if meta:
        return to_meta(tensor)
    if tensor.array.layout.is_meta and not current().modes & DRY_RUN:
        refuse_meta()
    return tensor


cdef Tensor fill_value(object value, int code):
    """A number or a 0-d tensor that fits a tensor of this dtype."""
    cdef Tensor fill = as_operand(value, "a fill")
    cdef Layout layout = fill.array.layout
    if layout.ndim:
        raise RuntimeError(f"a fill value must be a number, but got shape {layout.describe()}")
    if fill.array.flags & NUMBER and code != BOOL:
        number = read_element(fill.array.data, layout.dtype_code)
        if is_complex(layout.dtype_code) and not is_complex(code) and number.imag or (
            category(code) == 1
            and not INTEGER_RANGES[code][0] <= number.real <= INTEGER_RANGES[code][1]
        ):
            raise RuntimeError(
                f"value {number} cannot be converted to {dtype_of(code)} without overflow"
            )
    return fill


cdef dict INTEGER_RANGES = {
    code: (min(np.iinfo(dtype_of(code).numpy).min, -255), np.iinfo(dtype_of(code).numpy).max)
    for code in range(BOOL + 1, FLOAT16)
}


@cython.final
cdef class FullLike(Op):
    """Params: the operand's own number of dimensions, a Layout, and a number or None."""

    cdef Array kernel(self, Array first, Array second, object params):
        cdef Layout layout = <Layout?>params[1]
        cdef int lead = max(first.layout.ndim - <int>params[0], 0), dim
        cdef Py_ssize_t shape[MAX_DIMS]
        check_ndim(lead + layout.ndim)
        for dim in range(lead + layout.ndim):
            shape[dim] = first.layout.shape[dim] if dim < lead else layout.shape[dim - lead]
        cdef Array result = new_array(dense_layout(layout.dtype_code, lead + layout.ndim, shape))
        if params[2] is not None:
            copy_into(result, number_tensor(params[2]).array)
        return result


cdef Op FULL_LIKE = FullLike().define("full_like", "", CONSTANT)


cdef enum:
    FEW = 64  # elements, which are quicker to write one by one than to set up a loop for


cdef Tensor filled_with_number(Layout layout, object value):
    """A few elements of a number that surely fits, or None. See Note [Eager shortcuts]."""
    cdef double number = 0
    cdef Py_ssize_t i
    if layout.size > FEW:
        return None
    if type(value) is float and is_inexact(layout.dtype_code):
        number = value
    elif type(value) is int and 0 <= value < 128:
        number = <int>value
    elif value is not None:
        return None
    cdef Array array = new_array(layout)
    if value is not None and layout.size:
        cast_element(<char*>&number, FLOAT64, array.data, layout.dtype_code)
        for i in range(1, layout.size):
            if layout.itemsize == 8:  # a constant size needs no call
                memcpy(array.data + i * 8, array.data, 8)
            elif layout.itemsize == 4:
                memcpy(array.data + i * 4, array.data, 4)
            else:
                memcpy(array.data + i * layout.itemsize, array.data, layout.itemsize)
    return tensor_of(array)


cdef Tensor filled_like(Tensor model, object sizes, object value, int code):
    """A new tensor, batched wherever `model` is. A `value` of None leaves it uninitialised."""
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef int ndim = read_sizes(sizes, shape)
    cdef Layout layout = dense_layout(code, ndim, shape)
    cdef Tensor result
    if not current().modes if model is None else is_eager(model):
        result = filled_with_number(layout, value)
        if result is not None:
            return result
    cdef Tensor fill = None if value is None else fill_value(value, code)
    cdef bint constant = fill is None or fill.array.flags & NUMBER
    cdef Array array
    if model is not None and model.flags & WRAPPED:
        number = None
        if constant and fill is not None:
            number = read_element(fill.array.data, fill.array.layout.dtype_code)
        result = apply2(FULL_LIKE, model, None, (model.array.layout.ndim, layout, number))
        result = moved(result, on_meta())
    elif on_meta():
        result = valueless(code, ndim, shape)
    else:
        array = new_array(layout)
        if constant and fill is not None:
            copy_into(array, fill.array)
        result = created(array, None)
    if not constant:
        overwrite(result, fill, False)
    return result


cdef Tensor filled(object sizes, object value, int code):
    return filled_like(None, sizes, value, code)


cdef object one_size(tuple sizes, object size):
    if (size is None) == (len(sizes) == 0):
        raise TypeError("expected a size, once")
    return sizes or size


@export()
def empty(
    *sizes, size=None, dtype=None, layout=None, device=None, requires_grad=False, pin_memory=False,
    memory_format=None,
):
    """A tensor of uninitialised values."""
    check_options(device, layout, pin_memory, memory_format)
    cdef int code = code_of(dtype, default_float())
    return as_leaf(filled(one_size(sizes, size), None, code), requires_grad)


@export()
def zeros(
    *sizes, size=None, dtype=None, layout=None, device=None, requires_grad=False, pin_memory=False
):
    """A tensor of zeros."""
    check_options(device, layout, pin_memory, None)
    return as_leaf(filled(one_size(sizes, size), 0, code_of(dtype, default_float())), requires_grad)


@export()
def ones(
    *sizes, size=None, dtype=None, layout=None, device=None, requires_grad=False, pin_memory=False
):
    """A tensor of ones."""
    check_options(device, layout, pin_memory, None)
    return as_leaf(filled(one_size(sizes, size), 1, code_of(dtype, default_float())), requires_grad)


@export()
def full(
    size, fill_value, *, dtype=None, layout=None, device=None, requires_grad=False, pin_memory=False
):
    """A tensor with one value throughout."""
    check_options(device, layout, pin_memory, None)
    cdef int code = code_of(dtype, common_code((as_operand(fill_value, "full"),)))
    return as_leaf(filled(size, fill_value, code), requires_grad)


cdef Tensor like(Tensor model, sizes, value, dtype, requires_grad):
    cdef int code = code_of(dtype, model.array.layout.dtype_code)
    cdef Tensor result
    if sizes is None and is_eager(model):
        result = filled_with_number(dense_like(model.array.layout, code), value)
        if result is not None:
            return as_leaf(result, requires_grad)
    if sizes is None:
        sizes = model.array.layout.sizes()
    return as_leaf(filled_like(model, sizes, value, code), requires_grad)


@export(tensors=1)
def empty_like(
    Tensor input not None, *, dtype=None, layout=None, device=None, requires_grad=False,
    pin_memory=False, memory_format=None,
):
    """Uninitialised values in the shape and dtype of `input`."""
    check_options(device, layout, pin_memory, memory_format)
    return like(input, None, None, dtype, requires_grad)


@export(tensors=1)
def zeros_like(
    Tensor input not None, *, dtype=None, layout=None, device=None, requires_grad=False,
    pin_memory=False, memory_format=None,
):
    """Zeros in the shape and dtype of `input`."""
    check_options(device, layout, pin_memory, memory_format)
    return like(input, None, 0, dtype, requires_grad)


@export(tensors=1)
def ones_like(
    Tensor input not None, *, dtype=None, layout=None, device=None, requires_grad=False,
    pin_memory=False, memory_format=None,
):
    """Ones in the shape and dtype of `input`."""
    check_options(device, layout, pin_memory, memory_format)
    return like(input, None, 1, dtype, requires_grad)


@export(tensors=1)
def full_like(
    Tensor input not None, fill_value not None, *, dtype=None, layout=None, device=None,
    requires_grad=False, pin_memory=False, memory_format=None,
):
    """One value in the shape and dtype of `input`."""
    check_options(device, layout, pin_memory, memory_format)
    return like(input, None, fill_value, dtype, requires_grad)


@export(function=False, method=True)
def new_empty(
    Tensor input not None, *sizes, size=None, dtype=None, layout=None, device=None,
    requires_grad=False, pin_memory=False,
):
    """Uninitialised values of this tensor's dtype."""
    check_options(device, layout, pin_memory, None)
    return like(input, one_size(sizes, size), None, dtype, requires_grad)


@export(function=False, method=True)
def new_zeros(
    Tensor input not None, *sizes, size=None, dtype=None, layout=None, device=None,
    requires_grad=False, pin_memory=False,
):
    """Zeros of this tensor's dtype."""
    check_options(device, layout, pin_memory, None)
    return like(input, one_size(sizes, size), 0, dtype, requires_grad)


@export(function=False, method=True)
def new_ones(
    Tensor input not None, *sizes, size=None, dtype=None, layout=None, device=None,
    requires_grad=False, pin_memory=False,
):
    """Ones of this tensor's dtype."""
    check_options(device, layout, pin_memory, None)
    return like(input, one_size(sizes, size), 1, dtype, requires_grad)


@export(function=False, method=True)
def new_full(
    Tensor input not None, size not None, fill_value not None, *, dtype=None, layout=None,
    device=None, requires_grad=False, pin_memory=False,
):
    """One value, of this tensor's dtype."""
    check_options(device, layout, pin_memory, None)
    return like(input, size, fill_value, dtype, requires_grad)


@export()
def eye(n, m=None, *, dtype=None, layout=None, device=None, requires_grad=False, pin_memory=False):
    """An `n` by `m` matrix with ones on the diagonal and zeros elsewhere."""
    check_options(device, layout, pin_memory, None)
    cdef int code = code_of(dtype, default_float())
    cdef Py_ssize_t shape[2]
    shape[0], shape[1] = as_size(n), as_size(n if m is None else m)
    if on_meta():
        return as_leaf(valueless(code, 2, shape), requires_grad)
    cdef Array matrix = zero_array(dense_layout(code, 2, shape))
    cdef Py_ssize_t step = matrix.layout.strides[0] + matrix.layout.strides[1], i
    cdef char one = 1
    for i in range(min(shape[0], shape[1])):
        cast_element(&one, BOOL, matrix.data + i * step, code)
    return as_leaf(created(matrix, None), requires_grad)


@export(function=False, method=True)
def fill_(Tensor input not None, value):
    """Set every element to `value`."""
    overwrite(input, fill_value(value, input.array.layout.dtype_code), False)
    return input


@export(method=True)
def zero_(Tensor input not None):
    """Set every element to zero."""
    overwrite(input, number_tensor(0), False)
    return input


@export(function=False, method=True)
def copy_(Tensor input not None, other=None, non_blocking=False, *, src=None):
    """Set the elements to those of `other`, also called `src`, broadcast and cast."""
    if other is not None and src is not None:
        raise TypeError("copy_() got both other and its alias src")
    cdef Tensor source = as_operand(src if other is None else other, "copy_")
    if is_complex(source.array.layout.dtype_code) and not is_complex(input.array.layout.dtype_code):
        warn("Casting complex values to real discards the imaginary part", UserWarning)
    overwrite(input, source, False)
    return input


include "from_data.pxi"
include "ranges.pxi"
include "conversions.pxi"
