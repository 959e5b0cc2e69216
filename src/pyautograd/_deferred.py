"""The operators that `_ops` composes, which load when a program first asks for one.

The top level looks there for any name that it lacks. `Tensor` has no such hook, which would slow
every attribute, so it gets a placeholder for each method in a list that `make stubs` writes.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from pyautograd._C.dispatch.export import FUNCTIONS, PENDING_METHODS
from pyautograd._C.graph.tensor import Tensor
from pyautograd._composed_methods import NAMES

_PACKAGE = "pyautograd"


def load_operators() -> None:
    """Define every operator, and publish those that the program has not replaced."""
    import_module("._ops", _PACKAGE)


def publish_operators(*classes: type) -> None:
    """Put the exported functions, and these classes, at the top level."""
    namespace = vars(sys.modules[_PACKAGE])
    for cls in classes:
        cls.__module__ = _PACKAGE  # the address that pickles store
    for name, value in [*FUNCTIONS.items(), *((cls.__name__, cls) for cls in classes)]:
        namespace.setdefault(name, value)


class PendingMethod:
    """Stands in `Tensor` for a method, until `export` gives it the `operator` that replaces it."""

    __slots__ = ("name", "operator")

    def __init__(self, name: str) -> None:
        self.name = name
        self.operator: Any = None

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        load_operators()
        if self.operator is None:
            raise AttributeError(f"'Tensor' object has no attribute {self.name!r}")
        return self.operator.__get__(instance, owner)


def defer_operators(
    get_lazy: Callable[[str], Any], lazy_names: Callable[[], list[str]]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Add the placeholders, and extend the top level's `__getattr__` and `__dir__`."""
    namespace, known = vars(sys.modules[_PACKAGE]), frozenset(lazy_names())
    for name in NAMES:
        if name not in vars(Tensor):
            PENDING_METHODS[name] = PendingMethod(name)
            setattr(Tensor, name, PENDING_METHODS[name])

    def get(name: str) -> Any:
        if name == "__all__":  # for `import *`, which would see only what has been loaded
            load_operators()
            return [each for each in namespace if each[0] != "_"]
        if name not in known and not name.startswith("__"):
            load_operators()
        return namespace[name] if name in namespace else get_lazy(name)

    def names() -> list[str]:
        load_operators()
        return lazy_names()

    return get, names
