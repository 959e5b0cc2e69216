"""What both kinds of checkpoint need in order to call a function again as it was first called."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyautograd._C.api.internals import version
from pyautograd._C.graph.tensor import Tensor
from pyautograd.random import default_generator

_DEEPEST_CONTAINER = 4


class CheckpointError(RuntimeError):
    """The second call of a checkpointed function did not do what the first did."""


class RandomState:
    """The default generator's present position, unless `preserve` is false."""

    def __init__(self, preserve: bool) -> None:
        self._position = default_generator._stream.bit_generator.state if preserve else None

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Draw from that position inside the block, and leave the generator as it was."""
        if self._position is None:
            yield
            return
        outside = default_generator._stream.bit_generator.state
        default_generator._stream.bit_generator.state = self._position
        try:
            yield
        finally:
            default_generator._stream.bit_generator.state = outside


class Unchanged:
    """A tensor that must keep its present values. `role` describes it in the error."""

    __slots__ = ("_role", "_tensor", "_version")

    def __init__(self, tensor: Tensor, role: str) -> None:
        self._tensor, self._role, self._version = tensor, role, version(tensor)

    def get(self) -> Tensor:
        if version(self._tensor) != self._version:
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an "
                f"inplace operation: {self._role}, of shape {tuple(self._tensor.shape)}, is at "
                f"version {version(self._tensor)}; expected version {self._version}. Change a "
                "clone instead."
            )
        return self._tensor


def watch_tensors_in(value: Any, depth: int = _DEEPEST_CONTAINER) -> list[Unchanged]:
    """The tensors in an argument that is kept as it is, also inside lists, tuples and dicts."""
    if isinstance(value, Tensor):
        return [Unchanged(value, "an argument of a checkpoint")]
    if depth == 0 or not isinstance(value, (list, tuple, dict)):
        return []
    items = value.values() if isinstance(value, dict) else value
    return [found for item in items for found in watch_tensors_in(item, depth - 1)]
