"""What a function can get at without being given it: its closure, its globals and their parts."""

from __future__ import annotations

import gc
import sys
import types
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from pyautograd._C.graph.tensor import Tensor

_MOST_OBJECTS = 20_000  # the nearest ones
_LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy", "pyautograd"}
_CALLED_BY_US = ("forward", "backward", "setup_context")
_COMPUTED_NAMES = frozenset({"getattr", "setattr", "vars", "__dict__", "attrgetter"})
_OPAQUE = frozenset(
    {int, float, complex, bool, str, bytes, type(None), types.CodeType, types.FrameType}
    | {types.BuiltinFunctionType, types.TracebackType}
)


def is_module(subject: object) -> bool:
    """Whether `subject` is an `nn.Module`, found out without importing `nn`."""
    return issubclass(type(subject), getattr(sys.modules.get("pyautograd.nn"), "Module", ()))


def _is_library(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


class ClosureScan:
    """The tensors and ndarrays found from `roots`, and the modules, which have a `training` mode.

    An attribute of the user's own objects counts once some code that was found mentions its name.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        self.tensors: list[Tensor] = []
        self.ndarrays: list[np.ndarray] = []
        self.modules: list[Any] = []
        self._names = set(_CALLED_BY_US)
        self._unmentioned: dict[str, list[Any]] = {}
        self._queue = deque(roots)
        seen: dict[int, Any] = {}
        while self._queue and len(seen) < _MOST_OBJECTS:
            subject = self._queue.popleft()
            if type(subject) not in _OPAQUE and id(subject) not in seen:
                seen[id(subject)] = subject
                self._visit(subject)

    def _visit(self, subject: Any) -> None:
        kind = type(subject)
        if issubclass(kind, Tensor):
            self.tensors.append(subject)
        elif issubclass(kind, np.ndarray):
            self.ndarrays.append(subject)
        elif kind is types.FunctionType:
            self._visit_function(subject)
        elif kind is types.ModuleType:
            if not _is_library(getattr(subject, "__name__", None)):
                self._add_attributes(vars(subject))
        elif issubclass(kind, type):
            if not _is_library(subject.__module__):
                self._add_attributes(vars(subject))
                self._queue += subject.__bases__
        elif kind.__module__.startswith("pyautograd._compiler"):
            self._queue.append(getattr(subject, "_function", None))
        elif not kind.__module__.startswith(("pyautograd._C.", "logging")):
            self._visit_instance(subject)

    def _visit_instance(self, subject: Any) -> None:
        kind = type(subject)
        if is_module(subject):
            self.modules.append(subject)
        elif all(not _is_library(base.__module__) for base in kind.__mro__[:-1]) and (
            kind.__dictoffset__ and not hasattr(kind, "__slots__")
        ):
            self._add_attributes(vars(subject))
            self._queue.append(kind)
            return
        self._queue += gc.get_referents(subject)

    def _visit_function(self, function: types.FunctionType) -> None:
        self._queue += function.__closure__, function.__defaults__, function.__kwdefaults__
        self._queue.append(vars(function))
        if _is_library(function.__globals__.get("__name__")):
            return
        names = set(_names_in(function.__code__))
        self._queue += [function.__globals__[name] for name in names & function.__globals__.keys()]
        self._names |= names
        for name in list(self._unmentioned) if self._names & _COMPUTED_NAMES else names:
            self._queue += self._unmentioned.pop(name, ())

    def _add_attributes(self, attributes: Mapping[str, Any]) -> None:
        everything = bool(self._names & _COMPUTED_NAMES)
        for name, value in list(attributes.items()):
            if everything or name in self._names or _is_operator(name, value):
                self._queue.append(value)
            else:
                self._unmentioned.setdefault(name, []).append(value)


def _is_operator(name: str, value: Any) -> bool:
    return type(value) is types.FunctionType and name.startswith("__") and "init" not in name
