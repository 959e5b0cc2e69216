"""What tracing or compiling a module gives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyautograd.nn import Module


class CapturedModule(Module):
    """A module with the very attributes of `_orig_mod`, whose forward is `_captured`."""

    __slots__ = ("_captured", "_orig_mod")
    _captured: Callable[..., Any]
    _orig_mod: Module

    def __init__(self, module: Module, captured: Callable[..., Any]) -> None:
        parts = {"__dict__": vars(module), "_orig_mod": module, "_captured": captured}
        for name, value in parts.items():
            object.__setattr__(self, name, value)

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._captured(*args, **kwargs)

    __call__ = forward

    def train(self, mode: bool = True) -> CapturedModule:
        self._orig_mod.train(mode)
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # `copy` and `pickle` must not find the original's methods
            raise AttributeError(name)
        return getattr(self._orig_mod if name.startswith("_") else self._captured, name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return CapturedModule, (self._orig_mod, self._captured)

    def __repr__(self) -> str:
        return f"CapturedModule({self._orig_mod!r})"
