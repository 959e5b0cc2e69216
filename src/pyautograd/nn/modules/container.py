"""Modules that hold a list of modules or of parameters."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pyautograd import Tensor
from pyautograd.nn.modules.module import Module, child_lines
from pyautograd.nn.parameter import Parameter

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["ModuleList", "ParameterList", "Sequential"]


class _List(Module):
    """A list over one of the module's tables, whose members are named for their positions."""

    def __len__(self) -> int:
        return len(_items(self))

    def __iter__(self) -> Iterator[Any]:
        return iter(_items(self).values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return _from_items(self, list(_items(self).items())[index])
        items = list(_items(self).values())
        if type(index) is int and -len(items) <= index < len(items):
            return items[index]
        return _items(self)[_name_at(self, index)]

    def __setitem__(self, index: int, item: Any) -> None:
        _items(self)[_name_at(self, index)] = _admit(self, item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        _renumber(self, items)

    def __iadd__(self, items: Iterable[Any]) -> Self:
        return self.extend(items)

    def __add__(self, items: Iterable[Any]) -> _List:
        return _from_items(self, []).extend([*self, *items])

    def append(self, item: Any, /) -> Self:
        """Add an item at the end."""
        return self.extend([item])

    def extend(self, items: Iterable[Any], /) -> Self:
        """Add several items at the end."""
        if isinstance(items, Tensor):
            raise TypeError(f"{type(self).__name__} takes a list of items, not one tensor.")
        # A slice of a Sequential keeps its names, so the next number may be taken.
        free_names = (str(n) for n in itertools.count(len(self)) if str(n) not in _items(self))
        for item in [_admit(self, item) for item in items]:
            _items(self)[next(free_names)] = item
        return self

    def insert(self, index: int, item: Any, /) -> Self:
        """Add an item before position `index`."""
        items = list(self)
        items.insert(index, _admit(self, item))
        _renumber(self, items)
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
            _List.extend(self, args)  # a subclass's `extend` may mean something else

    def forward(self, input: Any) -> Any:
        """Pass `input` through every module."""
        for module in self:
            input = module(input)
        return input


class ModuleList(_List):
    """A list of modules whose parameters count as their owner's."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)


class ParameterList(_List):
    """A list of parameters that count as their owner's. Plain tensors become parameters."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        if values is not None:
            self.extend(values)


# Helpers are functions, so that a subclass may use any name that PyTorch leaves free.


def _items(container: _List) -> dict[str, Any]:
    return container._parameters if isinstance(container, ParameterList) else container._modules


def _admit(container: _List, item: Any) -> Any:
    """Return `item` as the list stores it, or refuse it."""
    if isinstance(container, ParameterList):
        return item if item is None or isinstance(item, Parameter) else Parameter(item)
    if item is not None and not isinstance(item, Module):
        raise TypeError(f"{type(container).__name__} holds modules, not {type(item).__name__}.")
    return item


def _from_items(like: _List, items: list[tuple[str, Any]]) -> _List:
    if isinstance(like, Sequential):
        return Sequential(dict(items))
    kind = ParameterList if isinstance(like, ParameterList) else ModuleList
    return kind(item for _, item in items)


def _renumber(container: _List, items: list[Any]) -> None:
    table = _items(container)
    table.clear()
    table.update((str(position), item) for position, item in enumerate(items))


def _name_at(container: _List, index: int) -> str:
    size = len(container)
    if not -size <= operator.index(index) < size:
        raise IndexError(f"Index {index} is outside a {type(container).__name__} of {size}.")
    return list(_items(container))[index]


@child_lines.register
def _module_lines(modules: ModuleList) -> list[str]:
    lines, first = [], 0
    for text, run in itertools.groupby(map(repr, modules)):
        count = len(list(run))
        label = f"({first}):" if count == 1 else f"({first}-{first + count - 1}): {count} x"
        lines.append(f"{label} {text}")
        first += count
    return lines


@child_lines.register
def _parameter_lines(parameters: ParameterList) -> list[str]:
    def describe(item: Tensor | None) -> str:
        if item is None:
            return "None"
        size = "x".join(map(str, item.shape))
        return f"Parameter containing: [{item.dtype} of size {size}]"

    return [f"  ({name}): {describe(item)}" for name, item in _items(parameters).items()]
