# Tensors from numbers, nested lists, ndarrays and other tensors.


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
