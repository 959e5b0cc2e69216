"""The correspondence between the ndarrays of one legacy forward and its tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

import pyautograd
from pyautograd._C.api.internals import counter_key, view_over
from pyautograd._C.graph.tensor import Tensor


def is_array(value: object) -> bool:
    """Whether it is an ndarray, or a scalar such as NumPy gives for one with no dimensions."""
    return isinstance(value, (np.ndarray, np.generic))


def copied(array: Any) -> Tensor:
    """A tensor that no later change to the user's `array` can reach."""
    return pyautograd.tensor(np.asanyarray(array))


class ArrayCall:
    """Finds the tensor of each input and output array, by the array's identity."""

    def __init__(self, name: str, inputs: tuple[Tensor, ...]) -> None:
        self._name = name
        arrays = {id(tensor): tensor.numpy(force=True) for tensor in inputs}
        self.arrays = [arrays[id(tensor)] for tensor in inputs]
        self.inputs = {id(array): tensor for array, tensor in zip(self.arrays, inputs, strict=True)}
        self.outputs: dict[int, Tensor] = {}

    def wrap(self, results: tuple[Any, ...], shared_pairs: tuple[Any, ...]) -> list[Tensor]:
        """The tensors for what forward returned."""
        for position, result in enumerate(results):
            if not is_array(result):
                raise RuntimeError(
                    f"{self._name}.forward must return ndarrays, but output {position} is of type "
                    f"{type(result).__name__}"
                )
        tensors = self.inputs.copy()
        known = {*tensors, *map(id, results)}
        for position, pair in enumerate(shared_pairs):
            if not (isinstance(pair, tuple) and len(pair) == 2 and known >= set(map(id, pair))):
                raise RuntimeError(
                    f"{self._name}: mark_shared_storage takes pairs of the inputs and outputs of "
                    f"forward, but pair {position} is not one"
                )
        self._join(tensors, dict(enumerate(shared_pairs)))
        for result in results:
            if id(result) not in tensors:
                tensors[id(result)] = copied(result)
            self.outputs[id(result)] = tensors[id(result)]
        return [self.outputs[id(result)] for result in results]

    def _join(self, tensors: dict[int, Tensor], pairs: dict[int, tuple[Any, Any]]) -> None:
        """Make one of each pair a view of the other, starting from those that have tensors."""
        while pairs:
            position = max(pairs, key=lambda i: any(id(array) in tensors for array in pairs[i]))
            whole, part = sorted(pairs.pop(position), key=lambda a: (id(a) not in tensors, -a.size))
            if id(whole) not in tensors:
                tensors[id(whole)] = pyautograd.from_numpy(np.asanyarray(whole))
            view = tensors[id(part)] if id(part) in tensors else view_over(tensors[id(whole)], part)
            if view is None or counter_key(view) != counter_key(tensors[id(whole)]):
                raise RuntimeError(
                    f"{self._name}: pair {position} of mark_shared_storage does not share storage: "
                    "neither array is a view of the other"
                )
            tensors[id(part)] = view

    def tensor_for(self, array: Any, method: str, position: int, *roles: str) -> Tensor:
        """The tensor of an array given to `method`, which takes "inputs", "outputs" or both."""
        for role in roles:
            tensors = self.inputs if role == "inputs" else self.outputs
            if id(array) in tensors:
                return tensors[id(array)]
        raise RuntimeError(
            f"{self._name}: {method} takes only the {' and '.join(roles)} of forward, but argument "
            f"{position} is another {type(array).__name__}"
        )
