"""What a function can get at without being given it: its closure, its globals and their parts."""

from __future__ import annotations

import gc
import sys
import types
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pyautograd._C.graph.tensor import Tensor
from pyautograd._capture.members import is_module

_MOST_OBJECTS = 20_000  # the nearest ones
_LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy", "pyautograd"}
_OPAQUE = frozenset(
    {int, float, complex, bool, str, bytes, type(None), types.CodeType, types.FrameType}
    | {types.ModuleType, types.BuiltinFunctionType, types.TracebackType}
)


def _is_library(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _parts_of_function(function: types.FunctionType) -> list[Any]:
    parts = [function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function)]
    if _is_library(function.__globals__.get("__name__")):
        return parts
    names = set(_names_in(function.__code__))
    for name in names & function.__globals__.keys():
        found = function.__globals__[name]
        if not isinstance(found, types.ModuleType):
            parts.append(found)
        elif not _is_library(found.__name__):
            parts += [vars(found)[member] for member in names & vars(found).keys()]
    return parts


def _parts_of(subject: Any) -> list[Any]:
    kind = type(subject)
    if kind is types.FunctionType:
        return _parts_of_function(subject)
    if issubclass(kind, type):
        if _is_library(subject.__module__):
            return []
        return [*vars(subject).values(), *subject.__bases__]
    if kind.__module__.startswith("pyautograd._compile"):
        return [getattr(subject, "_function", None)]
    if kind.__module__.startswith(("pyautograd._C.", "logging")):
        return []
    return gc.get_referents(subject)


class Reach:
    """The tensors and ndarrays found from `roots`, and the modules, which have a `training` mode."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.tensors: list[Tensor] = []
        self.ndarrays: list[np.ndarray] = []
        self.modules: list[Any] = []
        seen: dict[int, Any] = {}
        queue = deque(roots)
        while queue and len(seen) < _MOST_OBJECTS:
            subject = queue.popleft()
            kind = type(subject)
            if kind in _OPAQUE or id(subject) in seen:
                continue
            seen[id(subject)] = subject
            if issubclass(kind, Tensor):
                self.tensors.append(subject)
            elif issubclass(kind, np.ndarray):
                self.ndarrays.append(subject)
            else:
                if is_module(subject):
                    self.modules.append(subject)
                queue += _parts_of(subject)
