"""Keeping ndarrays live, although nothing that NumPy does with them can be recorded.

An ndarray that goes straight into an operator, whole or as a view, is read anew by each run. One
that NumPy may have computed with is guarded on its contents instead.
"""

from __future__ import annotations

import functools
import operator
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pyautograd._C.api.internals import raw_ndarray
from pyautograd._C.program import access
from pyautograd._compiler.blocks import is_one_segment
from pyautograd._compiler.contents import address_of
from pyautograd._compiler.ir import Graph, Operation, Value
from pyautograd._compiler.validate import NotCaptured
from pyautograd._compiler.watching import Watch, Watched

_MOST_FROZEN = 16  # elements; programs fold an operand so small into their instructions
_MOST_LIVE_VIEWS = 16  # each is an argument of every run, which costs more than comparing it


def _bounds(ndarray: np.ndarray) -> tuple[int, int]:
    ndarray = np.asarray(ndarray)
    spans = [(size - 1) * step for size, step in zip(ndarray.shape, ndarray.strides, strict=True)]
    low = address_of(ndarray) + sum(span for span in spans if span < 0)
    return low, low + sum(map(abs, spans)) + ndarray.itemsize


class AddressRanges:
    """Finds the labels of the ndarrays near one, where those that overlap count as one range."""

    def __init__(self, labelled: Iterable[tuple[np.ndarray, Any]]) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []
        self._labels: list[list[Any]] = []
        spans = [(*_bounds(ndarray), label) for ndarray, label in labelled if ndarray.size]
        for start, end, label in sorted(spans, key=operator.itemgetter(0)):
            if not self._ends or start >= self._ends[-1]:
                self._starts.append(start)
                self._ends.append(end)
                self._labels.append([])
            self._ends[-1] = max(self._ends[-1], end)
            self._labels[-1].append(label)

    def around(self, ndarray: np.ndarray) -> list[Any]:
        if not self._starts or not ndarray.size:
            return []
        start, end = _bounds(ndarray)
        found = self._labels[bisect_right(self._ends, start) : bisect_left(self._starts, end)]
        return found[0] if len(found) == 1 else [label for labels in found for label in labels]


class Ndarrays:
    """Sorts the captured values that stand for ndarrays, and rewrites `graph` to keep them live.

    `others` are the ndarrays within the function's reach that had no stand-ins. `live` has the
    watches of those that went only into operators. Any other's contents must be guarded.
    """

    def __init__(
        self,
        graph: Graph,
        values: Sequence[Value],
        watches: Sequence[Watch],
        others: Sequence[np.ndarray],
        numpy_has_computed: bool,
    ) -> None:
        self.temporaries: set[int] = set()  # the storages of those that the function made itself
        self.pinned = False  # whether the function may also know an input by another name
        self._watches = set(watches)
        self._inputs = AddressRanges((w.ndarray, w) for w in watches if w.position is not None)
        captured = [(watch.ndarray, watch) for watch in watches if watch.position is None]
        self._captured = AddressRanges([*captured, *((each, None) for each in others)])
        found = []
        for value in values:
            memory = raw_ndarray(value.tensor)
            found.append((value, self._source_of(value, memory), address_of(memory)))
        views = Counter(watch for watch, _ in {(watch, address) for _, watch, address in found})
        self.live = {
            watch
            for watch, count in views.items()
            if watch and not (watch.was_read or numpy_has_computed or self.temporaries)
            if count <= _MOST_LIVE_VIEWS or watch.position is not None
        }
        self._rewrite(graph, found)

    def _rewrite(self, graph: Graph, found: list[tuple[Value, Watch | None, int]]) -> None:
        first: dict[Any, Value] = {}
        same: dict[Value, Value] = {}
        views: list[Operation] = []
        constants: list[Operation] = []
        may_freeze = bool(found) and is_one_segment(graph)  # which never writes or returns them
        for value, watch, address in found:
            tensor, borrowed = value.tensor, access.is_borrowed(value.tensor)
            same[value] = first.setdefault((watch, address, value.layout, borrowed), value)
            is_small = tensor.numel() <= _MOST_FROZEN and access.is_dense(value.layout)
            if may_freeze and is_small and watch and watch not in self.live:
                node = Operation("constant", access.snapshot(tensor), (), outputs=[value])
                constants.append(node)
            elif watch is not None and watch.position is not None:
                offset, whole = address - address_of(watch.ndarray), graph.inputs[watch.position]
                if (offset, value.layout, borrowed) == (0, whole.layout, True):
                    same[value] = whole
                view = functools.partial(access.view_at, value.layout, offset, borrowed)
                node = Operation("call", view, [whole], outputs=[value])
                views.append(node)
            else:
                continue
            value.origin, value.tensor, value.node = "result", None, node
        for node in graph.nodes if same else ():
            if node.kind == "op" and not node.is_view() or node.kind == "block" and may_freeze:
                node.inputs = [same.get(value, value) for value in node.inputs]
        used = {value for node in graph.nodes for value in node.inputs} | set(graph.outputs)
        graph.nodes[:0] = [node for node in views + constants if node.outputs[0] in used]

    def _source_of(self, value: Value, memory: np.ndarray) -> Watch | None:
        owner = access.foreign_owner(value.tensor)
        watch = owner.watch if isinstance(owner, Watched) else None
        if watch and watch in self._watches and np.may_share_memory(memory, watch.ndarray):
            return watch
        inputs, captured = self._inputs.around(memory), self._captured.around(memory)
        if captured:
            self.pinned |= bool(inputs)
            return captured[0] if len(captured) == 1 else None
        if len(inputs) > 1:
            raise NotCaptured("its ndarray arguments overlap")
        if not inputs and memory.size:
            self.temporaries.add(value.storage)
        return inputs[0] if inputs else None
