"""Windows, and the short-time Fourier transform."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._ops._arguments import any_known, read_dtype, require_inexact, require_ndim

_SHORT = 4096  # the longest window whose values are remembered
_Shape = Callable[..., Any]


def _samples(shape: _Shape, length: int, periodic: bool, *settings: float) -> np.ndarray:
    """`shape` over [-1, 1]. A periodic window leaves out the last point."""
    points = np.linspace(-1, 1, length, endpoint=not periodic)
    return np.ones(1) if length == 1 else shape(points, *settings)


_short_samples = functools.lru_cache(maxsize=32)(_samples)


def _window(
    shape: _Shape, length: int, periodic: bool, options: dict[str, Any], *settings: float
) -> Tensor:
    dtype = read_dtype(options.pop("dtype", None) or pa.get_default_dtype())
    length = operator.index(length)
    if length < 0 or not dtype.is_floating_point:
        raise RuntimeError(f"A window needs a length and a floating dtype, not {length}, {dtype}.")
    sample = _short_samples if length <= _SHORT else _samples
    values = pa.tensor(sample(shape, length, bool(periodic), *map(float, settings)), dtype=dtype)
    if not options:
        return values
    tracked = options.pop("requires_grad", False)
    return (values + pa.zeros((), dtype=dtype, **options)).requires_grad_(tracked)


def _raised_cosine(x: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    return alpha + beta * np.cos(np.pi * x)


def _three_cosines(x: np.ndarray) -> np.ndarray:
    return 0.42 + 0.5 * np.cos(np.pi * x) + 0.08 * np.cos(2 * np.pi * x)


def _triangle(x: np.ndarray) -> np.ndarray:
    return 1 - abs(x)


def _kaiser(x: np.ndarray, beta: float) -> np.ndarray:
    return np.i0(beta * np.sqrt(1 - x * x)) / np.i0(beta)


@export()
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Any,
) -> Tensor:
    """A cosine of height `beta`, raised by `alpha`. The options of a window are `zeros`'s."""
    return _window(_raised_cosine, window_length, periodic, options, alpha, beta)


@export()
def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A raised cosine that reaches zero."""
    return hamming_window(window_length, periodic, 0.5, 0.5, **options)


@export()
def blackman_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """Blackman's sum of three cosines."""
    return _window(_three_cosines, window_length, periodic, options)


@export()
def bartlett_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A triangle."""
    return _window(_triangle, window_length, periodic, options)


@export()
def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, **options: Any
) -> Tensor:
    """Kaiser's window, which narrows as `beta` grows."""
    return _window(_kaiser, window_length, periodic, options, beta)


def _framing(
    name: str, like: Tensor, n_fft: int, hop: int | None, length: int | None, window: Tensor | None
) -> tuple[int, Tensor]:
    """The hop, and the window in the middle of `n_fft` points."""
    hop, length = n_fft // 4 if hop is None else hop, n_fft if length is None else length
    if hop < 1 or not 0 < length <= n_fft or (window is not None and window.shape != (length,)):
        raise RuntimeError(
            f"{name} needs a positive hop_length, and a window of win_length points, from 1 to "
            f"n_fft. It got hop_length={hop}, win_length={length} and n_fft={n_fft}."
        )
    window = like.real.new_ones(length) if window is None else window
    before = (n_fft - length) // 2
    return hop, pa.nn.functional.pad(window, (before, n_fft - length - before))


@export(method=True)
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Tensor:
    """The spectra of overlapping frames, with shape ([batch,] frequencies, frames)."""
    require_ndim("stft", input, 1, 2)
    require_inexact("stft", input)
    hop, window = _framing("stft", input, n_fft, hop_length, win_length, window)
    is_complex = input.is_complex() or window.is_complex()
    if (onesided and is_complex) or (return_complex is None and not is_complex):
        raise RuntimeError("stft needs return_complex for real input, and complex has two sides.")
    if center:
        input = pa.nn.functional.pad(input[None], (n_fft // 2,) * 2, pad_mode)[0]
    transform = pa.fft.fft if is_complex or onesided is False else pa.fft.rfft
    frames = input.unfold(-1, n_fft, hop) * window
    spectra = transform(frames, norm="ortho" if normalized else None).mT
    return pa.view_as_real(spectra) if return_complex is False else spectra


def _overlap_add(frames: Tensor, hop: int) -> Tensor:
    count, size = frames.shape[-2:]
    places = (pa.arange(count)[:, None] * hop + pa.arange(size)).flatten()
    total = frames.new_zeros(*frames.shape[:-2], size + hop * (count - 1))
    return total.index_add(-1, places, frames.flatten(-2))


@export(method=True)
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft` is nearest to `input`, cut or padded to `length`."""
    require_ndim("istft", input, 2, 3)
    hop, window = _framing("istft", input, n_fft, hop_length, win_length, window)
    onesided = input.shape[-2] != n_fft if onesided is None else onesided
    half = n_fft // 2 + 1
    if not input.is_complex() or input.shape[-2] != (half if onesided else n_fft):
        raise RuntimeError(
            f"istft needs complex spectra of {half} frequencies, or of {n_fft} on two sides, but "
            f"got {input.dtype} of shape {tuple(input.shape)}."
        )
    if (return_complex and onesided) or (window.is_complex() and not return_complex):
        raise RuntimeError("A complex signal needs return_complex=True and spectra of two sides.")
    transform = pa.fft.ifft if return_complex else pa.fft.irfft
    frames = transform(input.mT, n_fft, norm="ortho" if normalized else None)
    start = n_fft // 2 if center else 0
    kept = slice(start, -start or None) if length is None else slice(start, start + length)
    envelope = _overlap_add(window.square().expand(input.shape[-1], n_fft), hop)[kept]
    if any_known(envelope.abs() < 1e-11):
        raise RuntimeError("istft needs windows that cover every sample. Shorten hop_length.")
    signal = _overlap_add(frames * window, hop)[..., kept] / envelope
    return pa.nn.functional.pad(signal, (0, 0 if length is None else length - len(envelope)))
