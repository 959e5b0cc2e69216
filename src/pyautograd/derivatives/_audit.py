"""Refuses a derivative of a gradient if a Function's backward has dropped a term of it.

A recorded backward pass tells the enclosing call which Functions used numbers with no history. That
call then compares its own derivative with a difference.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from pyautograd import Tensor, from_numpy, no_grad
from pyautograd._C.api.internals import raw_ndarray
from pyautograd._C.function.pynode import PyNode, is_users
from pyautograd._escapes import irregular
from pyautograd._lost_terms import check_by_differences, direction_from, keepers_of_numbers
from pyautograd.derivatives._calls import RUNNING, Call


def _report(names: set[str]) -> None:
    outer = RUNNING.get()
    if outer is not None:
        outer.suspects = outer.suspects | names


def report_suspects(nodes: list[Any]) -> None:
    """Tell the enclosing call about the nodes that a recorded pass has run."""
    _report(keepers_of_numbers(n for n in nodes if isinstance(n, PyNode) and is_users(n)))


def _flat(tensors: list[Tensor]) -> np.ndarray:
    return np.concatenate([raw_ndarray(tensor).ravel() for tensor in tensors])


def _moved(call: Call, directions: list[np.ndarray], step: float) -> np.ndarray:
    points = [raw_ndarray(primal) for primal in call.primals]
    moved = [np.array(x + step * v, x.dtype) for x, v in zip(points, directions, strict=True)]
    with no_grad():
        return _flat(copy(call).run(list(map(from_numpy, moved))))


def audit_tangents(call: Call, tangents: list[Tensor], pushed: list[Tensor]) -> None:
    """Check a forward pass of a call that has suspects."""
    _report(set(call.suspects))
    if not call.is_transformed:
        directions = list(map(raw_ndarray, tangents))
        check_by_differences(_flat(pushed), lambda h: _moved(call, directions, h), {*call.suspects})


def audit_graph(call: Call, outputs: list[Tensor], pull: Callable[..., list[Tensor]]) -> None:
    """Check the recording of a call that has suspects."""
    _report(set(call.suspects))
    if call.is_transformed or not (outputs and call.primals):
        return
    directions = [direction_from(raw_ndarray(primal)) for primal in call.primals]
    with no_grad():
        seeds = [from_numpy(np.array(irregular(tuple(y.shape)), y.dtype.numpy)) for y in outputs]
        pairs = zip(pull(seeds), directions, strict=True)
        exact = sum(np.vdot(raw_ndarray(gradient), v).real for gradient, v in pairs)
    weights = _flat(seeds)
    check_by_differences(
        exact, lambda h: np.vdot(weights, _moved(call, directions, h)).real, {*call.suspects}
    )
