"""Listing the nodes of a backward graph without running it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Any

from pyautograd import Tensor
from pyautograd._C.graph.history import AccumulateGrad


def nearest_first(roots: Iterable[Any]) -> list[Any]:
    """Return the roots and every node that they lead to, once each, breadth first."""
    found = dict.fromkeys(roots)
    queue = deque(found)
    while queue:
        for source, _ in queue.popleft().next_functions:
            if source is not None and source not in found:
                found[source] = None
                queue.append(source)
    return list(found)


def leaf_of(node: Any) -> Tensor | None:
    """Return the tensor whose `.grad` this node accumulates, if it is such a node."""
    return node.variable if isinstance(node, AccumulateGrad) else None
