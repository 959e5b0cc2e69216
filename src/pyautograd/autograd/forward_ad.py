"""Forward mode with dual tensors, which carry a tangent beside their values."""

from __future__ import annotations

import threading
from contextlib import ContextDecorator
from typing import NamedTuple

from pyautograd._C.api.internals import split_tangent, with_tangent
from pyautograd._C.dispatch.forward_ad import DualLevel, fitted_tangent
from pyautograd._C.dispatch.levels import BatchLevel, DiffLevel
from pyautograd._C.graph.state import thread_state
from pyautograd._C.graph.tensor import Tensor


class UnpackedDualTensor(NamedTuple):
    """A dual tensor's values and its tangent, or None."""

    primal: Tensor
    tangent: Tensor | None


class _Open(threading.local):
    """Inside a func transform, a dual level is one more level of that stack."""

    def __init__(self) -> None:
        self.levels: list[DiffLevel] = []

    @property
    def inside_transform(self) -> DiffLevel | None:
        # One that was left open has ended with its transform.
        for level in self.levels:
            if level.active:
                return level
        return None


_open = _Open()


def _is_open() -> bool:
    return _open.inside_transform is not None or thread_state().dual is not None


def _check_level(level: int | None) -> None:
    if not _is_open():
        raise RuntimeError("no forward AD level is open; enter one with forward_ad.dual_level()")
    if level not in (None, 0):
        raise RuntimeError(f"forward AD level {level} does not exist; the open one is 0")


def enter_dual_level() -> int:
    """Start tracking tangents in this thread, and return the level's number."""
    if _is_open():
        raise RuntimeError(
            "Nested forward mode AD is not supported with dual_level; nest func.jvp instead"
        )
    if thread_state().level is None:
        DualLevel().open()
    else:
        _open.levels.append(DiffLevel(reverse=False).__enter__())
    return 0


def exit_dual_level(*, level: int | None = None) -> None:
    """Stop tracking tangents, and drop them all."""
    _check_level(level)
    inside, dual = _open.inside_transform, thread_state().dual
    if inside is not None:
        _open.levels.remove(inside)
        inside.__exit__(None, None, None)
    elif dual is not None:
        dual.close()


class dual_level(ContextDecorator):
    """A block in which dual tensors can be made and read."""

    def __enter__(self) -> int:
        return enter_dual_level()

    def __exit__(self, *error: object) -> None:
        exit_dual_level()


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """A view of `tensor` whose tangent is `tangent`."""
    _check_level(level)
    tangent = fitted_tangent(tensor, tangent)
    top = thread_state().level
    if top is _open.inside_transform:
        # Whatever view the tensor allows, its tangent must allow too.
        return with_tangent(tensor, tangent.contiguous() if tensor.is_contiguous() else tangent)
    if not isinstance(top, BatchLevel):
        raise RuntimeError(
            "make_dual cannot be used in a differentiating transform that began inside the dual "
            "level; make the dual outside the transform, or open the level inside it"
        )
    with top.peeled():
        dual = make_dual(top.stacked(tensor), top.stacked(tangent))
    return top.wrap(dual)


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """A view of `tensor` without its tangent, and that tangent."""
    if not _is_open():
        return UnpackedDualTensor(tensor, None)
    _check_level(level)
    top = thread_state().level
    if top is None or top is _open.inside_transform:
        return UnpackedDualTensor(*split_tangent(tensor))
    with top.peeled():
        primal, tangent = unpack_dual(top.unwrap(tensor))
    if tangent is None:
        return UnpackedDualTensor(tensor, None)
    if not top.owns(tensor):
        return UnpackedDualTensor(primal, tangent)
    if not isinstance(top, BatchLevel):
        raise RuntimeError(
            "unpack_dual cannot be used in a differentiating transform that began inside the dual "
            "level; unpack the transform's result instead"
        )
    return UnpackedDualTensor(top.wrap(primal), top.wrap(tangent))
