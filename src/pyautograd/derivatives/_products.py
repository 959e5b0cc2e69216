"""Products of a Jacobian or a Hessian with a vector, which form no matrix."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from pyautograd._C.api.ndarray import has_derivative
from pyautograd._C.graph.state import thread_state
from pyautograd.derivatives._calls import Call
from pyautograd.derivatives._modes import Recording, push
from pyautograd.derivatives._operators import grad
from pyautograd.derivatives._values import as_array, directions

_ABSENT: Any = object()


def _call_on(f: Callable[..., Any], primals: Any, has_aux: bool) -> Call:
    """A tuple holds the arguments. Anything else is the only one."""
    if type(primals) is tuple:
        return Call(f, primals, {}, range(len(primals)), has_aux)
    return Call(f, (primals,), {}, 0, has_aux)


def jvp(
    f: Callable[..., Any], primals: Any, tangents: Any, *, has_aux: bool = False
) -> tuple[Any, ...]:
    """Return `f(*primals)` and its derivative in the direction `tangents`, by forward mode.

    `primals` is the tuple of arguments, or the only argument, and `tangents` has its structure.
    With `has_aux`, `f` returns `(value, aux)`, and `aux` comes back as a third item.
    """
    call = _call_on(f, primals, has_aux)
    outputs, pushed, unwrap = push(call, directions(tangents, call.inputs, call.primals, "tangent"))
    export = call.exporter(outputs + pushed)
    results = call.like_outputs(export, outputs), call.like_outputs(export, pushed)
    return (*results, call.exported_aux(unwrap)) if has_aux else results


def _pull_back(recording: Recording, cotangent: Any) -> Any:
    call = recording.call
    seeds = directions(cotangent, call.outputs, recording.outputs, "cotangent")
    # The pullback is a function of its own, which another derivative may be following.
    is_followed = any(map(has_derivative, seeds)) or thread_state().level is not None
    gradients = recording.pull(seeds, record=is_followed)
    return call.like_inputs(as_array if is_followed else recording.export, gradients)


def vjp(f: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return `f(*primals)` and a function that multiplies by its Jacobian from the left.

    That function takes a cotangent with the structure of the result, and returns a tuple with a
    gradient for each of `primals`. It can be called many times. `has_aux` is as for `jvp`.
    """
    recording = Recording(_call_on(f, primals, has_aux))
    value = recording.call.like_outputs(recording.export, recording.outputs)
    pullback = partial(_pull_back, recording)
    return (value, pullback, recording.aux()) if has_aux else (value, pullback)


def _hessian_product(f: Callable[..., Any], x: Any, v: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _pull_back(Recording(Call(grad(f), (x, *args), kwargs, 0, False)), v)


def hvp(f: Callable[..., Any], primals: Any = _ABSENT, tangents: Any = _ABSENT) -> Any:
    """Return the Hessian of the scalar `f` at `primals`, times `tangents`. Both are as for `jvp`.

    Given `f` alone, return a function `(x, v, *args)`, as `minimize(..., hessp=)` takes it.
    """
    if primals is _ABSENT and tangents is _ABSENT:
        return partial(_hessian_product, f)
    if primals is _ABSENT or tangents is _ABSENT:
        raise TypeError("hvp takes both primals and tangents, or neither.")
    of_one = (lambda arguments: f(*arguments)) if type(primals) is tuple else f
    return _hessian_product(of_one, primals, tangents)
