"""Pictures of the backward graph, drawn by Graphviz."""

from __future__ import annotations

import html
import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pyautograd import Tensor
from pyautograd._C.api.internals import gradient_edge
from pyautograd._C.api.nodes import saved_layouts
from pyautograd._C.function.pynode import PyNode
from pyautograd._extras import require
from pyautograd.autograd._walk import leaf_of, nearest_first

if TYPE_CHECKING:
    from graphviz import Digraph

__all__ = ["graph"]

_FONT = {"fontname": "Helvetica,Arial,sans-serif", "fontsize": "11"}
_BOX = {"shape": "box", "style": "filled,rounded", "color": "#57606a", "margin": "0.16,0.07"}
_OPERATOR = {"fillcolor": "#f3f4f6"}
_CUSTOM = {"fillcolor": "#ffe2b8", "style": "filled", "peripheries": "2"}
_LEAF = {"fillcolor": "#d4e7fb"}
_OUTPUT = {"fillcolor": "#d3f0d6"}
_NOTE = {"shape": "note", "style": "dashed"}
_LONGEST_LINE = 200
_MOST_LINES = 12


def graph(
    tensor: Tensor | Sequence[Tensor],
    names: Mapping[str, Tensor] | None = None,
    *,
    max_nodes: int = 100,
) -> Digraph:
    """Draw the backward graph of a tensor, or of several, with the data flowing downwards.

    `names` labels leaves and outputs; `dict(model.named_parameters())` is such a mapping. Only the
    `max_nodes` nodes nearest the outputs are drawn, and a note counts the rest. Drawing runs no
    hook and keeps no tensor alive.

    The result is a `graphviz.Digraph`. It shows in Jupyter, and
    `.render(outfile="graph.svg", cleanup=True)` writes it to a file.
    """
    outputs: list[Any] = list(tensor) if isinstance(tensor, list | tuple) else [tensor]
    for value in [*outputs, *(names or {}).values()]:
        if not isinstance(value, Tensor):
            raise TypeError(f"viz.graph draws and names tensors, but got {type(value).__name__}.")
    if not outputs or not all(output.requires_grad for output in outputs):
        raise RuntimeError("viz.graph got a tensor that does not require grad, so has no graph.")
    if operator.index(max_nodes) < 1:
        raise ValueError(f"max_nodes must be at least 1, but got {max_nodes}.")
    labels = {id(value): str(name) for name, value in (names or {}).items()}

    picture = require("graphviz", "viz.graph").Digraph(
        "backward",
        graph_attr={"ranksep": "0.3", "nodesep": "0.3"},
        node_attr=_FONT | _BOX,
        edge_attr=_FONT | {"color": "#57606a", "arrowsize": "0.7"},
    )
    roots: list[Any] = [gradient_edge(output) for output in outputs]
    nodes = nearest_first(node for node, _ in roots)
    keys = {node: f"node{number}" for number, node in enumerate(nodes[:max_nodes])}

    def connect(source: Any, output_nr: int, target: str) -> None:
        if source not in keys:
            picture.edge("cut", target, style="dashed")
        else:
            has_several = len(source._input_metadata) > 1
            picture.edge(keys[source], target, f" {output_nr}" if has_several else None)

    for node, key in keys.items():
        title, details, style = _describe(node, labels)
        picture.node(key, _label(title, details), **style)
        edges = [edge for edge in node.next_functions if edge[0] is not None]
        # One arrow from the note is enough, however many inputs it stands for.
        for source, output_nr in dict.fromkeys(e if e[0] in keys else (None, 0) for e in edges):
            connect(source, output_nr, key)
    for number, (output, (node, output_nr)) in enumerate(zip(outputs, roots, strict=True)):
        label = _label(labels.get(id(output), "output"), [_type_of(output)])
        picture.node(f"output{number}", label, **_OUTPUT)
        connect(node, output_nr, f"output{number}")
    if hidden := len(nodes) - len(keys):
        count = f"{hidden:,} more node{'s' * (hidden > 1)}"
        picture.node("cut", _label(count, ["raise max_nodes to see more"]), **_NOTE)
    return picture


def _describe(node: Any, labels: Mapping[int, str]) -> tuple[str, list[str], dict[str, str]]:
    """Return a node's title, the lines below it, and its style."""
    if (leaf := leaf_of(node)) is not None:
        return labels.get(id(leaf), "leaf"), [_type_of(leaf)], _LEAF
    is_custom = isinstance(node, PyNode)
    saved = _custom_saved_layouts(node) if is_custom else saved_layouts(node)
    details = [_type_of(layout) for layout in node._input_metadata if layout is not None]
    details += [f"saves {name}: {_type_of(layout)}" for name, layout in saved.items()]
    return node.name(), details, _CUSTOM if is_custom else _OPERATOR


def _custom_saved_layouts(node: Any) -> dict[int, Any]:
    # The raw slots, since unpacking would run the user's hooks, or replay a checkpoint.
    try:
        slots = node._raw_saved_tensors
    except RuntimeError:  # Backward has freed them.
        return {}
    return {number: slot.layout for number, slot in enumerate(slots) if slot.layout is not None}


def _type_of(value: Any) -> str:
    return f"{str(value.dtype).rpartition('.')[2]}[{', '.join(map(str, value.shape))}]"


def _label(title: str, details: list[str]) -> str:
    if len(details) > _MOST_LINES:
        details = [*details[: _MOST_LINES - 1], f"and {len(details) - _MOST_LINES + 1:,} more"]
    rows = [f"<B>{_as_text(title)}</B>"]
    rows += [f'<FONT POINT-SIZE="9">{_as_text(line)}</FONT>' for line in details]
    cells = "".join(f"<TR><TD>{row}</TD></TR>" for row in rows)
    return f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="1">{cells}</TABLE>>'


def _as_text(text: str) -> str:
    """Escape whatever Graphviz would read as markup or a directive, or XML cannot hold."""
    if len(text) > _LONGEST_LINE:
        text = text[: _LONGEST_LINE - 1] + "…"
    visible = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return html.escape(visible or " ").replace("\\", "\\\\")
