"""The gradient of a fit's usual call, without the containers and options of `Call`.

On a small function those take longer than the derivative does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pyautograd import float64, from_numpy
from pyautograd._C.api.internals import gradient_edge, raw_ndarray
from pyautograd._C.api.ndarray import array_of, is_scalar, tensor_of
from pyautograd._C.dispatch.inplace import WrittenArrays
from pyautograd._C.engine.task import GraphTask
from pyautograd._C.graph.state import thread_state
from pyautograd.autograd.engine import _run
from pyautograd.derivatives._calls import RUNNING, Call, Running
from pyautograd.derivatives._modes import Recording, kept_from_reset, release

_FLOAT64 = np.dtype(np.float64)


def short_gradient(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[float, np.ndarray] | Recording | None:
    """The value, and the gradient by `args[0]`, if that is a float or a plain float64 ndarray.

    None means that the function has not run. A `Recording` means that it has, and that the result
    needs the general way.
    """
    x, state = args[0], thread_state()
    scalar = type(x) is float
    if not (
        (scalar or (type(x) is np.ndarray and x.dtype is _FLOAT64 and x.flags.carray))
        and state.level is state.dual is RUNNING.get() is None
        and state.grad_enabled
        and not (state.inference or state.observers)
    ):
        return None
    leaf = from_numpy(np.array(x) if scalar else x)
    leaf.requires_grad = True
    edge, running, task = gradient_edge(leaf), Running(), None
    with WrittenArrays() as written:
        try:
            token = RUNNING.set(running)
            try:
                result = function(array_of(leaf.clone(), scalar), *args[1:], **kwargs)
            finally:
                RUNNING.reset(token)
            if is_scalar(result) and not running.suspects:  # a scalar is no work array
                value = tensor_of(result)
                if value.requires_grad and value.dtype is float64:
                    task = GraphTask((value,), (None,), (leaf,), False, False, False)
                    leaf.requires_grad = False
            if task is None or task.reaches_tracked_leaf():
                task, call = None, Call(function, args, kwargs, 0, False)
                call.suspects = running.suspects
                outputs = kept_from_reset(call.take(result), written)
        finally:
            state.grad_enabled = True
            release([leaf], written)
    if task is None:
        return Recording(call, (edge, outputs))
    (gradient,) = _run(task)
    return value.item(), np.zeros_like(x) if gradient is None else raw_ndarray(gradient).copy()
