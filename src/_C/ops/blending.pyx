"""Elementwise operators that replace or mix values."""

cimport cython
from cython cimport floating
from libc.math cimport INFINITY

import numpy as np

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.conform cimport cast, clone, detach
from pyautograd._C.dispatch.op cimport FIRST, Op, OpNode
from pyautograd._C.dispatch.operands cimport (
    as_operand, as_tensor_operand, common_code, number_tensor,
)
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport cast_array, copy_as
from pyautograd._C.memory.array cimport NUMBER, Array
from pyautograd._C.memory.dtypes cimport (
    BOOL, FLOAT16, FLOAT32, FLOAT64, dtype_of, is_complex, is_inexact,
)
from pyautograd._C.ops.creation cimport fill_value
from pyautograd._C.ops.selection cimport choose

from pyautograd._C.dispatch.export import export
from pyautograd._C.ops.precision import in_single
from pyautograd._C.ops.reshaping import view_as_complex, view_as_real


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


cdef void replace_nonfinite(floating* values, Py_ssize_t count, const double* by) noexcept:
    cdef floating nan = by[0], high = by[1], low = by[2], x
    cdef Py_ssize_t i
    for i in range(count):
        x = values[i]
        values[i] = nan if x != x else high if x == INFINITY else low if x == -INFINITY else x


@cython.final
cdef class NanToNum(Op):
    """Params: what replaces NaN, infinity and minus infinity."""

    cdef Array run(self, Array first, Array second, object params):
        cdef int code = first.layout.code
        cdef Array out = copy_as(first, max(code, FLOAT32))
        cdef Py_ssize_t count = out.layout.size
        cdef double[3] replacements = params
        if code == FLOAT64:
            replace_nonfinite(<double*>out.data, count, replacements)
        else:
            replace_nonfinite(<float*>out.data, count, replacements)
        return cast_array(out, code)

    cdef Tensor pull(self, OpNode call, Tensor grad, int index):
        return choose(call.input(0).isfinite(), grad, number_tensor(0))

    cdef Tensor push(self, OpNode call, Tensor tangent, int index):
        return self.pull(call, tangent, index)


cdef Op NAN_TO_NUM = NanToNum().define("nan_to_num", "NanToNumBackward0", 0)
NAN_TO_NUM.saves[0] = FIRST
cdef dict LARGEST = {
    code: float(np.finfo(dtype_of(code).numpy).max) for code in (FLOAT16, FLOAT32, FLOAT64)
}


@export(method=True, inplace=True)
def nan_to_num(Tensor input not None, nan=0.0, posinf=None, neginf=None):
    """Replace NaN, and the infinities, by default with the largest finite values."""
    cdef int code = input.array.layout.code
    if is_complex(code):
        return view_as_complex(nan_to_num(view_as_real(input), nan, posinf, neginf))
    if not is_inexact(code):
        return clone(input)
    posinf = LARGEST[code] if posinf is None else <double>posinf
    neginf = -LARGEST[code] if neginf is None else <double>neginf
    return apply2(NAN_TO_NUM, input, None, (0.0 if nan is None else <double>nan, posinf, neginf))


@export(method=True, inplace=True)
def lerp(Tensor input not None, end, weight):
    """`input + weight * (end - input)`, exact where `weight` is 0 or 1."""
    cdef Tensor last = as_tensor_operand(end, "lerp"), share = as_operand(weight, "lerp")
    cdef int code = input.array.layout.code
    if last.array.layout.code != code or (
        share.array.layout.ndim and share.array.layout.code != code
    ):
        raise RuntimeError(f"lerp needs operands of one dtype, {dtype_of(code)}")
    if not is_inexact(code):
        raise NotImplementedError(f"lerp is not defined for {dtype_of(code)} tensors")
    if code == FLOAT16:
        return in_single(lerp, input, last, weight if share.array.flags & NUMBER else share)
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
    if code == FLOAT16:
        input, first, second = cast(input, FLOAT32), cast(first, FLOAT32), cast(second, FLOAT32)
        return cast(add_scaled(input, first, second, value, divide), FLOAT16)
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
