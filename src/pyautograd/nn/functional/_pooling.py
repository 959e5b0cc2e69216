"""The maximum and the mean of each window of an image."""

from __future__ import annotations

import operator

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.ops.nn import window_argmax
from pyautograd.nn.functional._operands import operand, widened
from pyautograd.nn.functional._windows import Sizes, Slide, check_fit, per_dim, windows


def _pooling_slides(
    name: str,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> tuple[Slide, ...]:
    if input.is_complex() or input.dtype == pyautograd.bool:
        raise NotImplementedError(f"{name} needs real numbers, but got {input.dtype}.")
    if input.ndim not in (3, 4) or not input.shape[-3]:
        raise RuntimeError(
            f"{name} needs shape ([batch,] channels, height, width) with at least one channel, "
            f"but got {tuple(input.shape)}."
        )
    taps = per_dim(name, "kernel_size", kernel_size, 2)
    strides = taps if stride is None or stride in ((), []) else per_dim(name, "stride", stride, 2)
    gaps = per_dim(name, "dilation", dilation, 2)
    pads = per_dim(name, "padding", padding, 2, least=0)
    slides = tuple(
        Slide(input.shape[dim], taps[dim], strides[dim], gaps[dim], pads[dim], pads[dim], ceil_mode)
        for dim in (-2, -1)
    )
    if any(slide.before > slide.taps // 2 for slide in slides):
        raise RuntimeError(f"{name} got padding {pads}, more than half of kernel_size {taps}.")
    check_fit(name, slides)
    return slides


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
    input = operand("max_pool2d", input)
    slides = _pooling_slides("max_pool2d", input, kernel_size, stride, padding, dilation, ceil_mode)
    rows, columns = ((-s.before, s.stride, len(s.starts), s.span, s.dilation) for s in slides)
    indices = window_argmax(input, rows, columns)
    maxima = input.flatten(-2).gather(-1, indices.flatten(-2)).reshape(indices.shape)
    return (maxima, indices) if return_indices else maxima


def _covered(slide: Slide, count_padding: bool) -> list[int]:
    """Return how many elements each window averages over."""
    low, high = (-slide.before, slide.size + slide.after) if count_padding else (0, slide.size)
    return [min(start + slide.taps, high) - max(start, low) for start in slide.starts]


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
    input = operand("avg_pool2d", input)
    slides = _pooling_slides("avg_pool2d", input, kernel_size, stride, padding, 1, ceil_mode)
    divisor: Tensor | int
    if divisor_override is not None:
        if not (divisor := operator.index(divisor_override)):
            raise RuntimeError("avg_pool2d cannot divide by a divisor_override of zero.")
    elif ceil_mode or not count_include_pad:
        heights, widths = (_covered(slide, count_include_pad) for slide in slides)
        divisor = pyautograd.tensor(np.outer(heights, widths))
    else:
        divisor = slides[0].taps * slides[1].taps
    sums = windows(widened(input), slides).sum((-4, -3))
    rounding = None if input.is_floating_point() else "trunc"
    return sums.div(divisor, rounding_mode=rounding).to(input.dtype)
