"""The maximum and the mean of each window of a signal, an image or a volume."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.ops.nn import window_argmax
from pyautograd._C.ops.pointwise.precision import widened
from pyautograd.nn.functional._operands import operand
from pyautograd.nn.functional._windows import (
    FEW,
    Sizes,
    Slide,
    Windows,
    check_fit,
    per_dim,
    planned,
)


def _real_operand(name: str, input: Tensor) -> Tensor:
    input = operand(name, input)
    if input.dtype.is_complex or input.dtype is pyautograd.bool:
        raise NotImplementedError(f"{name} needs real numbers, but got {input.dtype}.")
    return input


def _pooling_slides(
    name: str,
    dims: int,
    shape: Sequence[int],
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> tuple[Slide, ...]:
    if len(shape) not in (dims + 1, dims + 2) or not shape[-dims - 1]:
        sizes = ", ".join(("depth", "height", "width")[-dims:])
        raise RuntimeError(
            f"{name} needs shape ([batch,] channels, {sizes}) with at least one channel, "
            f"but got {tuple(shape)}."
        )
    taps = per_dim(name, "kernel_size", kernel_size, dims)
    strides = (
        taps if stride is None or stride in ((), []) else per_dim(name, "stride", stride, dims)
    )
    gaps = per_dim(name, "dilation", dilation, dims)
    pads = per_dim(name, "padding", padding, dims, least=0)
    slides = tuple(
        Slide(shape[dim], taps[dim], strides[dim], gaps[dim], pads[dim], pads[dim], ceil_mode)
        for dim in range(-dims, 0)
    )
    if any(slide.before > slide.taps // 2 for slide in slides):
        raise RuntimeError(f"{name} got padding {pads}, more than half of kernel_size {taps}.")
    check_fit(name, slides)
    return slides


_EACH = (0, 1, 1, 1, 1)  # the sweep of a window of one element along a size of one


@planned
def _sweeps(*geometry: Any) -> tuple[tuple[int, ...], ...]:
    slides = _pooling_slides(*geometry)
    return tuple((-s.before, s.stride, len(s.starts), s.span, s.dilation) for s in slides)


def _pick(images: Tensor, indices: Tensor) -> Tensor:
    return images.flatten(-2).gather(-1, indices.flatten(-2)).reshape(indices.shape)


def _argmax(input: Tensor, sweeps: tuple[tuple[int, ...], ...]) -> Tensor:
    """The position of each window's maximum among the flattened sliding dimensions."""
    if len(sweeps) == 1:
        return window_argmax(input.unsqueeze(-2), _EACH, sweeps[0]).squeeze(-2)
    in_plane = window_argmax(input, sweeps[-2], sweeps[-1])
    if len(sweeps) == 2:
        return in_plane
    # The maxima of each plane make one row of an image, whose columns are then pooled.
    maxima = _pick(input.detach(), in_plane).flatten(-2)
    width = maxima.shape[-1]
    best = window_argmax(maxima, sweeps[0], (0, 1, width, 1, 1))
    indices = best // width * math.prod(input.shape[-2:]) + _pick(in_plane.flatten(-2), best)
    return indices.unflatten(-1, in_plane.shape[-2:])


def _max_pool(
    dims: int, input: Tensor, return_indices: bool, *geometry: Any
) -> Tensor | tuple[Tensor, Tensor]:
    name = f"max_pool{dims}d"
    input = _real_operand(name, input)
    indices = _argmax(input, _sweeps(name, dims, input.shape, *geometry))
    maxima = input.flatten(-dims).gather(-1, indices.flatten(-dims)).reshape(indices.shape)
    return (maxima, indices) if return_indices else maxima


def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Like `max_pool2d`, over the last dimension."""
    return _max_pool(1, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Return each window's maximum and, if asked, its position in the flattened image.

    The first of equal maxima gets the gradient. `stride` defaults to `kernel_size`.
    """
    return _max_pool(2, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Like `max_pool2d`, over the last three dimensions."""
    return _max_pool(3, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)


def _covered(slide: Slide, count_padding: bool) -> list[int]:
    """Return how many elements each window averages over."""
    low, high = (-slide.before, slide.size + slide.after) if count_padding else (0, slide.size)
    return [min(start + slide.taps, high) - max(start, low) for start in slide.starts]


@planned
def _plan_average(count_padding: bool, *geometry: Any) -> tuple[Windows, tuple[int, ...], Any]:
    """The windows, the dimensions of their taps, and their one size or else their slides."""
    slides = _pooling_slides(*geometry)
    is_even = all(s.starts[-1] + s.taps <= s.size + s.after for s in slides) and (
        count_padding or not any(slide.before for slide in slides)
    )
    sizes = math.prod(slide.taps for slide in slides) if is_even else slides
    return Windows(slides), tuple(range(-2 * len(slides), -len(slides))), sizes


def _count_covered(slides: tuple[Slide, ...], count_padding: bool) -> np.ndarray:
    counts = [np.array(_covered(slide, count_padding)) for slide in slides]
    return functools.reduce(np.multiply.outer, counts)


_few_covered = functools.lru_cache(maxsize=256)(_count_covered)


def _avg_pool(
    dims: int,
    input: Tensor,
    geometry: tuple[Sizes, Sizes | None, Sizes],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> Tensor:
    name = f"avg_pool{dims}d"
    input = _real_operand(name, input)
    windows, taps, divisor = _plan_average(
        count_include_pad, name, dims, input.shape, *geometry, 1, ceil_mode
    )
    if divisor_override is not None:
        if not (divisor := operator.index(divisor_override)):
            raise RuntimeError(f"{name} cannot divide by a divisor_override of zero.")
    elif type(divisor) is not int:
        count = _few_covered if math.prod(input.shape[-dims:]) <= FEW else _count_covered
        divisor = pyautograd.tensor(count(divisor, bool(count_include_pad)), device=input.device)
    dtype = input.dtype
    if dtype.is_floating_point and dtype is not pyautograd.float16:
        return windows.of(input).sum(taps) / divisor
    rounding = None if dtype.is_floating_point else "trunc"
    return windows.of(widened(input)).sum(taps).div(divisor, rounding_mode=rounding).to(dtype)


def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """Like `avg_pool2d`, over the last dimension."""
    geometry = kernel_size, stride, padding
    return _avg_pool(1, input, geometry, ceil_mode, count_include_pad)


def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Return each window's mean, or its sum over `divisor_override`.

    `stride` defaults to `kernel_size`.
    """
    geometry = kernel_size, stride, padding
    return _avg_pool(2, input, geometry, ceil_mode, count_include_pad, divisor_override)


def avg_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Like `avg_pool2d`, over the last three dimensions."""
    geometry = kernel_size, stride, padding
    return _avg_pool(3, input, geometry, ceil_mode, count_include_pad, divisor_override)
