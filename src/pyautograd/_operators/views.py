"""Views that are composed from the core's."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._operators._arguments import (
    Dims,
    as_ints,
    as_operands,
    require_ndim,
    unpacked,
    wrap_dim,
    wrap_dims,
)


@export(method=True)
def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector: a view if possible, or else a copy."""
    return input.contiguous().view(-1)


@export(method=True)
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """A view with `dim` divided into `sizes`, one of which may be -1."""
    dim = wrap_dim(dim, input.ndim, "unflatten")
    require_ndim("unflatten", input, 1)
    if not sizes:
        raise RuntimeError("unflatten needs at least one size.")
    # Resolve a -1 from this dimension alone, since the others may be empty.
    parts = input.new_zeros(()).expand(input.shape[dim]).view(sizes).shape
    return input.view(*input.shape[:dim], *parts, *input.shape[dim + 1 :])


@export(method=True)
def movedim(input: Tensor, source: Dims, destination: Dims) -> Tensor:
    """A view with the `source` dimensions moved to `destination`, and the rest in their order."""
    sources = wrap_dims(source, input.ndim, "movedim")
    destinations = wrap_dims(destination, input.ndim, "movedim")
    if len(sources) != len(destinations):
        raise RuntimeError(f"movedim cannot move dimensions {source} to {destination}.")
    order = [dim for dim in range(input.ndim) if dim not in sources]
    for place, dim in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, dim)
    return input.permute(order[: input.ndim])


@export()
def broadcast_shapes(*shapes: Dims) -> pa.Size:
    """The shape that tensors of these shapes broadcast to."""
    result = []
    columns = itertools.zip_longest(*(as_ints(shape)[::-1] for shape in shapes), fillvalue=1)
    for column in columns:
        sizes = set(column) - {1}
        if len(sizes) > 1 or min(column) < 0:
            raise RuntimeError(f"Shapes {[as_ints(shape) for shape in shapes]} do not broadcast.")
        result.append(sizes.pop() if sizes else 1)
    return pa.Size(result[::-1])


@export()
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """The tensors, expanded to their common shape."""
    operands = as_operands(tensors, "broadcast_tensors")
    shape = broadcast_shapes(*(tensor.shape for tensor in operands))
    return tuple(tensor if tensor.shape == shape else tensor.expand(shape) for tensor in operands)


def _each(name: str, tensors: tuple[Any, ...], function: Callable[[Tensor], Tensor]) -> Any:
    """A tensor for one tensor, and a tuple for a sequence or for several."""
    given = unpacked(tensors)
    results = tuple(map(function, as_operands(given, name)))
    return results[0] if given is tensors and len(results) == 1 else results


@export()
def atleast_1d(*tensors: Any) -> Any:
    """Each tensor with at least one dimension."""
    return _each("atleast_1d", tensors, lambda x: x if x.ndim else x[None])


@export()
def atleast_2d(*tensors: Any) -> Any:
    """Each tensor with at least two dimensions. A vector becomes a row."""
    return _each("atleast_2d", tensors, lambda x: x if x.ndim > 1 else atleast_1d(x)[None])


@export()
def atleast_3d(*tensors: Any) -> Any:
    """Each tensor with at least three dimensions. A matrix gains a last one."""
    return _each("atleast_3d", tensors, lambda x: x if x.ndim > 2 else atleast_2d(x)[..., None])


@export(method=True)
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive parts of these sizes."""
    return input.split(list(split_sizes), dim)


@export(method=True)
def tensor_split(input: Tensor, indices_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of a number of nearly equal parts, or of the parts between the given indices."""
    require_ndim("tensor_split", input, 1)
    dim = wrap_dim(dim, input.ndim, "tensor_split")
    cuts = indices_or_sections
    if not (isinstance(cuts, (list, tuple)) or getattr(cuts, "ndim", 0)):
        count = operator.index(cuts)
        if count <= 0:
            raise RuntimeError(f"tensor_split needs at least one section, but got {count}.")
        size, longer = divmod(input.shape[dim], count)
        cuts = [part * size + min(part, longer) for part in range(1, count)]
    before = (slice(None),) * dim
    ends = itertools.pairwise([0, *as_ints(cuts), input.shape[dim]])
    return tuple(input[(*before, slice(start, end))] for start, end in ends)


def _split_evenly(name: str, input: Tensor, cuts: Dims, dim: int) -> tuple[Tensor, ...]:
    require_ndim(name, input, dim + 1)
    if isinstance(cuts, int) and cuts and input.shape[dim] % cuts:
        raise RuntimeError(f"{name} cannot divide a size of {input.shape[dim]} in {cuts}.")
    return tensor_split(input, cuts, dim)


@export(method=True)
def vsplit(input: Tensor, indices_or_sections: Dims) -> tuple[Tensor, ...]:
    """Split between rows."""
    require_ndim("vsplit", input, 2)
    return _split_evenly("vsplit", input, indices_or_sections, 0)


@export(method=True)
def hsplit(input: Tensor, indices_or_sections: Dims) -> tuple[Tensor, ...]:
    """Split between columns, or between a vector's elements."""
    return _split_evenly("hsplit", input, indices_or_sections, int(input.ndim > 1))


@export(method=True)
def dsplit(input: Tensor, indices_or_sections: Dims) -> tuple[Tensor, ...]:
    """Split along the third dimension."""
    return _split_evenly("dsplit", input, indices_or_sections, 2)


@export()
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """The coordinates of the grid that the vectors span. "xy" swaps the first two dimensions."""
    axes = as_operands(unpacked(tensors), "meshgrid")
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f'meshgrid needs indexing "ij" or "xy", but got {indexing!r}.')
    if not axes or any(axis.ndim > 1 or axis.dtype is not axes[0].dtype for axis in axes):
        raise RuntimeError("meshgrid needs one or more vectors or scalars of the same dtype.")
    places = list(range(len(axes)))
    if indexing == "xy":
        places[:2] = places[1::-1]
    shape = [axes[place].numel() for place in places]
    return tuple(
        axis.view(axis.numel(), *[1] * (len(axes) - 1 - place)).expand(shape)
        for axis, place in zip(axes, places, strict=True)
    )
