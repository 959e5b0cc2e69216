"""Pictures of the backward graph, read back from the SVG that Graphviz draws."""

import shutil
import weakref
from xml.etree import ElementTree

import pytest

import pyautograd as torch
from pyautograd import viz

pytestmark = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz's dot is not installed")
SVG = "{http://www.w3.org/2000/svg}"


class SinCos(torch.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(None, x)
        return x.sin(), x.cos()

    @staticmethod
    def backward(ctx, a, b):
        x = ctx.saved_tensors[1]
        return a * x.cos() - b * x.sin()


class Drawing:
    """The lines of text and the fill of each box, by title, and the arrows between titles."""

    def __init__(self, picture):
        self.root = ElementTree.fromstring(picture.pipe("svg"))
        self.boxes, self.fills, titles = {}, {}, {}
        for key, group, (title, *lines) in self._groups("node"):
            titles[key], self.boxes[title] = title, lines
            self.fills[title] = group[1].get("fill")
        self.count = len(titles)
        self.arrows = {
            (*(titles[end] for end in key.split("->")), *map(str.strip, label))
            for key, _, label in self._groups("edge")
        }

    def _groups(self, kind):
        for group in self.root.iterfind(f".//{SVG}g[@class='{kind}']"):
            yield group[0].text, group, [text.text for text in group.iter(f"{SVG}text")]


def leaf(*shape):
    return torch.ones(shape, requires_grad=True)


def test_names_shapes_saved_tensors_and_arrows():
    x, w = leaf(3), leaf(2, 3)
    y = SinCos.apply(x)[1] * w
    drawing = Drawing(viz.graph(y, {"x": x, "y": y}))
    assert drawing.boxes == {
        "x": ["float32[3]"],
        "leaf": ["float32[2, 3]"],
        "SinCosBackward": ["float32[3]", "float32[3]", "saves 1: float32[3]"],
        "MulBackward0": ["float32[2, 3]", "saves self: float32[3]", "saves other: float32[2, 3]"],
        "y": ["float32[2, 3]"],
    }
    assert drawing.arrows == {
        ("x", "SinCosBackward"),
        ("SinCosBackward", "MulBackward0", "1"),
        ("leaf", "MulBackward0"),
        ("MulBackward0", "y"),
    }
    assert (
        len({drawing.fills[title] for title in ("x", "SinCosBackward", "MulBackward0", "y")}) == 4
    )


def test_a_long_graph_is_cut_with_a_note():
    y = leaf()
    for _ in range(5000):
        y = y.sin()
    drawing = Drawing(viz.graph(y, max_nodes=4))
    assert drawing.count == 4 + 2
    assert ("4,997 more nodes", "SinBackward0") in drawing.arrows


def test_a_wide_node_is_cut_too():
    drawing = Drawing(viz.graph(torch.stack(leaf(500).unbind()), max_nodes=3))
    assert max(map(len, drawing.boxes.values())) <= 12


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        *(
            (text, text)
            for text in ['a"b', "<b>x</b>", "&lt; &", "{a|b}:c", "\\N\\n\\", "θ→量", "]]>"]
        ),
        ("<script>alert(1)</script>", "<script>alert(1)</script>"),
        ("a\nb\0\udc80", r"a\nb\x00\udc80"),
        ("x" * 50_000, "x" * 199 + "…"),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_names_stay_text(name, shown):
    x = leaf()
    assert Drawing(viz.graph(x, {name: x})).arrows == {(shown, shown)}


def test_a_functions_name_stays_text():
    odd = type('<i>"&', (SinCos,), {})
    assert '<i>"&Backward' in Drawing(viz.graph(odd.apply(leaf()))).boxes


def test_drawing_unpacks_nothing_and_keeps_nothing():
    def unpack(packed):
        raise AssertionError

    x = leaf(2)
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: "on disk", unpack):
        y = x.sin()
    picture, alive = viz.graph(y), weakref.ref(x)
    del x, y
    assert alive() is None
    assert Drawing(picture).boxes["SinBackward0"] == ["float32[2]", "saves self: float32[2]"]


def test_a_graph_can_be_drawn_after_backward():
    y = SinCos.apply(leaf())[0].exp()
    y.backward()
    boxes = Drawing(viz.graph(y)).boxes
    assert (boxes["ExpBackward0"], boxes["SinCosBackward"]) == (["float32[]"], ["float32[]"] * 2)


def test_it_shows_in_jupyter_and_writes_svg(tmp_path):
    picture = viz.graph(leaf().exp())
    assert "ExpBackward0" in picture._repr_mimebundle_()["image/svg+xml"]
    picture.render(outfile=tmp_path / "graph.svg", cleanup=True)
    (written,) = tmp_path.iterdir()
    assert ElementTree.parse(written).getroot().tag == f"{SVG}svg"


def test_bad_arguments_are_refused():
    with pytest.raises(RuntimeError, match="does not require grad"):
        viz.graph(torch.ones(1))
    with pytest.raises(TypeError, match="float"):
        viz.graph(1.0)
    with pytest.raises(TypeError, match="str"):
        viz.graph(leaf(), {leaf(): "x"})
    with pytest.raises(ValueError, match="max_nodes"):
        viz.graph(leaf(), max_nodes=0)
