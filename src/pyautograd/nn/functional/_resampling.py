"""Changing the size of a signal, an image or a volume, one dimension at a time.

Along a dimension each new sample is a weighted sum of a few old ones, its taps. They depend only
on the sizes, so the whole is `index_select`, a product and a sum.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.ops.manipulation import bordered
from pyautograd._C.ops.pointwise.precision import widened
from pyautograd.nn.functional._operands import floating, operand, setting
from pyautograd.nn.functional._windows import FEW, Sizes

# Positions and weights, each of shape (taps, new size). Position -1 stands for no tap.
_Taps = tuple[np.ndarray, np.ndarray]


def _tent(distance: np.ndarray) -> np.ndarray:
    return 1 - distance


def _keys(a: float) -> Callable[[np.ndarray], np.ndarray]:
    """Keys's cubic convolution kernel, whose slope at a distance of 1 is `a`."""
    return lambda d: np.where(d < 1, ((a + 2) * d - a - 3) * d * d + 1, a * (d - 1) * (d - 2) ** 2)


def _lanczos(distance: np.ndarray) -> np.ndarray:
    return np.sinc(distance) * np.sinc(distance / 3)


# A mode's number of dimensions, its kernel's radius, and its kernel without and with antialias.
_FILTERS: dict[str, tuple[int, int, Any, Any]] = {
    "linear": (1, 1, _tent, None),
    "bilinear": (2, 1, _tent, _tent),
    "trilinear": (3, 1, _tent, None),
    "bicubic": (2, 2, _keys(-0.75), _keys(-0.5)),
    "lanczos": (2, 3, None, _lanczos),
}
_MODES = ("nearest", "nearest-exact", "area", *_FILTERS)


def _nearest(old: int, new: int, step: float, mode: str) -> np.ndarray:
    offset = 0.5 if mode == "nearest-exact" else 0
    # The step is in single precision, which decides where a sample on a boundary goes in PyTorch.
    places = ((np.arange(new) + offset) * float(np.float32(step))).astype(np.float32)
    return np.minimum(places.astype(np.int64), old - 1)


def _area_taps(old: int, new: int) -> _Taps:
    edges = np.arange(new + 1, dtype=np.int64) * old
    starts, ends = edges[:-1] // new, -(-edges[1:] // new)
    positions = starts + np.arange((ends - starts).max())[:, None]
    return np.where(positions < ends, positions, -1), 1 / (ends - starts)[None]


def _filter_taps(old: int, new: int, step: float, mode: str, align_corners: bool) -> _Taps:
    _, radius, kernel, _ = _FILTERS[mode]
    centres = np.arange(new) * step if align_corners else (np.arange(new) + 0.5) * step - 0.5
    positions = np.floor(centres).astype(np.int64) + np.arange(1 - radius, 1 + radius)[:, None]
    return positions.clip(0, old - 1), kernel(abs(positions - centres))


def _antialias_taps(old: int, new: int, step: float, mode: str) -> _Taps:
    """The kernel widens with the step, and is cut off at the edges and scaled to sum to one."""
    _, radius, _, kernel = _FILTERS[mode]
    centres, width = (np.arange(new) + 0.5) * step - 0.5, max(step, 1)
    starts = np.floor(centres - radius * width + 1).astype(np.int64).clip(0)
    ends = np.floor(centres + radius * width + 1).astype(np.int64).clip(0, old)
    positions = starts + np.arange((ends - starts).max())[:, None]
    weights = np.where(positions < ends, kernel(abs(positions - centres) / width), 0)
    return np.where(positions < ends, positions, -1), weights / weights.sum(0)


def _plan_taps(
    find: Callable[..., _Taps], dim: int, old: int, *settings: Any
) -> tuple[bool, np.ndarray, tuple[int, ...], np.ndarray]:
    positions, weights = find(old, *settings)
    has_gaps = bool((positions < 0).any())
    weights = weights.reshape(*weights.shape, *[1] * (-1 - dim))
    return has_gaps, positions.ravel() % (old + has_gaps), positions.shape, weights


_plan_few_taps = functools.lru_cache(maxsize=256)(_plan_taps)
_few_nearest = functools.lru_cache(maxsize=256)(_nearest)


def _combine(
    input: Tensor, dim: int, find: Callable[..., _Taps], new: int, *settings: Any
) -> Tensor:
    old = input.shape[dim]
    plan = _plan_few_taps if old + new <= FEW else _plan_taps
    has_gaps, positions, shape, weights = plan(find, dim, old, new, *settings)
    if has_gaps:  # A weight of zero would still spread a neighbour's inf or NaN.
        input = bordered(input, dim, 0, 1, input.new_zeros(()))
    index = pyautograd.tensor(positions, device=input.device)
    samples = input.index_select(dim, index).unflatten(dim, shape)
    return (samples * input.new_tensor(weights)).sum(dim - 1)


def _each(name: str, role: str, value: Any, dims: int) -> list[Any]:
    values = list(value) if isinstance(value, (tuple, Sequence)) else [value] * dims
    if len(values) != dims:
        raise ValueError(f"{name} needs one {role} or {dims}, but got {value!r}.")
    return values


def _average(name: str, input: Tensor, sizes: Sequence[int]) -> Tensor:
    result = widened(floating(name, input))
    for dim, new in enumerate(sizes, -len(sizes)):
        old = result.shape[dim]
        if old % new:
            result = _combine(result, dim, _area_taps, new)
        elif old != new:
            result = result.unflatten(dim, (new, old // new)).mean(dim)
    return result.to(input.dtype, copy=result is input)


def _check_sizes(name: str, input: Tensor, sizes: Sequence[int]) -> None:
    if min(*sizes, *input.shape[-len(sizes) :]) < 1:
        raise RuntimeError(
            f"{name} needs positive sizes, but got {tuple(sizes)} for shape {tuple(input.shape)}."
        )


def _check_mode(dims: int, mode: str, align_corners: bool | None, antialias: bool) -> None:
    if mode not in _MODES:
        raise NotImplementedError(f"interpolate has the modes {_MODES}, but not {mode!r}.")
    if align_corners is not None and mode not in _FILTERS:
        raise ValueError(f"interpolate takes no align_corners in mode {mode!r}.")
    wanted, _, plain, smoothing = _FILTERS.get(mode, (min(max(dims, 1), 3), 0, True, None))
    if (smoothing if antialias else plain) is None:
        raise ValueError(f"interpolate needs antialias={not antialias} in mode {mode!r}.")
    if dims != wanted:
        raise NotImplementedError(
            f"interpolate needs {wanted + 2} dimensions in mode {mode!r}, of which the first two "
            f"are the batch and the channels, but got {dims + 2}."
        )


def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resample the dimensions after (batch, channels), to `size` or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear", "bicubic" or
    "lanczos". `align_corners` matches the centres of the outermost samples, and not their edges.
    """
    name = "interpolate"
    input = operand(name, input)
    olds, dims = input.shape[2:], input.ndim - 2
    _check_mode(dims, mode, align_corners, antialias)
    if (size is None) == (scale_factor is None) or (size is not None and recompute_scale_factor):
        raise ValueError(f"{name} needs either size, or scale_factor and its options.")
    if size is None:
        role = "scale_factor"
        factors = [setting(name, role, each) for each in _each(name, role, scale_factor, dims)]
        news = [math.floor(old * factor) for old, factor in zip(olds, factors, strict=True)]
    else:
        news = list(map(operator.index, _each(name, "size", size, dims)))
    _check_sizes(name, input, news)
    if mode == "area":
        return _average(name, input, news)

    result = input if mode not in _FILTERS else widened(floating(name, input))
    for dim in range(-1, -dims - 1, -1):
        old, new = olds[dim], news[dim]
        step = old / new if size is not None or recompute_scale_factor else 1 / factors[dim]
        if align_corners:
            step = (old - 1) / (new - 1) if new > 1 else 0
        if mode not in _FILTERS:
            index = (_few_nearest if new <= FEW else _nearest)(old, new, step, mode)
            result = result.index_select(dim, pyautograd.tensor(index, device=input.device))
        elif old == new and (step == 1 or mode != "bicubic" or antialias):
            continue
        elif antialias:
            result = _combine(result, dim, _antialias_taps, new, step, mode)
        else:
            result = _combine(result, dim, _filter_taps, new, step, mode, bool(align_corners))
    return result.to(input.dtype, copy=result is input)


def _adaptive_avg_pool(dims: int, input: Tensor, output_size: Any) -> Tensor:
    name = f"adaptive_avg_pool{dims}d"
    input = operand(name, input)
    if input.ndim not in (dims + 1, dims + 2):
        raise RuntimeError(
            f"{name} needs {dims + 1} or {dims + 2} dimensions, but got {tuple(input.shape)}."
        )
    pairs = zip(input.shape[-dims:], _each(name, "size", output_size, dims), strict=True)
    sizes = [old if new is None else operator.index(new) for old, new in pairs]
    _check_sizes(name, input, sizes)
    return _average(name, input, sizes)


def adaptive_avg_pool1d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Return the means of `output_size` windows that cover the last dimension."""
    return _adaptive_avg_pool(1, input, output_size)


def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Like `adaptive_avg_pool1d`, over the last two dimensions. A size of None is kept."""
    return _adaptive_avg_pool(2, input, output_size)


def adaptive_avg_pool3d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Like `adaptive_avg_pool2d`, over the last three dimensions."""
    return _adaptive_avg_pool(3, input, output_size)
