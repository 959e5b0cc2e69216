"""Calling a function again with its outer variables as they were, even if they are rebound."""

from __future__ import annotations

import dis
import gc
from collections.abc import Callable
from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import Any

_UNBOUND = object()


@lru_cache(maxsize=256)
def _globals_read(code: CodeType) -> frozenset[str]:
    own = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    inner = (_globals_read(each) for each in code.co_consts if isinstance(each, CodeType))
    return frozenset(own).union(*inner)


def _variables(function: Any) -> dict[int | str, Any]:
    """The values of its closure, by position, and of its globals, by name."""
    if not isinstance(function, FunctionType):
        return {}
    found: dict[int | str, Any] = {
        name: function.__globals__.get(name, _UNBOUND) for name in _globals_read(function.__code__)
    }
    for position, cell in enumerate(function.__closure__ or ()):
        found[position] = next(iter(gc.get_referents(cell)), _UNBOUND)  # A cell may be empty.
    return found


class Bindings:
    """What the outer variables that a plain function reads are bound to before its first call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function: Any = function
        self._values = {k: v for k, v in _variables(function).items() if v is not _UNBOUND}

    def _rebound(self) -> dict[int | str, Any]:
        now = _variables(self._function)
        return {key: value for key, value in self._values.items() if now[key] is not value}

    def forget_rebound(self) -> None:
        """Leave alone the variables that the call itself has assigned, such as a counter."""
        for key in self._rebound():
            del self._values[key]

    def as_first_called(self) -> Callable[..., Any] | None:
        """A copy of the function with the first bindings, or None if it still has them."""
        function, rebound = self._function, self._rebound()
        if not rebound:
            return None
        names = {key: value for key, value in rebound.items() if isinstance(key, str)}
        cells = tuple(
            CellType(rebound[position]) if position in rebound else cell
            for position, cell in enumerate(function.__closure__ or ())
        )
        scope = function.__globals__ | names if names else function.__globals__
        twin = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
        twin.__kwdefaults__ = function.__kwdefaults__
        return twin
