"""Class members that the bases of distributions, transforms and constraints share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def derived(getter: Callable[[Any], Any]) -> Any:
    """A property, which type checkers let a subclass replace with any kind of attribute."""
    return property(getter)


def lacks(instance: object, name: str) -> NotImplementedError:
    """The error for a member that the subclass was to supply."""
    return NotImplementedError(f"{type(instance).__name__} does not define {name}.")
