"""pyautograd's modules under PyTorch's names, and the error for a name that they lack."""

from __future__ import annotations

import contextlib
import importlib
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import pyautograd
from pyautograd.compat import _environment
from pyautograd.compat._environment import Namespace, always
from pyautograd.compat._torch.version import RELEASE

# PyTorch has nothing like these, so they load only if a program asks for them.
_OURS_ALONE = "compat dask derivatives legacy numpy optimize scipy viz".split()
_PRIVATE = ["_C", "utils._pytree"]
_DIVIDED = ["autograd", "distributions", "nn", "optim"]
_EVERYWHERE = {"Tensor": pyautograd.Tensor}
_OTHER_FILES = [
    *(f"nn.modules.{name}" for name in "dropout flatten normalization pooling sparse".split()),
    "optim.adamw",
]
# Subsystems that libraries import for an optional feature. Any name below one of them can be
# imported, and raises an error when it is called.
ABSENT = """
    _dynamo _functorch _inductor _subclasses ao cuda distributed export futures fx library masked
    nested nn.utils.rnn sparse utils.cpp_extension
""".split()


def alias_of(name: str) -> str:
    return "torch" + name.removeprefix("pyautograd")


def lacks(name: str) -> str:
    return f"pyautograd lacks {name}. It stands in for PyTorch here, since install_as_torch()."


def _is_absent(module: str) -> bool:
    return any(f"{module}.".startswith(f"torch.{name}.") for name in ABSENT)


class _InAbsentSubsystem(type):
    """The type of a class whose own members, such as `ReduceOp.SUM`, stand for nothing too."""

    def __getattr__(cls, name: str) -> Any:
        path = f"{cls.__module__}.{cls.__name__}"
        if name.startswith("__"):
            raise AttributeError(lacks(f"{path}.{name}"))
        return unusable(path, name)


@cache
def unusable(module: str, name: str, base: type = object) -> Any:
    """A class for a name that pyautograd lacks. Annotations and subclasses may name it."""
    if name in ("is_available", "is_initialized"):
        return always(False)

    def refuse(cls: type, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(lacks(f"{module}.{name}"))

    members: dict[str, Any] = {"__module__": module, "__new__": refuse}
    members["__class_getitem__"] = classmethod(lambda cls, parameters: cls)
    is_open = _is_absent(module) and base is object
    return (_InAbsentSubsystem if is_open else type)(name, (base,), members)


class Torch(ModuleType):
    """pyautograd's top level under another name and version."""

    def __init__(self) -> None:
        super().__init__("torch", pyautograd.__doc__)
        self.__version__ = RELEASE
        self.__spec__ = ModuleSpec("torch", loader=None, is_package=True)
        self.__file__, self.__path__ = pyautograd.__file__, []
        # Entered now, since `from torch import *` does not go through `__getattr__`.
        vars(self).update(item for item in vars(pyautograd).items() if item[0][0] != "_")
        self.torch = self

    def __getattr__(self, name: str) -> Any:
        try:
            value = getattr(pyautograd, name)
        except AttributeError:
            raise AttributeError(lacks(f"torch.{name}")) from None
        setattr(self, name, value)  # The next lookup is then as quick as any module's.
        return value

    def __dir__(self) -> list[str]:
        return sorted({*dir(pyautograd), *vars(self)})


class _Aliases:
    """Imports the `torch.*` modules that are not yet in `sys.modules`."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, rest = fullname.partition(".")
        if package != "torch" or not rest:
            return None
        if rest.partition(".")[0] in _OURS_ALONE:
            module = importlib.import_module(f"pyautograd.{rest}")
        elif _is_absent(fullname):
            _enter(module := Namespace(rest))
            del sys.modules[fullname]  # or importlib would take this for a finished import
        else:
            # Given `name`, `from torch import x` would swap this message for a general one.
            raise ModuleNotFoundError(lacks(fullname))
        return ModuleSpec(fullname, self, loader_state=module)  # type: ignore[arg-type]

    def find_distributions(self, context: Any = None) -> list[Any]:
        """Tells `importlib.metadata` the version of "torch", but adds nothing to its listings."""
        if getattr(context, "name", None) != "torch":
            return []
        from importlib.metadata import Distribution  # which the caller has imported

        class Release(Distribution):
            def read_text(self, filename: str) -> str | None:
                return f"Name: torch\nVersion: {RELEASE}\n" if filename == "METADATA" else None

            def locate_file(self, path: Any) -> Any:
                return Path(pyautograd.__file__).parent / path

        return [Release()]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        sys.modules[module.__name__] = module.__spec__.loader_state


class _Missing:
    """The last finder: `from torch.x import y` asks it for `pyautograd.x.y` if `x` lacks `y`."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> None:
        parent = fullname.rpartition(".")[0]
        if parent.startswith("pyautograd.") and alias_of(parent) in sys.modules:
            raise ModuleNotFoundError(lacks(alias_of(fullname)))


def _borrowed(alias: str, name: str) -> Any:
    """A class of the package around a module. PyTorch divides its packages into other files, and
    libraries also import from a file what that has merely imported."""
    parts = alias.split(".")
    if len(parts) < 3 or parts[1] not in _DIVIDED or name.startswith("__"):
        return None
    found = vars(sys.modules[f"torch.{parts[1]}"]).get(name, _EVERYWHERE.get(name))
    return found if isinstance(found, type) else None


def _enter(module: ModuleType) -> None:
    """Give a module its name under `torch`, and have it explain the names that it lacks."""
    alias, namespace = alias_of(module.__name__), vars(module)
    load_lazily = namespace.get("__getattr__")

    def lookup(name: str) -> Any:
        if load_lazily is not None:
            with contextlib.suppress(AttributeError):
                return load_lazily(name)
        if (borrowed := _borrowed(alias, name)) is not None:
            return borrowed
        if _is_absent(alias) and not name.startswith("__"):
            return unusable(alias, name)
        raise AttributeError(lacks(f"{alias}.{name}"))

    namespace["__getattr__"] = lookup
    namespace.setdefault("__path__", [])  # only of a package does `from` ask the finders
    sys.modules[alias] = module
    if isinstance(module, Namespace):
        module.__spec__ = ModuleSpec(module.__name__, loader=None, is_package=True)
        sys.modules[module.__name__] = module
        for member in list(namespace.values()):
            if isinstance(member, Namespace):
                _enter(member)


def _public_modules(package: ModuleType) -> Iterator[ModuleType]:
    for found in pkgutil.iter_modules(package.__path__):
        if not found.name.startswith("_") and found.name not in _OURS_ALONE:
            module = importlib.import_module(f"{package.__name__}.{found.name}")
            yield module
            if found.ispkg:
                yield from _public_modules(module)


def install() -> None:
    """Enter `torch` and all that PyTorch has below it.

    Importing one of those on demand would rebind it in its package, where a function of the same
    name, like `autograd.gradcheck`, must stay.
    """
    found = [
        *_public_modules(pyautograd),
        *(importlib.import_module(f"pyautograd.{name}") for name in _PRIVATE),
        *(each for each in vars(_environment).values() if isinstance(each, Namespace)),
    ]
    for module in found:
        _enter(module)
    sys.modules["torch"] = Torch()
    for path in [*ABSENT, *_OTHER_FILES]:
        provide(path, {})
    sys.modules["functorch"] = sys.modules["torch.func"]  # its older name, which PyTorch ships
    sys.meta_path.insert(0, _Aliases())
    sys.meta_path.append(_Missing())


def provide(path: str, members: Mapping[str, Any]) -> None:
    """Add names to the module at `path` below `torch`, which is made if need be."""
    module = sys.modules["torch"]
    for name in path.split(".") if path else ():
        alias = f"{alias_of(module.__name__.removeprefix('torch'))}.{name}"
        if alias not in sys.modules:
            _enter(Namespace(alias.removeprefix("torch.")))
            setattr(module, name, sys.modules[alias])
        module = sys.modules[alias]
    for name, value in members.items():
        if name not in dir(module):  # what pyautograd has comes first
            setattr(module, name, value)
