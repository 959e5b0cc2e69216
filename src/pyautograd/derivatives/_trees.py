"""The containers of `_pytree`, with dataclasses as containers too, and None as an empty one.

Each is packed into a dict whose one key says how to unpack it:

    [Point(x=1.0), None]  ->  [{_Record(Point, ()): {"x": 1.0}}, {_Record(NoneType, ()): {}}]
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from copy import copy
from functools import cached_property
from types import NoneType
from typing import Any, NamedTuple

from pyautograd import _pytree


class _Record(NamedTuple):
    cls: type
    settings: tuple[tuple[str, Any], ...]  # the attributes that are not fields

    def __repr__(self) -> str:
        return self.cls.__name__


def _is_record(leaf: Any) -> bool:
    return leaf is None or hasattr(type(leaf), "__dataclass_fields__")


def _settings(instance: Any, fields: dict[str, Any]) -> tuple[tuple[str, Any], ...]:
    cls = type(instance)
    others = {
        name: value
        for name, value in getattr(instance, "__dict__", {}).items()
        if name not in fields and not isinstance(getattr(cls, name, None), cached_property)
    }
    for name, value in others.items():
        if not (value is None or isinstance(value, (int, str)) or name == "__orig_class__"):
            raise TypeError(
                f"{cls.__name__}.{name} is not a field, so no derivative would pass through it if "
                "it was computed from one. Make it a property, or a field of its own."
            )
    return tuple(others.items())


def _pack_leaf(leaf: Any) -> Any:
    if not _is_record(leaf):
        return leaf
    if leaf is None:
        return {_Record(NoneType, ()): {}}
    fields = {field.name: getattr(leaf, field.name) for field in dataclasses.fields(leaf)}
    return {_Record(type(leaf), _settings(leaf, fields)): pack(fields)}


def pack(tree: Any) -> Any:
    """`tree` in the containers that `_pytree` knows."""
    return _pytree.map_leaves(_pack_leaf, tree)


def unpack(tree: Any) -> Any:
    """Undo `pack`."""
    if not _pytree.is_container(tree):
        return tree
    if type(tree) is dict and type(record := next(iter(tree), None)) is _Record:
        if record.cls is NoneType:
            return None
        instance: Any = object.__new__(record.cls)  # __init__'s checks need not hold of a gradient
        for name, value in (*record.settings, *unpack(tree[record]).items()):
            object.__setattr__(instance, name, value)
        return instance
    return _pytree.map_branches(unpack, tree)


class Tree:
    """A nest of containers, taken apart. `build` makes the same nest around other leaves."""

    __slots__ = ("is_packed", "leaves", "structure")

    def __init__(self, tree: Any) -> None:
        self.leaves, self.structure = _pytree.flatten(tree)
        self.is_packed = any(map(_is_record, self.leaves))
        if self.is_packed:
            self.leaves, self.structure = _pytree.flatten(pack(tree))

    def build(self, leaves: Iterable[Any]) -> Any:
        tree = _pytree.unflatten(self.structure, leaves)
        return unpack(tree) if self.is_packed else tree

    def align(self, other: Any, what: str) -> list[Any]:
        """The parts of `other` that are where this tree has its leaves."""
        if self.structure is None:
            return [other]  # which may be a list of numbers
        other = pack(other) if self.is_packed else other
        leaves = _pytree.align(self.structure, other)
        if leaves is None:
            raise TypeError(
                f"The {what} must have the structure {_pytree.describe(self.structure)}, but has "
                f"{_pytree.describe(_pytree.flatten(other)[1])}."
            )
        return leaves


def map_matching(function: Callable[[Any], Any], kinds: tuple[type, ...], tree: Any) -> Any:
    """`tree` with `function` applied to its leaves of these kinds. Other objects are kept."""

    def visit(leaf: Any) -> Any:
        if isinstance(leaf, kinds):
            return function(leaf)
        if leaf is None or not _is_record(leaf):
            return leaf
        mapped = copy(leaf)
        names = [field.name for field in dataclasses.fields(leaf)]
        for name in {*names, *getattr(leaf, "__dict__", ())}:
            object.__setattr__(mapped, name, _pytree.map_leaves(visit, getattr(leaf, name)))
        return mapped

    return _pytree.map_leaves(visit, tree)
