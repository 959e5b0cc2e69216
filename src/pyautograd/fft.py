"""Discrete Fourier transforms.

`n`, or `s` for several dimensions, is the length of the signal: the input is trimmed or padded
with zeros to fit. `norm` says which direction divides by it: "backward" (the default), "forward",
or "ortho" for its square root in both.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd._operators._arguments import as_ints, wrap_dims

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

_Ints = int | Sequence[int] | None
_OPPOSITE_NORM = {"backward": "forward", "forward": "backward", "ortho": "ortho"}


class _Axis(NamedTuple):
    """One transform along one dimension, which is counted from the right."""

    n: int
    dim: int
    norm: str

    def opposite(self) -> _Axis:
        return _Axis(self.n, self.dim, _OPPOSITE_NORM[self.norm])


def _run(routine: Any, axis: _Axis, x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    # NumPy 1 computes in double precision whatever it is given.
    return routine(x, *axis).astype(dtype, copy=False)


def _multiplicities(axis: _Axis, spectrum: Tensor) -> np.ndarray:
    """How often each term of a half spectrum stands in the whole one."""
    precision = np.float32 if spectrum.dtype is pyautograd.complex64 else np.float64
    counts = np.empty((axis.n // 2 + 1,) + (1,) * (-1 - axis.dim), precision)
    counts.fill(2)
    counts[-1] = 1 + axis.n % 2
    counts[0] = 1
    return counts


class _Fft(Primitive):
    name = "fft.fft"
    node_name = "FftC2CBackward0"
    saves = 0
    linear = True

    def kernel(self, params: _Axis, x: np.ndarray) -> np.ndarray:
        return _run(np.fft.fft, params, x, x.dtype)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor]:
        return (_IFFT(grad, params=call.params.opposite()),)


class _Ifft(_Fft):
    name = "fft.ifft"

    def kernel(self, params: _Axis, x: np.ndarray) -> np.ndarray:
        return _run(np.fft.ifft, params, x, x.dtype)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor]:
        return (_FFT(grad, params=call.params.opposite()),)


class _Rfft(_Fft):
    name = "fft.rfft"
    node_name = "FftR2CBackward0"

    def kernel(self, params: _Axis, x: np.ndarray) -> np.ndarray:
        return _run(np.fft.rfft, params, x, np.promote_types(x.dtype, np.complex64))

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor]:
        axis = call.params
        return (_IRFFT(grad / _multiplicities(axis, grad), params=axis.opposite()),)


class _Irfft(_Fft):
    name = "fft.irfft"
    node_name = "FftC2RBackward0"

    def kernel(self, params: _Axis, x: np.ndarray) -> np.ndarray:
        return _run(np.fft.irfft, params, x, x.real.dtype)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor]:
        axis = call.params
        return (_RFFT(grad, params=axis.opposite()) * _multiplicities(axis, grad),)


_FFT, _IFFT, _RFFT, _IRFFT = _Fft(), _Ifft(), _Rfft(), _Irfft()


def _resize(x: Tensor, size: int, dim: int) -> Tensor:
    missing = size - x.shape[dim]
    if missing <= 0:
        return x.narrow(dim, 0, size) if missing else x
    shape = list(x.shape)
    shape[dim] = missing
    return pyautograd.cat([x, x.new_zeros(shape)], dim)


def _input_dtype(kind: Primitive, dtype: pyautograd.dtype) -> pyautograd.dtype:
    if dtype is pyautograd.float16:
        raise RuntimeError(f"{kind.name} does not take float16. Convert it with .float().")
    if not (dtype.is_floating_point or dtype.is_complex):
        dtype = pyautograd.get_default_dtype()
    if kind is not _RFFT:
        return pyautograd.promote_types(dtype, pyautograd.complex64)
    if dtype.is_complex:
        raise RuntimeError(f"A transform of real input cannot take {dtype}. Use fft.fft.")
    return dtype


@functools.lru_cache(maxsize=256, typed=True)
def _axis(
    kind: Primitive, shape: Sequence[int], n: int | None, dim: int, norm: str | None
) -> _Axis:
    if not -len(shape) <= operator.index(dim) < len(shape):
        raise IndexError(f"{kind.name}: a {len(shape)}-D tensor has no dimension {dim}")
    if norm is not None and norm not in _OPPOSITE_NORM:
        raise RuntimeError(f"norm must be 'backward', 'forward' or 'ortho', not {norm!r}")
    if n is None:
        n = 2 * (shape[dim] - 1) if kind is _IRFFT else shape[dim]
    if operator.index(n) < 1:
        raise RuntimeError(f"{kind.name} needs a signal of at least one point, but n is {n}")
    return _Axis(int(n), int(dim) % len(shape) - len(shape), norm or "backward")


def _transform(kind: Primitive, x: Tensor, n: int | None, dim: int, norm: str | None) -> Tensor:
    x = x.to(_input_dtype(kind, x.dtype))
    axis = _axis(kind, x.shape, n, dim, norm)
    if n is not None:
        x = _resize(x, axis.n // 2 + 1 if kind is _IRFFT else axis.n, dim)
    return kind(x, params=axis)


def _lengths_and_dims(x: Tensor, s: _Ints, dim: _Ints) -> list[tuple[int | None, int]]:
    sizes = None if s is None else as_ints(s)
    if dim is not None:
        dims = list(wrap_dims(dim, x.ndim, "fft"))
    else:
        dims = list(range(x.ndim))[-len(sizes) if sizes else 0 :]
    if sizes is None:
        return [(None, each) for each in dims]
    if len(sizes) != len(dims):
        raise RuntimeError(f"s has {len(sizes)} lengths, but the transform is over dims {dims}")
    return [(None if n == -1 else n, each) for n, each in zip(sizes, dims, strict=True)]


def _transform_many(kind: Primitive, x: Tensor, s: _Ints, dim: _Ints, norm: str | None) -> Tensor:
    steps = _lengths_and_dims(x, s, dim)
    if not steps:
        if kind in (_RFFT, _IRFFT):
            raise RuntimeError(f"{kind.name}n needs at least one dimension to transform")
        return x.to(_input_dtype(kind, x.dtype), copy=True)
    # Only the last dimension holds a half spectrum, so its transform is the one that meets reals.
    *others, last = steps
    inverse = kind in (_IFFT, _IRFFT)
    if not inverse:
        x = _transform(kind, x, *last, norm)
    for step in others:
        x = _transform(_IFFT if inverse else _FFT, x, *step, norm)
    return _transform(kind, x, *last, norm) if inverse else x


@export(function=False)
def fft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the Fourier transform along one dimension."""
    return _transform(_FFT, input, n, dim, norm)


@export(function=False)
def ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the inverse of `fft`."""
    return _transform(_IFFT, input, n, dim, norm)


@export(function=False)
def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the `n // 2 + 1` non-negative frequencies of the transform of a real signal."""
    return _transform(_RFFT, input, n, dim, norm)


@export(function=False)
def irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the inverse of `rfft`. The result has even length unless `n` says otherwise."""
    return _transform(_IRFFT, input, n, dim, norm)


@export(function=False)
def hfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the real spectrum of a Hermitian signal, given its first half."""
    norm = norm or "backward"
    return _transform(_IRFFT, input.conj(), n, dim, _OPPOSITE_NORM.get(norm, norm))


@export(function=False)
def ihfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the inverse of `hfft`."""
    norm = norm or "backward"
    return _transform(_RFFT, input, n, dim, _OPPOSITE_NORM.get(norm, norm)).conj()


@export(function=False)
def fftn(input: Tensor, s: _Ints = None, dim: _Ints = None, norm: str | None = None) -> Tensor:
    """Return the transform over `dim`: by default the last `len(s)` dimensions, or all."""
    return _transform_many(_FFT, input, s, dim, norm)


@export(function=False)
def ifftn(input: Tensor, s: _Ints = None, dim: _Ints = None, norm: str | None = None) -> Tensor:
    """Return the inverse of `fftn`."""
    return _transform_many(_IFFT, input, s, dim, norm)


@export(function=False)
def rfftn(input: Tensor, s: _Ints = None, dim: _Ints = None, norm: str | None = None) -> Tensor:
    """Return `fftn` of a real signal, without the negative frequencies of the last of `dim`."""
    return _transform_many(_RFFT, input, s, dim, norm)


@export(function=False)
def irfftn(input: Tensor, s: _Ints = None, dim: _Ints = None, norm: str | None = None) -> Tensor:
    """Return the inverse of `rfftn`."""
    return _transform_many(_IRFFT, input, s, dim, norm)


@export(function=False)
def fft2(input: Tensor, s: _Ints = None, dim: _Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """Return `fftn`, by default over the last two dimensions."""
    return _transform_many(_FFT, input, s, dim, norm)


@export(function=False)
def ifft2(input: Tensor, s: _Ints = None, dim: _Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """Return the inverse of `fft2`."""
    return _transform_many(_IFFT, input, s, dim, norm)


@export(function=False)
def rfft2(input: Tensor, s: _Ints = None, dim: _Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """Return `rfftn`, by default over the last two dimensions."""
    return _transform_many(_RFFT, input, s, dim, norm)


@export(function=False)
def irfft2(
    input: Tensor, s: _Ints = None, dim: _Ints = (-2, -1), norm: str | None = None
) -> Tensor:
    """Return the inverse of `rfft2`."""
    return _transform_many(_IRFFT, input, s, dim, norm)


def _shift(x: Tensor, dim: _Ints, direction: int) -> Tensor:
    dims = tuple(range(x.ndim)) if dim is None else as_ints(dim)
    if not dims:
        raise RuntimeError("A shift of frequencies needs at least one dimension")
    return x.roll([direction * (x.size(each) // 2) for each in dims], dims)


@export(function=False)
def fftshift(input: Tensor, dim: _Ints = None) -> Tensor:
    """Move the zero frequency to the middle of each of `dim`, by default all dimensions."""
    return _shift(input, dim, 1)


@export(function=False)
def ifftshift(input: Tensor, dim: _Ints = None) -> Tensor:
    """Return the inverse of `fftshift`."""
    return _shift(input, dim, -1)


def _frequencies(routine: Any, n: int, d: float, options: dict[str, Any]) -> Tensor:
    if n < 1:
        raise RuntimeError(f"fft.{routine.__name__} needs at least one point, but n is {n}")
    dtype = options.pop("dtype", None) or pyautograd.get_default_dtype()
    if not (dtype.is_floating_point or dtype.is_complex):
        raise RuntimeError(f"fft.{routine.__name__} needs a floating dtype, not {dtype}")
    return pyautograd.tensor(routine(n, float(d)), dtype=dtype, **options)


def fftfreq(n: int, d: float = 1.0, **options: Any) -> Tensor:
    """Return the frequencies of `fft` for `n` points `d` apart. Takes `tensor`'s keywords."""
    return _frequencies(np.fft.fftfreq, n, d, options)


def rfftfreq(n: int, d: float = 1.0, **options: Any) -> Tensor:
    """Return the frequencies of `rfft` for `n` points `d` apart. Takes `tensor`'s keywords."""
    return _frequencies(np.fft.rfftfreq, n, d, options)
