# A tensor as a copy, in another dtype, or on another device.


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
