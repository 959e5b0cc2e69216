"""Iterators over elements: `ndarray.flat` and `broadcast`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from pyautograd._C.api.ndarray import ndarray
from pyautograd.numpy._bridge import serves
from pyautograd.numpy._creation import asarray
from pyautograd.numpy._dispatch import counterpart


@serves(np.flatiter)
class flatiter:
    """The elements of an array in C order, to iterate over, index and assign to."""

    def __init__(self, base: ndarray) -> None:
        self.base, self.index = base, 0

    @property
    def coords(self) -> tuple[int, ...]:
        if self.index >= len(self):
            return (*self.base.shape[:1], *[0] * (self.base.ndim - 1))
        return tuple(map(int, np.unravel_index(self.index, self.base.shape)))

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[ndarray]:
        return self

    def __next__(self) -> ndarray:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def _key(self, key: Any) -> tuple[Any, ...]:
        if isinstance(key, (int, slice)):
            found = range(len(self))[key]
            positions = found if type(key) is int else np.array(found, np.intp)
        else:
            positions = np.arange(len(self))[np.asarray(key) if type(key) is ndarray else key]
        return np.unravel_index(positions, self.base.shape or (1,))

    def _elements(self) -> ndarray:
        return self.base if self.base.ndim else self.base[None]

    def __getitem__(self, key: Any) -> ndarray:
        return self._elements()[self._key(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        places, values = self._key(key), asarray(value, self.base.dtype)
        if values.size:
            self._elements()[places] = counterpart(np.resize)(values, np.shape(places[0]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.copy(), dtype)

    def copy(self) -> ndarray:
        return self.base.flatten()

    _as_array = copy


@serves(np.broadcast)
class broadcast:
    """The shape that the arguments broadcast to, and an iterator over their elements in it."""

    def __init__(self, *args: Any) -> None:
        self._arrays = counterpart(np.broadcast_arrays)(*args)
        self.shape = self._arrays[0].shape if args else ()
        self.size, self.ndim, self.numiter = math.prod(self.shape), len(self.shape), len(args)
        self.nd = self.ndim
        self.reset()

    def reset(self) -> None:
        self.iters = tuple(each.flat for each in self._arrays)

    @property
    def index(self) -> int:
        return self.iters[0].index

    def __iter__(self) -> Iterator[tuple[ndarray, ...]]:
        return self

    def __next__(self) -> tuple[ndarray, ...]:
        return tuple([next(each) for each in self.iters])
