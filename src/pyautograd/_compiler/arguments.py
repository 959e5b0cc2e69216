"""A call's arguments as tensors and a cache key, and its result as tensors and a template."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import pyautograd
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.program import access
from pyautograd._C.program.access import signature_of
from pyautograd._compiler.trees import Structure, flatten, unflatten
from pyautograd._compiler.validate import NotCaptured

_CONSTANT_TYPES = (
    *(int, float, complex, str, bytes, type(None), type(...), np.generic),
    *(pyautograd.dtype, pyautograd.device, pyautograd.Size),
)


def is_constant(leaf: Any) -> bool:
    """Whether `leaf_key` stands for all of this value's contents."""
    if type(leaf) is slice:
        return all(map(is_constant, (leaf.start, leaf.stop, leaf.step)))
    return isinstance(leaf, _CONSTANT_TYPES)


def _exact(key: Any) -> Any:
    """A dict takes 1, 1.0 and True for one key, but a function that computes with it does not."""
    return tuple(map(_exact, key)) if type(key) is tuple else leaf_key(key)


def structure_key(structure: Structure) -> Any:
    if structure is None:
        return None
    kind, keys, extra, children = structure
    if keys:
        keys = tuple([key if type(key) is str else _exact(key) for key in keys])
    return kind, keys, extra, tuple([structure_key(child) for child in children])


def leaf_key(leaf: Any) -> Any:
    if isinstance(leaf, (float, complex, np.generic, slice)):
        return type(leaf), repr(leaf)  # which tells -0.0 from 0.0, and finds a NaN again
    return type(leaf), leaf


class Arguments:
    """`tensors` has one for each distinct tensor or ndarray, and `sources` has those objects.

    `objects` has the arguments that are not in the key, since guards look inside them.
    """

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args = args
        self.kwargs = kwargs
        self.leaves, self.structure = flatten((args, kwargs))
        self.sources: list[Any] = []
        positions: dict[int, int] = {}
        tensors: list[Tensor] = []
        parts: list[Any] = []
        objects: list[Any] = []
        for leaf in self.leaves:
            if not isinstance(leaf, (Tensor, np.ndarray)):
                if is_constant(leaf):
                    parts.append(leaf_key(leaf))
                else:
                    parts.append(type(leaf))
                    objects.append(leaf)
                continue
            if id(leaf) not in positions:
                positions[id(leaf)] = len(tensors)
                self.sources.append(leaf)
                tensors.append(leaf if isinstance(leaf, Tensor) else _shared(leaf))
            parts.append((type(leaf), positions[id(leaf)]))
        self.tensors, self.objects = tuple(tensors), tuple(objects)
        self.key = structure_key(self.structure), tuple(parts), signature_of(self.tensors)


def _shared(ndarray: np.ndarray) -> Tensor:
    if type(ndarray) not in (np.ndarray, np.memmap) or not access.is_shareable(ndarray):
        raise NotCaptured(
            f"no tensor can share its argument, a {type(ndarray).__name__} of {ndarray.dtype}"
        )
    return access.share(ndarray, True)


class ResultTemplate:
    """How a graph's outputs make up its function's result."""

    def __init__(self, leaves: list[Any], structure: Structure) -> None:
        self.structure = structure
        self._constants = [None if isinstance(leaf, Tensor) else (leaf,) for leaf in leaves]
        self._is_one_tensor = structure is None and self._constants == [None]
        flat = structure == (tuple, None, None, [None] * len(leaves))
        self._is_tuple = flat and not any(self._constants)

    def fill(self, outputs: Sequence[Tensor]) -> Any:
        if self._is_one_tensor:
            return outputs[0]
        if self._is_tuple:
            return tuple(outputs)
        found = iter(outputs)
        return unflatten(self.structure, [c[0] if c else next(found) for c in self._constants])
