"""Fourier transforms along one dimension.

The params are the signal's length, the dimension counted from the right, and the norm.
"""

cimport cython

import operator
from functools import lru_cache

import numpy as np

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.op cimport LINEAR, Op, OpNode
from pyautograd._C.dispatch.view_map cimport slice_along
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.cpython cimport seal
from pyautograd._C.memory.dtypes cimport (
    FLOAT16, complex_code, default_float, dtype_of, is_complex, is_inexact,
)

from pyautograd._C.ops.manipulation import cat

include "_C/kernels/fft.pxi"

OPPOSITE_NORM = {"backward": "forward", "forward": "backward", "ortho": "ortho"}


def _weights(n, dim, dtype, inner):
    """`inner` for each term of a half spectrum that stands twice in the whole one, else 1."""
    weights = np.full((n // 2 + 1,) + (1,) * (-1 - dim), inner, dtype.numpy)
    weights[0] = 1
    if n % 2 == 0:
        weights[-1] = 1
    return weights


cdef object recent_weights = lru_cache(maxsize=64)(_weights)


cdef Tensor weighted(Tensor spectrum, n, dim, inner):
    if spectrum.array.layout.is_meta:
        return spectrum * inner
    make = recent_weights if n <= 4096 else _weights
    return spectrum * make(n, dim, dtype_of(spectrum.array.layout.dtype_code), inner)


cdef Tensor resized(Tensor x, Py_ssize_t size, int dim):
    cdef Py_ssize_t missing = size - x.array.layout.shape[dim]
    if missing <= 0:
        return slice_along(x, dim, 0, size) if missing else x
    shape = list(x.array.layout.sizes())
    shape[dim] = missing
    return cat([x, x.new_zeros(shape)], dim)


@cython.final
cdef class Fourier(Op):
    cdef Kind kind

    cdef Array kernel(self, Array first, Array second, object params):
        n, dim, norm = params
        return transform_array(self.kind, first, n, dim, norm)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        n, dim, norm = call.params
        if self.kind == RFFT:
            grad = weighted(grad, n, dim, 0.5)
        grad = apply2(<Op>TRANSFORMS[<int>self.kind ^ 1], grad, None, (n, dim, OPPOSITE_NORM[norm]))
        return weighted(grad, n, dim, 2) if self.kind == IRFFT else grad

    def converted(self, Tensor x not None):
        """`x` in the dtype that this transform takes."""
        cdef int given = x.array.layout.dtype_code
        cdef int code = given if is_inexact(given) else default_float()
        if code == FLOAT16:
            raise RuntimeError(f"{self.name} does not take float16. Convert it with .float().")
        if self.kind != RFFT:
            code = complex_code(code)
        elif is_complex(code):
            raise RuntimeError(f"A transform of real input cannot take {x.dtype}. Use fft.fft.")
        return x if code == given else x.to(dtype_of(code))

    def along(self, Tensor x not None, n, dim, norm):
        """The transform of `x`, with the arguments of the public function."""
        x = self.converted(x)
        cdef int ndim = x.array.layout.ndim
        dim = operator.index(dim)
        if not -ndim <= dim < ndim:
            raise IndexError(f"{self.name}: a {ndim}-D tensor has no dimension {dim}")
        if norm is not None and norm not in OPPOSITE_NORM:
            raise RuntimeError(f"norm must be 'backward', 'forward' or 'ortho', not {norm!r}")
        cdef int position = dim % ndim
        cdef Py_ssize_t length = x.array.layout.shape[position]
        if n is not None:
            length = operator.index(n)
        elif self.kind == IRFFT:
            length = 2 * (length - 1)
        if length < 1:
            raise RuntimeError(
                f"{self.name} needs a signal of at least one point, but n is {length}"
            )
        x = resized(x, length // 2 + 1 if self.kind == IRFFT else length, position)
        return apply2(self, x, None, (length, position - ndim, str(norm or "backward")))


cdef Op transform(Kind kind, str name, str node_name):
    cdef Fourier op = Fourier()
    op.kind = kind
    return op.define(name, node_name, LINEAR)


# By kind, which puts each beside its adjoint.
TRANSFORMS = (
    transform(FFT, "fft.fft", "FftC2CBackward0"),
    transform(IFFT, "fft.ifft", "FftC2CBackward0"),
    transform(RFFT, "fft.rfft", "FftR2CBackward0"),
    transform(IRFFT, "fft.irfft", "FftC2RBackward0"),
)
seal(Fourier)
