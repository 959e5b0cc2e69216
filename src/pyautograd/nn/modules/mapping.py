"""Modules that hold a dict of modules or of parameters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from pyautograd import Tensor
from pyautograd.nn.modules.module import Module
from pyautograd.nn.parameter import Parameter

__all__ = ["ModuleDict", "ParameterDict"]


class _Dict(Module):
    """A dict over one of the module's tables, in the order of insertion."""

    def __len__(self) -> int:
        return len(_items(self))

    def __iter__(self) -> Iterator[str]:
        return iter(_items(self))

    def __contains__(self, key: object) -> bool:
        return key in _items(self)

    def __getitem__(self, key: str) -> Any:
        return _items(self)[key]

    def __setitem__(self, key: str, item: Any) -> None:
        if not isinstance(self, ParameterDict):
            self.add_module(key, item)
        elif isinstance(item, Tensor) and not isinstance(item, Parameter):
            self.register_parameter(key, Parameter(item))
        else:
            self.register_parameter(key, item)

    def __delitem__(self, key: str) -> None:
        del _items(self)[key]

    def keys(self) -> Iterable[str]:
        """Return the names."""
        return _items(self).keys()

    def values(self) -> Iterable[Any]:
        """Return the items."""
        return _items(self).values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """Return (name, item) pairs."""
        return _items(self).items()

    def update(self, items: Any, /) -> None:
        """Add a mapping's items, or (name, item) pairs."""
        for key, item in dict(items).items():
            self[key] = item

    def pop(self, key: str) -> Any:
        """Remove and return an item."""
        return _items(self).pop(key)

    def clear(self) -> None:
        """Remove every item."""
        _items(self).clear()


class ModuleDict(_Dict):
    """A dict of modules whose parameters count as their owner's."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)


class ParameterDict(_Dict):
    """A dict of parameters that count as their owner's. Plain tensors become parameters.

    As in PyTorch, the items of a plain dict are added in the order of their names.
    """

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        if parameters is not None:
            self.update(parameters)

    def update(self, items: Any, /) -> None:
        """Add a mapping's items, or (name, item) pairs."""
        super().update(
            [(key, items[key]) for key in sorted(items)] if type(items) is dict else items
        )

    def get(self, key: str, default: Any = None) -> Any:
        """Return an item, or `default`."""
        return self._parameters.get(key, default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        """Return an item, adding `default` first if there is none."""
        if key not in self:
            self[key] = default
        return self[key]


def _items(container: _Dict) -> dict[str, Any]:
    return container._parameters if isinstance(container, ParameterDict) else container._modules
