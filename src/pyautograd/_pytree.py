"""Take nested containers apart into leaves and a structure, and put them together again.

Tuples, lists, deques, named tuples and the standard dicts are containers. Anything else is a
leaf, ``None`` and ``Size`` included.
"""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

# None for a leaf, else (type, keys or None, the constructor's extra argument, children).
# Plain tuples, because every call of a transform builds several.
Structure: TypeAlias = "tuple[type, tuple[Any, ...] | None, Any, list[Structure]] | None"

_SEQUENCES = frozenset({tuple, list, deque})
_MAPPINGS = frozenset({dict, OrderedDict, defaultdict})


def is_container(tree: object) -> bool:
    """Say whether ``flatten`` looks inside ``tree``."""
    kind = type(tree)
    if kind in _SEQUENCES or kind in _MAPPINGS:
        return True
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """Return the leaves of ``tree``, depth first, and its structure."""
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves)


def _collect(tree: Any, leaves: list[Any]) -> Structure:
    if not is_container(tree):
        leaves.append(tree)
        return None
    kind = type(tree)
    if kind in _MAPPINGS:
        factory = tree.default_factory if kind is defaultdict else None
        return kind, tuple(tree), factory, [_collect(child, leaves) for child in tree.values()]
    limit = tree.maxlen if kind is deque else None
    return kind, None, limit, [_collect(child, leaves) for child in tree]


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """Build the tree that has this structure and these leaves."""
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, extra, children = structure
    values = [next(leaves) if child is None else _build(child, leaves) for child in children]
    if keys is not None:
        items = zip(keys, values, strict=True)
        return defaultdict(extra, items) if kind is defaultdict else kind(items)
    if kind is deque:
        return deque(values, extra)
    return kind(values) if kind in _SEQUENCES else kind(*values)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Apply ``function`` to each leaf. If no leaf is replaced, return ``tree`` itself."""
    if not is_container(tree):
        return function(tree)
    leaves, structure = flatten(tree)
    mapped = [function(leaf) for leaf in leaves]
    if all(new is old for new, old in zip(mapped, leaves, strict=True)):
        return tree
    return unflatten(structure, mapped)


def align(structure: Structure, tree: Any, *, broadcast: bool = False) -> list[Any] | None:
    """Return the leaf of ``tree`` for each leaf of ``structure``, or None if they differ.

    Dicts are matched by key, in any order. With ``broadcast``, a leaf of ``tree`` may stand for a
    whole container of ``structure``.
    """
    leaves: list[Any] = []
    return leaves if _align(structure, tree, broadcast, leaves) else None


def _align(structure: Structure, tree: Any, broadcast: bool, leaves: list[Any]) -> bool:
    if structure is None:
        leaves.append(tree)
        return not is_container(tree)
    kind, keys, _, children = structure
    if broadcast and not is_container(tree):
        branches = [tree] * len(children)
    elif type(tree) is not kind or len(tree) != len(children):
        return False
    elif keys is None:
        branches = tree
    elif all(key in tree for key in keys):
        branches = [tree[key] for key in keys]
    else:
        return False
    for child, branch in zip(children, branches, strict=True):
        if not _align(child, branch, broadcast, leaves):
            return False
    return True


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
