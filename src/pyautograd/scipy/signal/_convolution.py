"""Convolution and correlation in any number of dimensions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.dispatch.primitive import INPUTS, Primitive
from pyautograd.scipy._frame import NotCovered, as_tensor, differentiable, inexact
from pyautograd.scipy._mirror import original

Window = tuple[tuple[int, int], ...]  # a start and a length along each of the last axes
_BOUNDARIES = {"wrap": "wrap", "circular": "wrap", "symm": "symmetric", "symmetric": "symmetric"}


def _part(x: np.ndarray, window: Window) -> np.ndarray:
    """A window on `x`, which is zero beyond its edges."""
    part = np.zeros((*x.shape[: -len(window)], *[length for _, length in window]), x.dtype)
    source: list[Any] = [...]
    target: list[Any] = [...]
    for (start, length), size in zip(window, x.shape[-len(window) :], strict=True):
        low = max(start, 0)
        high = max(min(start + length, size), low)
        source.append(slice(low, high))
        target.append(slice(low - start, high - start))
    part[tuple(target)] = x[tuple(source)]
    return part


def _by_scipy(a: np.ndarray, v: np.ndarray, mode: str, method: str, ndim: int) -> np.ndarray:
    if method in ("fft", "oa"):
        return original(f"scipy.signal.{method}convolve")(a, v, mode, range(-ndim, 0))
    if a.ndim == 2 == ndim and method == "direct":
        return original("scipy.signal.convolve2d")(a, v, mode)
    if a.ndim == ndim:
        return original("scipy.signal.convolve")(a, v, mode, method)
    count = np.broadcast_shapes(a.shape[:1], v.shape[:1])[0]
    return np.stack(
        [_by_scipy(a[i % len(a)], v[i % len(v)], mode, method, ndim) for i in range(count)]
    )


class _ConvolveND(Primitive):
    """A window on the full convolution. Each gradient is a window on another convolution."""

    name = "signal_convolve"
    saves = INPUTS
    broadcasts = True

    def kernel(self, params: tuple[Window, str], a: np.ndarray, v: np.ndarray) -> np.ndarray:
        window, method = params
        ndim, lengths = len(window), [length for _, length in window]
        if not (a.size and v.size and all(lengths)):
            batch = np.broadcast_shapes(a.shape[:-ndim], v.shape[:-ndim])
            return np.zeros((*batch, *lengths), a.dtype)
        a, v = (np.array(x, copy=True, ndmin=max(a.ndim, v.ndim)) for x in (a, v))
        if math.prod(a.shape[-ndim:]) < math.prod(v.shape[-ndim:]):
            a, v = v, a
        full = [n + m - 1 for n, m in zip(a.shape[-ndim:], v.shape[-ndim:], strict=True)]
        if math.prod(full) <= 2 * math.prod(lengths):
            return _part(_by_scipy(a, v, "full", method, ndim), window).astype(a.dtype, copy=False)
        # A small window, as for a kernel's gradient, is the valid part for a padded operand.
        taps = v.shape[-ndim:]
        reach = tuple((s - m + 1, n + m - 1) for (s, n), m in zip(window, taps, strict=True))
        return _by_scipy(_part(a, reach), v, "valid", method, ndim).astype(a.dtype, copy=False)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        window, method = call.params
        dims = tuple(range(-len(window), 0))

        def gradient(own: int, other: Tensor) -> Tensor:
            part = tuple((other.shape[d] - 1 - window[d][0], call.shape(own)[d]) for d in dims)
            return self(grad, other.conj().flip(dims), params=(part, method))

        return tuple(gradient(i, call.input(1 - i)) if call.needs(i) else None for i in (0, 1))

    def jvp(self, call: Any, da: Tensor | None, dv: Tensor | None) -> Tensor:
        if da is None:
            return self(call.input(0), dv, params=call.params)
        change = self(da, call.input(1), params=call.params)
        return change if dv is None else change + self(call.input(0), dv, params=call.params)


_CONVOLVE = _ConvolveND()


def convolve_window(a: Tensor, v: Tensor, window: Window, method: str) -> Tensor:
    """A window on the convolution along the last axes. The other axes broadcast."""
    return _CONVOLVE(a, v, params=(window, method))


def _operands(in1: Any, in2: Any, keeps_integers: bool = True) -> list[Tensor]:
    a, v = as_tensor(in1), as_tensor(in2)
    if a.ndim != v.ndim:
        raise ValueError("in1 and in2 must have the same number of dimensions.")
    if not (a.numel() and v.numel()):
        raise NotCovered("an empty array")
    if keeps_integers and not any(x.is_floating_point() or x.is_complex() for x in (a, v)):
        raise NotCovered("integers")
    return inexact(a, v)


def _window(mode: str, first: Any, second: Any) -> Window:
    sizes = list(zip(first, second, strict=True))
    if mode == "full":
        return tuple((0, n + m - 1) for n, m in sizes)
    if mode == "same":
        return tuple(((m - 1) // 2, n) for n, m in sizes)
    if mode != "valid":
        raise ValueError(f"mode must be 'full', 'same' or 'valid', not {mode!r}.")
    if any(n < m for n, m in sizes) and any(n > m for n, m in sizes):
        raise ValueError("In 'valid' mode, one input must be the larger in every dimension.")
    return tuple((min(n, m) - 1, abs(n - m) + 1) for n, m in sizes)


def _reversed(v: Tensor) -> Tensor:
    return v.conj().flip(tuple(range(v.ndim)))


def _convolve(a: Tensor, v: Tensor, mode: str, method: str) -> Tensor:
    if method not in ("auto", "direct", "fft"):
        raise ValueError(f"method must be 'auto', 'direct' or 'fft', not {method!r}.")
    window = _window(mode, a.shape, v.shape)
    return convolve_window(a, v, window, method) if window else a * v


@differentiable("scipy.signal")
def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Tensor:
    a, v = _operands(in1, in2)
    return _convolve(a, v, mode, method)


@differentiable("scipy.signal")
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Tensor:
    a, v = _operands(in1, in2)
    return _convolve(a, _reversed(v), mode, method)


def _along_axes(in1: Any, in2: Any, mode: str, axes: Any, method: str) -> Tensor:
    a, v = _operands(in1, in2, keeps_integers=False)
    chosen = range(a.ndim) if axes is None else np.atleast_1d(axes).tolist()
    if not all(-a.ndim <= dim < a.ndim for dim in chosen) or (a.ndim and not chosen):
        raise ValueError(f"axes must name some of the {a.ndim} dimensions, not {axes!r}.")
    # Along an axis of length one, to convolve is to broadcast.
    dims = sorted({dim % a.ndim for dim in chosen if min(a.shape[dim], v.shape[dim]) > 1})
    np.broadcast_shapes(*[[n for d, n in enumerate(x.shape) if d not in dims] for x in (a, v)])
    window = _window(mode, [a.shape[d] for d in dims], [v.shape[d] for d in dims])
    last = list(range(-len(dims), 0))
    if dims:
        found = convolve_window(a.movedim(dims, last), v.movedim(dims, last), window, method)
        found = found.movedim(last, dims)
    else:
        found = a * v
    for dim, size in enumerate(a.shape if mode == "same" else ()):
        found = found.narrow(dim, (found.shape[dim] - size) // 2, size)
    return found


@differentiable("scipy.signal")
def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Tensor:
    return _along_axes(in1, in2, mode, axes, "fft")


@differentiable("scipy.signal")
def oaconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Tensor:
    return _along_axes(in1, in2, mode, axes, "oa")


def _in_plane(in1: Any, in2: Any, mode: str, boundary: str, fill: Any, correlates: bool) -> Tensor:
    a, v = _operands(in1, in2)
    if a.ndim != 2:
        raise ValueError("in1 and in2 must both have two dimensions.")
    if boundary not in ("fill", "pad", *_BOUNDARIES):
        raise ValueError(f"boundary must be 'fill', 'wrap' or 'symm', not {boundary!r}.")
    window = _window(mode, a.shape, v.shape)
    if correlates:
        v = _reversed(v)
        if mode == "same":  # `correlate2d` centres an even kernel on its other middle.
            window = tuple((m // 2, n) for n, m in zip(a.shape, v.shape, strict=True))
    is_zero = boundary not in _BOUNDARIES and isinstance(fill, (int, float)) and fill == 0
    if mode != "valid" and not is_zero:
        for dim, taps in enumerate(v.shape):
            if boundary in _BOUNDARIES:
                how: Any = _BOUNDARIES[boundary]
                a = a.index_select(dim, pa.tensor(np.pad(np.arange(a.shape[dim]), taps - 1, how)))
            else:
                shape = (taps - 1, a.shape[1]) if dim == 0 else (len(a), taps - 1)
                margin = as_tensor(fill).to(a.dtype).reshape(()).expand(shape)
                a = pa.cat([margin, a, margin], dim)
        window = tuple((s + m - 1, n) for (s, n), m in zip(window, v.shape, strict=True))
    return convolve_window(a, v, window, "direct")


@differentiable("scipy.signal")
def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Tensor:
    return _in_plane(in1, in2, mode, boundary, fillvalue, correlates=False)


@differentiable("scipy.signal")
def correlate2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Tensor:
    return _in_plane(in1, in2, mode, boundary, fillvalue, correlates=True)
