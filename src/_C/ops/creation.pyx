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


cdef Tensor escaping(Tensor tensor, str warning):
    """The tensor to copy for a tracked one. It warns, unless an `Objective` checks the copy."""
    conversions = callbacks.conversions.get()
    if conversions is not None:
        return conversions.note(tensor, "tensor")
    warn(warning, UserWarning)
    return tensor


cdef inline int own_code(object numpy_dtype) except -2:
    """The code that data of this dtype keeps, or -1. Wide unsigned integers become int64."""
    cdef int code = code_of_numpy(numpy_dtype)
    return -1 if is_wide_unsigned(code) else code


cdef object plain_data(object data, int depth, int* code, bint* too_wide):
    """Nested data with ndarrays for its tensors. Promotes `code` with every dtype in it.

    Sets `too_wide` if it holds an unsigned integer that int64 does not.
    """
    cdef int own
    data = tensor_in(data)
    if type(data) is float:
        own = default_float()
    elif isinstance(data, Tensor):
        if is_differentiated(<Tensor>data):
            data = escaping(
                data,
                "Converting a tensor that requires grad to a scalar drops its gradient; use "
                "stack() to join tensors, or detach() first",
            )
        own, data = (<Tensor>data).array.layout.dtype_code, data.numpy(force=True)
    elif is_ndarray(data) or isinstance(data, np.generic):
        if is_ndarray(data) and type(data) is not np.ndarray:
            check_convertible(data)
        own = own_code(data.dtype.newbyteorder("="))
        if own < 0:
            if data.dtype.kind != "u":
                raise TypeError(f"tensors cannot hold NumPy dtype {data.dtype}")
            own = INT64
            too_wide[0] |= <bint>exceeds_int64(data)
    elif isinstance(data, (int, float, complex)):
        own = common_code((number_tensor(data),))
    elif isinstance(data, (list, tuple, Sequence)) and not isinstance(data, (str, bytes)):
        if depth == MAX_DIMS:
            raise ValueError(f"too many dimensions: a tensor has at most {<int>MAX_DIMS}")
        return [plain_data(item, depth + 1, code, too_wide) for item in data]
    elif hasattr(data, "__array__"):
        check_convertible(data)
        return plain_data(np.asanyarray(data), depth, code, too_wide)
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
    if type(data) is float and layout.dtype_code == FLOAT64:
        (<double*>into)[0] = data
        return True
    if type(data) is not int:
        return False
    whole = PyLong_AsLongLongAndOverflow(data, &overflow)
    if layout.dtype_code == FLOAT64:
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
    return moved(copy_of_data(data, code), on_meta())


cdef Tensor copy_of_data(object data, int code):
    cdef int inferred = -1
    cdef bint too_wide = False
    cdef Array array = None
    if isinstance(data, Tensor):
        if is_differentiated(<Tensor>data):
            data = escaping(
                data,
                "tensor() copies a tensor without its history; say so with .detach().clone(), or "
                "keep the history with .clone()",
            )
        data = detach(data)
        return (
            clone_tensor(data) if code in (-1, (<Tensor>data).array.layout.dtype_code)
            else cast(data, code)
        )
    if type(data) is np.ndarray and own_code(data.dtype) >= 0:
        array = share_ndarray(data, 0)
        if code < 0 or is_complex(array.layout.dtype_code) <= is_complex(code):
            return created(copy_as(array, array.layout.dtype_code if code < 0 else code), data)
    else:
        array = numbers_as_array(data)
        if array is not None and code < 0:
            code = INT64 if array.layout.dtype_code == INT64 else default_float()
        if array is not None and (is_inexact(code) or code == array.layout.dtype_code):
            return created(cast_array(array, code), data)
    values = plain_data(data, 0, &inferred, &too_wide)
    if code < 0:
        if too_wide and not is_inexact(inferred):
            raise OverflowError(
                "an unsigned integer of 2**63 or more does not fit in int64; ask for "
                "dtype=pyautograd.float64 to round it"
            )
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
    return as_leaf(from_data(data, code_of(dtype, input.array.layout.dtype_code)), requires_grad)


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
    cdef bint meta = on_meta() if device is None else placement.is_meta(device)
    cdef bint stays = current().modes & DRY_RUN  # in which what is shared is still shared
    if isinstance(data, Tensor):
        data = data if stays else moved(data, meta)
        return data if code < 0 else cast(data, code)
    if is_ndarray(data) and 0 <= own_code(data.dtype) and (
        code in (-1, code_of_numpy(data.dtype))
    ):
        return from_numpy(data) if stays else moved(from_numpy(data), meta)
    return moved(copy_of_data(data, code), meta)


cdef Tensor scalar(object value, str user):
    cdef Tensor tensor = as_operand(value, user)
    if tensor.array.layout.ndim:
        raise RuntimeError(f"{user} needs numbers, but got shape {tensor.array.layout.describe()}")
    return tensor


cdef inline object real_number(object value):
    return value if type(value) is int or type(value) is float else scalar(value, "arange").item()


@export()
def arange(
    start=None, end=None, step=1, *, dtype=None, layout=None, device=None, requires_grad=False,
    pin_memory=False,
):
    """`arange([start,] end[, step])`: the values from `start` up to, but not including, `end`."""
    check_options(device, layout, pin_memory, None)
    if start is None or end is None:
        start, end = 0, start if end is None else end
    start, end, step = real_number(start), real_number(end), real_number(step)
    cdef bint whole = isinstance(start, int) and isinstance(end, int) and isinstance(step, int)
    cdef int code = code_of(dtype, INT64 if whole else default_float())
    if code == BOOL or is_complex(code):
        raise NotImplementedError(f"arange is not defined for {dtype_of(code)}")
    if not (whole or is_inexact(code)):
        start, end, step, whole = int(start), int(end), int(step), True
    if step == 0 or not (isfinite(start) and isfinite(end) and isfinite(step)):
        raise RuntimeError(
            f"arange needs finite ends and a nonzero step, but got {start}, {end} and {step}"
        )
    cdef double count = -((start - end) // step) if whole else ceil((end - start) / step)
    if (end < start if step > 0 else end > start) or count > 2.0 ** 59:
        raise RuntimeError(f"arange cannot go from {start} to {end} in steps of {step}")
    cdef Array values
    cdef Py_ssize_t size = <Py_ssize_t>count
    if on_meta():
        return as_leaf(valueless(code, 1, &size), requires_grad)
    if whole:
        values = whole_steps(start, step, <Py_ssize_t>count)
    else:
        values = real_steps(start, step, <Py_ssize_t>count, code)
    return as_leaf(created(cast_array(values, code), None), requires_grad)


cdef Tensor points(object start, object end, object steps, str user):
    """The points in double precision. Ends that are tensors are differentiated."""
    cdef Tensor first = scalar(start, user), last = scalar(end, user)
    cdef Py_ssize_t count = as_size(steps)
    cdef int code = COMPLEX128 if is_complex(common_code((first, last))) else FLOAT64
    if count < 0:
        raise RuntimeError(f"{user} needs a number of steps that is not negative, but got {count}")
    if code == FLOAT64 and first is not start and last is not end and not on_meta():
        return created(evenly_spaced(start, end, count), None)
    cdef Tensor shares = (
        valueless(FLOAT64, 1, &count) if on_meta() else created(evenly_spaced(0, 1, count), None)
    )
    return cast(first, code) * (1 - shares) + cast(last, code) * shares


cdef Tensor narrowed(Tensor values, object dtype, str user):
    cdef bint has_imag = is_complex(values.array.layout.dtype_code)
    cdef int code = code_of(dtype, complex_code(default_float()) if has_imag else default_float())
    if has_imag and not is_complex(code):
        raise RuntimeError(f"{user} cannot give {dtype} values between complex ends")
    return cast(values, code)


@export()
def linspace(
    start, end, steps, *, dtype=None, layout=None, device=None, requires_grad=False,
    pin_memory=False,
):
    """`steps` evenly spaced values from `start` to `end`, both included."""
    check_options(device, layout, pin_memory, None)
    cdef Tensor values = points(start, end, steps, "linspace")
    return as_leaf(narrowed(values, dtype, "linspace"), requires_grad)


@export()
def logspace(
    start, end, steps, double base=10.0, *, dtype=None, layout=None, device=None,
    requires_grad=False, pin_memory=False,
):
    """`steps` values from `base ** start` to `base ** end`, with evenly spaced exponents."""
    check_options(device, layout, pin_memory, None)
    cdef Tensor values = base ** points(start, end, steps, "logspace")
    return as_leaf(narrowed(values, dtype, "logspace"), requires_grad)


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


TYPE_NAMES = {
    "bool": "Bool", "uint8": "Byte", "int8": "Char", "int16": "Short", "int32": "Int",
    "int64": "Long", "float16": "Half", "float32": "Float", "float64": "Double",
    "complex64": "ComplexFloat", "complex128": "ComplexDouble",
}


cdef Tensor converted(Tensor tensor, int code):
    if is_complex(tensor.array.layout.dtype_code) and code and not is_complex(code):
        warn("Casting complex values to real discards the imaginary part", UserWarning)
    return cast(tensor, code)


@export(method=True)
def clone(Tensor input not None, *, memory_format=None):
    """A dense copy, through which gradients flow."""
    if memory_format is not None:
        placement.check_placement(memory_format=memory_format)
    return clone_tensor(input)


@export(function=False, method=True)
def to(
    Tensor input not None, *targets, dtype=None, device=None, non_blocking=False, bint copy=False,
    memory_format=None,
):
    """This tensor in the given dtype and on the given device, or in those of a given tensor."""
    cdef list switches = []
    for target in targets:
        if isinstance(target, bool):
            switches.append(target)
        elif target is None or isinstance(target, (str, int, placement.device)):
            device = device if target is None else target
        elif dtype is not None:
            raise TypeError("to() got more than one dtype")
        elif isinstance(target, Tensor):
            dtype, device = target.dtype, target.device
        else:
            dtype = target
    if memory_format is not None:
        placement.check_placement(memory_format=memory_format)
    cdef Tensor result = input if device is None else moved(input, placement.is_meta(device))
    result = converted(result, code_of(dtype, input.array.layout.dtype_code))
    copy = copy or switches[1:] == [True] or (
        memory_format is placement.contiguous_format and not input.array.layout.contiguous
    )
    return clone_tensor(input) if copy and result is input else result


@export(function=False, method=True, tensors=2)
def type_as(Tensor input not None, Tensor other not None):
    """This tensor in the dtype of `other`, and on its device."""
    return converted(moved(input, other.array.layout.is_meta), other.array.layout.dtype_code)


@export("type", function=False, method=True)
def type_method(Tensor input not None, dtype=None, non_blocking=False):
    """This tensor in a dtype or a tensor type such as `DoubleTensor`; alone, its type's name."""
    if dtype is None:
        place = "meta." if input.array.layout.is_meta else ""
        return f"torch.{place}{TYPE_NAMES[input.dtype.numpy.name]}Tensor"
    if isinstance(dtype, str):
        names = {f"{name}Tensor": dtypes.BY_NAME[label] for label, name in TYPE_NAMES.items()}
        if dtype.rpartition(".")[2] not in names or dtype.count(".") != 1:
            raise ValueError(f"invalid type: {dtype!r}")
        dtype = names[dtype.rpartition(".")[2]]
    return converted(input, code_of(getattr(dtype, "tensor_dtype", dtype), -1))


def export_conversion(str name, str label):
    cdef int code = code_of(dtypes.BY_NAME[label], -1)

    @cython.binding(True)  # for a signature
    def convert(Tensor input not None, *, memory_format=None):
        """This tensor in the dtype that the method is named for."""
        if memory_format is not None:
            placement.check_placement(memory_format=memory_format)
        return converted(input, code)

    export(name, function=False, method=True, tensors=1)(convert)


cdef str label, name
for label, name in TYPE_NAMES.items():
    export_conversion(name.lower().replace("complex", "c"), label)
