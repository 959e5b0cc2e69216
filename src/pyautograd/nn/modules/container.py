"""Modules that hold a list of modules or of parameters."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from pyautograd import Tensor
from pyautograd.nn.modules.module import Module
from pyautograd.nn.parameter import Parameter

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["ModuleList", "ParameterList", "Sequential"]


class _List(Module):
    """A list over one of the module's tables, whose members are named for their positions."""

    _table: ClassVar[str] = "_modules"

    @property
    def _items(self) -> dict[str, Any]:
        items: dict[str, Any] = vars(self)[self._table]
        return items

    def _admit(self, item: Any) -> Any:
        """Return `item` as the list stores it, or refuse it."""
        if item is not None and not isinstance(item, Module):
            raise TypeError(f"{type(self).__name__} holds modules, not {type(item).__name__}.")
        return item

    def _from_items(self, items: list[tuple[str, Any]]) -> _List:
        raise NotImplementedError

    def _renumber(self, items: list[Any]) -> None:
        self._items.clear()
        self._items.update((str(position), item) for position, item in enumerate(items))

    def _name_at(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"Index {index} is outside a {type(self).__name__} of {len(self)}.")
        return list(self._items)[index]

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._from_items(list(self._items.items())[index])
        return self._items[self._name_at(index)]

    def __setitem__(self, index: int, item: Any) -> None:
        self._items[self._name_at(index)] = self._admit(item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._renumber(items)

    def __iadd__(self, items: Iterable[Any]) -> Self:
        return self.extend(items)

    def __add__(self, items: Iterable[Any]) -> _List:
        return self._from_items([]).extend([*self, *items])

    def append(self, item: Any, /) -> Self:
        """Add an item at the end."""
        return self.extend([item])

    def extend(self, items: Iterable[Any], /) -> Self:
        """Add several items at the end."""
        if isinstance(items, Tensor):
            raise TypeError(f"{type(self).__name__} takes a list of items, not one tensor.")
        # A slice of a Sequential keeps its names, so the next number may be taken.
        free_names = (str(n) for n in itertools.count(len(self)) if str(n) not in self._items)
        for item in [self._admit(item) for item in items]:
            self._items[next(free_names)] = item
        return self

    def insert(self, index: int, item: Any, /) -> Self:
        """Add an item before position `index`."""
        items = list(self)
        items.insert(index, self._admit(item))
        self._renumber(items)
        return self

    def pop(self, key: int | slice = -1) -> Any:
        """Remove and return an item or a slice."""
        item = self[key]
        del self[key]
        return item


class Sequential(_List):
    """Calls its modules in order, each on the result of the last.

    Takes the modules, or one dict that names them.
    """

    def __init__(self, *args: Module | Mapping[str, Module]) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, module in args[0].items():
                self.add_module(name, module)
        else:
            self.extend(args)

    def _from_items(self, items: list[tuple[str, Any]]) -> Sequential:
        return Sequential(dict(items))

    def forward(self, input: Any) -> Any:
        """Pass `input` through every module."""
        for module in self:
            input = module(input)
        return input


class ModuleList(_List):
    """A list of modules whose parameters count as their owner's."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def _from_items(self, items: list[tuple[str, Any]]) -> ModuleList:
        return ModuleList(module for _, module in items)

    def _child_lines(self) -> list[str]:
        lines, first = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            label = f"({first}):" if count == 1 else f"({first}-{first + count - 1}): {count} x"
            lines.append(f"{label} {text}")
            first += count
        return lines


class ParameterList(_List):
    """A list of parameters that count as their owner's. Plain tensors become parameters."""

    _table = "_parameters"

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def _admit(self, item: Any) -> Parameter | None:
        return item if item is None or isinstance(item, Parameter) else Parameter(item)

    def _from_items(self, items: list[tuple[str, Any]]) -> ParameterList:
        return ParameterList(parameter for _, parameter in items)

    def _child_lines(self) -> list[str]:
        def describe(item: Tensor | None) -> str:
            if item is None:
                return "None"
            size = "x".join(map(str, item.shape))
            return f"Parameter containing: [{item.dtype} of size {size}]"

        return [f"  ({name}): {describe(item)}" for name, item in self._items.items()]
