"""The primitives behind `nn.functional`: checked indices, pooling and standardising."""

cimport cython
from libc.stdint cimport int64_t

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.op cimport CONSTANT, FIRST, Op, OpNode
from pyautograd._C.graph.tensor cimport Tensor, new_tensor
from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.kernels.iterate cimport LARGE, Loop, LoopFunction, run_lanes
from pyautograd._C.memory.array cimport UNALIGNED, Array, new_array
from pyautograd._C.memory.dtypes cimport FLOAT16, FLOAT32, FLOAT64, INT64, dtype_of
from pyautograd._C.memory.layout cimport MAX_DIMS, dense_layout, dense_like, same_type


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


# Where each window's taps lie along one dimension, without those in the padding.
cdef struct Taps:
    Py_ssize_t count  # of windows
    Py_ssize_t dilation
    int64_t* bounds   # for each window, its first tap and a position past its last


cdef Array locate_taps(tuple slide, Py_ssize_t size, Taps* taps):
    """Fill in `taps`, and return what owns its memory."""
    cdef int start, stride, count, span, dilation
    start, stride, count, span, dilation = slide
    cdef Py_ssize_t length = 2 * <Py_ssize_t>count, window
    if count < 1 or dilation < 1:
        raise RuntimeError(f"max_pool2d cannot slide a window as {slide}")
    cdef Array bounds = new_array(dense_layout(INT64, 1, &length))
    cdef int64_t first, stop
    taps.count, taps.dilation, taps.bounds = count, dilation, <int64_t*>bounds.data
    for window in range(count):
        first = start + <int64_t>window * stride
        stop = min(first + span, size)
        if first < 0:
            first += (dilation - 1 - first) // dilation * dilation
        if first >= stop:
            raise RuntimeError(
                "max_pool2d has a window that covers only padding; lower the dilation."
            )
        taps.bounds[2 * window], taps.bounds[2 * window + 1] = first, stop
    return bounds


ctypedef fused Real:
    float
    double
    int64_t


cdef void find_maxima(
    Real* image, Py_ssize_t width, Taps* rows, Taps* columns, int64_t* winners
) noexcept nogil:
    cdef Py_ssize_t i, j, row, column, winner
    cdef Real best, value
    cdef bint wins
    for i in range(rows.count):
        for j in range(columns.count):
            row = rows.bounds[2 * i]
            winner = row * width + columns.bounds[2 * j]
            best = image[winner]
            while row < rows.bounds[2 * i + 1]:
                column = columns.bounds[2 * j]
                while column < columns.bounds[2 * j + 1]:
                    value = image[row * width + column]
                    wins = (value > best) | (value != value)
                    winner += wins * (row * width + column - winner)  # a branch would mispredict
                    best = image[winner]
                    column += columns.dilation
                row += rows.dilation
            winners[i * columns.count + j] = winner


@cython.final
cdef class WindowArgmax(Op):
    cdef Array kernel(self, Array first, Array second, object params):
        cdef int ndim = first.layout.ndim, dim
        if ndim < 2:
            raise RuntimeError("max_pool2d needs images of two dimensions")
        cdef Py_ssize_t height = first.layout.shape[ndim - 2], width = first.layout.shape[ndim - 1]
        cdef Taps rows, columns
        bounds = locate_taps(params[0], height, &rows), locate_taps(params[1], width, &columns)
        cdef Py_ssize_t shape[MAX_DIMS]
        for dim in range(ndim - 2):
            shape[dim] = first.layout.shape[dim]
        shape[ndim - 2], shape[ndim - 1] = rows.count, columns.count
        cdef Array result = new_array(dense_layout(INT64, ndim, shape))

        cdef int code = first.layout.dtype_code
        code = INT64 if code < FLOAT16 else FLOAT32 if code < FLOAT64 else FLOAT64
        if (
            code != first.layout.dtype_code or not first.layout.contiguous
            or first.flags & UNALIGNED
        ):
            first = copy_as(first, code)
        if first.layout.size < LARGE:
            search_images(first, width, height * width, &rows, &columns, result)
        else:
            with nogil:
                search_images(first, width, height * width, &rows, &columns, result)
        del bounds
        return result


cdef void search_images(
    Array images, Py_ssize_t width, Py_ssize_t area, Taps* rows, Taps* columns, Array result
) noexcept nogil:
    cdef Py_ssize_t number
    cdef int64_t* winners
    for number in range(images.layout.size // area):
        winners = <int64_t*>result.data + number * rows.count * columns.count
        if images.layout.dtype_code == FLOAT32:
            find_maxima(<float*>images.data + number * area, width, rows, columns, winners)
        elif images.layout.dtype_code == FLOAT64:
            find_maxima(<double*>images.data + number * area, width, rows, columns, winners)
        else:
            find_maxima(<int64_t*>images.data + number * area, width, rows, columns, winners)


cdef Op WINDOW_ARGMAX = WindowArgmax().define(
    "max_pool2d_indices", "MaxPool2DIndicesBackward0", CONSTANT
)


def window_argmax(Tensor images not None, tuple rows not None, tuple columns not None):
    """The position in its flattened image of each window's first maximum, or last NaN.

    `rows` and `columns` are each (first window's start, stride, windows, span, dilation).
    """
    return apply2(WINDOW_ARGMAX, images, None, (rows, columns))


cdef extern from "pyautograd/_C/kernels/standardise.h":
    const LoopFunction STANDARDISE[2]
    const LoopFunction STANDARDISE_BACKWARD[2]


cdef inline Array dense(Array array):
    if array.layout.contiguous and not array.flags & UNALIGNED:
        return array
    return copy_as(array, array.layout.dtype_code)


cdef Array over_rows(const LoopFunction* loops, double eps, tuple operands):
    cdef Array rows = operands[0]
    cdef int code = rows.layout.dtype_code
    if code != FLOAT32 and code != FLOAT64:
        raise NotImplementedError(f"standardise is not defined for {dtype_of(code)} tensors")
    cdef Array out = new_array(dense_like(rows.layout, code))
    run_lanes(Loop(loops[code == FLOAT64], &eps), -1, operands + (out,))
    return out


@cython.final
cdef class Standardise(Op):
    """Params: eps, which is added to the variance."""

    cdef Array kernel(self, Array first, Array second, object params):
        return over_rows(STANDARDISE, params, (dense(first),))

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        rows = call.input(0)
        centred = rows - rows.mean(-1, True)
        if not grad.array.layout.size:
            return grad
        # Any constant unit cancels, and this one keeps the squares in range.
        unit = centred.detach().abs().amax(-1, True).clamp_min(abs(call.params) ** 0.5)
        centred = centred / unit
        scale = (centred.square().mean(-1, True) + call.params / unit / unit).rsqrt()
        out = centred * scale
        across = grad - (<object>grad).mean(-1, True) - out * (grad * out).mean(-1, True)
        return across * (scale / unit)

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
