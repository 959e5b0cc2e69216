"""Making tensors, and filling them."""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport int64_t

from collections.abc import Sequence
from warnings import warn

import numpy as np

from pyautograd._C.dispatch.apply cimport apply2, created
from pyautograd._C.dispatch.conform cimport cast, clone, detach
from pyautograd._C.dispatch.levels cimport is_differentiated
from pyautograd._C.dispatch.op cimport CONSTANT, Op
from pyautograd._C.dispatch.operands cimport as_operand, common_code, number_tensor, read_sizes
from pyautograd._C.dispatch.writing cimport overwrite
from pyautograd._C.graph.tensor cimport REQUIRES_GRAD, WRAPPED, Tensor
from pyautograd._C.kernels.copy cimport cast_array, copy_as, copy_into, read_element
from pyautograd._C.memory.array cimport NUMBER, Array, new_array
from pyautograd._C.memory.dtypes cimport (
    BOOL, FLOAT64, INT64, category, code_of, code_of_numpy, default_float, dtype_of,
    is_complex, is_inexact, promote,
)
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, check_ndim, dense_layout
from pyautograd._C.memory.ndarrays cimport is_ndarray, share_ndarray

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


cdef object plain_data(object data, int depth, int* code):
    """Nested data with ndarrays for its tensors. Promotes `code` with every dtype in it."""
    cdef int own
    if type(data) is float:
        own = default_float()
    elif isinstance(data, Tensor):
        if is_differentiated(<Tensor>data):
            warn(
                "Converting a tensor that requires grad to a scalar drops its gradient; use "
                "stack() to join tensors, or detach() first", UserWarning,
            )
        own, data = (<Tensor>data).array.layout.code, data.numpy(force=True)
    elif is_ndarray(data) or isinstance(data, np.generic):
        own = code_of_numpy(data.dtype.newbyteorder("="))
        if own < 0:
            if data.dtype.kind != "u":
                raise TypeError(f"tensors cannot hold NumPy dtype {data.dtype}")
            own = INT64
    elif isinstance(data, (int, float, complex)):
        own = common_code((number_tensor(data),))
    elif isinstance(data, (list, tuple, Sequence)) and not isinstance(data, (str, bytes)):
        if depth == MAX_DIMS:
            raise ValueError(f"too many dimensions: a tensor has at most {<int>MAX_DIMS}")
        return [plain_data(item, depth + 1, code) for item in data]
    elif hasattr(data, "__array__"):
        return plain_data(np.asarray(data), depth, code)
    else:
        raise (TypeError if isinstance(data, (str, bytes)) else RuntimeError)(
            f"Could not infer dtype of {type(data).__name__}: a tensor is made of numbers"
        )
    code[0] = promote(code[0], own) if code[0] >= 0 else own
    return data


cdef bint read_numbers(object data, Layout layout, int dim, char* into) except -1:
    """Write nested lists of numbers as float64 or int64, unless they do not fit the layout."""
    cdef int overflow = 0
    cdef int64_t whole
    cdef Py_ssize_t i
    if dim < layout.ndim:
        if type(data) is not list and type(data) is not tuple or len(data) != layout.shape[dim]:
            return False
        for i in range(layout.shape[dim]):
            if not read_numbers(data[i], layout, dim + 1, into + i * layout.strides[dim]):
                return False
        return True
    if type(data) is float and layout.code == FLOAT64:
        (<double*>into)[0] = data
        return True
    if type(data) is not int:
        return False
    whole = PyLong_AsLongLongAndOverflow(data, &overflow)
    if layout.code == FLOAT64:
        (<double*>into)[0] = whole
    else:
        (<int64_t*>into)[0] = whole
    return not overflow


cdef Array numbers_as_array(object data):
    """Python ints and floats, perhaps in nested lists, as int64 or float64; otherwise None."""
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef int ndim = 0
    first = data
    while (type(first) is list or type(first) is tuple) and len(first) and ndim < MAX_DIMS:
        shape[ndim], first = len(first), first[0]
        ndim += 1
    if type(first) is not int and type(first) is not float:
        return None
    cdef int code = INT64 if type(first) is int else FLOAT64
    cdef Array array = new_array(dense_layout(code, ndim, shape))
    return array if read_numbers(data, array.layout, 0, array.data) else None


cdef Tensor from_data(object data, int code):
    """A new tensor with a copy of `data`, of the given dtype or, for -1, of its own."""
    cdef int inferred = -1
    cdef Array array = None
    if isinstance(data, Tensor):
        if is_differentiated(<Tensor>data):
            warn(
                "tensor() copies a tensor without its history; say so with .detach().clone(), or "
                "keep the history with .clone()", UserWarning,
            )
        data = detach(data)
        return clone(data) if code in (-1, (<Tensor>data).array.layout.code) else cast(data, code)
    if type(data) is np.ndarray and code_of_numpy(data.dtype) >= 0:
        array = share_ndarray(data, 0)
        if code < 0 or is_complex(array.layout.code) <= is_complex(code):
            return created(copy_as(array, array.layout.code if code < 0 else code), data)
    else:
        array = numbers_as_array(data)
        if array is not None and code < 0:
            code = INT64 if array.layout.code == INT64 else default_float()
        if array is not None and (is_inexact(code) or code == array.layout.code):
            return created(cast_array(array, code), data)
    values = plain_data(data, 0, &inferred)
    if code < 0:
        code = default_float() if inferred < 0 else inferred
    if is_complex(inferred) and not is_complex(code) and not is_ndarray(values):
        raise TypeError(f"complex numbers cannot be put in a {dtype_of(code)} tensor")
    with np.errstate(all="ignore"):
        values = np.asanyarray(values, dtype_of(code).numpy)
    return created(copy_as(share_ndarray(values, 0), code), data)


@export()
def tensor(data, *, dtype=None, device=None, requires_grad=False, pin_memory=False):
    """A new tensor with a copy of `data`: numbers, nested lists, an ndarray or a tensor."""
    check_options(device, None, pin_memory, None)
    return as_leaf(from_data(data, -1 if dtype is None else code_of(dtype, -1)), requires_grad)


@export(function=False, method=True)
def new_tensor(Tensor input not None, data, *, dtype=None, device=None, requires_grad=False):
    """A new tensor with a copy of `data`, in this tensor's dtype."""
    check_options(device, None, False, None)
    return as_leaf(from_data(data, code_of(dtype, input.array.layout.code)), requires_grad)


@export()
def from_numpy(ndarray):
    """A tensor that shares the memory of an ndarray."""
    if not is_ndarray(ndarray):
        raise TypeError(f"expected np.ndarray (got {type(ndarray).__name__})")
    return created(share_ndarray(ndarray, 0), ndarray)


@export()
def as_tensor(data, dtype=None, device=None):
    """`data` as a tensor, keeping its history and sharing its memory where that is possible."""
    check_options(device, None, False, None)
    cdef int code = -1 if dtype is None else code_of(dtype, -1)
    if isinstance(data, Tensor):
        return data if code < 0 else cast(data, code)
    if is_ndarray(data) and 0 <= code_of_numpy(data.dtype) and (
        code in (-1, code_of_numpy(data.dtype))
    ):
        return from_numpy(data)
    return from_data(data, code)
