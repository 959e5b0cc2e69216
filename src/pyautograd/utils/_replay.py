"""What both kinds of checkpoint need in order to call a function again as it was first called."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from pyautograd._C.api.internals import version
from pyautograd._C.graph.tensor import Tensor
from pyautograd._draws import Draws
from pyautograd.random import default_generator

_DEEPEST_CONTAINER = 4
OTHER_VALUES_ADVICE = (
    "Other values come from a variable that has been rebound since, such as that of a loop, from "
    "random numbers that are not pyautograd's, or from captured state that has been modified by "
    "an inplace operation. Pass such values as arguments of checkpoint."
)


class CheckpointError(RuntimeError):
    """The second call of a checkpointed function did not do what the first did."""


class RandomState:
    """The positions of the generators that a first call draws from, unless `preserve` is false."""

    def __init__(self, preserve: bool) -> None:
        self._preserve, self._draws = preserve, Draws()

    @property
    def draws_afresh(self) -> bool:
        """Whether the caller has asked for a second call with other random numbers."""
        return not self._preserve and bool(self._draws)

    def recording(self) -> AbstractContextManager[None]:
        """The block for the first call."""
        if self._preserve:
            self._draws.note(default_generator)  # even if only another thread draws from it
        return self._draws.recording()

    def restored(self) -> AbstractContextManager[None]:
        """Draw from those positions inside the block, and leave the generators as they were."""
        return self._draws.replaying() if self._preserve else nullcontext()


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
