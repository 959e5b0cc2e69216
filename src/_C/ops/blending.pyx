"""Elementwise operators of three operands."""

from pyautograd._C.dispatch.conform cimport cast, detach
from pyautograd._C.dispatch.operands cimport as_operand, as_tensor_operand, common_code
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.array cimport NUMBER
from pyautograd._C.memory.dtypes cimport BOOL, dtype_of, is_inexact
from pyautograd._C.ops.creation cimport fill_value
from pyautograd._C.ops.selection cimport choose

from pyautograd._C.dispatch.export import export


@export(method=True, inplace=True)
def masked_fill(Tensor input not None, mask, value):
    """`input`, with `value` wherever `mask` is true."""
    cdef Tensor chosen = as_tensor_operand(mask, "masked_fill")
    cdef int code = input.array.layout.code
    if chosen.array.layout.code != BOOL:
        raise RuntimeError(
            f"masked_fill needs a boolean mask, but got {dtype_of(chosen.array.layout.code)}"
        )
    return choose(chosen, cast(fill_value(value, code), code), input)


@export(method=True, inplace=True)
def lerp(Tensor input not None, end, weight):
    """`input + weight * (end - input)`, exact where `weight` is 0 or 1."""
    cdef Tensor last = as_tensor_operand(end, "lerp"), share = as_operand(weight, "lerp")
    cdef int code = input.array.layout.code
    if last.array.layout.code != code or share.array.layout.ndim and share.array.layout.code != code:
        raise RuntimeError(f"lerp needs operands of one dtype, {dtype_of(code)}")
    if not is_inexact(code):
        raise NotImplementedError(f"lerp is not defined for {dtype_of(code)} tensors")
    # Measuring from the nearer end is what makes both ends exact.
    if share.array.flags & NUMBER:
        if abs(weight) < 0.5:
            return input + (last - input) * weight
        return last + (last - input) * (weight - 1)
    share = cast(share, code)
    cdef Tensor is_far = abs(detach(share)) >= 0.5
    return choose(is_far, last, input) + (last - input) * (share - cast(is_far, code))


cdef Tensor add_scaled(Tensor input, Tensor first, Tensor second, object value, bint divide):
    cdef int code = common_code((input, first, second))
    if code == BOOL:
        raise NotImplementedError("addcmul and addcdiv are not defined for bool tensors")
    first, second = cast(first, code), cast(second, code)
    if type(value) is not int or value != 1:
        first = first * cast(fill_value(value, code), code)
    return cast(input, code) + (first / second if divide else first * second)


@export(method=True, inplace=True)
def addcmul(Tensor input not None, tensor1, tensor2, *, value=1):
    """`input + value * tensor1 * tensor2`."""
    cdef Tensor first = as_tensor_operand(tensor1, "addcmul")
    return add_scaled(input, first, as_tensor_operand(tensor2, "addcmul"), value, False)


@export(method=True, inplace=True)
def addcdiv(Tensor input not None, tensor1, tensor2, *, value=1):
    """`input + value * tensor1 / tensor2`."""
    cdef Tensor top = as_tensor_operand(tensor1, "addcdiv")
    cdef Tensor bottom = as_tensor_operand(tensor2, "addcdiv")
    if not (is_inexact(top.array.layout.code) or is_inexact(bottom.array.layout.code)):
        raise RuntimeError("addcdiv does not divide integers; convert one operand to a float")
    return add_scaled(input, top, bottom, value, True)
