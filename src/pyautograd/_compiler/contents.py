"""Taking an ndarray's contents at the moment of use, in case NumPy changes them afterwards.

In `w = w * scale; scale *= 0.5; w = w * scale`, both products see one block of memory. The first
must keep the values that it saw.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pyautograd._C.api.internals import raw_ndarray
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.program import access
from pyautograd._compiler.ir import Graph, Value

_MOST_COPIED_BLINDLY = 256  # elements; uses of a larger ndarray share a copy while it is unchanged


def address_of(ndarray: np.ndarray) -> int:
    return int(np.asarray(ndarray).__array_interface__["data"][0])


class Contents:
    """`overwritten` has the ndarrays that changed after an operator had used them."""

    def __init__(self) -> None:
        self.overwritten: list[np.ndarray] = []
        self._uses: list[tuple[Value, Tensor]] = []
        self._latest: dict[Any, Tensor] = {}

    def note(self, value: Value) -> None:
        """A captured value is about to be used."""
        tensor = value.tensor
        if access.foreign_owner(tensor) is None:
            return
        if tensor.numel() <= _MOST_COPIED_BLINDLY:
            self._uses.append((value, access.snapshot(tensor)))
            return
        place = address_of(raw_ndarray(tensor)), value.layout
        if place not in self._latest or not access.same_values(tensor, self._latest[place]):
            self._latest[place] = access.snapshot(tensor)
        self._uses.append((value, self._latest[place]))

    def settle(self, graph: Graph) -> bool:
        """Give each operand that has changed its copy. False if that cannot mend the graph."""
        changed = [use for use in self._uses if not access.same_values(use[0].tensor, use[1])]
        self._uses, self._latest = [], {}
        written = graph.written_storages() if changed else set()
        by_operators = [raw_ndarray(v.tensor) for v, _ in changed if v.storage in written]
        for value, copy in changed:
            memory = raw_ndarray(value.tensor)
            if any(np.may_share_memory(memory, each) for each in by_operators):
                continue
            if not access.is_borrowed(value.tensor):
                return False  # it is a tensor, whose later uses were not noted
            self.overwritten.append(memory)
            value.tensor, value.layout = copy, access.describe(copy)[3]
        return True
