"""Keeping ndarrays live, although nothing that NumPy does with them can be recorded.

An ndarray that goes straight into an operator, whole or as a view, is read anew by each run. One
that NumPy may have computed with is guarded on its contents instead.
"""

from __future__ import annotations

import functools
import operator
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from pyautograd._C.api.internals import raw_ndarray
from pyautograd._C.graph.tensor import Handle, Tensor
from pyautograd._C.program import access
from pyautograd._compiler.arguments import Arguments
from pyautograd._compiler.blocks import is_one_segment
from pyautograd._compiler.contents import address_of
from pyautograd._compiler.ir import Graph, Operation, Value
from pyautograd._compiler.trees import flatten, is_container, map_leaves
from pyautograd._compiler.validate import NotCaptured

# These tell nothing about the values. A copy that one of them makes is watched in turn.
HARMLESS = frozenset(
    "T dtype itemsize mT nbytes ndim ravel reshape shape size squeeze strides swapaxes transpose "
    "watch".split()
)
_MOST_FROZEN = 16  # elements; programs fold an operand so small into their instructions
_MOST_LIVE_VIEWS = 16  # each is an argument of every run, which costs more than comparing it


class Watch:
    """What has happened to one ndarray. `position` is that of its input of the graph, if any."""

    def __init__(self, position: Any, ndarray: np.ndarray) -> None:
        self.position = position
        self.ndarray = ndarray
        self.contents = ndarray.tobytes()
        self.was_read = False
        self.stand_in = ndarray.view(Watched)
        self.stand_in.watch = self


def plain(value: Any) -> Any:
    """`value`, with ordinary ndarrays for the watched ones in it, which now count as read."""
    if isinstance(value, Watched):
        if value.watch is not None:
            value.watch.was_read = True
            if value is value.watch.stand_in:
                return value.watch.ndarray
        return np.asarray(value)
    if type(value) in (tuple, list):
        return type(value)(map(plain, value))
    return {key: plain(item) for key, item in value.items()} if type(value) is dict else value


def _reading(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(plain(self), name)(*plain(args), **kwargs)


class Watched(np.ndarray):
    """Stands in for an ndarray during a recording, to hear whether NumPy reads it."""

    _is_plain_data = True  # so tensors take it as an operand, despite its protocols
    _is_stand_in = True  # so arrays take it as they would the ndarray
    watch: Watch | None = None

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Watched):
            self.watch = source.watch

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(each, (Tensor, Handle)) for each in inputs):
            return NotImplemented
        return getattr(ufunc, method)(*plain(inputs), **plain(kwargs))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(issubclass(kind, (Tensor, Handle)) for kind in types):
            return NotImplemented
        plain(self)
        return super().__array_function__(function, types, plain(args), plain(kwargs))

    def __getattribute__(self, name: str) -> Any:
        found = super().__getattribute__(name)
        if name in HARMLESS or name.startswith("__"):
            return found
        return getattr(plain(self), name)

    def __iter__(self) -> Any:
        return iter(plain(self)) if self.ndim < 2 else super().__iter__()

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(plain(key))
        if not isinstance(item, Watched):
            plain(self)
        return item


for _name in (
    "bool complex contains copy deepcopy float format index int reduce_ex repr setitem str"
).split():
    setattr(Watched, f"__{_name}__", _reading(f"__{_name}__"))


def _items(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container


class WatchedArguments:
    """The arguments with stand-ins for their ndarrays, in copies of the containers of those."""

    def __init__(self, arguments: Arguments, watches: Sequence[Watch]) -> None:
        stand_ins = {id(watch.ndarray): watch.stand_in for watch in watches}
        self._originals: dict[int, tuple[Any, Any]] = {}

        def watched(tree: Any) -> Any:
            copy = map_leaves(lambda leaf: stand_ins.get(id(leaf), leaf), tree)
            self._pair(copy, tree)
            return copy

        self.args = tuple(map(watched, arguments.args))
        self.kwargs = {name: watched(value) for name, value in arguments.kwargs.items()}
        self._before = flatten((self.args, self.kwargs))

    def _pair(self, copy: Any, original: Any) -> None:
        if copy is not original:
            self._originals[id(copy)] = copy, original
            if is_container(copy):
                for pair in zip(_items(copy), _items(original), strict=True):
                    self._pair(*pair)

    def pass_changes_on(self) -> bool:
        """Whether any container has changed. If so, make the caller's containers like ours."""
        leaves, structure = flatten((self.args, self.kwargs))
        if structure == self._before[1] and all(map(operator.is_, leaves, self._before[0])):
            return False
        for copy, original in self._originals.values():
            if is_container(copy) and not isinstance(copy, tuple):
                items = [self._originals.get(id(item), (None, item))[1] for item in _items(copy)]
                original.clear()
                if isinstance(copy, dict):
                    original.update(zip(copy, items, strict=True))
                else:
                    original.extend(items)
        return True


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
