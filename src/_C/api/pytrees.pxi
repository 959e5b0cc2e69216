# Pytrees: nested containers, taken apart into leaves and a structure, and put together again.

from collections import OrderedDict, defaultdict, deque


cdef enum:
    MAX_DEPTH = 200


# For each registered class: `(children, context) = split(tree)`, and `join(children, context)`.
cdef dict registered = {}


def register_container(kind, split, join):
    """Have `flatten` look inside instances of exactly this class."""
    if kind in registered or kind in (tuple, list, deque) or is_mapping(kind):
        raise ValueError(f"{kind.__name__} is already registered as a pytree node.")
    registered[kind] = split, join


cdef inline bint is_registered(object kind) except -1:
    return len(registered) != 0 and kind in registered


cdef inline bint is_mapping(object kind) noexcept:
    return kind is dict or kind is OrderedDict or kind is defaultdict


cdef inline bint opens(object tree, bint builtin_only) except -1:
    kind = type(tree)
    if kind is tuple or kind is list or kind is deque or is_mapping(kind):
        return True
    if is_registered(kind):
        return not builtin_only
    return isinstance(tree, tuple) and hasattr(kind, "_fields")


cpdef bint is_container(object tree) except -1:
    """Whether `flatten` looks inside `tree`."""
    return opens(tree, False)


def is_builtin_container(tree):
    """Whether `flatten_builtin` looks inside `tree`."""
    return opens(tree, True)


cpdef tuple open_container(object tree):
    """The branches of a container, its keys or None, and what else it takes to rebuild it."""
    kind = type(tree)
    if is_mapping(kind):
        return tree.values(), tuple(tree), tree.default_factory if kind is defaultdict else None
    if is_registered(kind):
        branches, context = registered[kind][0](tree)
        return list(branches), None, context
    return tree, None, tree.maxlen if kind is deque else None


cdef inline int deeper(int depth) except -1:
    if depth >= MAX_DEPTH:
        raise RecursionError(
            f"containers nest at most {<int>MAX_DEPTH} deep; does this one contain itself?"
        )
    return depth + 1


def flatten(tree):
    """The leaves of `tree`, depth first, and its structure."""
    cdef list leaves = []
    return leaves, collect(tree, leaves, 0, False)


def flatten_builtin(tree):
    """As `flatten`, but an instance of a registered class is a leaf.

    The compiler needs that: its guards watch all of an object, and a context may hide state.
    """
    cdef list leaves = []
    return leaves, collect(tree, leaves, 0, True)


cdef tuple collect(object tree, list leaves, int depth, bint builtin_only):
    if not opens(tree, builtin_only):
        leaves.append(tree)
        return None
    kind, depth = type(tree), deeper(depth)
    if kind is tuple or kind is list:
        branches, keys, extra = tree, None, None
    else:
        branches, keys, extra = open_container(tree)
    return kind, keys, extra, [collect(branch, leaves, depth, builtin_only) for branch in branches]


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
    if is_registered(kind):
        return registered[kind][1](values, extra)
    return deque(values, extra) if kind is deque else kind(*values)


def map_leaves(function, tree):
    """Apply `function` to each leaf. If no leaf is replaced, return `tree` itself."""
    return mapped_tree(function, tree, False)


def map_builtin_leaves(function, tree):
    """As `map_leaves`, over the leaves of `flatten_builtin`."""
    return mapped_tree(function, tree, True)


cdef object mapped_tree(object function, object tree, bint builtin_only):
    if not opens(tree, builtin_only):
        return function(tree)
    cdef list leaves = []
    cdef tuple structure = collect(tree, leaves, 0, builtin_only)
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
    kind, keys, extra, children = structure
    cdef bint repeats = broadcast and not is_container(tree)
    if not repeats:
        if type(tree) is not kind:
            return False
        if is_registered(kind):
            tree, _, context = open_container(tree)
            if context is not extra and context != extra:
                return False
        if len(tree) != len(children):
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
