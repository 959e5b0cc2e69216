"""Convolution, by a kernel of its own or as a matrix product with the input's windows."""

from __future__ import annotations

import math
import operator

from pyautograd import Tensor, float32, float64
from pyautograd._C.graph.state import thread_state
from pyautograd._C.ops.nn import CONVOLVES_DIRECTLY, convolve
from pyautograd.nn.functional._operands import matching, operand
from pyautograd.nn.functional._windows import Sizes, Slide, Windows, check_fit, per_dim, planned

_LEAST_FOR_KERNEL = 4096  # elements of the input


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate ([batch,] in, length) with weight (out, in / groups, taps).

    `padding` is a number of zeros for each end, "valid" or "same".
    """
    return _convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate ([batch,] in, height, width) with weight (out, in / groups, rows, columns).

    `padding` is a number of zeros for each edge, "valid" or "same".
    """
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Like `conv2d`, for input of shape ([batch,] in, depth, height, width)."""
    return _convolve(3, input, weight, bias, stride, padding, dilation, groups)


def _suits_kernel(input: Tensor, weight: Tensor, slides: list[Slide]) -> bool:
    """Whether an image has enough outputs to fill vectors, and they fill enough of a tile."""
    return (
        CONVOLVES_DIRECTLY
        and input.numel() >= _LEAST_FOR_KERNEL
        and input.dtype in (float32, float64)
        and len(slides) <= 2
        and weight.numel() > 0
        and math.prod(slide.taps for slide in slides) > 1
        and math.prod(len(slide.starts) for slide in slides) >= 24
        and all(s.span <= 2 * s.stride * len(s.starts) and s.stride <= s.size for s in slides)
        and not any(observer.exports for observer in thread_state().observers)
    )


@planned
def _plan(
    name: str,
    dims: int,
    shape: tuple[int, ...],
    filters: tuple[int, ...],
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> tuple[list[Slide], list[int], Windows]:
    """Check the shapes of the input and the weight, and give the windows with their counts."""
    shapes = f"input of shape {tuple(shape)} and weight of shape {tuple(filters)}"
    if len(shape) not in (dims + 1, dims + 2) or len(filters) != dims + 2:
        raise RuntimeError(
            f"{name} needs {dims + 1} or {dims + 2} dimensions in the input and {dims + 2} in the "
            f"weight, but got {shapes}."
        )
    outputs, group_inputs, *taps = filters
    if operator.index(groups) < 1 or outputs % groups or shape[-dims - 1] != group_inputs * groups:
        raise RuntimeError(f"{name} cannot match the channels of {shapes} with groups={groups}.")

    strides = per_dim(name, "stride", stride, dims)
    dilations = per_dim(name, "dilation", dilation, dims)
    if not isinstance(padding, str):
        totals = [2 * amount for amount in per_dim(name, "padding", padding, dims, least=0)]
    elif padding == "valid":
        totals = [0] * dims
    elif padding == "same" and max(strides) == 1:
        totals = [(count - 1) * gap for count, gap in zip(taps, dilations, strict=True)]
    else:
        raise RuntimeError(
            f"{name} takes padding 'valid', or 'same' with a stride of 1, but got {padding!r} "
            f"with stride {stride}."
        )
    slides = [
        Slide(size, count, step, gap, total // 2, total - total // 2)
        for size, count, step, gap, total in zip(
            shape[-dims:], taps, strides, dilations, totals, strict=True
        )
    ]
    check_fit(name, slides)
    return slides, [len(slide.starts) for slide in slides], Windows(slides)


def _convolve(
    dims: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    name = f"conv{dims}d"
    input = operand(name, input)
    weight = matching(name, weight, "weight", input)
    slides, counts, windows = _plan(
        name, dims, input.shape, weight.shape, stride, padding, dilation, groups
    )
    outputs, group_inputs, *taps = weight.shape
    if bias is not None:
        bias = matching(name, bias, "bias", input, [outputs])

    batch = input.shape[: -dims - 1]
    if _suits_kernel(input, weight, slides):
        moves = [(len(s.starts), s.stride, s.dilation, s.before) for s in slides]
        images = input.reshape(-1, *input.shape[-dims - 1 :])
        if dims == 1:
            result = convolve(images.unsqueeze(-2), weight.unsqueeze(-2), (1, 1, 1, 0), moves[0])
        else:
            result = convolve(images, weight, moves[0], moves[1])
    else:
        depth = group_inputs * math.prod(taps)
        columns = windows.of(input).reshape(*batch, groups, depth, math.prod(counts))
        result = weight.reshape(groups, outputs // groups, depth) @ columns
    result = result.reshape(*batch, outputs, *counts)
    return result if bias is None else result + bias.reshape(outputs, *[1] * dims)
