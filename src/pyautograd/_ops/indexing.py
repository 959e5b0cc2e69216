"""Reading and writing by index or mask, composed from `gather` and `scatter`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.ops.indexing import mask_ranks, untransformed
from pyautograd._C.ops.pointwise.precision import HALF, in_single
from pyautograd._ops._arguments import Dims, as_ints, is_inexact, require_same_dtype, wrap_dim


def _require_mask(name: str, mask: Tensor) -> None:
    if mask.dtype is not pa.bool:
        raise RuntimeError(f"{name} needs a bool mask, but got {mask.dtype}.")


@export(method=True)
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The vector of the elements where `mask` is true."""
    _require_mask("masked_select", mask)
    input, mask = pa.broadcast_tensors(input, mask)
    return input[mask]


@export(method=True, inplace=True)
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """`input`, with the elements of `source` in turn where `mask` is true."""
    _require_mask("masked_scatter", mask)
    require_same_dtype("masked_scatter", input, source)
    input, mask = pa.broadcast_tensors(input, mask)
    ranks = mask_ranks(mask, source.numel())
    if ranks is not None:
        return pa.where(mask, source.flatten().gather(0, ranks).view(mask.shape), input)
    # Counting from 1 needs a spare element in front, which is never chosen.
    supply = pa.cat([source.new_zeros(1), source.flatten()])
    return pa.where(mask, supply.gather(0, mask.flatten().cumsum(0)).view(mask.shape), input)


@export(method=True, inplace=True)
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """`input`, with `source` written or added at positions counted as if it were flat."""
    if index.dtype is not pa.int64:
        raise RuntimeError(f"put needs an int64 index, but got {index.dtype}.")
    if index.numel() != source.numel():
        raise IndexError(f"put got {index.numel()} positions for {source.numel()} values.")
    require_same_dtype("put", input, source)
    flat = input.flatten().index_put((index.flatten(),), source.flatten(), accumulate)
    return flat.view(input.shape)


@export()
def unravel_index(indices: Tensor, shape: Dims) -> tuple[Tensor, ...]:
    """For each dimension of `shape`, the coordinates of these flat positions, which wrap around."""
    if indices.dtype.numpy.kind not in "iu":
        raise TypeError(f"unravel_index needs integers, but got {indices.dtype}.")
    sizes = as_ints(shape)
    if min(sizes, default=1) < 1:
        raise ValueError(f"unravel_index needs positive sizes, but got {sizes}.")
    return tuple(indices.long() // math.prod(sizes[i + 1 :]) % n for i, n in enumerate(sizes))


def _combine_at(
    input: Tensor, dim: int, index: Tensor, src: Tensor, combine: Callable[..., Tensor]
) -> Tensor:
    """`input`, where all that `index` sends to one place is combined and written there.

    Sorting makes those values neighbours. Each round then doubles the number that an element has
    taken in, so the last of a run, which `scatter` keeps, has them all. Nothing is divided, so
    products have their derivatives at zeros too.
    """
    index, order = index.sort(dim)
    values, size, reach = src.gather(dim, order), index.shape[dim], 1
    while reach < size:
        earlier, later = (values.narrow(dim, start, size - reach) for start in (0, reach))
        same_run = index.narrow(dim, 0, size - reach) == index.narrow(dim, reach, size - reach)
        combined = combine(pa.where(same_run, earlier, pa.ones_like(earlier)), later)
        values = pa.cat([values.narrow(dim, 0, reach), pa.where(same_run, combined, later)], dim)
        reach *= 2
    return input.scatter(dim, index, values)


def _scatter_extreme(
    input: Tensor, dim: int, index: Tensor, src: Tensor, counts_self: Tensor, pick: Any
) -> Tensor:
    """The largest or smallest value at each place. Ties share the gradient evenly."""
    best = _combine_at(input.detach(), dim, index, src.detach(), pick)
    best = pa.where(counts_self, pick(best, input.detach()), best)
    if not is_inexact(input):
        return best
    own, sent = counts_self & (input == best), src == best.gather(dim, index)
    ties = own.to(input.dtype).scatter_add(dim, index, sent.to(input.dtype))

    def change(values: Tensor, is_best: Tensor) -> Tensor:
        """What carries the derivatives of the best values: zeros, or their own infinities."""
        return pa.where(is_best, values - values.detach().nan_to_num(0, 0, 0), 0)

    return best + change(input, own).scatter_add(dim, index, change(src, sent)) / ties.clamp(min=1)


@export(method=True, inplace=True)
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter`, where what meets at a place gives its "sum", "prod", "mean", "amax" or "amin"."""
    if reduce not in ("sum", "prod", "mean", "amax", "amin"):
        raise RuntimeError(f"scatter_reduce does not know the reduction {reduce!r}.")
    require_same_dtype("scatter_reduce", input, src)
    if input.dtype is HALF:
        return in_single(scatter_reduce, input, dim, index, src, reduce, include_self=include_self)
    if not input.ndim:
        result = scatter_reduce(input[None], dim, index, src, reduce, include_self=include_self)
        return result[0].clone()
    if reduce == "sum" and include_self is True:
        return input.scatter_add(dim, index, src)
    index, src = pa.atleast_1d(index, src)
    arrivals = pa.zeros_like(input, dtype=pa.int64)
    arrivals = arrivals.scatter_add(dim, index, pa.ones_like(src, dtype=pa.int64))
    counts_self = (arrivals == 0) | include_self
    src = src[tuple(map(slice, index.shape))]
    if reduce == "prod":
        products = _combine_at(pa.ones_like(input), dim, index, src, pa.mul)
        return input.masked_fill(~counts_self, 1) * products
    if reduce in ("amax", "amin"):
        pick = pa.maximum if reduce == "amax" else pa.minimum
        return _scatter_extreme(input, dim, index, src, counts_self, pick)
    total = input.masked_fill(~counts_self, 0).scatter_add(dim, index, src)
    if reduce == "sum":
        return total
    if input.dtype is pa.bool:
        raise NotImplementedError("scatter_reduce has no mean of bool tensors.")
    count = arrivals + counts_self  # which a narrow integer may not hold
    return total / count.to(input.dtype) if is_inexact(input) else (total // count).to(input.dtype)


def _replace_part(name: str, input: Tensor, src: Tensor, part: Callable[..., Tensor]) -> Tensor:
    if untransformed(input, src):
        result = input.clone()
        place = part(result)
        if place.shape == src.shape and src.dtype is input.dtype:
            place.copy_(src)
            return result
    positions = part(pa.arange(input.numel()).view(input.shape))
    if src.shape != positions.shape:
        raise RuntimeError(
            f"{name} needs a src of shape {tuple(positions.shape)}, but got {tuple(src.shape)}."
        )
    replaced = input.flatten().scatter(0, positions.flatten(), src.to(input.dtype).flatten())
    return replaced.view(input.shape)


@export(method=True)
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """`input`, with `src` in place of `input.select(dim, index)`."""
    return _replace_part("select_scatter", input, src, lambda whole: whole.select(dim, index))


@export(method=True)
def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    """`input`, with `src` in place of the slice `start:end:step` along `dim`."""
    key = (*[slice(None)] * wrap_dim(dim, input.ndim, "slice_scatter"), slice(start, end, step))
    return _replace_part("slice_scatter", input, src, lambda whole: whole[key])


@export(method=True)
def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    """`input`, with `src` in place of `input.diagonal(offset, dim1, dim2)`."""
    return _replace_part(
        "diagonal_scatter", input, src, lambda whole: whole.diagonal(offset, dim1, dim2)
    )
