"""The checks by which `Objective` and `derivatives` refuse a derivative that has lost a term."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pyautograd
from pyautograd import Tensor
from pyautograd._C.api.internals import gradient_edge
from pyautograd._C.function.pynode import read_intermediate
from pyautograd._draws import Draws, global_streams_rewind
from pyautograd._escapes import (
    Conversions,
    Escape,
    Shift,
    Site,
    changed,
    irregular,
    moved_smoothly,
)
from pyautograd.autograd._backward_audit import holds_numbers
from pyautograd.autograd._walk import nearest_first
from pyautograd.autograd.function import FunctionCtx

_Function = Callable[[Tensor], Tensor]
_Floats = NDArray[np.float64]

_DIFFERENCE_STEPS = (1e-4, 3e-5, 1e-7, 3e-8)  # in pairs, which must agree to be believed
_NEARBY_STEPS = (40, -40)  # as far as the step of float32, in which the function may compute
_HESSIAN_TOLERANCE = 1e-3


@contextmanager
def _same_draws() -> Iterator[None]:
    """Leave the random streams as they were, so that every such block draws the same numbers."""
    rewind_global_streams = global_streams_rewind()
    try:
        with Draws().replaying():
            yield
    finally:
        rewind_global_streams()


def _probe(
    function: _Function, point: _Floats, sites: Collection[Site], shift: Callable[..., Any] | None
) -> list[Any]:
    """The value at `point` and a mix of its gradients, with what escapes at `sites` moved."""
    x = pyautograd.from_numpy(point.copy()).requires_grad_()
    with _same_draws(), Conversions(shift, sites).listening(), np.errstate(all="ignore"):
        value = function(x)
        return [value.detach().numpy().copy(), _mixed_gradient(value, x)]


def _mixed_gradient(value: Tensor, x: Tensor) -> NDArray[Any]:
    """The gradient of a scalar, or a fixed combination of the rows of a Jacobian."""
    if not value.requires_grad:
        return np.zeros(tuple(x.shape))
    weights = irregular(tuple(value.shape)) if value.numel() > 1 else np.ones(tuple(value.shape))
    seed = pyautograd.from_numpy(weights).to(value.dtype)
    (gradient,) = pyautograd.autograd.grad(
        value, x, seed, retain_graph=True, materialize_grads=True
    )
    return gradient.to(value.dtype).numpy()


def check_conversions(function: _Function, x: Tensor, value: Tensor, escapes: list[Escape]) -> None:
    """Raise if `value`, which is `function(x)`, depends on `x` through one of `escapes`."""
    # The result cannot depend on its own conversion, as in `print(float(loss))`.
    if value.grad_fn is not None:
        escapes = [each for each in escapes if each.node is not value.grad_fn]
    dependants = _dependants(x, [each.node for each in escapes if each.node is not None])
    sites = list(
        dict.fromkeys(each.site for each in escapes if each.node is None or each.node in dependants)
    )
    if not sites:
        return
    probe = partial(_probe, function, x.detach().numpy())
    with Conversions().listening():
        here = [value.detach().numpy(), _mixed_gradient(value, x)]
    if not _uses(probe, sites, here):
        return
    if len(escapes) > 1 and _cancel(function, x, sites, here):
        return
    culprits = [site for site in sites if _uses(probe, [site], here)] or sites
    raise RuntimeError(
        "The objective's derivatives would lack a term: its result depends on a tensor that left "
        f"the graph through {' and '.join(map(str, culprits[:3]))}. Functions of `math` and "
        "assignment into an ndarray call float(). Use tensor operators, stack() or clone() there; "
        "or, to treat the value as a constant, say so with item() or detach()."
    )


def _dependants(x: Tensor, roots: list[Any]) -> set[Any]:
    """The nodes under `roots` from which a gradient reaches the leaf `x`."""
    users = defaultdict(list)
    for node in nearest_first(roots):
        for source, _ in node.next_functions:
            users[source].append(node)
    pending = [gradient_edge(x)[0]]
    found = set(pending)
    while pending:
        fresh = set(users[pending.pop()]) - found
        found |= fresh
        pending += fresh
    return found


def _uses(probe: Callable[..., list[Any]], sites: list[Site], here: list[Any]) -> bool:
    """Whether the results depend smoothly on what escapes at `sites`."""
    run = partial(probe, sites)
    try:
        if not changed(here, run(Shift(1))):
            return False
        if changed(run(None), run(None)):  # Noise that cannot be replayed hides any small change.
            poisoned = run(lambda tensor: tensor * np.nan)
            return bool(np.isnan(poisoned[0]).sum() > np.isnan(here[0]).sum())
        return bool(moved_smoothly(run))
    except (ArithmeticError, ValueError):  # such as a moved value outside the domain of math.log
        return True


def _cancel(function: _Function, x: Tensor, sites: list[Site], here: list[Any]) -> bool:
    """Whether the results stay as they are when what escapes takes its values from nearby points.

    Then the values cancel each other, as when `float(x.max())` is subtracted and added again.
    """

    def with_values_at(nearby: Tensor) -> list[Any]:
        values: list[Tensor] = []

        def keep(tensor: Tensor) -> Tensor:
            values.append(tensor.clone())
            return tensor

        _probe(function, nearby.numpy(), sites, keep)
        return _probe(function, x.detach().numpy(), sites, lambda _: values.pop(0))

    shifts = [Shift(steps, floor) for steps in _NEARBY_STEPS for floor in (1.0, 0.0)]
    try:
        return not any(changed(here, with_values_at(shift(x.detach()))) for shift in shifts)
    except (ArithmeticError, ValueError, IndexError, RuntimeError):  # another branch was taken
        return False


def keepers_of_numbers(nodes: Iterable[Any]) -> set[str]:
    """The Functions, by name, whose backward has run on numbers that have no history."""
    return {
        node.name().removesuffix("Backward")
        for node in nodes
        if isinstance(node, FunctionCtx) and (read_intermediate(node) or holds_numbers(vars(node)))
    }


def direction_from(point: NDArray[Any]) -> _Floats:
    """An irregular direction, on the scale of each element of `point`."""
    return irregular(point.shape) * np.where(point == 0, 1, np.abs(point))


def check_by_differences(exact: Any, moved: Callable[[float], Any], names: set[str]) -> None:
    """Raise if `exact` is not the slope at 0 of `moved`, a gradient through the Functions `names`.

    Numbers that a `forward` left on its ctx have no history, and only a difference of gradients can
    tell whether they are constants.
    """

    def difference(step: float) -> tuple[_Floats, float]:
        up, down = moved(step), moved(-step)
        rounding = 16 * np.finfo(up.dtype).eps * np.linalg.norm(up) / step
        return (up - down) / (2 * step), float(rounding)

    def is_near(first: _Floats, second: _Floats, rounding: float) -> bool:
        allowed = _HESSIAN_TOLERANCE * np.linalg.norm(second) + rounding
        return bool(np.linalg.norm(first - second) <= allowed)

    for step, finer_step in zip(_DIFFERENCE_STEPS[::2], _DIFFERENCE_STEPS[1::2], strict=True):
        estimate, rounding = difference(step)
        if is_near(exact, estimate, rounding):
            return
        if is_near(difference(finer_step)[0], estimate, rounding):
            raise RuntimeError(
                "The objective's Hessian disagrees with differences of its gradient. The backward "
                f"of {' or '.join(sorted(names))} uses values that forward computed, which have no "
                "history. Compute them in backward from saved inputs and outputs, in tensor "
                "operators, or use a method that needs no Hessian."
            )


def check_hessian(
    function: _Function, x: Tensor, value: Tensor, product: Callable[[_Floats], _Floats]
) -> None:
    """Raise if `product`, by the Hessian, lacks a term because of what a Function keeps."""
    names = keepers_of_numbers(nearest_first([gradient_edge(value)[0]]))
    if names:
        point = x.detach().numpy()
        direction = direction_from(point)
        check_by_differences(
            product(direction),
            lambda step: _probe(function, point + step * direction, (), None)[1],
            names,
        )
