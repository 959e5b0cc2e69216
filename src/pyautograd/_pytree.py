"""Take nested containers apart into leaves and a structure, and put them together again.

Tuples, lists, deques, named tuples and the standard dicts are containers, and so are the classes
that `utils._pytree` registers. Anything else is a leaf, ``None`` and ``Size`` included.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from pyautograd._C.api.internals import (
    align,
    flatten,
    is_container,
    map_leaves,
    open_container,
    unflatten,
)

__all__ = [
    "Structure",
    "align",
    "describe",
    "flatten",
    "is_container",
    "map_branches",
    "map_leaves",
    "open_container",
    "unflatten",
]

# None for a leaf, else (type, keys or None, the constructor's extra argument, children).
# Plain tuples, because every call of a transform builds several.
Structure: TypeAlias = "tuple[type, tuple[Any, ...] | None, Any, list[Structure]] | None"


def map_branches(function: Callable[[Any], Any], tree: Any) -> Any:
    """A container like `tree`, with `function` applied to each of its direct children."""
    branches, keys, extra = open_container(tree)
    return unflatten((type(tree), keys, extra, [None] * len(branches)), map(function, branches))


def describe(structure: Structure) -> str:
    """Draw a structure for an error message, with ``*`` for each leaf."""
    if structure is None:
        return "*"
    kind, keys, _, children = structure
    parts = [describe(child) for child in children]
    if keys is not None:
        parts = [f"{key!r}: {part}" for key, part in zip(keys, parts, strict=True)]
    inside = ", ".join(parts)
    if kind is tuple:
        return f"({inside},)" if len(parts) == 1 else f"({inside})"
    if kind is list:
        return f"[{inside}]"
    return f"{{{inside}}}" if kind is dict else f"{kind.__name__}({inside})"
