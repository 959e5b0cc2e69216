"""Functions of `nn.functional` that libraries for signals, optics and images call."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import pyautograd
from pyautograd import Tensor
from pyautograd.nn.functional._convolution import _convolve
from pyautograd.nn.functional._operands import floating, matching
from pyautograd.nn.functional._padding import pad_constant
from pyautograd.nn.functional._windows import Sizes, Slide, Windows, check_fit, per_dim


def _conv_transpose(
    dims: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The adjoint of convolution: the input, spread out by zeros, with the reversed kernel."""
    name = f"conv_transpose{dims}d"
    if weight.ndim != dims + 2 or input.ndim - dims not in (1, 2):
        raise RuntimeError(f"{name} cannot take input of {input.shape}, weight of {weight.shape}.")
    if groups < 1 or len(weight) % groups:
        raise RuntimeError(f"{name} cannot divide {len(weight)} channels into {groups} groups.")
    geometry = zip(
        range(-dims, 0),
        per_dim(name, "stride", stride, dims),
        per_dim(name, "padding", padding, dims, 0),
        per_dim(name, "output_padding", output_padding, dims, 0),
        per_dim(name, "dilation", dilation, dims),
        strict=True,
    )
    for dim, step, crop, extra, gap in geometry:
        if extra >= max(step, gap):
            raise RuntimeError(f"{name} needs output_padding below the stride or the dilation.")
        spread = pad_constant(input.movedim(dim, -1).unsqueeze(-1), [(0, step - 1)]).flatten(-2)
        reach = (weight.shape[dim] - 1) * gap
        padded = pad_constant(spread, [(reach, reach + extra)])
        input = pad_constant(padded, [(-crop, 1 - step - crop)]).movedim(-1, dim)
    kernel = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
    return _convolve(dims, input, kernel.flip(*range(-dims, 0)), bias, 1, 0, dilation, groups)


def _slides(name: str, sizes: Sequence[int], *geometry: Sizes) -> list[Slide]:
    roles = ("kernel_size", 1), ("dilation", 1), ("padding", 0), ("stride", 1)
    pairs = zip(roles, geometry, strict=True)
    columns = [per_dim(name, role, value, 2, least) for (role, least), value in pairs]
    slides = [
        Slide(size, taps, step, gap, margin, margin)
        for size, taps, gap, margin, step in zip(sizes, *columns, strict=True)
    ]
    check_fit(name, slides)
    return slides


def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """The patches of ([batch,] channels, height, width) as columns."""
    if input.ndim not in (3, 4):
        raise RuntimeError(f"unfold needs 3 or 4 dimensions, not {input.ndim}.")
    slides = _slides("unfold", input.shape[-2:], kernel_size, dilation, padding, stride)
    return Windows(slides).of(input).flatten(-5, -3).flatten(-2).clone()


def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """The adjoint of `unfold`: patches added up into an image."""
    size = per_dim("fold", "output_size", output_size, 2)
    pixels = pyautograd.arange(1, math.prod(size) + 1, device=input.device)  # 0 is the padding
    targets = unfold(pixels.view(1, *size), kernel_size, dilation, padding, stride)
    if input.ndim not in (2, 3) or input.shape[-2] % len(targets):
        raise RuntimeError(f"fold cannot read {input.shape} as patches of {len(targets)} pixels.")
    if input.shape[-1] != targets.shape[1]:
        raise RuntimeError(f"fold needs {targets.shape[1]} patches, but got {input.shape[-1]}.")
    patches = input.unflatten(-2, (-1, len(targets))).flatten(-2)
    zeros = patches.new_zeros(*patches.shape[:-1], len(pixels) + 1)
    return zeros.index_add(-1, targets.flatten(), patches)[..., 1:].unflatten(-1, size).contiguous()


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """Where the affine maps `theta` take each pixel's centre, for `grid_sample`."""
    theta, dims = floating("affine_grid", theta, "theta"), len(size) - 2
    if dims not in (2, 3) or theta.shape != (size[0], dims, dims + 1):
        raise ValueError(f"affine_grid cannot take theta of {theta.shape} for size {tuple(size)}.")
    axes = [
        (2 * pyautograd.arange(n, dtype=theta.dtype, device=theta.device) + 1 - n)
        / max(n - bool(align_corners), 1)
        for n in size[2:]
    ]
    points = pyautograd.meshgrid(*axes, indexing="ij")[::-1]
    homogeneous = pyautograd.stack([*points, pyautograd.ones_like(points[0])], -1)
    return (homogeneous.flatten(0, -2) @ theta.mT).unflatten(1, size[2:])


def _confine(x: Tensor, size: int, padding_mode: str, aligned: bool) -> Tensor:
    if padding_mode == "zeros":
        return x
    low, span = (0, size - 1) if aligned else (-0.5, size)
    if padding_mode == "reflection" and span:
        phase = (x - low).remainder(2 * span)
        x = low + phase.where(phase < span, 2 * span - phase)
    return x.masked_fill(x <= 0, 0).masked_fill(x >= size - 1, size - 1)


def _taps(x: Tensor, mode: str) -> list[tuple[Tensor, Any]]:
    """The pixels around `x` along one dimension, each with its weight."""
    if mode == "nearest":
        return [(x.detach().round(), 1 + 0 * x)]
    first = x.detach().floor()
    t = x - first
    if mode == "bilinear":
        return [(first, 1 - t), (first + 1, t)]
    # Keys's cubic kernel, with a = -3/4.
    inner = [(1.25 * d - 2.25) * d * d + 1 for d in (t, 1 - t)]
    outer = [-0.75 * d * (1 - d) ** 2 for d in (t, 1 - t)]
    return [(first + k, w) for k, w in enumerate([outer[0], *inner, outer[1]], -1)]


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Interpolate images or volumes at `grid`, whose points (x, y[, z]) span -1 to 1."""
    input, aligned = floating("grid_sample", input), bool(align_corners)
    grid, sizes = matching("grid_sample", grid, "grid", input), input.shape[2:]
    if mode not in ("bilinear", "nearest", "bicubic"):
        raise ValueError(f"mode is 'bilinear', 'nearest' or 'bicubic', not {mode!r}.")
    if padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(f"padding_mode is 'zeros', 'border' or 'reflection': {padding_mode!r}.")
    fits = grid.ndim == input.ndim and (len(grid), grid.shape[-1]) == (len(input), len(sizes))
    if len(sizes) not in (2, 3) or not fits:
        raise RuntimeError(f"grid_sample cannot take input of {input.shape}, grid of {grid.shape}.")
    axes = []
    for dim, size in enumerate(sizes):
        x = (grid[..., -1 - dim].flatten(1).unsqueeze(1) * (size - aligned) + size - 1) / 2
        if mode == "bicubic":
            taps = [(_confine(k, size, padding_mode, aligned), w) for k, w in _taps(x, mode)]
        else:
            taps = _taps(_confine(x, size, padding_mode, aligned), mode)
        stride = math.prod(sizes[dim + 1 :])
        axes.append(
            [
                (k.nan_to_num().clamp(0, size - 1).long() * stride, w, (k < 0) | (k >= size))
                for k, w in taps
            ]
        )
    pixels, result = input.flatten(2), input.new_zeros(())
    for corner in itertools.product(*axes):
        offsets, weights, outside = zip(*corner, strict=True)
        read = pixels.gather(2, sum(offsets[1:], offsets[0]).expand(-1, pixels.shape[1], -1))
        result = result + read.masked_fill(sum(outside) > 0, 0) * math.prod(weights)
    return result.unflatten(2, grid.shape[1:-1])


NAMES: dict[str, dict[str, Any]] = {
    "nn.functional": {
        **{f"conv_transpose{dims}d": partial(_conv_transpose, dims) for dims in (1, 2, 3)},
        **{each.__name__: each for each in (affine_grid, fold, grid_sample, unfold)},
    }
}
