"""Discrete Fourier transforms.

`n`, or `s` for several dimensions, is the length of the signal: the input is trimmed or padded
with zeros to fit. `norm` says which direction divides by it: "backward" (the default), "forward",
or "ortho" for its square root in both.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.export import export
from pyautograd._C.ops.fft import OPPOSITE_NORM, TRANSFORMS, Fourier
from pyautograd._ops._arguments import as_ints, read_dtype, wrap_dims

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

_Ints = int | Sequence[int] | None
_FFT, _IFFT, _RFFT, _IRFFT = TRANSFORMS


@functools.lru_cache(maxsize=256)
def _lengths_and_dims(
    ndim: int, sizes: tuple[int, ...] | None, dim: tuple[int, ...] | None
) -> list[tuple[int | None, int]]:
    if dim is not None:
        dims = list(wrap_dims(dim, ndim, "fft"))
    else:
        dims = list(range(ndim))[-len(sizes) if sizes else 0 :]
    if sizes is None:
        return [(None, each) for each in dims]
    if len(sizes) != len(dims):
        raise RuntimeError(f"s has {len(sizes)} lengths, but the transform is over dims {dims}")
    return [(None if n == -1 else n, each) for n, each in zip(sizes, dims, strict=True)]


def _transform_many(kind: Fourier, x: Tensor, s: _Ints, dim: _Ints, norm: str | None) -> Tensor:
    steps = _lengths_and_dims(
        x.ndim, None if s is None else as_ints(s), None if dim is None else as_ints(dim)
    )
    if not steps:
        if kind in (_RFFT, _IRFFT):
            raise RuntimeError(f"{kind.name}n needs at least one dimension to transform")
        return kind.converted(x).clone()
    # Only the last dimension holds a half spectrum, so its transform is the one that meets reals.
    *others, last = steps
    inverse = kind in (_IFFT, _IRFFT)
    if not inverse:
        x = kind.along(x, *last, norm)
    for step in others:
        x = (_IFFT if inverse else _FFT).along(x, *step, norm)
    return kind.along(x, *last, norm) if inverse else x


@export(function=False)
def fft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the Fourier transform along one dimension."""
    return _FFT.along(input, n, dim, norm)


@export(function=False)
def ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the inverse of `fft`."""
    return _IFFT.along(input, n, dim, norm)


@export(function=False)
def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the `n // 2 + 1` non-negative frequencies of the transform of a real signal."""
    return _RFFT.along(input, n, dim, norm)


@export(function=False)
def irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the inverse of `rfft`. The result has even length unless `n` says otherwise."""
    return _IRFFT.along(input, n, dim, norm)


def _opposite(norm: str | None) -> str | None:
    return OPPOSITE_NORM.get(norm or "backward", norm)


@export(function=False)
def hfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the real spectrum of a Hermitian signal, given its first half."""
    return _IRFFT.along(input.conj(), n, dim, _opposite(norm))


@export(function=False)
def ihfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the inverse of `hfft`."""
    return _RFFT.along(input, n, dim, _opposite(norm)).conj()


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


@export(function=False)
def hfftn(input: Tensor, s: _Ints = None, dim: _Ints = None, norm: str | None = None) -> Tensor:
    """Return `fftn` of a Hermitian signal, given its first half along the last of `dim`."""
    return _transform_many(_IRFFT, input.conj(), s, dim, _opposite(norm))


@export(function=False)
def ihfftn(input: Tensor, s: _Ints = None, dim: _Ints = None, norm: str | None = None) -> Tensor:
    """Return the inverse of `hfftn`."""
    return _transform_many(_RFFT, input, s, dim, _opposite(norm)).conj()


@export(function=False)
def hfft2(input: Tensor, s: _Ints = None, dim: _Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """Return `hfftn`, by default over the last two dimensions."""
    return hfftn(input, s, dim, norm)


@export(function=False)
def ihfft2(
    input: Tensor, s: _Ints = None, dim: _Ints = (-2, -1), norm: str | None = None
) -> Tensor:
    """Return the inverse of `hfft2`."""
    return ihfftn(input, s, dim, norm)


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


def _frequencies(name: str, n: int, d: float, options: dict[str, Any]) -> Tensor:
    if n < 1:
        raise RuntimeError(f"fft.{name} needs at least one point, but n is {n}")
    dtype = read_dtype(options.pop("dtype", None) or pyautograd.get_default_dtype())
    if not (dtype.is_floating_point or dtype.is_complex):
        raise RuntimeError(f"fft.{name} needs a floating dtype, not {dtype}")
    if not isinstance(n.item() if isinstance(n, Tensor) else n, (int, np.integer)):
        raise ValueError(f"fft.{name} needs a whole number of points, but n is {n}")
    n, span = int(n), int(n) * float(d)
    first, end = (0, n // 2 + 1) if name == "rfftfreq" else (-(n // 2), (n + 1) // 2)
    cycles = pyautograd.arange(first, end, dtype=pyautograd.float64, device=options.get("device"))
    if first:
        cycles = cycles.roll(first)
    frequencies = cycles * (1 / span if span else math.copysign(math.inf, span))
    return pyautograd.tensor(frequencies, dtype=dtype, **options)


def fftfreq(n: int, d: float = 1.0, **options: Any) -> Tensor:
    """Return the frequencies of `fft` for `n` points `d` apart. Takes `tensor`'s keywords."""
    return _frequencies("fftfreq", n, d, options)


def rfftfreq(n: int, d: float = 1.0, **options: Any) -> Tensor:
    """Return the frequencies of `rfft` for `n` points `d` apart. Takes `tensor`'s keywords."""
    return _frequencies("rfftfreq", n, d, options)
