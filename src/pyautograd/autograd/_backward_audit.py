"""Keeps a Function's `backward` or `jvp` that left the tensor world out of second derivatives.

While such a rule is being recorded, an observer notes each tracked tensor that is detached, read
or used under `no_grad`. If there is one, `_escapes` finds the results that depend on it, and those
get a guard: a derivative of theirs with respect to that tensor is an error.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NoReturn

import numpy as np

from pyautograd import Tensor, dtype, from_numpy
from pyautograd._C.api.internals import raw_ndarray
from pyautograd._C.function.pynode import (
    PyNode,
    gradients_of,
    guard_witnesses,
    has_guard,
    is_tracked,
    read_intermediate,
    stand_in_for,
    tangents_of,
)
from pyautograd._C.graph.observer import Observer
from pyautograd._C.graph.state import is_inference_mode_enabled, thread_state
from pyautograd._draws import Draws
from pyautograd._escapes import Shift, Site, Values, changed, irregular, moved_smoothly
from pyautograd._inspection import is_ours
from pyautograd._pytree import flatten
from pyautograd._transforms.arguments import is_differentiable

_Gradients = tuple[Any, ...]
_Rule = Callable[[PyNode, _Gradients], _Gradients]
_DETACHING = ("detach", "data")
_STEPWISE_READS = ("bool", "int", "index", "format")
# Operators that are composed in Python detach only what their derivatives do not need. The
# functions that copy a tensor do it on the user's behalf.
_COPYING = ("tensor", "new_tensor", "values_to_copy")
_is_waived = ContextVar("is_waived", default=False)


@contextmanager
def unaudited() -> Iterator[None]:
    """Guard nothing in this block, for a caller that checks the second derivatives itself."""
    token = _is_waived.set(True)
    try:
        yield
    finally:
        _is_waived.reset(token)


def _is_inexact(value: Any) -> bool:
    return isinstance(value, Tensor) and is_differentiable(value)


class _Watch(Observer):
    """Notes what escapes from one call of a backward, and moves it if there is a `shift`."""

    intercepts = True

    def __init__(self, shift: Shift | None = None) -> None:
        self._state = state = thread_state()
        self._level, self._grad, self._forward = (
            state.level,
            state.grad_enabled,
            state.forward_enabled,
        )
        self._shift = shift
        self._suspended = 0
        self.escaped: dict[int, Tensor] = {}
        self.sites: dict[Site, None] = {}
        self.drops_tangents = False
        self.wrote_unrecorded = False
        self.first_read: Site | None = None  # of any tensor, tracked or not
        self.saved_values: dict[int, Tensor] = {}

    def run(self, rule: _Rule, ctx: PyNode, grads: _Gradients) -> _Gradients:
        self.attach()
        try:
            return rule(ctx, grads)
        finally:
            self.detach()

    def unpacked(self, saved: Any, tensor: Tensor) -> None:
        self.saved_values[id(saved)] = tensor

    def enter(self, kind: str, subject: Any, inputs: tuple[Any, ...], params: Any) -> bool:
        if kind == "write" and self._is_unrecorded() and self._level is None:
            self.wrote_unrecorded |= self._escapes(inputs[1], "no_grad", False)
        # Another Function answers for its own derivative.
        self._suspended += kind == "function"
        return kind == "function"

    def accessed(self, subject: Any, what: str, detail: Any) -> None:
        if what == "detach_" and not self._suspended:  # A clone keeps the history that it loses.
            self.wrote_unrecorded |= self._escapes(subject.clone(), what, True)

    def exit(self, token: bool, result: Any, error: BaseException | None) -> None:
        self._suspended -= token

    def intercept(self, use: Any, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        if self._suspended or self._state.level is not self._level or use in _STEPWISE_READS:
            return tensors
        if isinstance(use, str):
            how, drops_tangents = use, True
            if self.first_read is None and _is_inexact(tensors[0]):
                self.first_read = Site.here(how)
        elif use.name in _DETACHING:
            caller = sys._getframe(1)
            if is_ours(caller) and caller.f_code.co_name not in _COPYING:
                return tensors
            how, drops_tangents = use.name, True
        elif self._is_unrecorded():
            how, drops_tangents = "no_grad", False
        else:
            return tensors
        return tuple(
            self._moved(tensor) if self._escapes(tensor, how, drops_tangents) else tensor
            for tensor in tensors
        )

    def _is_unrecorded(self) -> bool:
        is_off = not self._state.grad_enabled or is_inference_mode_enabled()
        return self._grad and is_off and not self._suspended

    def _escapes(self, tensor: Tensor, how: str, drops_tangents: bool) -> bool:
        is_hidden = self._grad and tensor.requires_grad and is_inference_mode_enabled()
        if not (is_hidden or is_tracked(tensor, self._grad, self._forward and drops_tangents)):
            return False
        self.escaped[id(tensor)] = tensor
        self.sites[Site.here(how)] = None
        self.drops_tangents |= drops_tangents
        return True

    def _moved(self, tensor: Tensor) -> Tensor:
        if self._shift is None:
            return tensor
        self._suspended += 1
        try:
            return self._shift(tensor)
        finally:
            self._suspended -= 1


def _lacks_values(given: _Gradients) -> bool:
    """On the meta device, there is no number that a lost term could make wrong."""
    return any(isinstance(each, Tensor) and each.is_meta for each in given)


def run_audited(ctx: PyNode, name: str, grads: _Gradients) -> _Gradients:
    """Call the backward of `ctx`, and guard the results whose history lacks a term."""
    if _is_waived.get() or _lacks_values(grads):
        return gradients_of(ctx, grads)
    attributes, watch, draws = dict(vars(ctx)), _Watch(), Draws()
    with draws.recording():
        results = watch.run(gradients_of, ctx, grads)
    if not watch.escaped and watch.first_read is None:
        return results
    unguarded = {i for i, each in enumerate(results) if _is_inexact(each) and not has_guard(each)}
    guarded = list(results)
    if unguarded and watch.escaped:
        rerun = partial(_rerun, ctx, attributes, watch.saved_values, grads, draws)
        lost = unguarded if watch.wrote_unrecorded else _dependent(rerun, unguarded)
        on_error = partial(_refuse, name, "backward", list(watch.sites))
        witnesses = tuple(watch.escaped.values())
        for i in unguarded & lost:
            guarded[i] = guard_witnesses(results[i], witnesses, on_error, watch.drops_tangents)
    if watch.first_read and (read_intermediate(ctx) or holds_numbers(attributes)):
        # What forward left on the ctx may have come from the inputs, and cannot be moved with them.
        on_error = partial(_refuse, name, "backward", [watch.first_read])
        for i in unguarded:
            if not is_tracked(results[i], True, True) and raw_ndarray(results[i]).any():
                (guarded[i],) = ctx._pyautograd_guard((guarded[i],), (), on_error)
    return tuple(guarded)


def run_audited_jvp(ctx: PyNode, name: str, tangents: _Gradients) -> _Gradients:
    """Call the jvp of `ctx`, and guard the results whose history lacks a term."""
    attributes, watch, draws = dict(vars(ctx)), _Watch(), Draws()
    with draws.recording():
        results = watch.run(tangents_of, ctx, tangents)
    if not watch.escaped or _is_waived.get() or _lacks_values(tangents):
        return results

    def rerun(shift: Shift | None) -> Values:
        vars(ctx).update(attributes)
        return _values_of(tangents_of, ctx, tangents, draws, shift)

    # A guard is a copy, and the jvp of a view or of an in-place change must return no copy.
    given = [raw_ndarray(each) for each in tangents if isinstance(each, Tensor)]
    fresh = {
        i
        for i, each in enumerate(results)
        if _is_inexact(each) and not any(np.may_share_memory(raw_ndarray(each), x) for x in given)
    }
    lost = fresh if watch.wrote_unrecorded or not fresh else fresh & _dependent(rerun, fresh)
    on_error = partial(_refuse, name, "jvp", list(watch.sites))
    witnesses = tuple(watch.escaped.values())
    return tuple(
        guard_witnesses(each, witnesses, on_error, watch.drops_tangents) if i in lost else each
        for i, each in enumerate(results)
    )


def holds_numbers(attributes: dict[str, Any]) -> bool:
    """Whether a ctx's attributes hold anything that could vary smoothly with the inputs."""
    for name, attribute in attributes.items():
        for value in () if name.startswith("_pyautograd") else flatten(attribute)[0]:
            if isinstance(value, np.ndarray | np.generic):
                if value.dtype.kind in "fc":
                    return True
            elif isinstance(value, Tensor):
                if _is_inexact(value):
                    return True
            elif not isinstance(value, int | str | tuple | slice | dtype | np.dtype | None):
                return True
    return False


def _rerun(
    ctx: PyNode,
    attributes: dict[str, Any],
    saved_values: dict[int, Tensor],
    grads: _Gradients,
    draws: Draws,
    shift: Shift | None,
) -> Values:
    """The results of the backward on a copy of its ctx, with the escaping values moved."""
    twin = stand_in_for(ctx, saved_values)
    vars(twin).update(attributes)
    return _values_of(gradients_of, twin, grads, draws, shift)


def _values_of(
    rule: _Rule, ctx: PyNode, grads: _Gradients, draws: Draws, shift: Shift | None
) -> Values:
    # Other gradients than the real ones, whose zeros would hide what they multiply.
    others = tuple(_offset(grad) if _is_inexact(grad) else grad for grad in grads)
    with draws.replaying():
        results = _Watch(shift).run(rule, ctx, others)
    return [None if each is None else raw_ndarray(each).copy() for each in results]


def _offset(grad: Tensor) -> Tensor:
    return grad + from_numpy(irregular(tuple(grad.shape))).to(grad.dtype)


def _dependent(rerun: Callable[[Shift | None], Values], candidates: set[int]) -> set[int]:
    """The positions of the results that depend on what escaped."""
    state = thread_state()
    observers = state.observers
    state.set_observers(())  # A trace or a profile is of the real call alone.
    try:
        with np.errstate(all="ignore"):
            unmoved = rerun(None)
            if not changed(unmoved, rerun(Shift(1))) & candidates:
                return set()
            # A shift of zero makes copies, which shows a write through `.data` or `.numpy()`.
            return changed(unmoved, rerun(Shift(0))) | moved_smoothly(rerun)
    except Exception:  # The values matter, if the backward cannot do with others.
        return candidates
    finally:
        state.set_observers(observers)


def _refuse(name: str, rule: str, sites: list[Site]) -> NoReturn:
    remedy = "; if first derivatives are enough, mark it once_differentiable" * (rule == "backward")
    raise RuntimeError(
        f"{name}.{rule} cannot be differentiated: its result depends on values that left the "
        f"graph, through {' or '.join(map(str, sites[:3]))}, so the second derivative would lack a "
        "term. Write it in tensor operators on saved inputs and outputs, or have it apply another "
        f"Function{remedy}."
    )
