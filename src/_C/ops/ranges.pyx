"""Tensors made from a rule: evenly spaced values and identity matrices."""

from libc.math cimport ceil, isfinite
from libc.stdint cimport int64_t

from pyautograd._C.dispatch.apply cimport created
from pyautograd._C.dispatch.conform cimport cast
from pyautograd._C.dispatch.operands cimport as_operand, as_size, common_code
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport cast_array, cast_element, zero_array
from pyautograd._C.memory.array cimport Array, new_array
from pyautograd._C.memory.dtypes cimport (
    BOOL, COMPLEX128, FLOAT32, FLOAT64, INT64, code_of, complex_code, default_float, dtype_of,
    is_complex, is_inexact,
)
from pyautograd._C.memory.layout cimport dense_layout
from pyautograd._C.ops.creation cimport as_leaf, check_options

from pyautograd._C.dispatch.export import export


cdef Tensor scalar(object value, str user):
    cdef Tensor tensor = as_operand(value, user)
    if tensor.array.layout.ndim:
        raise RuntimeError(f"{user} needs numbers, but got shape {tensor.array.layout.describe()}")
    return tensor


cdef inline object real_number(object value):
    return value if type(value) is int or type(value) is float else scalar(value, "arange").item()


cdef Array whole_steps(int64_t start, int64_t step, Py_ssize_t count):
    cdef Array values = new_array(dense_layout(INT64, 1, &count))
    cdef Py_ssize_t i
    for i in range(count):
        (<int64_t*>values.data)[i] = start + i * step
    return values


cdef Array real_steps(double start, double step, Py_ssize_t count, int code):
    """In float32 if that is the dtype asked for, and otherwise in float64."""
    cdef Array values = new_array(dense_layout(FLOAT32 if code == FLOAT32 else FLOAT64, 1, &count))
    cdef Py_ssize_t i
    if code == FLOAT32:
        for i in range(count):
            (<float*>values.data)[i] = start + i * step
    else:
        for i in range(count):
            (<double*>values.data)[i] = start + i * step
    return values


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
    if whole:
        values = whole_steps(start, step, <Py_ssize_t>count)
    else:
        values = real_steps(start, step, <Py_ssize_t>count, code)
    return as_leaf(created(cast_array(values, code), None), requires_grad)


cdef Array evenly_spaced(double start, double end, Py_ssize_t count):
    """The second half counts from the end, so that both ends are exact."""
    cdef double step = (end - start) / (count - 1) if count > 1 else 0
    cdef Array values = real_steps(start, step, count, FLOAT64)
    cdef Py_ssize_t i
    for i in range(count // 2):
        (<double*>values.data)[count - 1 - i] = end - i * step
    return values


cdef Tensor points(object start, object end, object steps, str user):
    """The points in double precision. Ends that are tensors are differentiated."""
    cdef Tensor first = scalar(start, user), last = scalar(end, user)
    cdef Py_ssize_t count = as_size(steps)
    cdef int code = COMPLEX128 if is_complex(common_code((first, last))) else FLOAT64
    if count < 0:
        raise RuntimeError(f"{user} needs a number of steps that is not negative, but got {count}")
    if code == FLOAT64 and first is not start and last is not end:
        return created(evenly_spaced(start, end, count), None)
    cdef Tensor shares = created(evenly_spaced(0, 1, count), None)
    return cast(first, code) * (1 - shares) + cast(last, code) * shares


cdef Tensor narrowed(Tensor values, object dtype, str user):
    cdef bint has_imag = is_complex(values.array.layout.code)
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
    cdef Array matrix = zero_array(dense_layout(code, 2, shape))
    cdef Py_ssize_t step = matrix.layout.strides[0] + matrix.layout.strides[1], i
    cdef char one = 1
    for i in range(min(shape[0], shape[1])):
        cast_element(&one, BOOL, matrix.data + i * step, code)
    return as_leaf(created(matrix, None), requires_grad)
