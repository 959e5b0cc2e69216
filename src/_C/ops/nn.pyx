"""The primitives behind `nn.functional`: indices, windows, convolution, norms and losses."""

cimport cython
from cython cimport floating
from libc.float cimport FLT_MIN
from libc.math cimport exp, fabs, sqrt
from libc.stdint cimport int64_t, uint32_t

from math import gcd

import numpy as np

from pyautograd._C.dispatch.apply cimport apply2, apply_many
from pyautograd._C.dispatch.eager cimport dense_as, is_eager, is_readable, is_untransformed
from pyautograd._C.dispatch.op cimport CONSTANT, FIRST, JOINT, SECOND, Op, OpNode
from pyautograd._C.dispatch.operands cimport read_sizes
from pyautograd._C.dispatch.sum_cast cimport clone, zeros_for
from pyautograd._C.dispatch.view_map cimport (
    UNFOLD, ViewMap, add_axis, keep_axes, restride, start_map,
)
from pyautograd._C.graph.state cimport current
from pyautograd._C.graph.tensor cimport Tensor, new_tensor
from pyautograd._C.kernels.copy cimport cast_array, copy_as, zero_array
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.indexing cimport gather_array, scatter_into
from pyautograd._C.kernels.iterate cimport (
    ANY_ORDER, ChunkFunction, Loop, LoopFunction, lane_dim, run_chunks, run_lanes,
)
from pyautograd._C.kernels.reductions cimport sum_array, window_argmax_array
from pyautograd._C.memory.array cimport UNALIGNED, Array, new_array
from pyautograd._C.memory.dtypes cimport FLOAT32, FLOAT64, INT64, dtype_of
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, dense_layout, dense_like, same_type
from pyautograd._C.memory.ndarrays cimport share_ndarray, to_ndarray

from pyautograd._C.memory.layout import Size
from pyautograd._C.ops.pointwise.core import is_plain_and_large, select

include "convolution.pxi"


@cython.final
cdef class CheckIndex(Op):
    """Passes indices through, so that the check also runs when batched or compiled."""

    cdef Array kernel(self, Array first, Array second, object params):
        cdef Py_ssize_t count = params[1], i
        cdef Array result = copy_as(first, INT64)
        cdef int64_t* indices = <int64_t*>result.data
        for i in range(result.layout.size):
            if not 0 <= indices[i] < count:
                raise params[2](f"{params[0]} {indices[i]} is outside the range [0, {count}).")
        return result


cdef Op CHECK_INDEX = CheckIndex().define("check_index", "CheckIndexBackward0", CONSTANT)


def in_range(str what not None, Tensor index not None, count, error=IndexError):
    """`index` as int64. Unlike in indexing, a negative value is an error."""
    return apply2(CHECK_INDEX, index, None, (what, count, error))


@cython.final
cdef class WindowArgmax(Op):
    cdef Array kernel(self, Array first, Array second, object params):
        return window_argmax_array(first, params)


cdef Op WINDOW_ARGMAX = WindowArgmax().define(
    "max_pool2d_indices", "MaxPool2DIndicesBackward0", CONSTANT
)


def window_argmax(Tensor images not None, tuple rows not None, tuple columns not None):
    """The position in its flattened image of each window's first maximum, or last NaN.

    `rows` and `columns` are each (first window's start, stride, windows, span, dilation).
    """
    return apply2(WINDOW_ARGMAX, images, None, (rows, columns))


def window_view(Tensor input not None, tuple slides not None):
    """The windows over the last dimensions, with shape (..., *taps, *counts).

    Each of `slides` is (taps, dilation, count of windows, stride).
    """
    cdef Layout layout = input.array.layout
    cdef int lead = layout.ndim - len(slides), dim, part
    cdef Py_ssize_t size, step
    cdef ViewMap view
    start_map(&view, layout)
    keep_axes(&view, 0, lead)
    for dim, (taps, dilation, count, stride) in enumerate(slides, lead):
        if lead < 0 or min(taps, dilation, count, stride) < 1 or (
            (taps - 1) * dilation + (count - 1) * stride >= layout.shape[dim]
        ):
            raise RuntimeError(f"windows {slides} do not fit in shape {layout.describe()}")
    for part in (0, 2):
        for dim in range(lead, layout.ndim):
            size = slides[dim - lead][part]
            step = slides[dim - lead][part + 1] if size > 1 else 1
            add_axis(&view, size, dim, step)
    return restride(UNFOLD, input, &view)


def are_constants(tuple values not None):
    """Whether these are Python's numbers, strings, None or tuples of ints, and so make a key."""
    for value in values:
        if type(value) is tuple or type(value) is Size:
            for item in value:
                if type(item) is not int:
                    return False
        elif not (
            type(value) is int or value is None or type(value) is bool or type(value) is str
            or type(value) is float
        ):
            return False
    return True


cdef extern from "pyautograd/_C/kernels/standardise.h":
    const LoopFunction STANDARDISE[2]
    const LoopFunction STANDARDISE_BACKWARD[2]
    ctypedef struct LayerNorm:
        char* x
        char* grad
        char* out
        char* weight
        char* bias
        double* totals
        Py_ssize_t rows, length, chunks
        double eps
    ChunkFunction layer_norm_loop(bint is_double)

cdef enum:
    MOST_CHUNKS = 32  # fixed, so that results do not depend on the number of threads


cdef inline Array dense(Array array):
    return dense_as(array, array.layout.dtype_code)


cdef Array over_rows(const LoopFunction* loops, double eps, tuple operands):
    cdef Array rows = operands[0]
    cdef int code = rows.layout.dtype_code
    if code != FLOAT32 and code != FLOAT64:
        raise NotImplementedError(f"standardise is not defined for {dtype_of(code)} tensors")
    cdef Array out = new_array(dense_like(rows.layout, code))
    run_lanes(Loop(loops[code == FLOAT64], &eps), -1, operands + (out,))
    return out


cdef Tensor through_standardise(rows, grad, double eps):
    if not grad.numel():
        return grad
    centred = rows - rows.mean(-1, True)
    # Any constant unit cancels, and this one keeps the squares in range.
    unit = centred.detach().abs().amax(-1, True).clamp_min(sqrt(fabs(eps)))
    centred = centred / unit
    scale = (centred.square().mean(-1, True) + eps / unit / unit).rsqrt()
    out = centred * scale
    across = grad - grad.mean(-1, True) - out * (grad * out).mean(-1, True)
    return across * (scale / unit)


@cython.final
cdef class Standardise(Op):
    """Params: eps, which is added to the variance."""

    cdef Array kernel(self, Array first, Array second, object params):
        return over_rows(STANDARDISE, params, (dense(first),))

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return through_standardise(call.input(0), grad, call.params)

    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite):
        cdef Array rows = call.plain(FIRST)
        if rows is None or not same_type(rows.layout, grad.array.layout):
            return self.vjp(call, grad, index)
        return new_tensor(
            over_rows(STANDARDISE_BACKWARD, call.params, (dense(rows), dense(grad.array)))
        )

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        return self.vjp(call, tangent, index)  # the Jacobian is symmetric


cdef Op OPERATOR = Standardise().define("standardise", "NativeLayerNormBackward0", 0)
OPERATOR.saves[0] = FIRST


def standardise(Tensor input not None, double eps):
    """`(input - mean) / sqrt(variance + eps)` along the last dimension."""
    return apply2(OPERATOR, input, None, eps)


cdef tuple run_layer_norm(Array rows, Array weight, Array bias, Array grad, double eps):
    """The result or, with `grad`, the gradient of the rows and the totals for the other two."""
    cdef int code = rows.layout.dtype_code
    if (
        code != FLOAT32 and code != FLOAT64 or not rows.layout.size or weight.layout.ndim != 1
        or rows.layout.sizes()[-1:] != weight.layout.sizes() or weight.layout.dtype_code != code
        or not same_type(weight.layout, bias.layout)
        or grad is not None and not same_type(rows.layout, grad.layout)
    ):
        raise RuntimeError(f"layer_norm cannot scale {rows.layout!r} by {weight.layout!r}")
    rows, weight, bias = dense(rows), dense(weight), dense(bias)
    cdef Array out = new_array(dense_like(rows.layout, code)), totals = None
    cdef Py_ssize_t length = weight.layout.size, count = rows.layout.size // length
    cdef LayerNorm job = LayerNorm(
        rows.data, NULL, out.data, weight.data, bias.data, NULL, count, length,
        min((count + 15) // 16, MOST_CHUNKS), eps,
    )
    cdef Py_ssize_t[3] shape = [job.chunks, 2, length]
    if grad is not None:
        grad, totals = dense(grad), zero_array(dense_layout(FLOAT64, 3, shape))
        job.grad, job.totals = grad.data, <double*>totals.data
    cdef ChunkFunction loop = layer_norm_loop(code == FLOAT64)
    with nogil:
        run_chunks(loop, &job, job.chunks)
    return out, totals


@cython.final
cdef class ScaledStandardise(Op):
    """`standardise(rows) * weight + bias`, with eps as its params. See Note [One pass]."""

    cdef object kernel_many(self, tuple arrays, object params):
        return run_layer_norm(arrays[0], arrays[1], arrays[2], None, params)[0]

    cdef tuple vjp_all(self, OpNode call, tuple grads, bytes needed):
        cdef Tensor rows = call.input(0), weight = call.input(1), grad = grads[0]
        if current().grad_enabled or not (
            is_eager(grad) and is_readable(rows) and is_readable(weight)
            and same_type(grad.array.layout, rows.array.layout)
        ):
            return (
                through_standardise(rows, grad * weight, call.params) if needed[0] else None,
                grad * standardise(rows, call.params) if needed[1] else None,
                grad if needed[2] else None,
            )
        cdef Array scale = weight.array
        out, totals = run_layer_norm(rows.array, scale, scale, grad.array, call.params)
        sums = new_tensor(cast_array(sum_array(totals, 4, 4, False), rows.array.layout.dtype_code))
        return new_tensor(out), sums[0].clone(), sums[1].clone()


cdef Op LAYER_NORM = ScaledStandardise().define("layer_norm", "NativeLayerNormBackward0", JOINT)
LAYER_NORM.saves[0] = LAYER_NORM.saves[1] = LAYER_NORM.saves[2] = FIRST | SECOND


def scaled_standardise(rows, weight, bias, double eps):
    """`standardise(rows, eps) * weight + bias` in one pass, or None; see Note [One pass]."""
    if not is_plain_and_large(rows, weight, bias):
        return None
    return apply_many(LAYER_NORM, (rows, weight, bias), eps)


include "losses.pxi"
