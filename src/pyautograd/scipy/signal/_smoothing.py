"""Linear maps of a whole signal: local polynomials, trends and the analytic signal."""

from __future__ import annotations

from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.scipy._frame import NotCovered, as_tensor, differentiable, inexact
from pyautograd.scipy._mirror import original

_function = differentiable("scipy.signal")
_PADDING = {"mirror": "reflect", "nearest": "edge", "wrap": "wrap"}  # NumPy's names


def _real_rows(x: Any, axis: int) -> Tensor:
    (x,) = inexact(x)
    if x.is_complex() or x.dtype is pa.float16 or not (-x.ndim <= axis < x.ndim and x.numel()):
        raise NotCovered("values that are complex, of half precision, or not along `axis`")
    return x.movedim(axis, -1)


@_function
def savgol_filter(
    x: Any,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: Any = 1.0,
    axis: int = -1,
    mode: str = "interp",
    cval: Any = 0.0,
) -> Tensor:
    """Each sample's value, or derivative, on the polynomial that fits the window around it."""
    x, width = _real_rows(x, axis), int(window_length)
    half, count = width // 2, x.shape[-1]
    if width % 2 == 0 or width > count or mode not in ("interp", "constant", *_PADDING):
        raise NotCovered(f"window_length={width} and mode={mode!r} on {count} samples")
    # Column j has the weights that give sample j of a signal that is one window long.
    smooth = original("scipy.signal.savgol_filter")
    weights = pa.tensor(smooth(np.eye(width), width, polyorder, deriv), dtype=x.dtype)
    if mode == "constant":
        border = as_tensor(cval).to(x.dtype).expand(*x.shape[:-1], half)
        x = pa.cat([border, x, border], -1)
    elif mode != "interp":
        x = x.index_select(-1, pa.tensor(np.pad(np.arange(count), half, _PADDING[mode])))  # type: ignore[call-overload]
    y = x.unfold(-1, width, 1) @ weights[:, half]
    if mode == "interp":
        ends = x[..., :width] @ weights[:, :half], x[..., -width:] @ weights[:, half + 1 :]
        y = pa.cat([ends[0], y, ends[1]], -1)
    return (y / as_tensor(delta).to(x.dtype) ** deriv).movedim(-1, axis)


@_function
def detrend(
    data: Any, axis: int = -1, type: str = "linear", bp: Any = 0, overwrite_data: bool = False
) -> Tensor:
    """The data without their mean, or without the straight line that fits them."""
    if type not in ("linear", "l", "constant", "c") or not isinstance(bp, int) or bp:
        raise NotCovered(f"type={type!r} and bp={bp!r}")
    x = _real_rows(data, axis)
    x = x - x.mean(-1, True)
    if type[0] == "l" and x.shape[-1] > 1:
        ramp = pa.linspace(-1, 1, x.shape[-1], dtype=x.dtype)
        x = x - (x @ ramp / (ramp @ ramp)).unsqueeze(-1) * ramp
    return x.movedim(-1, axis)


@_function
def hilbert(x: Any, N: int | None = None, axis: int = -1) -> Tensor:
    """The analytic signal, whose imaginary part is the Hilbert transform of `x`."""
    x = _real_rows(x, axis)
    count = x.shape[-1] if N is None else int(N)
    if count < 1:
        raise ValueError("N must be positive.")
    frequencies = np.arange(count // 2 + 1)
    gains = pa.tensor(np.where(2 * frequencies % count, 2, 1), dtype=x.dtype)
    return pa.fft.ifft(pa.fft.rfft(x, count) * gains, count).movedim(-1, axis)
