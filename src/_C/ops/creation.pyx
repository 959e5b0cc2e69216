"""Making tensors of a given shape, and filling them."""

cimport cython

from warnings import warn

import numpy as np

from pyautograd._C.dispatch.apply cimport apply2, created
from pyautograd._C.dispatch.op cimport CONSTANT, Op
from pyautograd._C.dispatch.operands cimport as_operand, common_code, number_tensor, read_sizes
from pyautograd._C.dispatch.writing cimport overwrite
from pyautograd._C.graph.tensor cimport REQUIRES_GRAD, WRAPPED, Tensor
from pyautograd._C.kernels.copy cimport copy_into, read_element
from pyautograd._C.memory.array cimport NUMBER, Array, new_array
from pyautograd._C.memory.dtypes cimport (
    BOOL, INT64, category, code_of, default_float, dtype_of, is_complex, is_inexact,
)
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, check_ndim, dense_layout

from pyautograd._C.dispatch.export import export
from pyautograd._C.memory.placement import check_placement


cdef Tensor as_leaf(Tensor tensor, object requires_grad):
    if requires_grad is False:
        return tensor
    if requires_grad is not True:
        raise TypeError(f"requires_grad must be a bool, but got {type(requires_grad).__name__}")
    if not is_inexact(tensor.array.layout.code):
        raise RuntimeError("Only Tensors of floating point and complex dtype can require gradients")
    tensor.flags |= REQUIRES_GRAD
    return tensor


cdef int check_options(device, layout, pin_memory, memory_format) except -1:
    if not (device is None and layout is None and pin_memory is False and memory_format is None):
        check_placement(device, layout, pin_memory, memory_format)
    return 0


cdef Tensor fill_value(object value, int code):
    """A number or a 0-d tensor that fits a tensor of this dtype."""
    cdef Tensor fill = as_operand(value, "a fill")
    cdef Layout layout = fill.array.layout
    if layout.ndim:
        raise RuntimeError(f"a fill value must be a number, but got shape {layout.describe()}")
    if fill.array.flags & NUMBER and code != BOOL:
        number = read_element(fill.array.data, layout.code)
        if is_complex(layout.code) and not is_complex(code) and number.imag or (
            category(code) == 1
            and not INTEGER_RANGES[code][0] <= number.real <= INTEGER_RANGES[code][1]
        ):
            raise RuntimeError(
                f"value {number} cannot be converted to {dtype_of(code)} without overflow"
            )
    return fill


cdef dict INTEGER_RANGES = {
    code: (min(np.iinfo(dtype_of(code).numpy).min, -255), np.iinfo(dtype_of(code).numpy).max)
    for code in range(BOOL + 1, INT64 + 1)
}


@cython.final
cdef class FullLike(Op):
    """Params: the operand's own number of dimensions, a Layout, and a number or None."""

    cdef Array run(self, Array first, Array second, object params):
        cdef Layout layout = <Layout?>params[1]
        cdef int lead = max(first.layout.ndim - <int>params[0], 0), dim
        cdef Py_ssize_t shape[MAX_DIMS]
        check_ndim(lead + layout.ndim)
        for dim in range(lead + layout.ndim):
            shape[dim] = first.layout.shape[dim] if dim < lead else layout.shape[dim - lead]
        cdef Array result = new_array(dense_layout(layout.code, lead + layout.ndim, shape))
        if params[2] is not None:
            copy_into(result, number_tensor(params[2]).array)
        return result


cdef Op FULL_LIKE = FullLike().define("full_like", "", CONSTANT)


cdef Tensor filled_like(Tensor model, object sizes, object value, int code):
    """A new tensor, batched wherever `model` is. A `value` of None leaves it uninitialised."""
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef int ndim = read_sizes(sizes, shape)
    cdef Layout layout = dense_layout(code, ndim, shape)
    cdef Tensor fill = None if value is None else fill_value(value, code), result
    cdef bint constant = fill is None or fill.array.flags & NUMBER
    cdef Array array
    if model is not None and model.flags & WRAPPED:
        number = None
        if constant and fill is not None:
            number = read_element(fill.array.data, fill.array.layout.code)
        result = apply2(FULL_LIKE, model, None, (model.array.layout.ndim, layout, number))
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
    cdef int code = code_of(dtype, model.array.layout.code)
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


@export(function=False, method=True)
def fill_(Tensor input not None, value):
    """Set every element to `value`."""
    overwrite(input, fill_value(value, input.array.layout.code), False)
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
    if is_complex(source.array.layout.code) and not is_complex(input.array.layout.code):
        warn("Casting complex values to real discards the imaginary part", UserWarning)
    overwrite(input, source, False)
    return input
