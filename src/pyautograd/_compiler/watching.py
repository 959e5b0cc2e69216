"""Stand-ins for ndarrays, which tell whether NumPy reads them during a recording."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyautograd._C.graph.tensor import Handle, Tensor
from pyautograd._compiler.arguments import Arguments
from pyautograd._compiler.trees import flatten, is_container, map_leaves

# These tell nothing about the values. A copy that one of them makes is watched in turn.
HARMLESS = frozenset(
    "T dtype itemsize mT nbytes ndim ravel reshape shape size squeeze strides swapaxes transpose "
    "watch".split()
)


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
