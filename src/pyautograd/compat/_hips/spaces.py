"""`vspace`: a nest of arrays as a vector, and the other helpers that look into nests."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pyautograd._C.api.ndarray import ndarray
from pyautograd._pytree import align, describe, flatten, unflatten


def _described(leaf: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    if not isinstance(leaf, (ndarray, np.ndarray)):
        leaf = np.asarray(leaf)
    if leaf.dtype.kind not in "biufc":
        raise TypeError(f"Can't find vector space for a value of dtype {leaf.dtype}")
    return leaf.shape, leaf.dtype


class VSpace:
    """The values with the structure, shapes and dtypes of `value`, as a real vector space."""

    def __init__(self, value: Any) -> None:
        leaves, self._structure = flatten(value)
        self._parts = list(map(_described, leaves))
        self.size = sum(math.prod(shape) * (1 + (kind.kind == "c")) for shape, kind in self._parts)
        self.iscomplex = False
        if self._structure is None:
            self.shape, self.dtype = self._parts[0]
            self.ndim, self.iscomplex = len(self.shape), self.dtype.kind == "c"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, VSpace):
            return NotImplemented
        parts = align(self._structure, unflatten(other._structure, range(len(other._parts))))
        return parts is not None and [other._parts[i] for i in parts] == self._parts

    def __repr__(self) -> str:
        return f"VSpace({describe(self._structure)}, {self._parts})"

    def _leaves(self, value: Any) -> list[Any]:
        leaves = [value] if self._structure is None else align(self._structure, value)
        if leaves is None:
            raise TypeError(f"A value of the structure {describe(self._structure)} is needed.")
        return leaves

    def _map(self, function: Callable[..., Any], *values: Any) -> Any:
        return unflatten(self._structure, map(function, *map(self._leaves, values)))

    def _filled(self, draw: Callable[[tuple[int, ...]], Any]) -> Any:
        leaves = [
            np.array(draw(shape) + 1j * draw(shape) if dtype.kind == "c" else draw(shape), dtype)
            for shape, dtype in self._parts
        ]
        return unflatten(self._structure, leaves)

    def zeros(self) -> Any:
        return self._filled(np.zeros)

    def ones(self) -> Any:
        return self._filled(np.ones)

    def randn(self) -> Any:
        return self._filled(np.random.standard_normal)

    def standard_basis(self) -> Iterator[Any]:
        for place, (shape, dtype) in enumerate(self._parts):
            for index in np.ndindex(shape):
                for unit in (1, 1j) if dtype.kind == "c" else (1,):
                    vector = self.zeros()
                    self._leaves(vector)[place][index] = unit
                    yield vector

    def add(self, x: Any, y: Any) -> Any:
        return self._map(operator.add, x, y)

    def mut_add(self, x: Any, y: Any) -> Any:
        return y if x is None else self.add(x, y)

    def scalar_mul(self, x: Any, a: Any) -> Any:
        return self._map(lambda leaf: leaf * a, x)

    def covector(self, x: Any) -> Any:
        return self._map(_conjugate, x)

    def inner_prod(self, x: Any, y: Any) -> Any:
        pairs = zip(self._leaves(x), self._leaves(y), strict=True)
        terms = [np.sum(_conjugate(first) * second) for first, second in pairs]
        return sum(term.real if term.dtype.kind == "c" else term for term in terms)


def _conjugate(leaf: Any) -> Any:
    return np.conj(leaf) if _described(leaf)[1].kind == "c" else leaf


def vspace(value: Any) -> VSpace:
    """The vector space that `value` lies in."""
    return VSpace(value)


def unbroadcast(x: Any, target_meta: tuple[Any, ...]) -> Any:
    """Sum the gradient `x` back to the value that `metadata` described."""
    shape, ndim, _, is_complex = target_meta
    extra = np.ndim(x) - ndim
    if extra > 0:
        x = np.sum(x, axis=tuple(range(extra)))
    stretched = tuple(i for i in range(-min(ndim, np.ndim(x)), 0) if shape[i] == 1)
    if stretched:
        x = np.sum(x, axis=stretched, keepdims=True)
    return np.real(x) if _described(x)[1].kind == "c" and not is_complex else x


def metadata(value: Any) -> tuple[Any, ...]:
    """The shape, the number of dimensions, the dtype, and whether that is complex."""
    shape, dtype = _described(value)
    return shape, len(shape), dtype, dtype.kind == "c"


def unbroadcast_f(target: Any, f: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The VJP `f`, with its result summed back to the shape of `target`."""
    described = metadata(target)
    return lambda g: unbroadcast(f(g), described)
