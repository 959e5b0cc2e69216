"""Telling a user's code from the libraries whose globals are taken to be constant."""

from __future__ import annotations

import os
import sys
from functools import lru_cache
from pathlib import Path
from types import CodeType, MemberDescriptorType
from typing import Any, Literal

Origin = Literal["user", "ours", "numerical", "standard"]

_NUMERICAL = ("numpy", "scipy", "pandas")
_HEAP_TYPE = 1 << 9


def _folder(module: str) -> str:
    return os.path.dirname(sys.modules[module].__file__ or "") + os.sep


@lru_cache(maxsize=4096)
def _origin(module: str, file: str | None) -> Origin:
    """By where the file is, since a user's module may have any name."""
    package = module.partition(".")[0]
    if package == "torch" and file and file.startswith(_folder("pyautograd")):
        return "ours"  # after `install_as_torch`
    is_known = package in ("pyautograd", *_NUMERICAL) and package in sys.modules
    if is_known and (file is None or file.startswith(_folder(package))):
        return "ours" if package == "pyautograd" else "numerical"
    is_standard = package in sys.stdlib_module_names or package.startswith("_frozen_importlib")
    if is_standard and (not file or not file.endswith(".py") or file.startswith(_folder("os"))):
        return "standard"
    return "standard" if file is None and module.startswith("namedtuple_") else "user"


def origin_of_globals(namespace: dict[str, Any]) -> Origin:
    name, file = namespace.get("__name__"), namespace.get("__file__")
    if not isinstance(name, str):
        return "user"
    return _origin(name, file if isinstance(file, str) else None)


def origin_of(subject: Any) -> Origin:
    """That of the module which defines a class or a compiled function."""
    name = getattr(subject, "__module__", None)
    if not isinstance(name, str):
        return "user"
    module = sys.modules.get(name) or sys.modules.get(name.partition(".")[0])
    return origin_of_globals(getattr(module, "__dict__", {}))


def is_our_public_function(value: Any) -> bool:
    """Whether `value` is a compiled callable that one of our modules has under its own name."""
    kind = type(value)
    if not (callable(value) and _is_native(kind) and origin_of(kind) == "ours"):
        return False
    module = sys.modules.get(getattr(value, "__module__", ""))
    namespace = getattr(module, "__dict__", {})
    is_published = namespace.get(getattr(value, "__name__", None)) is value
    return is_published and origin_of_globals(namespace) == "ours"


@lru_cache(maxsize=256)
def _packages_recorded_in(folder: Path) -> set[str]:
    """What `pip install --target` put there, as each distribution's RECORD lists it."""
    records = [record.read_text("utf-8") for record in folder.glob("*.dist-info/RECORD")]
    return {line.partition("/")[0] for record in records for line in record.splitlines()}


@lru_cache(maxsize=4096)
def _is_installed(package: str, file: str) -> bool:
    return any(
        folder.name in ("site-packages", "dist-packages")
        or (folder.name == package and package in _packages_recorded_in(folder.parent))
        for folder in Path(file).parents
    )


def is_installed(namespace: dict[str, Any]) -> bool:
    """Whether these are the globals of a module that a package manager put in place."""
    package = str(namespace.get("__name__")).partition(".")[0]
    return _is_installed(package, str(namespace.get("__file__")))


def is_module(subject: object) -> bool:
    """Whether `subject` is an `nn.Module`, found out without importing `nn`."""
    return issubclass(type(subject), getattr(sys.modules.get("pyautograd.nn"), "Module", ()))


def _is_native(cls: type) -> bool:
    constructor = vars(cls).get("__new__")
    return not cls.__flags__ & _HEAP_TYPE or getattr(constructor, "__self__", None) is cls


class ClassFacts:
    """Where the instances of a class keep their state."""

    def __init__(self, cls: type) -> None:
        self.native = next(filter(_is_native, cls.__mro__))  # the nearest base that is not Python
        self.user_bases = [base for base in cls.__mro__ if origin_of(base) == "user"]
        self.slots: dict[str, Any] = {}
        self.inherited_names: set[str] = set()  # the attributes that a library's methods mention
        for base in cls.__mro__[: cls.__mro__.index(self.native)]:
            for name, member in vars(base).items():
                if isinstance(member, MemberDescriptorType):
                    self.slots.setdefault(name, member)
                elif self.user_bases and base not in self.user_bases:
                    code = getattr(getattr(member, "fget", member), "__code__", None)
                    self.inherited_names.update(_names_in(code) if code else ())


def _names_in(code: CodeType) -> list[str]:
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]
