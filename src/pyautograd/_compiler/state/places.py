"""The places in which Python keeps a value: an entry, an item, a cell or an attribute."""

from __future__ import annotations

import operator
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from typing import Any

import numpy as np

import pyautograd
from pyautograd._C.program.access import MISSING, Load, is_same_constant
from pyautograd._compiler.state.bytecode import Use

# Types whose values `is_same_constant` compares.
CONSTANTS = frozenset(
    {int, float, complex, bool, str, bytes, range, type(None), type(...), pyautograd.dtype}
    | set(np.sctypeDict.values()) - {np.void}
)
_COLLECTIONS = (list, set, deque, dict, Counter, OrderedDict, defaultdict)


@dataclass(slots=True)
class StatePlace:
    """`load`, `parent` and `key` are those of a guard's step. `owner` is what holds the value."""

    load: Load
    parent: int
    key: Any
    path: str
    owner: Any = None
    slot: Any = None  # the descriptor, for an attribute in `__slots__`

    def identity(self) -> tuple[int, Any]:
        """Equal for two paths to one place."""
        return id(self.owner), None if self.load is Load.CELL else self.key

    def get(self) -> Any:
        load, owner, key = self.load, self.owner, self.key
        if load is Load.ENTRY:
            return dict.get(owner, key, MISSING)
        if load is Load.MEMBER:
            return next((vars(base)[key] for base in owner.__mro__ if key in vars(base)), MISSING)
        if load is Load.ITEM:
            return owner[key] if key < len(owner) else MISSING
        if load is Load.CELL:
            try:
                return owner.cell_contents
            except ValueError:
                return MISSING
        try:
            return key(owner)
        except AttributeError:
            return MISSING

    def is_writable(self) -> bool:
        is_item = self.load is Load.ITEM and type(self.owner) is list
        return is_item or self.load in (Load.ENTRY, Load.CELL) or self.slot is not None

    def set(self, value: Any) -> None:
        if self.load is Load.ENTRY:
            dict.__setitem__(self.owner, self.key, value)
        elif self.load is Load.ITEM:
            self.owner[self.key] = value
        elif self.load is Load.CELL:
            self.owner.cell_contents = value
        else:
            self.slot.__set__(self.owner, value)


def _contents(value: Any) -> list[Any]:
    if type(value) not in _COLLECTIONS:
        return []
    return [*value, *value.values()] if isinstance(value, dict) else list(value)


class Sink:
    """A place that the code writes, like a counter or a log, and has not been seen to read."""

    def __init__(self, place: StatePlace, value: Any) -> None:
        self.place, self.value, self._contents = place, value, _contents(value)

    @staticmethod
    def fits(value: Any, use: Use) -> bool:
        """Whether such a use of `value` leaves everything else alone."""
        if use is Use.READ or use is Use.WRITE:
            return use is Use.WRITE
        if type(value) in _COLLECTIONS:
            return use is Use.ADD or CONSTANTS.issuperset(map(type, _contents(value)))
        return type(value) in CONSTANTS

    def additions(self) -> list[Any] | None:
        """What the place holds that it did not at first, or None if it is unchanged."""
        value = self.place.get()
        if not is_same_constant(value, self.value):
            return [value]
        contents = _contents(value)
        if len(contents) == len(self._contents) and all(
            map(operator.is_, contents, self._contents)
        ):
            return None
        old = set(map(id, self._contents))
        return [each for each in contents if id(each) not in old]
