"""Noticing that a module no longer holds the tensors that a graph took from it."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from pyautograd._C.graph.tensor import Tensor


def is_module(subject: object) -> bool:
    """Whether `subject` is an `nn.Module`, found out without importing `nn`."""
    return issubclass(type(subject), getattr(sys.modules.get("pyautograd.nn"), "Module", ()))


class Members:
    """The parameters, buffers, submodules and other tensors that some modules hold now."""

    def __init__(self, modules: Iterable[Any]) -> None:
        self._slots: list[tuple[dict[str, Any], str, Any]] = []
        self._sizes: list[tuple[dict[str, Any], int]] = []
        for module in modules:
            attributes = vars(module)
            self._slots += [
                (attributes, name, value)
                for name, value in attributes.items()
                if isinstance(value, Tensor)
            ]
            for table in (module._parameters, module._buffers, module._modules):
                self._slots += [(table, *item) for item in table.items()]
            self._sizes.append((module._modules, len(module._modules)))

    def are_unchanged(self) -> bool:
        for table, name, value in self._slots:
            if table.get(name) is not value:
                return False
        return all(len(table) == size for table, size in self._sizes)


def standing_in_for(original: Any, captured: Any) -> Any:
    """`captured`, as a module if `original` is one, so that it can take its place in a model."""
    if not is_module(original):
        return captured
    from pyautograd._capture.captured_module import CapturedModule

    return CapturedModule(original, captured)
