"""Runs code that imports PyTorch on pyautograd, without editing it."""

from __future__ import annotations

import contextlib
import importlib
import pkgutil
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import pyautograd
from pyautograd._C.api.dunders import give_ndarrays_for_untracked
from pyautograd._deferred import load_operators

_FOLLOWED_RELEASE = "2.13.0"


def _lacks(name: str) -> str:
    return f"pyautograd lacks {name}. It stands in for PyTorch here, since install_as_torch()."


class _Torch(ModuleType):
    """pyautograd's top level under another name and version."""

    def __init__(self) -> None:
        super().__init__("torch", pyautograd.__doc__)
        self.__version__ = _FOLLOWED_RELEASE
        self.__spec__ = ModuleSpec("torch", loader=None, is_package=True)
        self.__path__ = []
        load_operators()
        # Entered now, since `from torch import *` does not go through `__getattr__`.
        vars(self).update(item for item in vars(pyautograd).items() if item[0][0] != "_")

    def __getattr__(self, name: str) -> Any:
        try:
            value = getattr(pyautograd, name)
        except AttributeError:
            raise AttributeError(_lacks(f"torch.{name}")) from None
        setattr(self, name, value)  # The next lookup is then as quick as any module's.
        return value

    def __dir__(self) -> list[str]:
        return dir(pyautograd)


class _MissingModules:
    """Answers for the `torch.*` modules that are not in `sys.modules`: pyautograd has none."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> None:
        if fullname.startswith("torch."):
            # Given `name`, `from torch import x` would swap this message for a general one.
            raise ModuleNotFoundError(_lacks(fullname))


def _explain_missing_names(module: ModuleType, alias: str) -> None:
    load_lazily = vars(module).get("__getattr__")

    def lookup(name: str) -> Any:
        if load_lazily is not None:
            with contextlib.suppress(AttributeError):
                return load_lazily(name)
        raise AttributeError(_lacks(f"{alias}.{name}"))

    vars(module)["__getattr__"] = lookup


def _public_modules(package: ModuleType) -> Iterator[ModuleType]:
    for found in pkgutil.iter_modules(package.__path__):
        if not found.name.startswith("_"):
            module = importlib.import_module(f"{package.__name__}.{found.name}")
            yield module
            if found.ispkg:
                yield from _public_modules(module)


def install_as_torch() -> None:
    """Make `import torch` and `import torch.anything` give pyautograd, for the rest of the process.

    Call it before anything imports PyTorch; afterwards it raises `RuntimeError`. Calling it again
    does nothing. `torch.__version__` is the release of PyTorch that pyautograd follows.
    NumPy's functions then give ndarrays for tensors that carry no derivative, as libraries that
    were written for PyTorch expect.
    """
    loaded = sys.modules.get("torch")
    if isinstance(loaded, _Torch):
        return
    if loaded is not None:
        raise RuntimeError(
            "PyTorch is already imported, and its tensors cannot mix with pyautograd's. "
            "Call install_as_torch() before the first import of torch or of a library that uses it."
        )
    # All aliases are entered now. Importing one on demand would rebind it in its package, where a
    # function of the same name, like autograd.gradcheck, must stay.
    aliases = {
        "torch" + module.__name__.removeprefix("pyautograd"): module
        for module in _public_modules(pyautograd)
    }
    for alias, module in aliases.items():
        _explain_missing_names(module, alias)
    sys.modules.update(aliases, torch=_Torch())
    sys.meta_path.insert(0, _MissingModules())
    give_ndarrays_for_untracked()
