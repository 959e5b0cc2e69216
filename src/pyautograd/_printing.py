"""The text form of a tensor, laid out as PyTorch lays it out."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import pyautograd
from pyautograd import Tensor
from pyautograd._C.api.internals import raw_ndarray, split_tangent


class _Options(NamedTuple):
    precision: int = 4
    threshold: float = 1000  # a tensor with more elements shows only its edges
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {
    "default": _Options(),
    "short": _Options(precision=2, edgeitems=2),
    "full": _Options(threshold=math.inf),
}
_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set how tensors print, starting from the `profile` "default", "short" or "full" if given.

    `sci_mode` forces or forbids exponents. Each call without it lets the values decide again.
    """
    global _options
    if profile not in (None, *_PROFILES):
        raise ValueError(f"profile must be one of {list(_PROFILES)}, but got {profile!r}.")
    counts = {"precision": precision, "edgeitems": edgeitems, "linewidth": linewidth}
    given: dict[str, Any] = {k: operator.index(v) for k, v in counts.items() if v is not None}
    given |= {} if threshold is None else {"threshold": float(threshold)}
    if min(given.values(), default=0) < 0:
        raise ValueError(f"Print options cannot be negative, but got {given}.")
    _options = (_PROFILES[profile] if profile else _options)._replace(**given, sci_mode=sci_mode)


set_printoptions.__module__ = "pyautograd"  # it loads after the top level has published its names


def tensor_repr(tensor: Tensor, name: str | None = None) -> str:
    """Return the values, followed by whatever about the tensor they do not reveal."""
    if name is None:
        name = "tensor" if type(tensor) is Tensor else type(tensor).__name__
    indent = len(name) + 1
    values = None if tensor.is_meta else raw_ndarray(tensor)
    text = f"{name}({'...' if values is None else _format_array(values, indent)}"
    for note in _notes(tensor, batch_dims=0 if values is None else values.ndim - tensor.ndim):
        used = len(text) - text.rfind("\n") + 1
        fits = used + len(", ") + len(note) <= _options.linewidth
        text += (", " if fits else ",\n" + " " * indent) + note
    return text + ")"


def _notes(tensor: Tensor, batch_dims: int) -> Iterable[str]:
    if batch_dims:  # Under vmap, the whole batch is shown.
        yield f"batch_dims={batch_dims}"
    default = pyautograd.get_default_dtype()
    implied = [default]
    if tensor.is_meta:
        yield "device='meta'"
        yield f"size={tuple(tensor.shape)}"
    elif tensor.numel():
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
    is_wide = largest / smallest > 1e3 or largest > 1e8 or smallest < 1e-4
    if is_wide if _options.sci_mode is None else _options.sci_mode:
        return lambda value: f"{value:.{_options.precision}e}"
    if all(magnitude.is_integer() for magnitude in magnitudes):
        return lambda value: f"{value:.0f}." if math.isfinite(value) else str(value)
    return lambda value: f"{value:.{_options.precision}f}"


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
    summarise = array.size > _options.threshold
    is_cut = [summarise and size > 2 * _options.edgeitems for size in array.shape]
    if any(is_cut):
        edges = range(-_options.edgeitems, _options.edgeitems)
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
            items.insert(_options.edgeitems, "..." if inner_dims else " ...")
        if not inner_dims:
            per_line = max(1, (_options.linewidth - indent - dim) // (width + len(", ")))
            items = [", ".join(items[i : i + per_line]) for i in range(0, len(items), per_line)]
        separator = "," + "\n" * max(1, inner_dims) + " " * (indent + dim + 1)
        return f"[{separator.join(items)}]"

    return block(array.tolist(), 0)
