"""What a call would keep for backward, found by a dry run on shapes alone."""

from __future__ import annotations

import gc
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

from pyautograd import Tensor, empty
from pyautograd._C.api.internals import gradient_edge, storage_bytes, storage_key
from pyautograd._C.api.nodes import next_node_number, saved_values
from pyautograd._C.dispatch.meta import DryRun
from pyautograd._C.graph.node import Node
from pyautograd._C.graph.saved import SavedVariable
from pyautograd.autograd._walk import nearest_first
from pyautograd.utils._recompute import CheckpointedCall

_SERIALS = 2**32  # storages are numbered in order of creation, modulo this


class SavedStorage(NamedTuple):
    """One block of memory that the graph keeps alive."""

    operator: str  # the name of the first node that holds it, or "checkpoint"
    shape: tuple[int, ...]  # of the tensor that was saved, which may be a view of a part of it
    nbytes: int
    is_new: bool  # made by the call, unlike an argument or a parameter


@dataclass(frozen=True, repr=False)
class SavedMemory:
    """What `saved_memory` found. It prints as a table."""

    storages: tuple[SavedStorage, ...]

    @property
    def nbytes(self) -> int:
        """All the bytes that are saved."""
        return sum(each.nbytes for each in self.storages)

    @property
    def new_nbytes(self) -> int:
        """Those of them that the call would allocate, and that checkpoints can drop."""
        return sum(each.nbytes for each in self.storages if each.is_new)

    @property
    def by_operator(self) -> dict[str, int]:
        """The share of `nbytes` of each kind of node, the largest first."""
        totals: Counter[str] = Counter()
        for each in self.storages:
            totals[each.operator] += each.nbytes
        return dict(totals.most_common())

    def __repr__(self) -> str:
        parts = {
            name: SavedMemory(tuple(each for each in self.storages if each.operator == name))
            for name in self.by_operator
        }
        rows = [("operator", "tensors", "bytes", "new bytes")] + [
            (name, f"{len(part.storages):,}", f"{part.nbytes:,}", f"{part.new_nbytes:,}")
            for name, part in [*parts.items(), ("total", self)]
        ]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
        )


def saved_memory(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> SavedMemory:
    """Report what `function(*args, **kwargs)` would keep for backward, without computing it.

    The function runs once, and every operator in it gives a meta tensor, whether its operands are
    on the CPU or on the meta device. So it must not read values. Memory that several tensors share
    is counted once, in full, and a checkpoint holds only its arguments and what it captures.
    """
    census = Census()
    with DryRun():
        return census.of(function(*args, **kwargs))


class Census:
    """Finds the memory that is held by the nodes made since this was."""

    def __init__(self) -> None:
        self._first_node, self._first_storage = next_node_number(), _next_storage()
        self._seen: dict[int, object] = {}

    def of(self, result: Any) -> SavedMemory:
        """What the graph behind the tensors in `result` holds."""
        span = (_next_storage() - self._first_storage) % _SERIALS
        edges = [gradient_edge(tensor) for tensor, _, _ in self._tensors_in(result, "")]
        nodes = nearest_first(edge[0] for edge in edges if edge is not None)
        self._seen.clear()
        found: dict[int, SavedStorage] = {}
        for node in sorted(nodes, key=Node._sequence_nr):
            if node._sequence_nr() < self._first_node:
                continue
            for tensor, holder, is_saved in self._held_by(node):
                key, nbytes = storage_key(tensor), storage_bytes(tensor)
                is_new = (key - self._first_storage) % _SERIALS <= span
                if nbytes and (is_new or is_saved):
                    found.setdefault(key, SavedStorage(holder, tuple(tensor.shape), nbytes, is_new))
        return SavedMemory(tuple(found.values()))

    def _held_by(self, node: Node) -> Iterator[tuple[Tensor, str, bool]]:
        for value in saved_values(node):
            if isinstance(value, Tensor):
                yield value, node.name(), True
            else:
                yield from self._tensors_in(value, node.name())
        yield from self._tensors_in(getattr(node, "__dict__", None), node.name())  # of a ctx

    def _tensors_in(self, root: Any, holder: str) -> Iterator[tuple[Tensor, str, bool]]:
        """The tensors that `root` keeps alive, each with its holder and whether that saved it."""
        pending = [(root, holder)]
        while pending:
            value, holder = pending.pop()
            if id(value) in self._seen or isinstance(value, (Node, type, ModuleType, FrameType)):
                continue
            self._seen[id(value)] = value
            if isinstance(value, Tensor):
                yield value, holder, False
                continue
            if isinstance(value, SavedVariable) and isinstance(value.data, Tensor):
                yield value.data, holder, True
            if isinstance(value, FunctionType):  # whose globals live on anyway
                parts = [value.__closure__, value.__defaults__, value.__kwdefaults__]
            else:
                parts = gc.get_referents(value)
            holder = "checkpoint" if isinstance(value, CheckpointedCall) else holder
            pending += [(part, holder) for part in parts]


def _next_storage() -> int:
    return storage_key(empty(0))
