"""The walks over nested containers behind `pyautograd._pytree`; every transform makes several."""

from collections import OrderedDict, defaultdict, deque


cdef enum:
    MAX_DEPTH = 200


cdef inline bint is_mapping(object kind) noexcept:
    return kind is dict or kind is OrderedDict or kind is defaultdict


cpdef bint is_container(object tree) except -1:
    """Whether `flatten` looks inside `tree`."""
    kind = type(tree)
    if kind is tuple or kind is list or kind is deque or is_mapping(kind):
        return True
    return isinstance(tree, tuple) and hasattr(kind, "_fields")


cdef inline int deeper(int depth) except -1:
    if depth >= MAX_DEPTH:
        raise RecursionError(
            f"containers nest at most {<int>MAX_DEPTH} deep; does this one contain itself?"
        )
    return depth + 1


def flatten(tree):
    """The leaves of `tree`, depth first, and its structure."""
    cdef list leaves = []
    return leaves, collect(tree, leaves, 0)


cdef tuple collect(object tree, list leaves, int depth):
    if not is_container(tree):
        leaves.append(tree)
        return None
    kind, depth = type(tree), deeper(depth)
    if is_mapping(kind):
        keys, branches = tuple(tree), tree.values()
        extra = tree.default_factory if kind is defaultdict else None
    else:
        keys, branches = None, tree
        extra = tree.maxlen if kind is deque else None
    return kind, keys, extra, [collect(branch, leaves, depth) for branch in branches]


def unflatten(tuple structure, leaves):
    """The tree that has this structure and these leaves."""
    return build(structure, iter(leaves), 0)


cdef object build(tuple structure, object leaves, int depth):
    if structure is None:
        return next(leaves)
    kind, keys, extra, children = structure
    depth = deeper(depth)
    cdef list values = [build(child, leaves, depth) for child in children]
    if keys is not None:
        items = zip(keys, values)
        return defaultdict(extra, items) if kind is defaultdict else kind(items)
    if kind is tuple:
        return tuple(values)
    if kind is list:
        return values
    return deque(values, extra) if kind is deque else kind(*values)


def map_leaves(function, tree):
    """Apply `function` to each leaf. If no leaf is replaced, return `tree` itself."""
    if not is_container(tree):
        return function(tree)
    cdef list leaves = []
    cdef tuple structure = collect(tree, leaves, 0)
    cdef list mapped = [function(leaf) for leaf in leaves]
    for new, old in zip(mapped, leaves):
        if new is not old:
            return build(structure, iter(mapped), 0)
    return tree


def align(tuple structure, tree, *, bint broadcast=False):
    """The leaf of `tree` for each leaf of `structure`, or None if they differ.

    Dicts are matched by key, in any order. With `broadcast`, a leaf of `tree` may stand for a
    whole container of `structure`.
    """
    cdef list leaves = []
    return leaves if match(structure, tree, broadcast, leaves, 0) else None


cdef bint match(tuple structure, object tree, bint broadcast, list leaves, int depth) except -1:
    if structure is None:
        leaves.append(tree)
        return not is_container(tree)
    kind, keys, _, children = structure
    cdef bint repeats = broadcast and not is_container(tree)
    if not repeats and (type(tree) is not kind or len(tree) != len(children)):
        return False
    for position, child in enumerate(children):
        if repeats:
            branch = tree
        elif keys is None:
            branch = tree[position]
        elif keys[position] in tree:
            branch = tree[keys[position]]
        else:
            return False
        if not match(child, branch, broadcast, leaves, deeper(depth)):
            return False
    return True
