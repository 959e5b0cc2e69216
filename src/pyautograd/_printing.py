"""The text form of a tensor, laid out as PyTorch lays it out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pyautograd
from pyautograd import Tensor
from pyautograd._C.api.internals import raw_ndarray, split_tangent

PRECISION = 4
LINE_WIDTH = 80
SUMMARY_THRESHOLD = 1000  # a tensor with more elements shows only its edges
EDGE_ITEMS = 3


def tensor_repr(tensor: Tensor, name: str | None = None) -> str:
    """Return the values, followed by whatever about the tensor they do not reveal."""
    if name is None:
        name = "tensor" if type(tensor) is Tensor else type(tensor).__name__
    indent = len(name) + 1
    values = raw_ndarray(tensor)
    text = f"{name}({_format_array(values, indent)}"
    for note in _notes(tensor, batch_dims=values.ndim - tensor.ndim):
        used = len(text) - text.rfind("\n") + 1
        fits = used + len(", ") + len(note) <= LINE_WIDTH
        text += (", " if fits else ",\n" + " " * indent) + note
    return text + ")"


def _notes(tensor: Tensor, batch_dims: int) -> Iterable[str]:
    if batch_dims:  # Under vmap, the whole batch is shown.
        yield f"batch_dims={batch_dims}"
    default = pyautograd.get_default_dtype()
    implied = [default]
    if tensor.numel():
        is_double = default == pyautograd.float64
        default_complex = pyautograd.complex128 if is_double else pyautograd.complex64
        implied += [default_complex, pyautograd.int64, pyautograd.bool]
    elif tensor.ndim != 1:
        yield f"size={tuple(tensor.shape)}"
    if tensor.dtype not in implied:
        yield f"dtype={tensor.dtype}"

    try:
        node = tensor.grad_fn
    except RuntimeError:  # A view whose history cannot be rebuilt must still print.
        yield "grad_fn=<Invalid>"
    else:
        if node is not None:
            yield f"grad_fn=<{type(node).__name__}>"
        elif tensor.requires_grad:
            yield "requires_grad=True"

    tangent = split_tangent(tensor)[1]
    if tangent is not None:
        yield f"tangent={tangent!r}"


class _Column:
    """The notation and the width that all the real numbers of one tensor share."""

    def __init__(self, values: NDArray[Any]) -> None:
        self._spell: Callable[[Any], str] = str
        if values.dtype.kind == "f":
            values = values[np.isfinite(values) & (values != 0)].astype(np.float64)
            self._spell = _float_notation(values)
        self.width = max((len(self._spell(value)) for value in values.tolist()), default=1)

    def __call__(self, value: Any) -> str:
        return self._spell(value).rjust(self.width)


def _float_notation(values: NDArray[np.float64]) -> Callable[[float], str]:
    """Choose how to write floats, given those that are finite and not zero."""
    magnitudes = np.abs(values).tolist() or [1.0]
    smallest, largest = min(magnitudes), max(magnitudes)
    if largest / smallest > 1e3 or largest > 1e8 or smallest < 1e-4:
        return lambda value: f"{value:.{PRECISION}e}"
    if all(magnitude.is_integer() for magnitude in magnitudes):
        return lambda value: f"{value:.0f}." if math.isfinite(value) else str(value)
    return lambda value: f"{value:.{PRECISION}f}"


def _element_format(values: NDArray[Any]) -> tuple[Callable[[Any], str], int]:
    """Return the function that writes one element, and the room to allow for each."""
    if values.dtype.kind != "c":
        column = _Column(values)
        return column, column.width
    real, imaginary = _Column(values.real), _Column(values.imag)

    def spell(value: complex) -> str:
        tail = imaginary(value.imag).lstrip()
        return f"{real(value.real)}{'' if tail.startswith('-') else '+'}{tail}j"

    return spell, real.width + imaginary.width + 1


def _format_array(array: NDArray[Any], indent: int) -> str:
    if array.size == 0:
        return "[]"
    summarise = array.size > SUMMARY_THRESHOLD
    is_cut = [summarise and size > 2 * EDGE_ITEMS for size in array.shape]
    if any(is_cut):
        edges = range(-EDGE_ITEMS, EDGE_ITEMS)
        kept = [
            sorted(position % size for position in edges) if cut else range(size)
            for size, cut in zip(array.shape, is_cut, strict=True)
        ]
        array = array[np.ix_(*kept)]
    spell, width = _element_format(array.reshape(-1))

    def block(values: Any, dim: int) -> str:
        if dim == array.ndim:
            return spell(values)
        inner_dims = array.ndim - dim - 1
        items = [block(value, dim + 1) for value in values]
        if is_cut[dim]:
            items.insert(EDGE_ITEMS, "..." if inner_dims else " ...")
        if not inner_dims:
            per_line = max(1, (LINE_WIDTH - indent - dim) // (width + len(", ")))
            items = [", ".join(items[i : i + per_line]) for i in range(0, len(items), per_line)]
        separator = "," + "\n" * max(1, inner_dims) + " " * (indent + dim + 1)
        return f"[{separator.join(items)}]"

    return block(array.tolist(), 0)
