from collections import OrderedDict, defaultdict, deque, namedtuple

import pytest

import pyautograd
from pyautograd._pytree import align, describe, flatten, map_leaves, unflatten

Point = namedtuple("Point", "x y")

TREES = {
    "leaf": (1, "*"),
    "tuple": (((1,), 2, ()), "((*,), *, ())"),
    "list-of-dict": ([{"b": 1, "a": [2]}], "[{'b': *, 'a': [*]}]"),
    "named-tuple": (Point(1, (2, 3)), "Point(*, (*, *))"),
    "ordered-dict": (OrderedDict(b=1, a=2), "OrderedDict('b': *, 'a': *)"),
    "default-dict": (defaultdict(list, a=1), "defaultdict('a': *)"),
    "deque": (deque([1, 2], 5), "deque(*, *)"),
}


@pytest.mark.parametrize(("tree", "drawing"), TREES.values(), ids=TREES)
def test_round_trip(tree, drawing):
    leaves, structure = flatten(tree)
    assert leaves == list(range(1, drawing.count("*") + 1))
    assert repr(unflatten(structure, leaves)) == repr(tree)
    assert describe(structure) == drawing
    assert align(structure, tree) == leaves


@pytest.mark.parametrize("leaf", [None, "text", {1, 2}, pyautograd.Size([2, 3])], ids=repr)
def test_other_objects_are_leaves(leaf):
    assert flatten(leaf) == ([leaf], None)


def test_dicts_align_by_key():
    assert align(flatten({"a": 0, "b": 0})[1], {"b": 2, "a": 1}) == [1, 2]


@pytest.mark.parametrize(
    "other", [1, [1, {"a": 2}], (1,), (1, {"b": 2}), (1, {"a": [2]}), (1, 2)], ids=repr
)
def test_other_structures_do_not_align(other):
    assert align(flatten((0, {"a": 0}))[1], other) is None


def test_a_leaf_is_broadcast_over_a_container():
    structure = flatten((0, [0, {"a": 0}], ()))[1]
    assert align(structure, (1, None, 2), broadcast=True) == [1, None, None]


def test_mapping_copies_only_a_tree_that_changes():
    tree = {"a": [1, -2]}
    assert map_leaves(abs, tree) == {"a": [1, 2]}
    assert map_leaves(lambda leaf: leaf, tree) is tree


def test_a_container_that_holds_itself_is_refused():
    tree = []
    tree.append(tree)
    with pytest.raises(RecursionError, match="contain itself"):
        flatten(tree)
