"""The arguments of a call, split into tensors and the key under which its recordings are kept."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.program import access
from pyautograd._C.program.guards import describe
from pyautograd._pytree import Structure, flatten


class NotCaptured(Exception):
    """The function must run eagerly. The message says why, calling the function "it"."""


def _hashable(structure: Structure) -> Any:
    if structure is None:
        return None
    kind, keys, extra, children = structure
    return kind, keys, extra, tuple([_hashable(child) for child in children])


def _key_of(leaf: Any) -> Any:
    if isinstance(leaf, (float, complex, np.generic, slice)):
        return type(leaf), repr(leaf)  # which tells -0.0 from 0.0, and finds a NaN again
    try:
        hash(leaf)
    except TypeError:
        raise NotCaptured(
            f"an argument is a {type(leaf).__name__}, which cannot be hashed; pass tensors, "
            "ndarrays and hashable values, in tuples, lists or dicts"
        ) from None
    return type(leaf), leaf


class Arguments:
    """`tensors` has one for each distinct tensor or ndarray, and `sources` has those objects."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args = args
        self.kwargs = kwargs
        self.leaves, self.structure = flatten((args, kwargs))
        self.sources: list[Any] = []
        positions: dict[int, int] = {}
        tensors: list[Tensor] = []
        parts: list[Any] = []
        for leaf in self.leaves:
            if not isinstance(leaf, (Tensor, np.ndarray)):
                parts.append(_key_of(leaf))
                continue
            if id(leaf) not in positions:
                positions[id(leaf)] = len(tensors)
                self.sources.append(leaf)
                tensors.append(leaf if isinstance(leaf, Tensor) else _shared(leaf))
            parts.append((type(leaf), positions[id(leaf)]))
        self.tensors = tuple(tensors)
        self.key = _hashable(self.structure), tuple(parts), describe(self.tensors)


def _shared(ndarray: np.ndarray) -> Tensor:
    if type(ndarray) not in (np.ndarray, np.memmap) or not access.is_shareable(ndarray):
        raise NotCaptured(
            f"no tensor can share its argument, a {type(ndarray).__name__} of {ndarray.dtype}"
        )
    return access.share(ndarray, True)
