"""`utils._pytree`, and registered classes in the transforms."""

import dataclasses
from collections import OrderedDict, namedtuple

import pytest

import pyautograd as torch
from pyautograd import func
from pyautograd.testing import assert_close
from pyautograd.utils import _pytree as pytree

Point = namedtuple("Point", "x y")


class Line:
    def __init__(self, slope, offset, options):
        self.slope, self.offset, self.options = slope, offset, options

    def __call__(self, x):
        return (self.slope * x + self.offset) ** self.options["power"]


pytree.register_pytree_node(
    Line,
    lambda line: ((line.slope, line.offset), line.options),
    lambda children, options: Line(*children, options),
)


def line(slope=2.0, offset=1.0, power=2):
    return Line(torch.tensor(slope), torch.tensor(offset), {"power": power})


def test_a_tree_comes_back_from_its_leaves():
    tree = {"b": None, "a": [Point(1, (2,)), OrderedDict(c=3)]}
    leaves, spec = pytree.tree_flatten(tree)
    assert leaves == [None, 1, 2, 3]
    assert (spec.type, spec.context, spec.num_leaves, spec.num_children) == (dict, ["b", "a"], 4, 2)
    assert pytree.tree_unflatten(leaves, spec) == tree
    assert {spec} == {pytree.tree_structure(tree)} != {pytree.tree_structure([tree])}
    with pytest.raises(ValueError, match="has 4 leaves, but got 5"):
        pytree.tree_unflatten([*leaves, 0], spec)


def test_maps():
    tree = {"a": 1, "b": [2.0, (3, 4)]}
    other = {"b": ["y", "z"], "a": ["x"]}
    found = pytree.tree_map(lambda *pair: pair, tree, other, is_leaf=lambda x: type(x) is tuple)
    assert found == {"a": (1, ["x"]), "b": [(2.0, "y"), ((3, 4), "z")]}
    assert pytree.tree_map_only(int, str, tree) == {"a": "1", "b": [2.0, ("3", "4")]}
    assert pytree.tree_map_only(lambda x: x > 3, str, tree) == {"a": 1, "b": [2.0, (3, "4")]}
    with pytest.raises(ValueError, match="Expected a tree like"):
        pytree.tree_map(max, tree, {"a": 1, "c": [2.0, (3, 4)]})


def test_a_class_registers_once():
    for cls in (Line, list):
        with pytest.raises(ValueError, match="already registered"):
            pytree.register_pytree_node(cls, tuple, tuple)


def test_a_dataclass():
    @dataclasses.dataclass
    class Pair:
        first: torch.Tensor
        second: torch.Tensor | None = None

    pytree.register_dataclass(Pair)
    gradient = func.grad(lambda pair: pair.first**3)(Pair(torch.tensor(2.0)))
    assert (gradient.first.item(), gradient.second) == (12, None)


def test_transforms_open_a_registered_class():
    gradient = func.grad(lambda f: f(3.0))(line())
    assert (gradient.slope.item(), gradient.offset.item()) == (42, 14)
    assert func.jvp(lambda f: f(3.0), (line(),), (line(1.0, 0.0),))[1].item() == 42
    lines = line([1.0, 2.0], [0.0, 1.0])
    assert_close(func.vmap(func.grad(lambda f: f(3.0)))(lines).offset, torch.tensor([6.0, 14.0]))
    dims = (Line(0, None, {"power": 2}),)
    assert func.vmap(lambda f: f(1.0), dims)(line([1.0, 2.0])).tolist() == [4, 9]
    with pytest.raises((RuntimeError, ValueError), match="structure"):
        func.jvp(lambda f: f(3.0), (line(),), (line(power=3),))


def test_compile_notices_a_change_in_the_context():
    compiled, f = torch.compile(lambda f, x: f(x)), line()
    assert [compiled(f, torch.tensor(1.0)).item() for _ in range(3)] == [9] * 3
    f.options["power"] = 3
    assert compiled(f, torch.tensor(1.0)).item() == 27
