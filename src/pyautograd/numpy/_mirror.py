"""Modules that have every public name of one of NumPy's, each made on first use."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import FunctionType, ModuleType
from typing import Any

from pyautograd.numpy._dispatch import counterpart


def mirror(
    name: str, real: ModuleType, convert: Callable[[Any], Any] = counterpart
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """The `__getattr__`, `__dir__` and `__all__` of the module `name`."""
    module = sys.modules[name]
    public = list(getattr(real, "__all__", [each for each in dir(real) if each[0] != "_"]))

    def get(member: str) -> Any:
        if member.startswith("_") and member not in public:
            raise AttributeError(f"module {name!r} has no attribute {member!r}")
        value = getattr(real, member)
        if not isinstance(value, ModuleType):
            original, value = value, convert(value)
            is_private = isinstance(value, type) and "._" in value.__module__
            if value is not original and (type(value) is FunctionType or is_private):  # for pickles
                value.__module__, value.__qualname__ = name, member
        elif hasattr(module, "__path__") and find_spec(f"{name}.{member}"):
            value = import_module(f"{name}.{member}")
        setattr(module, member, value)
        return value

    return get, lambda: sorted({*vars(module), *public}), public
