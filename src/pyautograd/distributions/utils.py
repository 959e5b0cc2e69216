"""Helpers for writing distributions."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable
from typing import Any

import pyautograd as pa
from pyautograd import Tensor

euler_constant = 0.5772156649015329


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the dtype of the first tensor, or the default one."""
    first = None
    for value in values:
        if isinstance(value, Tensor):
            first = value if first is None else first
        elif not isinstance(value, (float, int, numbers.Number)):
            raise ValueError("Each parameter must be a number or a tensor.")
    if first is None:
        dtype = pa.get_default_dtype()
        return tuple([pa.full((), x, dtype=dtype) for x in values])
    if not first.dtype.is_floating_point and any(map(_is_fractional, values)):
        first = first.new_empty((), dtype=pa.get_default_dtype())
    tensors = [x if isinstance(x, Tensor) else first.new_full((), x) for x in values]
    for tensor in tensors:
        if tensor.shape != tensors[0].shape:
            return tuple(pa.broadcast_tensors(*tensors))
    return tuple(tensors)


def _is_fractional(value: Any) -> bool:
    return isinstance(value, float) and not value.is_integer()


def _standard_normal(shape: Any, dtype: Any, device: Any) -> Tensor:
    return pa.randn(shape, dtype=dtype, device=device)


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.sum(tuple(range(-dim, 0))) if dim else value


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Probabilities from log odds if `is_binary`, otherwise from logarithms along the last axis."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities that are at least a rounding error away from 0 and 1."""
    eps = pa.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The inverse of `logits_to_probs`, after `clamp_probs`."""
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


class lazy_property:
    """An attribute that is computed on first use, with gradients enabled, and then stored."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped = wrapped
        self._name = wrapped.__name__
        functools.update_wrapper(self, wrapped)  # type: ignore[arg-type]

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, obj_type: Any = None) -> Any:
        if instance is None:
            return _lazy_property_and_property(self.wrapped)
        if pa.is_grad_enabled():
            value = self.wrapped(instance)
        else:
            with pa.enable_grad():
                value = self.wrapped(instance)
        setattr(instance, self._name, value)
        return value


class _lazy_property_and_property(lazy_property, property):
    """What a class shows for a `lazy_property`, so that documentation lists it as a property."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        property.__init__(self, wrapped)
        self.wrapped, self._name = wrapped, wrapped.__name__


def _tril_positions(size: int, diag: int) -> Tensor:
    if not -size <= diag < size:
        raise ValueError(f"diag ({diag}) is outside [{-size}, {size - 1}].")
    rows, columns = pa.tril_indices(size, size, diag)
    return rows * size + columns


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The lower triangles of matrices, row by row."""
    return mat.flatten(-2)[..., _tril_positions(mat.shape[-1], diag)]


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`."""
    length, size = vec.shape[-1], max(-diag, diag + 1)
    while (count := sum(min(max(row + diag + 1, 0), size) for row in range(size))) < length:
        size += 1
    if count != length:
        raise ValueError(f"{length} elements do not fill a lower triangle with diag={diag}.")
    flat = vec.new_zeros((*vec.shape[:-1], size * size))
    flat[..., _tril_positions(size, diag)] = vec
    return flat.reshape((*vec.shape[:-1], size, size))
