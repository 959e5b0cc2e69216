"""Modules that only pass their settings on to a function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from pyautograd.nn.modules.module import Module


class WithSettings(Module):
    """A module whose settings are the attributes that `__constants__` names."""

    __constants__: ClassVar[Sequence[str]] = ()

    def extra_repr(self) -> str:
        """Return the settings, without flags that are off."""
        items = settings(self).items()
        return ", ".join(f"{name}={value!r}" for name, value in items if value is not False)


def settings(module: WithSettings) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__constants__}
