"""Names that load their module on first access."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from types import ModuleType
from typing import Any


def lazy_names(
    package: str, submodules: Collection[str], members: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of `package`. `members` maps names to relative modules."""

    def get(name: str) -> Any:
        if name in submodules:
            return import_module(f".{name}", package)
        if name not in members:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(members[name], package), name)
        setattr(sys.modules[package], name, value)
        return value

    def names() -> list[str]:
        return sorted({*vars(sys.modules[package]), *submodules, *members})

    return get, names


def bind_namesake(module: str) -> None:
    """Give the package the function that has the name of `module`, which is being imported.

    When that import ends, Python sets the package's attribute to the module, hiding the function.
    """
    package, _, name = module.rpartition(".")

    class Binding(ModuleType):
        def __setattr__(self, key: str, value: Any) -> None:
            if key == name and isinstance(value, ModuleType):
                value = getattr(value, name)
                self.__class__ = ModuleType  # type: ignore[assignment]
            ModuleType.__setattr__(self, key, value)

    sys.modules[package].__class__ = Binding
