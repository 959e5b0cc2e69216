"""Keeping ndarrays live, although nothing that NumPy does with them can be recorded.

An ndarray that goes straight into an operator, whole or as a view, is read anew by each run. One
that NumPy may have computed with is guarded on its contents instead.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyautograd._C.api.internals import raw_ndarray
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.program import access
from pyautograd._compiler.arguments import Arguments
from pyautograd._compiler.ir import Graph, Operation, Value
from pyautograd._compiler.validate import NotCaptured
from pyautograd._pytree import flatten, is_container, map_leaves

# These tell nothing about the values. A copy that one of them makes is watched in turn.
_HARMLESS = frozenset(
    "T dtype itemsize mT nbytes ndim ravel reshape shape size squeeze strides swapaxes transpose "
    "watch".split()
)


class Watch:
    """What has happened to one ndarray argument."""

    def __init__(self, position: int, ndarray: np.ndarray) -> None:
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
        return np.asarray(value)
    if type(value) in (tuple, list):
        return type(value)(map(plain, value))
    return {key: plain(item) for key, item in value.items()} if type(value) is dict else value


def _reading(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(plain(self), name)(*plain(args), **kwargs)


class Watched(np.ndarray):
    """Stands in for an ndarray argument during a recording, to hear whether NumPy reads it."""

    _is_plain_data = True  # so tensors take it as an operand, despite its protocols
    watch: Watch | None = None

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Watched):
            self.watch = source.watch

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(each, Tensor) for each in inputs):
            return NotImplemented
        return getattr(ufunc, method)(*plain(inputs), **plain(kwargs))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(issubclass(kind, Tensor) for kind in types):
            return NotImplemented
        plain(self)
        return super().__array_function__(function, types, plain(args), plain(kwargs))

    def __getattribute__(self, name: str) -> Any:
        found = super().__getattribute__(name)
        if name in _HARMLESS or name.startswith("__"):
            return found
        return getattr(plain(self), name)

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(plain(key))
        if not isinstance(item, Watched):
            plain(self)
        return item


for _name in "bool complex contains float format index int repr setitem str".split():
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


def unchanged(ndarray: np.ndarray) -> Callable[[object], bool]:
    """A condition: that `ndarray` still has its present contents."""
    ndarray = np.asarray(ndarray)
    if not access.is_shareable(ndarray):
        contents = ndarray.tobytes()
        return lambda _: ndarray.tobytes() == contents
    live = access.share(ndarray, True)
    old = access.snapshot(live)
    return lambda _: access.same_values(live, old)


def _address(ndarray: np.ndarray) -> int:
    return int(np.asarray(ndarray).__array_interface__["data"][0])


def _may_overlap(first: np.ndarray, second: np.ndarray) -> bool:
    return np.may_share_memory(np.asarray(first), np.asarray(second))


class Ndarrays:
    """Sorts the captured values that stand for ndarrays, and rewrites `graph` to keep them live."""

    def __init__(
        self,
        graph: Graph,
        values: Sequence[Value],
        watches: Sequence[Watch],
        reachable: Sequence[np.ndarray],
    ) -> None:
        self.temporaries: set[int] = set()  # the storages of those that the function made itself
        self.pinned: list[Watch] = []  # arguments that the function may also know by another name
        self._watches = watches
        self._reachable = reachable
        self._used: set[int] = set()
        first: dict[Any, Value] = {}
        same: dict[Value, Value] = {}
        views: list[Operation] = []
        for value in values:
            memory = raw_ndarray(value.tensor)
            watch = self._source_of(value, memory)
            place = watch, _address(memory), value.layout, access.is_borrowed(value.tensor)
            same[value] = first.setdefault(place, value)
            if watch is not None:
                offset = _address(memory) - _address(watch.ndarray)
                whole = graph.inputs[watch.position]
                if (offset, value.layout, place[3]) == (0, whole.layout, True):
                    same[value] = whole
                view = functools.partial(access.view_at, value.layout, offset, place[3])
                views.append(Operation("call", view, [whole], outputs=[value]))
                value.origin, value.tensor, value.node = "result", None, views[-1]
        for node in graph.nodes if same else ():
            if node.kind == "op" and not node.is_view():
                node.inputs = [same.get(value, value) for value in node.inputs]
        used = {value for node in graph.nodes for value in node.inputs} | set(graph.outputs)
        graph.nodes[:0] = [node for node in views if node.outputs[0] in used]

    def _source_of(self, value: Value, memory: np.ndarray) -> Watch | None:
        owner = access.foreign_owner(value.tensor)
        watches = [each for each in self._watches if _may_overlap(memory, each.ndarray)]
        if isinstance(owner, Watched) and owner.watch in watches:
            return owner.watch
        known = [each for each in self._reachable if _may_overlap(memory, each)]
        self._used.update(map(id, known))
        if known:
            self.pinned += watches
        elif len(watches) > 1:
            raise NotCaptured("its ndarray arguments overlap")
        elif watches:
            return watches[0]
        elif memory.size:
            self.temporaries.add(value.storage)
        return None

    def read_by_numpy(self, saw_scalars: bool) -> tuple[list[Watch], list[np.ndarray]]:
        """The arguments and the other ndarrays whose contents may have become constants."""
        derived = saw_scalars or bool(self.temporaries)
        return (
            [watch for watch in self._watches if derived or watch.was_read],
            [each for each in self._reachable if derived or id(each) not in self._used],
        )
