# Evenly spaced values: `arange`, `linspace` and `logspace`.


cdef Tensor scalar(object value, str user):
    cdef Tensor tensor = as_operand(value, user)
    if tensor.array.layout.ndim:
        raise RuntimeError(f"{user} needs numbers, but got shape {tensor.array.layout.describe()}")
    return tensor


cdef inline object real_number(object value):
    if type(value) is int or type(value) is float:
        return value
    cdef Tensor tensor = scalar(value, "arange")
    return float(tensor) if is_differentiated(tensor) else tensor.item()  # `float` warns of that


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
