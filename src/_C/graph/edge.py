"""A place in the graph where a gradient arrives."""

from __future__ import annotations

from typing import Any, NamedTuple


class GradientEdge(NamedTuple):
    """One gradient of one node. It can stand for a tensor as an input or output of `grad`."""

    node: Any
    output_nr: int
    ownership_token: Any = None


GradientEdge.__module__ = "pyautograd.autograd.graph"
