"""Nested containers under PyTorch's names. The transforms open the classes registered here too."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from pyautograd import _pytree
from pyautograd._C.api.internals import register_container

PyTree: TypeAlias = Any
Context: TypeAlias = Any
_Test = Callable[[Any], bool]
_Kinds = type | tuple[type, ...] | _Test


class TreeSpec:
    """The containers of a tree, without its leaves."""

    def __init__(self, structure: _pytree.Structure) -> None:
        self._structure = structure

    @property
    def type(self) -> Any:
        """The class of the outermost container, or None for a leaf."""
        return self._structure and self._structure[0]

    @property
    def context(self) -> Any:
        """A dict's keys, or what a registered class gave besides its children."""
        if self._structure is None:
            return None
        _, keys, extra, _ = self._structure
        return extra if keys is None else list(keys)

    def children(self) -> list[TreeSpec]:
        """The structure of each direct child."""
        return [] if self._structure is None else list(map(TreeSpec, self._structure[3]))

    children_specs = property(children)

    @property
    def num_children(self) -> int:
        return len(self.children())

    @property
    def num_leaves(self) -> int:
        return 1 if self.is_leaf() else sum(child.num_leaves for child in self.children())

    def is_leaf(self) -> bool:
        return self._structure is None

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        """The tree of this structure that has these leaves."""
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise ValueError(f"{self} has {self.num_leaves} leaves, but got {len(leaves)}.")
        return _pytree.unflatten(self._structure, leaves)

    def flatten_up_to(self, tree: PyTree) -> list[PyTree]:
        """What `tree` has in the place of each leaf, be it a leaf or a container."""
        if self._structure is None:
            return [tree]
        kind, keys, extra, children = self._structure
        if type(tree) is kind:
            branches, own_keys, own_extra = _pytree.open_container(tree)
            fits = len(branches) == len(children) and set(own_keys or ()) == set(keys or ())
            if fits and (own_extra is extra or own_extra == extra):
                by_key = dict(zip(own_keys or (), branches, strict=False))
                ordered = branches if keys is None else [by_key[key] for key in keys]
                pairs = zip(self.children(), ordered, strict=True)
                return [part for child, branch in pairs for part in child.flatten_up_to(branch)]
        raise ValueError(f"Expected a tree like {self}, but got {tree_structure(tree)}.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TreeSpec) and self._structure == other._structure

    def __hash__(self) -> int:
        return hash((self.type, *self.children()))

    def __repr__(self) -> str:
        return f"TreeSpec({_pytree.describe(self._structure)})"


def register_pytree_node(
    cls: type,
    flatten_fn: Callable[[Any], tuple[Iterable[Any], Context]],
    unflatten_fn: Callable[[list[Any], Context], Any],
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: Any = None,
    from_dumpable_context: Any = None,
    flatten_with_keys_fn: Any = None,
) -> None:
    """Make a container of `cls`. `unflatten_fn(children, context)` undoes `flatten_fn(instance)`.

    The keywords describe the class to functions that are not here: those on paths and on dumps.
    """
    if not (isinstance(cls, type) and callable(flatten_fn) and callable(unflatten_fn)):
        raise TypeError("register_pytree_node takes a class and two functions.")
    register_container(cls, flatten_fn, unflatten_fn)


_register_pytree_node = register_pytree_node


def register_dataclass(
    cls: type,
    *,
    field_names: Sequence[str] | None = None,
    drop_field_names: Sequence[str] | None = None,
    serialized_type_name: str | None = None,
) -> None:
    """Make a container of a dataclass. Its children are those of its fields that are not None."""
    names = field_names or [field.name for field in dataclasses.fields(cls) if field.init]
    kept = [name for name in names if name not in (drop_field_names or ())]

    def split(instance: Any) -> tuple[list[Any], Context]:
        present = tuple(name for name in kept if getattr(instance, name) is not None)
        return [getattr(instance, name) for name in present], present

    def join(children: list[Any], present: Context) -> Any:
        return cls(**dict.fromkeys(kept) | dict(zip(present, children, strict=True)))

    register_pytree_node(cls, split, join)


def tree_is_leaf(tree: PyTree, is_leaf: _Test | None = None) -> bool:
    """Whether `tree` is no container, or `is_leaf` says to treat it as none."""
    return (is_leaf is not None and is_leaf(tree)) or not _pytree.is_container(tree)


def tree_flatten(tree: PyTree, is_leaf: _Test | None = None) -> tuple[list[Any], TreeSpec]:
    """The leaves of `tree`, depth first, and its structure."""
    if is_leaf is None:
        leaves, structure = _pytree.flatten(tree)
        return leaves, TreeSpec(structure)
    leaves = []

    def collect(node: PyTree) -> _pytree.Structure:
        if tree_is_leaf(node, is_leaf):
            leaves.append(node)
            return None
        branches, keys, extra = _pytree.open_container(node)
        return type(node), keys, extra, list(map(collect, branches))

    return leaves, TreeSpec(collect(tree))


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """Undo `tree_flatten`."""
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"tree_unflatten takes leaves, then a TreeSpec, not {type(treespec)}.")
    return treespec.unflatten(leaves)


def tree_leaves(tree: PyTree, is_leaf: _Test | None = None) -> list[Any]:
    """The leaves of `tree`, depth first."""
    return tree_flatten(tree, is_leaf)[0]


def tree_iter(tree: PyTree, is_leaf: _Test | None = None) -> Iterator[Any]:
    """An iterator over `tree_leaves`."""
    return iter(tree_leaves(tree, is_leaf))


def tree_structure(tree: PyTree, is_leaf: _Test | None = None) -> TreeSpec:
    """The containers of `tree`, without its leaves."""
    return tree_flatten(tree, is_leaf)[1]


def tree_map(
    func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: _Test | None = None
) -> PyTree:
    """A tree of `func(leaf, *others)`, where the others are at the same place in `rests`."""
    leaves, spec = tree_flatten(tree, is_leaf)
    mapped = list(map(func, leaves, *map(spec.flatten_up_to, rests)))
    return _pytree.unflatten(spec._structure, mapped)


def tree_map_(
    func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: _Test | None = None
) -> PyTree:
    """Call `func` as `tree_map` does, for its effects, and return `tree`."""
    leaves, spec = tree_flatten(tree, is_leaf)
    list(map(func, leaves, *map(spec.flatten_up_to, rests)))
    return tree


def _only(kinds: Any, func: Callable[[Any], Any]) -> Callable[[Any], Any]:
    applies = kinds if callable(kinds) and not isinstance(kinds, type) else None
    return lambda x: func(x) if (applies(x) if applies else isinstance(x, kinds)) else x


def tree_map_only(
    kinds: _Kinds, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: _Test | None = None
) -> PyTree:
    """`tree_map` on the leaves of these classes, or on those that pass this test."""
    return tree_map(_only(kinds, func), tree, is_leaf=is_leaf)


def tree_map_only_(
    kinds: _Kinds, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: _Test | None = None
) -> PyTree:
    """`tree_map_` on the leaves of these classes, or on those that pass this test."""
    return tree_map_(_only(kinds, func), tree, is_leaf=is_leaf)


def tree_all(pred: _Test, tree: PyTree, is_leaf: _Test | None = None) -> bool:
    """Whether every leaf passes the test."""
    return all(map(pred, tree_leaves(tree, is_leaf)))


def tree_any(pred: _Test, tree: PyTree, is_leaf: _Test | None = None) -> bool:
    """Whether some leaf passes the test."""
    return any(map(pred, tree_leaves(tree, is_leaf)))
