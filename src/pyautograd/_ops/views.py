"""Ways to split a tensor into views, and the shape to which others broadcast."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.ops.manipulation import split_at
from pyautograd._ops._arguments import Dims, as_ints, require_ndim, wrap_dim


@export()
def broadcast_shapes(*shapes: Dims) -> pa.Size:
    """The shape that tensors of these shapes broadcast to."""
    result: list[int] = []
    for shape in map(as_ints, shapes):
        result[:0] = [1] * (len(shape) - len(result))
        for position, size in enumerate(shape, len(result) - len(shape)):
            if size < 0 or 1 != size != result[position] != 1:
                raise RuntimeError(f"Shapes {list(map(as_ints, shapes))} do not broadcast.")
            if size != 1:
                result[position] = size
    return pa.Size(result)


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
    if isinstance(cuts, (list, tuple)) or getattr(cuts, "ndim", 0) > 0:
        return split_at(input, dim, as_ints(cuts))
    count = operator.index(cuts)
    if count <= 0:
        raise RuntimeError(f"tensor_split needs at least one section, but got {count}.")
    size, longer = divmod(input.shape[dim], count)
    # The list is made at once, so that an absurd count fails before it fills the memory.
    sizes = [size + 1] * longer + [size] * (count - 1 - longer)
    return split_at(input, dim, itertools.accumulate(sizes))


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
