"""The LIL format, in which reading or writing one element takes constant time."""

from __future__ import annotations

from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.scipy._frame import as_tensor
from pyautograd.scipy.sparse._matrix import (
    Sparse,
    dense_result,
    gives_tensors,
    indices_in,
    is_traced,
    issparse,
)
from pyautograd.scipy.sparse._pattern import Pattern, gather


class ByElement(Sparse):
    """Entries as a pattern and values, and the single elements that have been written over them.

    Each use joins the two anew, so that its history does not depend on an earlier use's modes.
    """

    _base_pattern: Pattern
    _base_values: Tensor
    _written: dict[tuple[int, int], Tensor] | None = None
    _positions: dict[tuple[int, int], int] | None = None  # in the base

    def _kept(self) -> np.ndarray:
        """The positions of the base's entries that have not been written over."""
        width = self._base_pattern.shape[1]
        keys = [i * width + j for i, j in self._written or ()]
        return np.flatnonzero(~np.isin(self._base_pattern.keys(), keys))

    @property
    def _pattern(self) -> Pattern:
        base = self._base_pattern
        if not self._written:
            return base
        places = np.stack([base.rows, base.columns])[:, self._kept()]
        return Pattern(base.shape, *np.hstack([places, np.transpose(list(self._written))]))

    @_pattern.setter
    def _pattern(self, pattern: Pattern) -> None:
        self._base_pattern = pattern

    @property
    def _values(self) -> Tensor:
        if not self._written:
            return self._base_values
        written = pa.stack(list(self._written.values()))
        return pa.cat([gather(self._base_values, self._kept()), written])

    @_values.setter
    def _values(self, values: Tensor) -> None:
        self._base_values = values

    @property
    def shape(self) -> tuple[int, ...]:
        return self._base_pattern.shape[self._is_vector :]

    def _place(self, key: Any) -> tuple[int, int] | None:
        """The row and the column, if `key` names one element that exists."""
        if type(key) is not tuple or len(key) != 2 or self._is_vector:
            return None
        key = key if type(key[0]) is type(key[1]) is int else indices_in(key)
        pairs = list(zip(key, self.shape, strict=True))
        if not all(isinstance(i, (int, np.integer)) and -n <= i < n for i, n in pairs):
            return None
        row, column = (int(i) % n for i, n in pairs)
        return row, column

    def _element(self, place: tuple[int, int]) -> Tensor | None:
        if self._written and place in self._written:
            return self._written[place]
        if self._positions is None:
            base = self._base_pattern
            places = zip(base.rows.tolist(), base.columns.tolist(), strict=True)
            self._positions = {each: position for position, each in enumerate(places)}
        return self._base_values[self._positions[place]] if place in self._positions else None

    def __getitem__(self, key: Any) -> Any:
        if (place := self._place(key)) is None:
            return super().__getitem__(key)
        found = self._element(place)
        return dense_result(
            self._base_values.new_zeros(()) if found is None else found.clone(), self
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        place = self._place(key)
        if place is None or issparse(value) or (given := as_tensor(value)).ndim:
            return super().__setitem__(key, value)
        if is_traced(value) or given != 0 or self._element(place) is not None:
            self._written = self._written or {}
            self._written[place] = given.to(self._base_values.dtype, copy=True)
            self._tensors = gives_tensors(self, value)
